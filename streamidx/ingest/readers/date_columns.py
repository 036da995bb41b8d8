"""Finding the columns that hold dates, and storing those as ISO 8601 text.

One cell cannot tell: 1.2.2024 may be a version, and 01/03/2024 is one of two days. So rows are held back
until enough of their column has been seen.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from typing import Any, cast

from streamidx.ingest.readers import dates
from streamidx.ingest.readers.dates import DAY_FIRST, Reading
from streamidx.ingest.readers.fields import Columns, Notice, Place, Records, Rows
from streamidx.records import MAX_METADATA_DEPTH

# Rows are inspected a chunk at a time, and held for longer while a column's order is in doubt.
_CHUNK_ROWS, _HELD_ROWS, _HELD_IN_DOUBT = 1000, 10_000, 250_000
_HELD_CHARACTERS = 32 << 20
_SHARE_OF_DATES = 0.6
_MIXED = "mixed"

_CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
_DATE_NAME = re.compile(
    r"(?<!up)date\b|\bdate|datum|\btime|\b(day|ts|dt|dob|due|when|data|fecha|born|at|on|created|updated|modified"
    r"|published|posted|sent)$|日|时间|時間"
)
_OTHER_NAME = re.compile(
    r"(version|\b(ver|rev|revision|build|tag|id|sku|code|key|ref|reference|no|nr|number|serial|part|lot"
    r"|batch|section|ratio|score|title|subject|name|filename|path|folder))s?$|版本|编号"
)
_has_digit = re.compile(r"\d").search

Cell = tuple[Place, dict[str, Any], str]


@dataclass
class _Column:
    """`readable` are the held cells that can be read as dates, and `unread` the first that cannot."""

    name: str
    dates: int = 0
    others: int = 0
    plain_dates: int = 0
    orders: set[str] = field(default_factory=set)
    readable: list[tuple[Cell, Reading]] = field(default_factory=list)
    unread: Cell | None = None
    ambiguous: bool = False

    @property
    def holds_dates(self) -> bool:
        needed = 0.5 if _kind_of_name(self.name) == "date" else _SHARE_OF_DATES
        return self.dates > 0 and self.dates >= needed * (self.dates + self.others)


class DateColumns:
    """`orders` has what earlier rows of the source showed of each column's order, and is kept up to date.

    A column whose order is empty there has been reported as ambiguous.
    """

    def __init__(self, date_format: str | None, orders: dict[str, str] | None = None) -> None:
        self._format = date_format
        self._orders = {} if orders is None else orders
        self._columns: dict[str, _Column] = {}
        self._reported = {name for name, order in self._orders.items() if not order}
        self._read = lru_cache(4096)(self._reading)

    def rewrite(self, rows: Rows) -> Rows:
        held: list[tuple[Place, Any]] = []
        places: list[Place] = []
        records: list[Any] = []
        count = size = 0
        fault = None
        try:
            for place, row in cast(Records, rows):
                held.append((place, row))
                if type(row) is tuple:
                    places.append(place)
                    records.append(row[2])
                    size += len(row[0]) if type(row[0]) is str else 0
                elif type(row) is Columns and type(row.parts[2]) is list:
                    places += row.places
                    records += row.parts[2]
                    with suppress(TypeError):
                        size += sum(map(len, row.parts[0]))
                elif len(held) == 1:
                    yield held.pop()
                if len(records) >= _CHUNK_ROWS or size > _HELD_CHARACTERS or len(held) > _HELD_IN_DOUBT:
                    self._inspect(places, records, "", 1)
                    count, places, records = count + len(records), [], []
                    if size > _HELD_CHARACTERS or max(count, len(held)) >= self._rows_to_hold():
                        yield from self._released(held)
                        held, count, size = [], 0, 0
        except Exception as error:
            # The rows before a fault are good.
            fault = error
        self._inspect(places, records, "", 1)
        yield from self._released(held)
        if fault:
            raise fault

    def _rows_to_hold(self) -> int:
        waiting = [column for column in self._columns.values() if column.readable]
        if any(c.ambiguous and c.holds_dates and not self._order(c) for c in waiting):
            return _HELD_IN_DOUBT
        return _HELD_ROWS if waiting else 0

    def _inspect(self, places: list[Place], records: list[Any], prefix: str, depth: int) -> None:
        for key, rows, values in _by_key(records):
            name, types = prefix + key, set(map(type, values))
            if dict in types and depth < MAX_METADATA_DEPTH:
                self._inspect([places[row] for row in rows], values, name + ".", depth + 1)
            if self._may_hold_dates(name, values, types):
                column = self._columns.setdefault(name, _Column(name))
                for row, value in zip(rows, values, strict=True):
                    if type(value) in (str, int, float):
                        self._count(column, (places[row], records[row], key), value)

    def _may_hold_dates(self, name: str, values: list[Any], types: set[type]) -> bool:
        column = self._columns.get(name)
        if _kind_of_name(name) == "other" or (column and column.others >= _CHUNK_ROWS and not column.dates):
            return False
        if self._format or (_kind_of_name(name) == "date" and dates.is_serial(values[0])):
            return True
        return str in types and any(map(dates.may_be_date, {text for text in values if type(text) is str}))

    def _count(self, column: _Column, cell: Cell, value: Any) -> None:
        is_text = type(value) is str
        # Any number would pass for a serial one.
        unfit = self._format == dates.SERIAL and not is_text and _kind_of_name(column.name) != "date"
        if not unfit and (not is_text or len(value) <= 100) and (reading := self._read(value)):
            column.dates += 1
            column.plain_dates += not reading.versionlike
            column.readable.append((cell, reading))
            column.ambiguous |= reading.is_ambiguous
            if reading.proves:
                column.orders.add(reading.proves)
        elif is_text and dates.is_iso(value):
            column.dates += 1
        elif not is_text or _has_digit(value):
            # Words such as "unknown" say nothing about the column.
            column.others += 1
            column.unread = column.unread or cell

    def _reading(self, value: Any) -> Reading | None:
        if self._format and (reading := dates.read_as(self._format, value)):
            return reading
        return dates.read_date(value) if type(value) is str and dates.may_be_date(value) else None

    def _order(self, column: _Column) -> str | None:
        shown = {*column.orders, dates.order_of(self._format) or self._orders.get(column.name)} - {None, ""}
        return _MIXED if len(shown) > 1 else next(iter(shown), None)

    def _released(self, held: list[tuple[Place, Any]]) -> Rows:
        notices = []
        for column in self._columns.values():
            for (place, record, key), remark in list(self._settle(column)):
                if column.name not in self._reported:
                    self._reported.add(column.name)
                    value = str(record[key])[:60]
                    notices.append((place, Notice(f"{value!r} in {column.name[:60]!r} {remark}")))
            column.readable, column.unread, column.ambiguous = [], None, False
        yield from held
        yield from notices

    def _settle(self, column: _Column) -> Iterator[tuple[Cell, str]]:
        """Rewrite a column's held cells, and give those that the user should hear of."""
        if not column.holds_dates:
            if column.unread and "date" in column.name.lower():
                _, record, key = column.unread
                if dates.is_serial(record[key]):
                    yield column.unread, f"stays a number; if it is a date, give --date-format {dates.SERIAL}"
            return
        if column.readable and not (column.plain_dates or _kind_of_name(column.name) == "date"):
            cell, _ = column.readable[0]
            yield cell, "may be a date or a code, and stays text; for a date, give --date-format"
            return
        if order := self._order(column):
            self._orders[column.name] = order
        for cell, reading in column.readable:
            _, record, key = cell
            # Nobody writes the month first with dots, unless the column shows otherwise.
            taken = order or (DAY_FIRST if reading.dotted else None)
            if not reading.is_ambiguous:
                record[key] = reading.day_first or reading.month_first
            elif taken and taken != _MIXED:
                record[key] = reading.day_first if taken == DAY_FIRST else reading.month_first
            elif taken:
                yield cell, "stays text, as the column has dates both ways round; see --date-format"
            else:
                self._orders[column.name] = ""
                hint = "say which with --date-format %d/%m/%Y or %m/%d/%Y"
                yield cell, f"may have the day or the month first, so such dates stay text; {hint}"
        if column.unread:
            yield column.unread, "is not a date that can be read, and stays as it is; see --date-format"


def _by_key(records: list[Any]) -> Iterator[tuple[str, Sequence[int], list[Any]]]:
    """Each key, the numbers of the records that have it, and its values there."""
    if set(map(type, records)) == {dict} and len(set(map(tuple, records))) == 1:
        for key in records[0]:
            yield key, range(len(records)), list(map(itemgetter(key), records))
        return
    rows_by_key = defaultdict(list)
    for row, record in enumerate(records):
        for key in record if type(record) is dict else ():
            rows_by_key[key].append(row)
    for key, rows in rows_by_key.items():
        yield key, rows, [records[row][key] for row in rows]


@lru_cache(1024)
def _kind_of_name(name: str) -> str | None:
    """Whether a column's name says that it holds dates, or something else."""
    words = re.sub(r"[\W_]+", " ", _CAMEL_HUMP.sub(" ", name.rpartition(".")[2] or name)).strip().lower()
    return "other" if _OTHER_NAME.search(words) else "date" if _DATE_NAME.search(words) else None
