"""Records from CSV and TSV."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, tables
from streamidx.ingest.readers.cells import CellReader
from streamidx.ingest.readers.fields import Notice, Records, layout_of

_LONGEST_HEADER = 1 << 16
_MOST_LINES = 4_000_000


def read_csv(separators: str, file: io.BufferedReader, options: ReadOptions) -> Records:
    """`separators` are tried on the header; the earlier wins a tie."""
    csv.field_size_limit(max(csv.field_size_limit(), decoding.MAX_RECORD))
    lines = _physical_lines(decoding.text_stream(file, options, newline=""), options)
    top = _top(lines)
    if not any(line.strip() for line in top):
        return
    separator, start = _dialect(top, separators, options)
    rows = split_rows(chain(top[start:], lines), separator, start + 1)
    _, header = next(rows)
    if isinstance(header, InputError):
        raise InputError(f"the header at line {start + 1}: {header}")
    reader = CellReader(separator, (_loose_cells(line[:_LONGEST_HEADER], separator) for line in top))
    yield from reader.reporting(tables.Table(header, options, reader).records(rows))


def _physical_lines(stream: IO[str], options: ReadOptions) -> Iterator[str]:
    for number, line in enumerate(iter(partial(stream.readline, decoding.MAX_RECORD), ""), 1):
        if len(line) == decoding.MAX_RECORD:
            raise decoding.too_long(f"line {number}")
        if decoding.is_misdecoded(line):
            raise decoding.wrong_encoding(options, number)
        yield line


def _top(lines: Iterator[str]) -> list[str]:
    top: list[str] = []
    size = 0
    for line in islice(lines, tables.TOP_ROWS):
        top.append(line)
        if (size := size + len(line)) > decoding.BLOCK:
            break
    return top


def _dialect(top: list[str], separators: str, options: ReadOptions) -> tuple[str, int]:
    """The separator that cuts out a header with the text column in it, and that header's line."""
    cut = {
        separator: [_loose_cells(line[:_LONGEST_HEADER], separator) for line in top]
        for separator in separators
    }
    found = [
        (-tables.width(rows[start]), start, separators.index(separator))
        for separator, rows in cut.items()
        if (start := tables.find_header(rows, options)) is not None
    ]
    if not found:
        # The separator is probably the one that gives the most lines more than one cell.
        rows = max(cut.values(), key=lambda rows: sum(len(cells) > 1 for cells in rows))
        layout_of([cell.strip() for cell in tables.likely_header(rows)], options, table=True)
        raise InputError("cannot tell the header from the rows above it: remove those")
    _, start, choice = min(found)
    return separators[choice], start


def _loose_cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def split_rows(
    lines: Iterator[str], separator: str, number: int
) -> Iterator[tuple[int, list[str] | InputError]]:
    """Rows, each with the number of its first line."""
    # Many programs write tab-separated text with no quoting. So there, a row whose quotes do not pair up is
    # taken as it stands, and the lines that it swallowed are read again. So is one whose quotes pair up by
    # chance, which shows in each of its lines being a whole row.
    taken: list[str] = []
    again: deque[str] = deque()
    spanned = width = 0

    def feed() -> Iterator[str]:
        nonlocal spanned
        size = 0
        while line := again.popleft() if again else next(lines, ""):
            size = size + len(line) if spanned else len(line)
            spanned += 1
            if size > decoding.MAX_RECORD or spanned > _MOST_LINES:
                raise LimitError(
                    f"the row at line {number} is over the limit of {decoding.MAX_RECORD >> 20} MB"
                    f" or {_MOST_LINES:,} lines; is a quote left open?"
                )
            if separator == "\t":
                taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True):
                if len(taken) > 1 and width > 1 and _are_rows(taken, width):
                    yield (
                        number,
                        Notice("a quote here is taken for text, as each line up to the next is a whole row"),
                    )
                    raise csv.Error
                width = width or len(cells)
                yield number, cells
                number, spanned = number + spanned, 0
                taken.clear()
            return
        except csv.Error:
            if taken:
                again.extendleft(reversed(taken[1:]))
                spanned = 1
                yield number, taken[0].rstrip("\r\n").split("\t")
            else:
                lost = f", which spoils the row up to line {number + spanned - 1}" * (spanned > 1)
                yield number, InputError(f"a quoted cell is not closed properly{lost}")
            number, spanned = number + spanned, 0
            taken.clear()


def _are_rows(lines: list[str], width: int) -> bool:
    """Whether each line has all the cells, and a column outside the quotes has the same kind of value."""
    rows = [line.rstrip("\r\n").split("\t") for line in lines if line.strip()]
    if any(len(cells) != width for cells in rows) or len(rows) < 2:
        return False
    columns = (column for column in zip(*rows, strict=True) if '"' not in "".join(column))
    return any(all(column) and len({cell[0].isdigit() for cell in column}) == 1 for column in columns)
