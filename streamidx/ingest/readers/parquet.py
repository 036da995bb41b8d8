"""Parquet, by pyarrow."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath
from typing import IO, Any
from urllib.parse import unquote

from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import tables
from streamidx.ingest.readers.cells import typed
from streamidx.ingest.readers.content import Content, damaged, of_lines
from streamidx.ingest.readers.fields import Records

_BATCH_ROWS = 1000
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SPARE_ZEROS = re.compile(r"\.0{9}|(?<=\.\d{6})000")


def read_parquet(file: IO[bytes], options: ReadOptions) -> Records:
    rows = _rows(file)
    table = tables.Table(next(rows), options, tables.json_value)
    for number, record in table.records(enumerate(rows, 1)):
        yield f"row {number}", record


def read_whole_parquet(file: IO[bytes], options: ReadOptions) -> Content:
    return of_lines(map(tables.as_line, _rows(file)))


def _rows(file: IO[bytes]) -> Iterator[tables.Cells]:
    """The names of the columns, and then the rows."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        parquet = ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        names = parquet.schema_arrow.names
        partition = {key: value for key, value in _partition(getattr(file, "name", "")) if key not in names}
        yield [*names, *partition]
        for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
            for row in zip(*map(_values, batch), strict=True):
                yield (*row, *partition.values())
    except (pyarrow.ArrowInvalid, OSError) as error:
        raise (error if getattr(error, "errno", None) else damaged(error)) from None


def _partition(path: str) -> Iterator[tuple[str, Any]]:
    """A partitioned table keeps some columns in the names of its folders, as in label=spam/year=2020/."""
    for folder in PurePath(path).parents:
        key, equals, value = folder.name.partition("=")
        if not (key and equals):
            return
        yield unquote(key), None if value == _NO_PARTITION else typed(unquote(value))


def _values(array: Any) -> list[Any]:
    """As `to_pylist`, but with every value as it was written."""
    import pyarrow
    from pyarrow import types

    kind = array.type
    if types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if types.is_float32(kind):
        # The shortest digits that give the same float32: 0.7, not 0.699999988.
        return array.cast("string").cast("double").to_pylist()
    if types.is_map(kind):
        entries = array.cast(pyarrow.list_(pyarrow.struct([kind.key_field, kind.item_field])))
        return [(pairs and dict(pair.values() for pair in pairs)) or None for pairs in _values(entries)]
    if types.is_struct(kind) and kind.num_fields:
        rows = zip(array.is_valid().to_pylist(), *map(_values, array.flatten()), strict=True)
        return [dict(zip(kind.names, row, strict=True)) if valid else None for valid, *row in rows]
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        items = iter(_values(array.flatten()))
        return [None if n is None else list(islice(items, n)) for n in array.value_lengths().to_pylist()]
    if getattr(kind, "unit", None) == "ns":
        # Python's own types stop at microseconds.
        if types.is_duration(kind):
            return array.cast(pyarrow.duration("us"), safe=False).to_pylist()
        return [text and _iso(text) for text in array.cast("string").to_pylist()]
    return array.to_pylist()


def _iso(time: str) -> str:
    time = _SPARE_ZEROS.sub("", time).replace(" ", "T").replace("Z", "+00:00")
    return re.sub(r"([-+]\d\d)(\d\d)$", r"\1:\2", time)
