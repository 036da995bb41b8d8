"""Records from tables whose cells have types: Excel and Parquet."""

import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from itertools import chain, islice
from typing import IO, Any

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import tables
from streamidx.ingest.readers.cells import typed
from streamidx.ingest.readers.documents import check_unzipped_size
from streamidx.ingest.readers.fields import Records, Skipped, layout_of

_FETCH_ROWS = 1000


def sheets(file: IO[bytes]) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    """The title and the rows of each sheet of an Excel file."""
    import openpyxl

    check_unzipped_size(file)
    # It warns of styles and extensions that it would not write back.
    warnings.filterwarnings("ignore", module="openpyxl")
    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    for sheet in book.worksheets:
        # Some programs state a sheet's size wrongly, which would cut its rows off.
        sheet.reset_dimensions()
        yield sheet.title, ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def read_excel(file: IO[bytes], options: ReadOptions) -> Records:
    """Every sheet that has the text column."""
    headless: dict[str, tables.Cells] = {}
    found = False
    for title, rows in sheets(file):
        top = list(islice(rows, tables.TOP_ROWS))
        start = tables.find_header(top, options)
        if start is None:
            if tables.width(header := tables.likely_header(top)):
                headless[title] = header
            continue
        found = True
        table = tables.Table(top[start], options, _sheet_value)
        for number, cells in enumerate(chain(top[start + 1 :], rows), start + 2):
            # A sheet does not store the empty cells at the end of a row.
            cells += [None] * (len(top[start]) - len(cells))
            if (record := table.record(cells)) is not None:
                yield f"sheet {title}, row {number}", record
    if headless and not found:
        names = [str(cell) for header in headless.values() for cell in header if cell is not None]
        layout_of(names, options, table=True)
        raise InputError("cannot tell the header from the rows above it: remove those")
    for title in headless:
        yield f"sheet {title}", Skipped(f"it has no column {options.text[0]!r}")


def _shown(cell: Any) -> Any:
    value = cell.value
    if type(value) is int and len(cell.number_format) > 1 and not cell.number_format.strip("0"):
        return str(value).zfill(len(cell.number_format))
    # Excel has no type for a day.
    return value.date() if isinstance(value, datetime) and value.time() == time() else value


def _sheet_value(cell: Any) -> Any:
    return typed(cell) if isinstance(cell, str) else tables.json_value(cell)


def read_parquet(file: IO[bytes], options: ReadOptions) -> Records:
    yield from _records(*parquet_table(file), options)


def parquet_table(file: IO[bytes]) -> tuple[list[str], Iterator[tables.Cells]]:
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=1 << 20)
    batches = parquet.iter_batches(_FETCH_ROWS)
    rows = (row for batch in batches for row in zip(*(column.to_pylist() for column in batch), strict=True))
    return parquet.schema_arrow.names, rows


def _records(
    names: list[str], rows: Iterable[tables.Cells], options: ReadOptions
) -> Iterator[tuple[str, Any]]:
    table = tables.Table(names, options, tables.json_value)
    for number, cells in enumerate(rows, 1):
        if (record := table.record(cells)) is not None:
            yield f"row {number}", record
