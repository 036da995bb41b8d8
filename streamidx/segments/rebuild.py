"""Indexing all stored documents anew, in bounded memory: for repair, reindexing and migration."""

import sqlite3
from collections.abc import Iterable, Iterator

import numpy as np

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
    """Replace all pages by an index of these documents, as the generation after `state`, and save the settings."""
    pages.delete_all(connection)
    generation = state.generation + 1
    snapshot, cache, workspace = Snapshot.empty(settings), SharedCache(_CACHE_BYTES), Workspace()
    for group in groups:
        # The cache is this job's own, so it may hold what is not yet committed.
        writer = SegmentWriter(Reader(connection, snapshot, cache, workspace))
        writer.add(group)
        snapshot = writer.finish()
    settings.save(connection)
    count = snapshot.manifest.documents
    snapshot.save(connection, State(generation, generation, state.arrivals, count, settings.tokeniser))
    return snapshot


def stored_texts(
    connection: sqlite3.Connection, settings: Settings, progress: bool = False
) -> Iterator[Arrivals]:
    """All stored documents, tokenised."""
    from tqdm import tqdm

    backlog = Backlog(settings)
    with tqdm(
        total=documents.count(connection), unit=" documents", disable=None if progress else True
    ) as bar:
        for rows in documents.in_chunks(connection, 1, documents.last_seq(connection), BULK_BYTES // 4):
            backlog.add(batch_of(rows), *np.array([(row.seq, row.added) for row in rows]).T)
            if backlog.is_full:
                yield from backlog.take()
            bar.update(len(rows))
        yield from backlog.take()


def batch_of(rows: list[documents.Row]) -> Batch:
    batch = Batch()
    _, batch.ids, batch.labels, _, batch.metadata, batch.texts = map(list, zip(*rows, strict=True))
    batch.sizes = list(map(len, batch.texts))
    batch.bytes = sum(batch.sizes) + sum(map(len, batch.metadata))
    return batch
