"""The formats that can be read. Adding one takes a reader and a line in FORMATS."""

import os
import re
from collections.abc import Callable
from functools import partial
from typing import IO, NamedTuple

from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import csv_records, documents, json_records, typed_records, whole
from streamidx.ingest.readers.fields import Records
from streamidx.ingest.readers.json_records import LineParser


class Format(NamedTuple):
    """`content` reads a file as one document, and `records`, if a format has them, as many."""

    suffixes: str
    records: Callable[[IO[bytes], ReadOptions], Records] | None = None
    content: Callable[[IO[bytes], ReadOptions], documents.Content] = documents.read_text
    binary: bool = False
    extra: str | None = None


# The formats that can be followed as they grow.
LINE_PARSERS: dict[str, LineParser] = {"jsonl": json_records.json_runs, "lines": json_records.plain_lines}

FORMATS = {
    "jsonl": Format(
        ".jsonl .ndjson", partial(json_records.read_lines, LINE_PARSERS["jsonl"]), whole.read_json
    ),
    "lines": Format("", partial(json_records.read_lines, LINE_PARSERS["lines"])),
    "json": Format(".json", json_records.read_json, whole.read_json),
    "csv": Format(".csv", partial(csv_records.read_csv, ",;\t|")),
    "tsv": Format(".tsv .tab", partial(csv_records.read_csv, "\t,;|")),
    "excel": Format(".xlsx .xlsm", typed_records.read_excel, whole.read_excel, binary=True, extra="excel"),
    "parquet": Format(
        ".parquet", typed_records.read_parquet, whole.read_parquet, binary=True, extra="parquet"
    ),
    "text": Format(".txt .md .markdown .rst"),
    "html": Format(".html .htm .xhtml", content=documents.read_html),
    "pdf": Format(".pdf", content=documents.read_pdf, binary=True, extra="pdf"),
    "word": Format(".docx", content=documents.read_word, binary=True, extra="word"),
    "email": Format(".eml", content=documents.read_email),
}

_BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes.split()}
_ARRAY = re.compile(r'\[\s*(\{\s*"|"|\]\s*$|$)')


def format_of_name(path: str) -> str | None:
    return _BY_SUFFIX.get(os.path.splitext(path.lower().removesuffix(".gz"))[1])


def format_of_stream(start: str) -> str:
    """What a stream with no telling name holds, going by how it starts."""
    start = start.lstrip("\ufeff").lstrip()
    if start.startswith("{"):
        line, end, _ = start.partition("\n")
        return "json" if end and line.rstrip().endswith(("{", "[", ",")) else "jsonl"
    return "json" if _ARRAY.match(start) else "lines"
