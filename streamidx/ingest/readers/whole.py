"""Tables and JSON as one text each, for folders whose files share no field names."""

from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import json_records, tables, typed_records
from streamidx.ingest.readers.documents import Content, joined


def read_json(file: IO[bytes], options: ReadOptions) -> Content:
    return _text_of(value for _, value in json_records.read_json(file, options))


def read_excel(file: IO[bytes], options: ReadOptions) -> Content:
    return _text_of(row for _, rows in typed_records.sheets(file) for row in rows)


def read_parquet(file: IO[bytes], options: ReadOptions) -> Content:
    names, rows = typed_records.parquet_table(file)
    return _text_of(chain([names], rows))


def _text_of(records: Iterator[Any]) -> Content:
    lines = (" ".join(_values(record)) for record in records)
    return joined(filter(None, lines), "\n"), {}


def _values(record: Any) -> Iterator[str]:
    waiting = [record]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list | tuple):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
        elif text := tables.as_text(value):
            yield text
