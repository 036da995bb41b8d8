"""Keeping segments few, and free of deleted documents, inside the write path.

No merge is larger than FULL entries, so none stalls a commit for long.
"""

import sqlite3
from itertools import chain

import numpy as np

from streamidx.analysis.counts import Counts
from streamidx.analysis.vocabulary import Vocabulary
from streamidx.arrays import Array, offsets
from streamidx.store import blobs, segments
from streamidx.store.segments import Entry

FULL = 1 << 19
FAN_IN = 16
MOST_DEAD = 1 / 4


def merge_newest(connection: sqlite3.Connection, arrivals: int, generation: int) -> None:
    """Merge the longest run of newest segments in which each would grow at least FAN_IN / 2 times."""
    newest = segments.up_to(connection, arrivals, 6 * FAN_IN)
    total = largest = chosen = 0
    for count, entry in enumerate(newest, 1):
        total, largest = total + _size(entry), max(largest, _size(entry))
        if total > FULL or largest >= FULL // 2:
            break
        if (count >= FAN_IN and total >= largest * FAN_IN // 2) or total >= FULL * 3 // 4:
            chosen = count
    # A run that can grow no further would otherwise be stranded behind the next large segment.
    if not chosen and total > FULL and count > 2 and largest < FULL // 2:
        chosen = count - 1
    if chosen:
        rewrite(connection, newest[:chosen][::-1], generation)


def bury(connection: sqlite3.Connection, seqs: Array, generation: int) -> None:
    """Take the documents with these sorted seqs out of the term counts."""
    while len(seqs):
        nearest = segments.up_to(connection, int(seqs[0]), 2)
        if not nearest or nearest[0].last < seqs[0]:
            raise blobs.damaged(f"no segment covers document {seqs[0]}")
        entry, *before = nearest
        here, seqs = np.split(seqs, [np.searchsorted(seqs, entry.last, "right")])
        segment = segments.load(connection, entry.first)
        rows = np.searchsorted(segment.seqs, here)
        if rows[-1] >= len(segment.seqs) or (segment.seqs[rows] != here).any():
            raise blobs.damaged(f"segment {entry.first} lacks a document")
        entry = segments.bury(connection, entry, generation, here, segment.counts.take(rows))
        if entry.dead > MOST_DEAD * entry.documents:
            # Taking in a neighbour of like size keeps shrinking segments from piling up.
            small = min(2 * _size(entry._replace(dead=0)), FULL - _size(entry))
            rewrite(connection, [*(e for e in before if _size(e) <= max(small, 1)), entry], generation)


def merge_all(connection: sqlite3.Connection, generation: int) -> None:
    """Leave only segments that are as full as they can be and have no deleted document."""
    runs: list[list[Entry]] = []
    for entry in segments.listing(connection):
        if not runs or sum(map(_size, runs[-1])) + _size(entry) > FULL:
            runs.append([])
        runs[-1].append(entry)
    for run in runs:
        if len(run) > 1 or run[0].dead:
            rewrite(connection, run, generation)


def rewrite(connection: sqlite3.Connection, run: list[Entry], generation: int) -> None:
    """Replace neighbouring segments by one that has their live documents."""
    parts = [segments.load_live(connection, entry) for entry in run]
    merged = _joined(parts) if len(parts) > 1 else parts[0]
    first, last = run[0].first, run[-1].last
    oldest = min((entry.oldest for entry in run if entry.dead < entry.documents), default=0)
    segments.drop(connection, first, last)
    segments.insert(connection, *encoded(merged, first, last, generation, oldest))


def encoded(
    segment: blobs.Segment, first: int, last: int, generation: int, oldest: int
) -> tuple[Entry, blobs.Encoded]:
    entry = Entry(first, last, generation, len(segment.seqs), 0, len(segment.counts.numbers), oldest)
    return entry, blobs.encode_segment(first, segment)


def _joined(parts: list[blobs.Segment]) -> blobs.Segment:
    vocabulary = Vocabulary()
    numbers = [vocabulary.intern(part.counts.terms).take(part.counts.numbers) for part in parts]
    counts = Counts(
        vocabulary.terms,
        offsets(np.concatenate([part.counts.starts[1:] - part.counts.starts[:-1] for part in parts])),
        np.concatenate(numbers),
        np.concatenate([part.counts.counts for part in parts]),
    )
    labelled = any(part.labels for part in parts)
    return blobs.Segment(
        np.concatenate([part.seqs for part in parts]),
        counts,
        b"".join(part.ids for part in parts),
        list(chain.from_iterable(part.label_list() for part in parts)) if labelled else [],
    )


def _size(entry: Entry) -> int:
    """About how many entries a merge would copy. Empty documents and segments count too."""
    live = entry.documents - entry.dead
    return 1 + live + entry.entries * live // max(entry.documents, 1)
