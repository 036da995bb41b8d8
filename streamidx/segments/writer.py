"""Write transactions: adding, replacing and deleting documents.

Each starts from the commit it finds in the file, so no failure or other process can leave it out of date.
"""

import os
import threading
import time
from base64 import b32encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import orjson
import xxhash

from streamidx.errors import InputError, StorageError, StreamidxError, unknown_id
from streamidx.records import Tally
from streamidx.segments import arrivals
from streamidx.segments.backlog import Backlog
from streamidx.segments.batch import Batch
from streamidx.segments.reader import Reader
from streamidx.segments.readers import Readers
from streamidx.store import documents
from streamidx.store.connection import SQL_ERRORS, Connection
from streamidx.store.documents import Version
from streamidx.store.scopes import scoped

if TYPE_CHECKING:
    from streamidx.segments.segment_writer import SegmentWriter

# What `update` takes for "leave the label as it is", since None removes it.
UNCHANGED: Any = ...


class Written(NamedTuple):
    ids: list[str]
    tally: Tally


class Writer:
    """Hands out write transactions, one at a time. A transaction belongs to the thread that began it."""

    def __init__(self, readers: Readers) -> None:
        self.readers, self.database = readers, readers.database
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
                transaction = Transaction(self.readers, connection)
            self._local.transaction = transaction
            try:
                yield transaction
                transaction.finish()
            finally:
                self._local.transaction = None
        self.readers.publish(transaction.snapshot)
        self.readers.cache.keep(transaction.snapshot, transaction.written.items())

    @scoped
    def change(self) -> Iterator["Transaction"]:
        """Like `transaction`, for a block of several steps. If it stops halfway, nothing is committed."""
        with self.transaction() as transaction, transaction.changing():
            yield transaction

    @scoped
    def atomic(self) -> Iterator["Transaction"]:
        """Like `transaction`, but inside an open one a failing block undoes its own writes."""
        with self.current.savepoint() if self.current else self.transaction() as transaction:
            yield transaction

    def check_idle(self, action: str) -> None:
        if self.current is not None:
            raise StreamidxError(f"cannot {action} inside a transaction")


