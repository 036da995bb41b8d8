"""Checking that everything derived agrees with the documents."""

import sqlite3
from collections import Counter

import numpy as np

from streamidx.store import blobs, documents, segments
from streamidx.text.analyzer import Analyzer
from streamidx.text.counts import Counts
from streamidx.text.vocabulary import Vocabulary


def verify(connection: sqlite3.Connection, analyzer: Analyzer, store_text: bool) -> None:
    """Recount one snapshot, a segment at a time, and raise CorruptionError at the first mismatch."""
    if problems := segments.integrity_problems(connection):
        raise blobs.damaged(f"SQLite reports: {'; '.join(problems)}")
    state = segments.load_state(connection)
    df: Counter[str] = Counter()
    covered = live = 0
    for entry in segments.listing(connection):
        if entry.first != covered + 1:
            raise blobs.damaged(f"segment {entry.first} does not follow document {covered}")
        segment = segments.load_live(connection, entry)
        _verify_segment(connection, entry, segment, analyzer if store_text else None)
        df.update(dict(zip(segment.counts.terms.strings(), segment.counts.df().tolist(), strict=True)))
        covered, live = entry.last, live + len(segment.seqs)
    if (covered, live, live) != (state.arrivals, state.documents, documents.count(connection)):
        raise blobs.damaged("its count of documents is wrong")
    for term, count in segments.sql_terms(connection):
        if df.pop(term, 0) != count:
            raise blobs.damaged(f"the terms view has a wrong df for {term!r}")
    if df:
        raise blobs.damaged(f"the terms view lacks {next(iter(df))!r}")


def _verify_segment(
    connection: sqlite3.Connection, entry: segments.Entry, segment: blobs.Segment, analyzer: Analyzer | None
) -> None:
    rows = documents.between(connection, entry.first, entry.last).fetchall()
    listed = list(zip(segment.seqs.tolist(), segment.id_list(), segment.label_list(), strict=True))
    if [row[:3] for row in rows] != listed or any(row[3] < entry.oldest for row in rows):
        raise blobs.damaged(f"segment {entry.first} does not list the documents that are stored")
    for row in rows:
        documents.parse_metadata(row[4])
    if analyzer is not None:
        wrong = first_difference(segment.counts, analyzer.count([row[5] or "" for row in rows]))
        if wrong is not None:
            raise blobs.damaged(f"the term counts of document {rows[wrong][1]!r} do not match its text")


def first_difference(one: Counts, other: Counts) -> int | None:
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
