"""One shard, open on its worker: an Index with two more tables, and what it knows of the others."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from streamidx import stored
from streamidx.arrays import Array
from streamidx.errors import BusyError
from streamidx.index import Index
from streamidx.ingest.numbering import row_key
from streamidx.search import review
from streamidx.segments.reader import Reader
from streamidx.segments.settings import Settings
from streamidx.segments.snapshot import Snapshot
from streamidx.sharded.exchange import Agreement, GlobalCounts, Offer, View
from streamidx.sharded.routing import Piece
from streamidx.store import schema, shards, state

# A function of a shard. It travels by pickle, so it is a module's function or a `partial` of one.
Job = Callable[["Shard"], Any]
ReadJob = Callable[["Shard", Reader], Any]

_PAGE = 500


class Answer(NamedTuple):
    """`view` is None if the shard has commits that the others have not heard of."""

    view: View | None
    value: Any = None


class ShardFile(Index):
    """The file of a shard, or what is left of an attempt to make one."""

    def describe(self) -> tuple[shards.Record | None, int, dict[str, Any]]:
        """Its record, its generation and its settings."""
        with stored.tables(self.writer) as sql:
            return shards.load(sql), state.load(sql).state.generation, schema.load_settings(sql, self.path)

    def become(self, record: shards.Record, settings: Settings) -> None:
        with self.database.transaction() as connection, self.database.errors():
            settings.save(connection)
            Snapshot.empty(settings).save(connection, state.State())
            shards.create(connection, record)


class Shard(Index):
    def __init__(self, path: str, record: shards.Record, threads: int) -> None:
        super().__init__(path)
        self.index_id, self.number = record.index_id, record.number
        self.threads = threads
        self._status = os.stat(path)
        self._counts = GlobalCounts(record.number)
        self._exchanging = threading.Lock()

    @property
    def is_on_disk(self) -> bool:
        """False once the file has been deleted or replaced: writes to it would be lost."""
        try:
            return os.path.samestat(self._status, os.stat(self.database.name))
        except FileNotFoundError:
            return False

    def limit_cache(self, megabytes: int) -> None:
        cache = self.readers.cache
        if cache.most_bytes != megabytes << 20:
            cache.most_bytes = megabytes << 20
            cache.clear()

    def mark_complete(self) -> None:
        with self.writer.change() as transaction:
            shards.mark_complete(transaction.connection)

    def offer(self, from_nothing: bool = False) -> Offer:
        with self._exchanging, self.readers.open() as reader:
            return self._counts.offer(reader, from_nothing)

    def answer(self, job: ReadJob | None, agreement: Agreement | None) -> Answer:
        """Ask a question of the newest commit, with the statistics of all shards."""
        with ExitStack() as stack:
            with self._exchanging:
                reader = stack.enter_context(self.readers.open())
                if agreement:
                    self._counts.accept(reader, agreement)
                view, snapshot = self._counts.view, self._counts.snapshot
            if not view or not snapshot or view[self.number] != reader.snapshot.state.generation:
                return Answer(None)
            reader.snapshot = snapshot
            return Answer(view, job and job(self, reader))

    def weigh(self, reader: Reader, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        return function(reader, *arguments)

    def put(self, name: str, pieces: Sequence[tuple[int, Piece]]) -> list[Any]:
        """Commit pieces, each given with the arrival of its batch's first document.

        Returns the results of those that have their own `write`.
        A call with the same name as the last one is a retry, and changes nothing.
        """
        if not pieces:
            return []
        with self.writer.change() as transaction:
            connection = transaction.connection
            record = shards.load(connection)
            assert record
            if record.last_write == name:
                return []
            if pieces[0][0] < record.next_arrival:
                raise BusyError("a later write has overtaken this one; is another cluster using the index?")
            results, end = [], record.next_arrival
            for first, piece in pieces:
                before = transaction.state.arrivals
                if piece.write:
                    results.append(piece.write(self))
                else:
                    transaction.put(piece.batch)
                arrivals = _arrivals(first, piece)
                shards.number_arrivals(connection, before, arrivals)
                end = max(arrivals.values(), default=end - 1) + 1
            shards.note_write(connection, name, end)
            return results

    def page(self, after_seq: int) -> list[Any]:
        with stored.tables(self.writer) as connection:
            return shards.page(connection, after_seq, _PAGE)

    def newest_arrivals(self, count: int) -> list[int]:
        with stored.tables(self.writer) as connection:
            return shards.newest_arrivals(connection, count)

    def stats_in_view(self, reader: Reader) -> stored.Stats:
        """After the file's own ids, `df` has every term of every shard."""
        terms = np.count_nonzero(reader.all_df()[reader.snapshot.manifest.ids :] > 0)
        return stored.Stats(stored.stats(reader), terms=int(terms))

    def findings(self, where: Any) -> list[review.Finding]:
        return review.findings(self.readers, where)

    def delete_up_to(self, arrival: int) -> int:
        with self.writer.change() as transaction:
            return transaction.remove(shards.seqs_up_to(transaction.connection, arrival))


def arrivals_of(reader: Reader, numbers: Array) -> Array:
    """These documents' places in the order of all shards, which break ties."""
    seqs, places = np.unique(reader.seqs(numbers), return_inverse=True)
    return np.array(shards.arrivals_at(reader.connection, seqs.tolist()), np.int64)[places]


def _arrivals(first: int, piece: Piece) -> dict[str, int]:
    """By id. Of rows with one id, the last that changes anything is the one stored."""
    batch = piece.batch
    rows = {id: row for row, id in enumerate(batch.ids)}
    if len(rows) < len(batch):
        rows = {}
        for row, id in enumerate(batch.ids):
            if id not in rows or row_key(batch, rows[id]) != row_key(batch, row):
                rows[id] = row
    return {id: first + piece.places[row] for id, row in rows.items()}