class Transaction:
    """Rows go to SQLite at once. Their indexing waits, so that many small writes make one segment."""

    def __init__(self, readers: Readers, connection: Connection) -> None:
        self.connection = connection
        self.snapshot = readers.snapshot(connection)
        self.state = self.snapshot.state
        self.generation = self.state.generation + 1
        self._readers, self._settings = readers, self.snapshot.settings
        self._first_page = self.snapshot.manifest.next_page
        # What the documents table has and the segments do not yet.
        self._backlog = Backlog(self._settings)
        self._deleted: list[int] = []
        self._updated: list[tuple[int, bool]] = []  # a seq, and whether a searched field changed
        self.written: dict[int, bytes] = {}  # some of the new arrays, by their first pages
        self._now = time.time_ns() // 1000
        self._failed = False
        self._savepoints = 0

    def put(self, batch: Batch, source: int | None = None) -> Written:
        """Add or replace documents, as if one by one. Those that differ in nothing are left alone."""
        with self.changing():
            self._check_tokeniser()
            ids = self._with_generated(batch.ids)
            contents: Sequence[str | bytes]
            contents = batch.texts if self._settings.store_text else list(map(digest, batch.texts))
            named = batch.ids if ids is batch.ids else [id for id in batch.ids if id is not None]
            stored = documents.versions(self.connection, named) if named else {}
            tally = Tally(added=len(batch))
            arriving = batch
            if ids is not batch.ids:
                arriving = copy(batch)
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

    def update(self, id: str, metadata: Mapping[str, Any], label: Any) -> None:
        """Merge metadata, in which None removes a key, and perhaps relabel. The document keeps its place."""
        if not isinstance(metadata, Mapping):
            raise InputError(f"metadata must be a mapping, not {type(metadata).__name__}")
        with self._readers.database.errors():
            old = documents.row_of(self.connection, id)
        if old is None:
            raise unknown_id(id)
        merged = documents.parse_metadata(old.metadata) | dict(metadata)
        merged = {key: value for key, value in merged.items() if value is not None or key not in metadata}
        new = Batch()
        new.append("", id, merged, old.label if label is UNCHANGED else label)
        if new.labels == [old.label] and _same_json(old.metadata, new.metadata[0]):
            return
        with self.changing():
            self._check_tokeniser()
            documents.overwrite(self.connection, old._replace(label=new.labels[0], metadata=new.metadata[0]))
            before, after = (arrivals.searched(self._settings, one) for one in (old.metadata, *new.metadata))
            self._updated.append((old.seq, before != after))

    def remove(self, seqs: list[int]) -> int:
        """Delete live documents by seq, each given once."""
        if seqs:
            with self.changing():
                documents.remove(self.connection, seqs)
                self._deleted += seqs
                self.advance(documents=self.state.documents - len(seqs))
        return len(seqs)

    def advance(self, **changes: Any) -> None:
        """Make the commit a new generation, which readers will catch up with."""
        self.state = self.state._replace(generation=self.generation, **changes)

    @scoped
    def read(self) -> Iterator[Reader]:
        """A reader that sees what this transaction has written."""
        self._flush()
        reader = self._reader()
        if self.snapshot.checksum is None:
            # What is derived from pages that may be rolled back must not outlast them.
            reader.snapshot = self.snapshot.followed_by(
                self.snapshot.manifest, self.snapshot.segments, self.snapshot.frequencies
            )
            reader.snapshot.lasting = {}
        with self._readers.database.errors():
            yield reader
        self._readers.release(reader)

    def edit(self, change: Callable[["SegmentWriter"], None] | None = None) -> None:
        """Bring the segments up to date with the documents table, and then perhaps change them further."""
        from streamidx.segments.segment_writer import SegmentWriter

        with self.changing():
            reader = self._reader()
            writer = SegmentWriter(reader, self.written)
            for group in self._backlog.take():
                writer.add(group)
            if self._deleted:
                writer.delete(np.sort(self._deleted))
            if self._updated:
                live = np.setdiff1d([seq for seq, _ in self._updated], np.array(self._deleted, np.int64))
                writer.update(live, {seq for seq, in_fields in self._updated if in_fields})
            if change:
                change(writer)
            self.snapshot, self._deleted, self._updated = writer.finish(), [], []
            self.advance()
            self._readers.release(reader)

    def finish(self) -> None:
        with self.changing():
            self._flush()
            if self.state.generation == self.generation:
                self.snapshot.save(self.connection, self.state)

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
                raise self._readers.database.translate(error) from error
            raise

    @scoped
    def savepoint(self) -> Iterator["Transaction"]:
        # A name of its own, since an interrupt may leave an inner savepoint unreleased.
        self._savepoints += 1
        name = f"nested{self._savepoints}"
        with self.changing():
            if self._backlog:
                self.edit()
            self.connection.execute(f"SAVEPOINT {name}")
        # These two lists only grow, or are replaced by new ones.
        state, snapshot, deleted, updated = self.state, self.snapshot, self._deleted, self._updated
        deletes, updates = len(deleted), len(updated)
        try:
            yield self
        except BaseException:
            if not self._failed:
                with self.changing():
                    self.connection.execute(f"ROLLBACK TO {name}")
                    self.connection.execute(f"RELEASE {name}")
                    self.state, self.snapshot, self.written = state, snapshot, {}
                    del deleted[deletes:], updated[updates:]
                    self._backlog, self._deleted, self._updated = Backlog(self._settings), deleted, updated
            raise
        with self.changing():
            self.connection.execute(f"RELEASE {name}")

    def _flush(self) -> None:
        if self._backlog or self._deleted or self._updated:
            self.edit()

    def _reader(self) -> Reader:
        reader = Reader(self.connection, self.snapshot, self._readers.cache, self._readers.workspace())
        reader.weighting, reader.uncommitted = self._readers.weighting, self._first_page
        return reader

    def _check_tokeniser(self) -> None:
        if self.state.tokeniser != self._settings.tokeniser:
            with self.read() as reader:
                self._readers.tokeniser.check(reader)
            self.state = self.state._replace(tokeniser=self._settings.tokeniser)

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
            content="text" if self._settings.store_text else "digest",
            added=self._now,
            source=source,
        )
        seqs = range(self.state.arrivals + 1, self.state.arrivals + 1 + len(batch))
        self.advance(arrivals=self.state.arrivals + len(batch), documents=self.state.documents + len(batch))
        self._backlog.add(batch, seqs, [self._now] * len(batch), meanwhile=insert_rows)
        if self._backlog.is_full:
            self.edit()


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
