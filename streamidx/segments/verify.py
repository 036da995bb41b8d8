"""Checking that the file is whole, and that everything derived agrees with the documents."""

import sqlite3
from collections import Counter
from collections.abc import Iterator

import numpy as np

from streamidx.analysis.analyzer import Analyzer
from streamidx.analysis.counts import Counts
from streamidx.analysis.vocabulary import Vocabulary
from streamidx.store import blobs, documents, schema, segments

_CHUNK_BYTES = 4 << 20


def verify(connection: sqlite3.Connection, analyzer: Analyzer, store_text: bool) -> None:
    """Recount one snapshot, a segment at a time, and raise CorruptionError at the first mismatch."""
    df: Counter[str] = Counter()
    for entry, segment in _sound_segments(connection):
        if store_text and (id := first_miscounted(connection, entry, segment, analyzer)) is not None:
            raise blobs.damaged(f"the term counts of document {id!r} do not match its text")
        df.update(dict(zip(segment.counts.terms.strings(), segment.counts.df().tolist(), strict=True)))
    for term, count in segments.sql_terms(connection):
        if df.pop(term, 0) != count:
            raise blobs.damaged(f"the terms view has a wrong df for {term!r}")
    if df:
        raise blobs.damaged(f"the terms view lacks {next(iter(df))!r}")


def verify_checksums(connection: sqlite3.Connection) -> None:
    """The part of `verify` that needs no counting."""
    for _ in _sound_segments(connection):
        pass


def _sound_segments(connection: sqlite3.Connection) -> Iterator[tuple[segments.Entry, blobs.Segment]]:
    if problems := segments.integrity_problems(connection):
        raise blobs.damaged(f"SQLite reports: {' '.join('; '.join(problems).split())}")
    schema.check_settings(connection)
    state = segments.load_state(connection)
    covered = live = dead = 0
    for entry in segments.listing(connection):
        if entry.first != covered + 1:
            raise blobs.damaged(f"segment {entry.first} does not follow document {covered}")
        segment = segments.load_live(connection, entry)
        _check_documents(connection, entry, segment)
        yield entry, segment
        covered, live, dead = entry.last, live + len(segment.seqs), dead + entry.dead
    if (covered, live, live) != (state.arrivals, state.documents, documents.count(connection)):
        raise blobs.damaged("its count of documents is wrong")
    if len(segments.buried_since(connection, 0)) != dead:
        raise blobs.damaged("its count of deleted documents is wrong")


def _check_documents(connection: sqlite3.Connection, entry: segments.Entry, segment: blobs.Segment) -> None:
    stored = [
        (row.seq, row.id, row.label)
        for rows in documents.in_chunks(connection, entry.first, entry.last, _CHUNK_BYTES)
        for row in rows
        if row.added >= entry.oldest
    ]
    if stored != list(zip(segment.seqs.tolist(), segment.id_list(), segment.label_list(), strict=True)):
        raise blobs.damaged(f"segment {entry.first} does not list the documents that are stored")


def first_miscounted(
    connection: sqlite3.Connection, entry: segments.Entry, segment: blobs.Segment, analyzer: Analyzer
) -> str | None:
    """The id of the first document in which the analyzer finds other terms than the segment has."""
    done = 0
    for rows in documents.in_chunks(connection, entry.first, entry.last, _CHUNK_BYTES):
        if done + len(rows) > len(segment.seqs):
            raise blobs.damaged(f"segment {entry.first} lacks a document")
        stored = segment.counts.take(np.arange(done, done + len(rows)))
        wrong = _first_difference(stored, analyzer.count([row.content for row in rows]))
        if wrong is not None:
            return rows[wrong].id
        done += len(rows)
    return None


def _first_difference(one: Counts, other: Counts) -> int | None:
    """The first row in which two matrices of equal height differ."""
    uneven = np.flatnonzero(one.starts != other.starts)
    if len(uneven):
        return int(uneven[0]) - 1
    vocabulary = Vocabulary()
    rows = np.repeat(np.arange(one.rows), np.diff(one.starts))
    entries = []
    for counts in (one, other):
        keys = rows << 32 | vocabulary.intern(counts.terms)[counts.numbers]
        order = np.argsort(keys)
        entries.append(np.stack([keys[order], counts.counts[order]]))
    wrong = np.flatnonzero((entries[0] != entries[1]).any(axis=0))
    return int(rows[wrong[0]]) if len(wrong) else None
