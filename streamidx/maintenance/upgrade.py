"""Filling the tables of format 2, in a new file or from the documents of format 1."""

import sqlite3
from collections.abc import Iterator

import numpy as np

from streamidx.analysis.counts import Counts
from streamidx.arrays import offsets
from streamidx.errors import damaged
from streamidx.segments import arrivals, backlog, columns, segment
from streamidx.segments.arrivals import Arrivals, Tokens
from streamidx.segments.rebuild import rebuild, stored_texts, with_progress
from streamidx.segments.settings import OpenOptions, Settings
from streamidx.segments.snapshot import Snapshot
from streamidx.store import documents, schema, state
from streamidx.store.database import Database
from streamidx.store.state import State


def fill(options: OpenOptions, database: Database, connection: sqlite3.Connection, version: int) -> None:
    """Inside the transaction in which a file of this format has been given today's tables."""
    if not version:
        settings = options.for_new_file()
        settings.save(connection)
        Snapshot.empty(settings).save(connection, State())
    elif version == 1:
        # Another connection still sees the dropped tables, whose pages the new index is taking over.
        with database.read() as old:
            settings = options.for_format_1(Settings.load(old, database.name), database.name)
            # Dropping a damaged table may have freed another's pages.
            schema.check_structure(old, thorough=False)
            counters = state.load(old).state
            groups = with_progress(format_1_groups(old, settings), counters.documents, "Upgrading", None)
            check_count(rebuild(connection, settings, counters, groups), counters.documents)


def format_1_groups(connection: sqlite3.Connection, settings: Settings, after: int = 0) -> Iterator[Arrivals]:
    """A format 1 file's documents after a seq. It kept no positions, so texts are tokenised anew."""
    if settings.store_text:
        return stored_texts(connection, settings, after)
    return stored_counts(connection, connection, settings, after)


def stored_counts(
    counts_in: sqlite3.Connection, documents_in: sqlite3.Connection, settings: Settings, after: int = 0
) -> Iterator[Arrivals]:
    """The live documents after a seq, with the terms that format 1 counted for them."""
    from streamidx.migrations import format_1

    for seqs, counts in format_1.segments(counts_in, after):
        tokens = np.diff(offsets(counts.counts)[counts.starts])
        first, last = max(seqs.min(initial=1 << 62), after + 1), seqs.max(initial=0)
        for rows in documents.in_chunks(
            documents_in, first, last, documents.ROW_SIZE * segment.MOST_DOCUMENTS
        ):
            live = np.array([row.seq for row in rows])
            places = np.searchsorted(seqs, live)
            if (seqs[places] != live).any():
                raise damaged("a document has no term counts")
            cuts = np.flatnonzero(np.diff(tokens[places].cumsum() // backlog.MOST_TOKENS)) + 1
            for part in np.split(np.arange(len(rows)), cuts):
                yield _group(settings, rows[part[0] : part[-1] + 1], counts.take(places[part]))


def check_count(snapshot: Snapshot, expected: int) -> None:
    if snapshot.manifest.documents != expected:
        raise damaged("its count of documents is wrong")


def _group(settings: Settings, rows: list[documents.Row], counts: Counts) -> Arrivals:
    seqs, ids, labels, added, metadata, _ = map(list, zip(*rows, strict=True))
    tokens = _side_by_side(
        arrivals.unordered(counts), arrivals.tokenise(settings, [""] * len(rows), metadata)
    )
    return Arrivals(np.array(seqs), ids, tokens, columns.build(metadata, labels, np.array(added)))


def _side_by_side(texts: Tokens, fields: Tokens) -> Tokens:
    terms, numbers = arrivals.joined([texts, fields])
    own, more = np.split(numbers, [len(texts.numbers)])
    owners = np.cumsum(more == 0)[more > 0]
    return Tokens(terms, np.insert(own, np.flatnonzero(own == 0)[owners], more[more > 0]))
