"""Adding, replacing and deleting documents.

The writer keeps nothing between transactions, so no failure or other process can leave it out of date.
"""

import os
import sqlite3
import threading
import time
from base64 import b32encode
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson
import xxhash

from streamidx import jit
from streamidx.analysis.analyzer import Analyzer
from streamidx.arrays import offsets
from streamidx.engine import merges
from streamidx.engine.batch import Batch
from streamidx.engine.tokeniser_check import TokeniserCheck
from streamidx.errors import StorageError, StreamidxError
from streamidx.records import Tally
from streamidx.store import blobs, documents, segments
from streamidx.store.connection import SQL_ERRORS
from streamidx.store.database import Database
from streamidx.store.documents import Version
from streamidx.store.scopes import scoped
from streamidx.threads import map_on_threads, thread_count

SEGMENT_BYTES = 4 << 20
# From here on, counting terms on other threads while SQLite inserts the rows pays for the threads.
OVERLAP_BYTES = 1 << 16

_Job = Callable[[], tuple[segments.Entry, blobs.Encoded]]


class Written(NamedTuple):
    ids: list[str]
    tally: Tally


class Writer:
    """Hands out write transactions, one at a time. A transaction belongs to the thread that began it."""

    def __init__(self, database: Database, analyzer: Analyzer, store_text: bool) -> None:
        self.database = database
        self.analyzer = analyzer
        self.store_text = store_text
        self.tokeniser = TokeniserCheck(analyzer, store_text, database.name)
        self._local = threading.local()

    @property
    def current(self) -> "Transaction | None":
        return getattr(self._local, "transaction", None)

    @scoped
    def transaction(self) -> Iterator["Transaction"]:
        """The thread's open transaction, or a new one that commits at the end of the block."""
        if self.current is not None:
            self.database.handle.check_open()
            yield self.current
            return
        with self.database.transaction() as connection:
            with self.database.errors():
                transaction = Transaction(self, connection)
            self._local.transaction = transaction
            try:
                yield transaction
                transaction.finish()
            finally:
                self._local.transaction = None

    @scoped
    def atomic(self) -> Iterator["Transaction"]:
        """Like `transaction`, but inside an open one a failing block undoes its own writes."""
        with self.current.savepoint() if self.current else self.transaction() as transaction:
            yield transaction

    def check_idle(self, action: str) -> None:
        if self.current is not None:
            raise StreamidxError(f"cannot {action} inside a transaction")


