"""Indexing all stored documents anew, in bounded memory: for repair, reindexing and migration."""

import sqlite3
from collections.abc import Iterable, Iterator

from streamidx.segments.arrivals import Arrivals
from streamidx.segments.backlog import Backlog
from streamidx.segments.batch import BULK_BYTES, Batch
from streamidx.segments.loader import Workspace
from streamidx.segments.reader import Reader
from streamidx.segments.segment_writer import SegmentWriter
from streamidx.segments.settings import Settings
from streamidx.segments.shared_cache import SharedCache
from streamidx.segments.snapshot import Snapshot
from streamidx.store import documents, pages
from streamidx.store.state import State

_CACHE_BYTES = 128 << 20


def rebuild(
    connection: sqlite3.Connection, settings: Settings, state: State, groups: Iterable[Arrivals]
) -> Snapshot:
    """Replace all pages by an index of these documents, as the next generation, and save the settings."""
    pages.delete_all(connection)
    snapshot, generation = extended(connection, Snapshot.empty(settings), groups), state.generation + 1
    settings.save(connection)
    # Without texts, the terms are still those that were counted before.
    tokeniser = settings.tokeniser if settings.store_text else state.tokeniser
    snapshot.save(
        connection, State(generation, generation, state.arrivals, snapshot.manifest.documents, tokeniser)
    )
    return snapshot


def extended(connection: sqlite3.Connection, snapshot: Snapshot, groups: Iterable[Arrivals]) -> Snapshot:
    """The snapshot with these documents too, not yet saved."""
    reader = private_reader(connection, snapshot)
    for group in groups:
        writer = SegmentWriter(reader)
        writer.add(group)
        reader.snapshot = writer.finish()
    return reader.snapshot


def private_reader(connection: sqlite3.Connection, snapshot: Snapshot) -> Reader:
    """Its cache is its own, and so may hold what is not yet committed."""
    return Reader(connection, snapshot, SharedCache(_CACHE_BYTES), Workspace())


def stored_texts(connection: sqlite3.Connection, settings: Settings, after: int = 0) -> Iterator[Arrivals]:
    """The stored documents after a seq, tokenised."""
    backlog = Backlog(settings)
    for rows in documents.in_chunks(connection, after + 1, documents.last_seq(connection), BULK_BYTES // 4):
        backlog.add(batch_of(rows), [row.seq for row in rows], [row.added for row in rows])
        if backlog.is_full:
            yield from backlog.take()
    yield from backlog.take()


def with_progress(
    groups: Iterable[Arrivals], total: int, work: str, shown: bool | None
) -> Iterator[Arrivals]:
    """The groups, with a progress bar if it is `shown`. None shows one on a terminal."""
    from streamidx.progress import Bar

    with Bar(desc=work, total=total, unit=" documents", disable=None if shown is None else not shown) as bar:
        for group in groups:
            yield group
            bar.update(len(group.seqs))


def batch_of(rows: list[documents.Row]) -> Batch:
    batch = Batch()
    _, batch.ids, batch.labels, _, batch.metadata, batch.texts = map(list, zip(*rows, strict=True))
    batch.sizes = list(map(len, batch.texts))
    batch.bytes = sum(batch.sizes) + sum(map(len, batch.metadata))
    return batch
