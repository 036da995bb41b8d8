"""What all tables share: finding the header, and turning a row of cells into a record."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain, islice
from typing import Any

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import integers
from streamidx.ingest.readers.fields import Notice, folded, layout_of
from streamidx.wording import counted

# How far down a header may be.
TOP_ROWS = 50

Cells = Sequence[Any]

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.0)?")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|DIV/0!|(REF|VALUE|NUM|NULL|SPILL|CALC)!)")


def width(cells: Cells) -> int:
    """How many cells there are, up to the last one that is filled."""
    count = len(cells)
    while count and (cells[count - 1] is None or not str(cells[count - 1]).strip()):
        count -= 1
    return count


def find_header(rows: Sequence[Cells], options: ReadOptions) -> int | None:
    """The first row that names the text column.

    Only a title may stand above it, which is narrower or set off by an empty row. Otherwise the word
    "text" in a cell of data would pass for a header.
    """
    wanted, widest, previous = folded(options.text[0]), 0, 0
    for number, cells in enumerate(rows):
        extent = width(cells)
        under_title = extent > widest or (not previous and widest <= 2)
        if under_title and any(isinstance(cell, str) and folded(cell[:200]) == wanted for cell in cells):
            return number
        widest, previous = max(widest, extent), extent
    return None


def likely_header(rows: Iterable[Cells]) -> Cells:
    """The row to show to a user whose text column was not found."""
    return max(rows, key=width, default=())


class Table:
    """Named columns. `typed` gives a metadata cell its value; None leaves the cell out."""

    def __init__(self, header: Cells, options: ReadOptions, typed: Callable[[Any], Any]) -> None:
        self._header = list(header)
        self._typed = json_value if options.keep_fields else typed
        self._keeps_fields = options.keep_fields
        given = ["" if cell is None else str(cell).strip() for cell in header[: width(header)]]
        layout = layout_of(given, options, table=True)
        self._names = _distinct(given + [""] * (len(header) - len(given)))
        self._text = [(self._names.index(name), name) for name in layout.text]
        self._keys = [
            (self._names.index(name), name) for name in (layout.id, layout.label) if name is not None
        ]
        taken = dict(self._text + self._keys)
        self._others = [(column, name) for column, name in enumerate(self._names) if column not in taken]
        self._needed = min(self._text)[0] + 1
        self.id = layout.id

    def records(self, rows: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        """The records of numbered rows. An error or a notice in place of a row is passed on."""
        found = ((n, cells if isinstance(cells, InputError) else self.record(cells)) for n, cells in rows)
        top: list[tuple[int, Any]] = []
        fault = None
        try:
            top += islice(found, TOP_ROWS)
        except InputError as error:
            fault = error  # The rows before it are good.
        # Data frames write whole numbers as 1.0, 2.0, ... once their column has a gap. 1.0, 1.1 are names.
        numbered = [
            name
            for _, name in self._keys
            if all(_WHOLE.fullmatch(record[name] or "0") for _, record in top if type(record) is dict)
        ]
        reported = set()
        for number, record in chain(top, found):
            if type(record) is dict:
                for name in numbered:
                    if record[name].endswith(".0") and (whole := _WHOLE.fullmatch(record[name])):
                        record[name] = whole[1]
                if (notice := self._remark(record)) and notice not in reported:
                    reported.add(notice)
                    yield number, Notice(notice)
            if record is not None:
                yield number, record
        if fault:
            raise fault

    def _remark(self, record: dict[str, Any]) -> str | None:
        """What is odd about a record. An error in place of its id is dropped."""
        if self.id and _SPREADSHEET_ERROR.fullmatch(id := record[self.id]):
            record[self.id] = ""
            return f"the id is the error {id}, so such rows get ids of their own"
        if not record[self._text[0][1]] and not any(record[name] for _, name in self._text):
            return "the row has no text, like one of totals or units; such rows are kept, and match nothing"
        return None

    def has_text(self, cells: Cells) -> bool:
        return any(column < len(cells) and as_text(cells[column]) for column, _ in self._text)

    def record(self, cells: Cells) -> dict[str, Any] | InputError | None:
        """None for a row that is empty, or that repeats the header as joined exports do."""
        extent, columns = width(cells), len(self._names)
        if not extent or (columns > 1 and cells == self._header):
            return None
        if extent > columns or len(cells) < self._needed:
            hint = "; a cell that holds the separator needs quotes" * (extent > columns)
            return InputError(f"the row has {counted(extent, 'cell')} and the header {columns}{hint}")
        if len(cells) < columns:
            cells = [*cells, *[None] * (columns - len(cells))]
        record: dict[str, Any] = dict.fromkeys(self._names) if self._keeps_fields else {}
        for column, name in self._others:
            if (value := self._typed(cells[column])) is not None:
                record[name] = value
        for column, name in self._text:
            record[name] = as_text(cells[column])
        for column, name in self._keys:
            record[name] = as_text(cells[column]).strip()
        return record


def _distinct(names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"column {number}"
        while name in found:
            name += f" {number}"
        found[name] = None
    return list(found)


def as_line(record: Any) -> str:
    """All the values of a row or a JSON record."""
    texts, waiting = [], [record]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list | tuple):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
        elif text := as_text(value):
            texts.append(text)
    return " ".join(texts)


def as_text(cell: Any) -> str:
    if type(cell) is str:
        return cell
    value = json_value(cell)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def json_value(cell: Any) -> Any:
    """A cell of a spreadsheet, a Parquet file or a database, as JSON can hold it."""
    if cell is None or isinstance(cell, str | bool):
        return cell
    if isinstance(cell, int):
        return integers.exact(cell)
    if isinstance(cell, float | Decimal):
        if not math.isfinite(cell):
            return None
        return integers.exact(int(cell)) if isinstance(cell, Decimal) and cell == int(cell) else float(cell)
    if isinstance(cell, datetime | date | time):
        return cell.isoformat()
    if isinstance(cell, Mapping):
        return {str(key): json_value(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [json_value(value) for value in cell]
    if isinstance(cell, bytes | memoryview):
        return str(cell, "utf-8", "backslashreplace")
    return str(cell)