class Transaction:
    """Rows go to SQLite at once. Their term counts wait, so that many small writes make one segment."""

    def __init__(self, writer: Writer, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.state = segments.load_state(connection)
        self.generation = self.state.generation + 1
        self._writer = writer
        self._uncounted = Batch()
        self._unburied: list[int] = []
        self._now = time.time_ns() // 1000
        self._failed = False
        self._savepoints = 0

    def put(self, batch: Batch, source: int | None = None) -> Written:
        """Add or replace documents, as if one by one. Those that differ in nothing are left alone."""
        with self.changing():
            if self.state.tokeniser != (tokeniser := self._writer.tokeniser).version:
                self.flush()
                tokeniser.check(self.connection, self.state)
                self.state = self.state._replace(tokeniser=tokeniser.version)
            ids = self._with_generated(batch.ids)
            contents: Sequence[str | bytes]
            contents = batch.texts if self._writer.store_text else list(map(digest, batch.texts))
            named = batch.ids if ids is batch.ids else [id for id in batch.ids if id is not None]
            stored = documents.versions(self.connection, named) if named else {}
            tally = Tally(added=len(batch))
            arriving = Batch()
            arriving.extend(batch)
            arriving.ids = ids
            if stored or len(set(named)) < len(named):
                rows, tally = _changed_rows(arriving, contents, dict(stored))
                arriving, contents = arriving.take(rows), [contents[row] for row in rows]
                self.remove([stored[id].seq for id in arriving.ids if id in stored])
            if arriving:
                self._insert(arriving, contents, source)
            return Written(ids, tally)

    def delete(self, ids: Sequence[str]) -> int:
        with self.changing():
            return self.remove(documents.seqs_of(self.connection, ids))

    def expire(self, before: int | None, keep_last: int | None) -> int:
        """Delete what was added before a moment (microseconds), then all but the newest `keep_last`."""
        with self.changing():
            self.flush()
            removed = (
                0 if before is None else self.remove(documents.seqs_added_before(self.connection, before))
            )
            if keep_last is not None:
                removed += self.remove(
                    documents.seqs_oldest(self.connection, self.state.documents - keep_last)
                )
            return removed

    def remove(self, seqs: list[int]) -> int:
        """Delete live documents by seq, each given once."""
        if seqs:
            with self.changing():
                documents.remove(self.connection, seqs)
                self._unburied += seqs
                self.advance(documents=self.state.documents - len(seqs))
        return len(seqs)

    def advance(self, **changes: Any) -> None:
        """Make the commit a new generation, which readers will catch up with."""
        self.state = self.state._replace(generation=self.generation, **changes)

    def flush(self) -> None:
        """Bring the segments up to date with the documents table."""
        for job in self._counting_jobs():
            self._add_segment(*job())
        if self._unburied:
            merges.bury(self.connection, np.sort(self._unburied), self.generation)
            self._unburied = []

    def finish(self) -> None:
        with self.changing():
            self.flush()
            if self.state.generation == self.generation:
                segments.save_state(self.connection, self.state)

    @scoped
    def changing(self) -> Iterator[None]:
        """A change that stops halfway must never be committed, even if the caller catches its error."""
        if self._failed or not self.connection.in_transaction:
            raise StorageError("an earlier write in this transaction failed, so none of it is committed")
        try:
            yield
        except BaseException as error:
            self._failed = True
            if isinstance(error, SQL_ERRORS):
                raise self._writer.database.translate(error) from error
            raise

    @scoped
    def savepoint(self) -> Iterator["Transaction"]:
        # A name of its own, since an interrupt may leave an inner savepoint unreleased.
        self._savepoints += 1
        name = f"nested{self._savepoints}"
        with self.changing():
            self.flush()
            self.connection.execute(f"SAVEPOINT {name}")
        state = self.state
        try:
            yield self
        except BaseException:
            if not self._failed:
                with self.changing():
                    self.connection.execute(f"ROLLBACK TO {name}")
                    self.connection.execute(f"RELEASE {name}")
                    self.state, self._uncounted, self._unburied = state, Batch(), []
            raise
        with self.changing():
            self.connection.execute(f"RELEASE {name}")

    def _with_generated(self, ids: list[str]) -> list[str]:
        if None not in ids:
            return ids
        # The number is new to this index; the random part keeps it from any id that a user may choose.
        prefix = b32encode(os.urandom(5)).decode().lower()
        return [id or f"{prefix}-{number}" for number, id in enumerate(ids, self.state.arrivals + 1)]

    def _insert(self, batch: Batch, contents: Sequence[str | bytes], source: int | None) -> None:
        insert_rows = partial(
            documents.insert,
            self.connection,
            self.state.arrivals + 1,
            (batch.ids, batch.metadata, batch.labels, contents),
            content="text" if self._writer.store_text else "digest",
            added=self._now,
            source=source,
        )
        self.advance(arrivals=self.state.arrivals + len(batch), documents=self.state.documents + len(batch))
        self._uncounted.extend(batch)
        if batch.bytes < OVERLAP_BYTES and self._uncounted.bytes < SEGMENT_BYTES:
            insert_rows()
            return
        jit.expect(2 * batch.bytes)
        jobs: list[Callable[[], Any]] = [insert_rows, *self._counting_jobs()]
        for segment in map_on_threads(lambda _, number: jobs[number](), len(jobs), thread_count(None))[1:]:
            self._add_segment(*segment)

    def _counting_jobs(self) -> list[_Job]:
        batch, self._uncounted = self._uncounted, Batch()
        first = self.state.arrivals - len(batch) + 1

        def count(start: int, end: int) -> tuple[segments.Entry, blobs.Encoded]:
            counts = self._writer.analyzer.count(batch.texts[start:end])
            seqs = np.arange(first + start, first + end)
            segment = blobs.segment_of(seqs, counts, batch.ids[start:end], batch.labels[start:end])
            return merges.encoded(segment, first + start, first + end - 1, self.generation, self._now)

        return [partial(count, start, end) for start, end in _even_parts(batch.sizes)]

    def _add_segment(self, entry: segments.Entry, data: blobs.Encoded) -> None:
        segments.insert(self.connection, entry, data)
        # Between every FAN_IN-th document there are too few new segments to be worth a look.
        if (entry.first - 1) // merges.FAN_IN < entry.last // merges.FAN_IN:
            merges.merge_newest(self.connection, entry.last, self.generation)


def _even_parts(sizes: list[int]) -> list[tuple[int, int]]:
    """Ranges of documents with equal shares of the text, about SEGMENT_BYTES at most."""
    total = sum(sizes)
    cuts = [0, len(sizes)]
    if total > SEGMENT_BYTES:
        shares = np.linspace(0, total, -(-total // SEGMENT_BYTES), endpoint=False)
        cuts = sorted({*np.searchsorted(offsets(np.array(sizes)), shares).tolist(), len(sizes)})
    return [(start, end) for start, end in pairwise(cuts) if start < end]


def _changed_rows(
    batch: Batch, contents: Sequence[str | bytes], current: dict[str, Version]
) -> tuple[list[int], Tally]:
    """The rows that end up stored when they are applied in order over `current`."""
    tally = Tally()
    latest: dict[str, int] = {}
    for row, id in enumerate(batch.ids):
        old, new = current.get(id), Version(0, contents[row], batch.metadata[row], batch.labels[row], None)
        if old is None:
            tally.added += 1
        elif old.content == new.content and old.label == new.label and _same_json(old.metadata, new.metadata):
            tally.unchanged += 1
            continue
        else:
            tally.replaced += 1
        current[id], latest[id] = new, row
    return sorted(latest.values()), tally


def _same_json(stored: str, new: str) -> bool:
    def canonical(text: str) -> bytes:
        return orjson.dumps(documents.parse_metadata(text), option=orjson.OPT_SORT_KEYS)

    return stored == new or canonical(stored) == canonical(new)


def digest(text: str) -> bytes:
    """What stands for a text that is not stored."""
    return xxhash.xxh3_128_digest(text.encode())
