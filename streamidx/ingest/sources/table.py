"""Following the rows of a query by a cursor column.

The highest value read is not a safe position: rows share values, and commit out of their order. So the
position is a digest of each row read, and the cursor only says where to look first. Rows past the highest
value are asked for at once, the latest rows again soon after, and all of them now and then.
"""

import threading
import time
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
import xxhash

from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest import databases
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.numbering import NUMBERED, Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import files, tables
from streamidx.ingest.readers.fields import layout_of, listing, named
from streamidx.ingest.sources import moves
from streamidx.ingest.sources.source import Deliveries, Delivery, Source, Unavailable, log
from streamidx.segments.batch import BULK_BYTES
from streamidx.sources import Sources

LATEST_ROWS = 2000
_ROWS_PER_COMMIT = 5000


class Poll(NamedTuple):
    url: str
    query: str
    cursor: str


@dataclass
class _Schedule:
    """A query rests for `period` seconds, or for `rest` times as long as it took if that is longer."""

    period: float
    rest: float
    due: float = 0.0


class _Row(NamedTuple):
    """`key` is a hash of its id and its cursor value or, without an id, of all its cells."""

    key: int
    digest: int
    cells: tuple[Any, ...]


class PolledTable(Source):
    """With other `options` or rules to `replace`, every row is read anew."""

    def __init__(self, index: Index, poll: Poll, options: ReadOptions, *, replace: bool = False) -> None:
        self.name = databases.public_url(poll.url)
        self._index = index
        self._poll = poll
        self._options = options
        self._salt = xxhash.xxh3_64_intdigest(ascii((options, replace)).encode())
        self._all, self._latest, self._new = _Schedule(5, 100), _Schedule(1, 50), _Schedule(0.25, 10)
        # The cursor values of the last rows, in order.
        self._values: deque[Any] = deque(maxlen=LATEST_ROWS)
        self._held = ExitStack()
        self._connection: Any = None
        self._source = ""
        self._has_worked = False

    def wait(self, stop: threading.Event) -> None:
        stop.wait(min(self._all.due, self._latest.due, self._new.due) - time.monotonic())

    def read(self) -> Deliveries:
        try:
            with self._held as stack:
                if self._connection is None:
                    stack.callback(setattr, self, "_connection", None)
                    self._connection = stack.enter_context(databases.connected(self._poll.url))
                    self._prepare()
                yield from self._poll_once()
                # A transaction that stayed open would hold up the server's vacuum, or see no new rows.
                self._connection.rollback()
                # A SQLite file may be replaced by another.
                if not databases.sqlite_file(self._poll.url):
                    self._held = stack.pop_all()
        except InputError as error:
            # Once the query has worked, a fault is more likely a migration under way than a mistake.
            if self._has_worked or getattr(error, "passing", False):
                raise Unavailable(str(error)) from None
            raise InputError(f"--poll {self.name}: {error}") from None

    def close(self) -> Sequence[Delivery]:
        self._held.close()
        return ()

    def _prepare(self) -> None:
        import sqlalchemy

        url, query, wanted = self._poll
        # A colon would start a parameter, and a comment at the end would swallow the closing bracket.
        text = sqlalchemy.text(query.strip().rstrip(";").replace(":", "\\:") + "\n")
        self._select = sqlalchemy.select(sqlalchemy.text("*")).select_from(text.columns().subquery("polled"))
        names = list(self._connection.execute(self._select.where(sqlalchemy.false())).keys())
        if not (found := named(wanted, names)):
            raise InputError(f"the query has no column {wanted!r} for --cursor (found: {listing(names)})")
        self._column: Any = sqlalchemy.column(sqlalchemy.quoted_name(found[0], None))
        self._names, self._cursor = names, names.index(found[0])
        id = layout_of(names, self._options, table=True).id
        self._id = None if id is None else names.index(id)
        if not self._source:
            source = moves.query_name(self._index, url, query, self._options)
            self._added_before = Earlier(self._index, source, NUMBERED)
            self._date_orders = orjson.loads(self._index.sources.position(source) or "{}")
            self._source = source
            if id is None:
                log.warning("the query has no id column, so a row that changes is added again: see --id")

    def _poll_once(self) -> Deliveries:
        now, select = time.monotonic(), self._select.order_by(self._column)
        kind = next((kind for kind in (self._all, self._latest) if kind.due <= now), self._new)
        if kind is not self._all and self._values:
            bound = self._column > self._values[-1] if kind is self._new else self._column >= self._values[0]
            select = select.where(bound)
        values = deque(self._values if kind is self._new else (), LATEST_ROWS)
        keys, spent, start = array("q"), 0.0, now
        with self._connection.execute(select.execution_options(yield_per=databases.FETCH_ROWS)) as result:
            if list(result.keys()) != self._names:
                self._prepare()
            for rows in self._chunks(result, values):
                keys.extend(chunk_keys := [row.key for row in rows])
                read = self._index.sources.polled_digests(self._source, chunk_keys)
                if fresh := [row for row in rows if read.get(row.key) != row.digest]:
                    spent += time.monotonic() - start
                    yield self._delivery(fresh)
                    start = time.monotonic()
        if kind is self._all:
            yield from self._forget_all_but(keys)
        self._values, self._has_worked, now = values, True, time.monotonic()
        kind.due = now + max(kind.period, kind.rest * (spent + now - start))

    def _chunks(self, result: Iterable[Any], values: deque[Any]) -> Iterator[list[_Row]]:
        rows: list[_Row] = []
        size, previous, twins = 0, None, Counter[int]()
        for cells in map(tuple, result):
            content, value = _as_bytes(cells), cells[self._cursor]
            if value != previous:
                previous = value
                twins.clear()
            if value is not None:
                values.append(value)
            has_id = self._id is not None and cells[self._id] not in (None, "")
            identity = _as_bytes((cells[self._id or 0], value)) if has_id else content
            twins[key := _hash(identity, 0)] += 1
            key = key if twins[key] == 1 else _hash(identity, twins[key])
            rows.append(_Row(key, _hash(content, self._salt), cells))
            size += len(content)
            if len(rows) >= _ROWS_PER_COMMIT or size >= BULK_BYTES:
                yield rows
                rows, size = [], 0
        if rows:
            yield rows

    def _delivery(self, rows: list[_Row]) -> Delivery:
        table, batch = tables.Table(self._names, self._options, tables.json_value), SourceBatch(self._source)
        records = ((number, table.record(row.cells)) for number, row in enumerate(rows))
        filled = (pair for pair in records if pair[1] is not None)
        batch.fill(files.rows_of_stream(filled, self._source, self._options, self._date_orders))
        # What `add` has already read by this query gives way to the same rows polled.
        batch.supersedes = list(self._added_before.claim(batch.documents).values())
        batch.name_rows(lambda number: f"{rows[number].key % (1 << 64):016x}")
        column = self._cursor if self._id is None else self._id
        batch.place_name = lambda n: f"{self._names[column]} {tables.as_text(rows[n].cells[column])[:80]!r}"

        def save(sources: Sources) -> None:
            sources.save_polled(self._source, {row.key: row.digest for row in rows})
            sources.save_position(self._source, orjson.dumps(self._date_orders).decode())

        return Delivery([batch], save)

    def _forget_all_but(self, keys: "array[int]") -> Deliveries:
        """Or the position of a table that is used as a queue would grow for ever."""
        stored = np.fromiter(self._index.sources.polled_keys(self._source), np.int64)
        if gone := stored[~np.isin(stored, np.frombuffer(keys, np.int64))].tolist():
            yield Delivery(save_position=partial(Sources.drop_polled, name=self._source, keys=gone))


def _as_bytes(cells: tuple[Any, ...]) -> bytes:
    text = repr(cells)
    # Some drivers' values, such as a memoryview, show their address and not their content.
    return (repr(tables.json_value(cells)) if " at 0x" in text else text).encode(errors="backslashreplace")


def _hash(data: bytes, seed: int) -> int:
    return xxhash.xxh3_64_intdigest(data, seed) - (1 << 63)
