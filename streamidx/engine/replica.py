"""The term counts of one generation, in memory. It only ever grows: a deleted document is marked dead."""

import sqlite3
from typing import NamedTuple

import numpy as np

from streamidx import jit
from streamidx.analysis.vocabulary import Vocabulary
from streamidx.arrays import Array, offsets, ranges, with_room
from streamidx.engine.ids import Ids
from streamidx.engine.rows import BIG, Rows, append_rows
from streamidx.store import blobs, segments

# Kernels test rows in groups of this many, and may look past the last row.
GROUP = 64


class Mark(NamedTuple):
    """A moment in a replica's life, from which derived state can catch up."""

    rows: int = 0
    deaths: int = 0
    shifts: int = 0


class Entries(NamedTuple):
    """Copies of some rows: the i-th is `starts[i]:starts[i + 1]`."""

    starts: Array
    terms: Array
    counts: Array


class Replica:
    """Rows are numbered in order of arrival, and terms by `vocabulary`. Neither number is stored."""

    def __init__(self) -> None:
        self.commit = -1  # the file's generation
        self.generation = -1  # the same, plus one for each `shift`: derived state follows this
        self.size = 0  # rows, the dead too
        self.documents = 0  # N
        self.tokens = 0  # in live documents
        self.largest_count = BIG
        self.vocabulary = Vocabulary()
        self.df = np.zeros(1, np.int64)
        self.seqs = np.zeros(1, np.int64)
        self.ids = Ids()
        self.labels: dict[str | None, int] = {None: 0}
        self.label_codes = np.zeros(1, np.int32)
        types = (np.int64, np.uint32, np.uint8, np.int64, np.int64, np.uint32, np.uint8)
        self.rows = Rows(*(np.zeros(0, dtype) for dtype in types))
        self._deaths = np.zeros(1, np.int64)  # rows, in order of deletion
        self._dead = 0
        self._shifted = np.zeros(1, np.int64)  # the terms of the latest shifts
        self._shifts = self._forgotten_shifts = 0
        self._arrivals = 0
        self._reserve(0, 0)

    @property
    def mark(self) -> Mark:
        return Mark(self.size, self._dead, self._shifts)

    @property
    def entries(self) -> int:
        return int(self.rows.starts[self.size])

    def catch_up(self, connection: sqlite3.Connection, state: segments.State) -> None:
        """Read what has changed since this generation. After an error the replica is unusable."""
        changed = segments.listing(connection, self.commit)
        arriving = [entry for entry in changed if entry.last > self._arrivals]
        entries = sum(entry.entries for entry in arriving)
        jit.expect(12 * entries)
        self._reserve(sum(entry.documents for entry in arriving), entries)
        for entry in changed:
            segment = segments.load(connection, entry.first)
            known = 0
            if entry.first <= self._arrivals:
                # A merge drops deleted documents along with their tombstones, perhaps before we saw those.
                known = int(np.searchsorted(segment.seqs, self._arrivals, "right"))
                low, high = np.searchsorted(self.seqs[: self.size], [entry.first, entry.last + 1])
                self._kill(low + np.flatnonzero(~np.isin(self.seqs[low:high], segment.seqs[:known])))
            if known < len(segment.seqs):
                self.append(segment.take(np.arange(known, len(segment.seqs))) if known else segment)
        buried = segments.buried_since(connection, self.commit)
        if len(buried):
            self._kill(self.rows_of(np.unique(buried)))
        if self.size - self._dead != state.documents:
            raise blobs.damaged(f"it has counts for {self.size - self._dead} of {state.documents} documents")
        self.generation += state.generation - self.commit
        self.commit, self._arrivals = state.generation, state.arrivals

    def shift(self, terms: Array, df: Array, documents: int, tokens: int) -> None:
        """Add to N, tokens and the df of some distinct terms, for documents that other shards hold."""
        self.df = with_room(self.df, len(self.vocabulary))
        self.df[terms] += df
        self.documents += documents
        self.tokens += tokens
        self.generation += 1
        if self._shifts - self._forgotten_shifts > len(self.vocabulary):
            self._forgotten_shifts = self._shifts
        kept = self._shifts - self._forgotten_shifts
        self._shifted = with_room(self._shifted, kept + len(terms))
        self._shifted[kept : kept + len(terms)] = terms
        self._shifts += len(terms)

    def rows_of(self, seqs: Array) -> Array:
        rows = np.searchsorted(self.seqs[: self.size], seqs)
        if (self.seqs[rows] != seqs).any():
            raise blobs.damaged("a document has no term counts")
        return rows

    def live_rows(self) -> Array:
        return np.flatnonzero(self.rows.alive[: self.size])

    def read(self, rows: Array) -> Entries:
        starts, ends = self.rows.starts[rows], self.rows.starts[rows + 1]
        entries = ranges(starts, ends)
        counts = self.rows.counts[entries].astype(np.int64)
        if len(self.rows.big_entries):
            big = np.flatnonzero(counts == BIG)
            counts[big] = self.rows.big_counts[np.searchsorted(self.rows.big_entries, entries[big])]
        return Entries(offsets(ends - starts), self.rows.terms[entries], counts)

    def deaths_since(self, mark: Mark) -> Array:
        """The rows deleted since the mark, also those that arrived after it."""
        return self._deaths[mark.deaths : self._dead]

    def terms_since(self, mark: Mark) -> Array:
        """At least the terms whose df has changed since the mark, perhaps with repeats."""
        added = self.rows.terms[self.rows.starts[mark.rows] : self.entries]
        deaths = self.deaths_since(mark)
        changes = len(added) + len(deaths) * self.entries // max(self.size, 1) + self._shifts - mark.shifts
        if changes >= len(self.vocabulary) or mark.shifts < self._forgotten_shifts:
            return np.arange(len(self.vocabulary))
        if mark.shifts < self._shifts:
            shifted = self._shifted[: self._shifts - self._forgotten_shifts]
            added = np.concatenate([added, shifted[mark.shifts - self._shifts :]])
        terms = np.concatenate([added, self.read(deaths).terms]) if len(deaths) else added
        return terms.astype(np.int64)

    def _reserve(self, more_rows: int, more_entries: int) -> None:
        rows = self.rows
        size = self.size + more_rows + GROUP
        entries = (self.entries if self.size else 0) + more_entries
        if size <= len(rows.alive) and entries <= len(rows.terms):
            return
        self.rows = rows._replace(
            starts=with_room(rows.starts, size),
            terms=with_room(rows.terms, entries),
            counts=with_room(rows.counts, entries),
            lengths=with_room(rows.lengths, size),
            alive=with_room(rows.alive, size),
        )
        self.seqs = with_room(self.seqs, size)
        self.label_codes = with_room(self.label_codes, size)

    def append(self, segment: blobs.Segment) -> None:
        """Add documents that arrived after all those here."""
        counts, first, base = segment.counts, self.size, self.entries
        end = first + counts.rows
        if first and segment.seqs[0] <= self.seqs[first - 1]:
            raise blobs.damaged("its segments overlap")
        self._reserve(counts.rows, len(counts.numbers))
        self.rows.starts[first : end + 1] = base + counts.starts
        term_ids = self.vocabulary.intern(counts.terms)
        term_df = np.zeros(len(term_ids), np.uint32)
        numbers, wide_counts = counts.numbers.astype(np.uint32), counts.counts.astype(np.uint32)
        append_rows(3 * len(numbers), self.rows, first, end, numbers, wide_counts, term_ids, term_df)
        self.df = with_room(self.df, len(self.vocabulary))
        self.df[term_ids] += term_df
        if (largest := int(counts.counts.max(initial=0))) >= BIG:
            big = np.flatnonzero(counts.counts >= BIG)
            self.largest_count = max(self.largest_count, largest)
            self.rows = self.rows._replace(
                big_entries=np.concatenate([self.rows.big_entries, base + big]),
                big_counts=np.concatenate([self.rows.big_counts, counts.counts[big]]),
            )
        self.rows.alive[first:end] = 1
        self.seqs[first:end] = segment.seqs
        self.ids.extend(segment.ids)
        if segment.labels:
            codes = self.labels
            self.label_codes[first:end] = [codes.setdefault(label, len(codes)) for label in segment.labels]
        self.size = end
        self.documents += counts.rows
        self.tokens += int(self.rows.lengths[first:end].sum())

    def _kill(self, rows: Array) -> None:
        rows = rows[self.rows.alive[rows] != 0]
        if not len(rows):
            return
        np.subtract.at(
            self.df, self.rows.terms[ranges(self.rows.starts[rows], self.rows.starts[rows + 1])], 1
        )
        self.rows.alive[rows] = 0
        self._deaths = with_room(self._deaths, self._dead + len(rows))
        self._deaths[self._dead : self._dead + len(rows)] = rows
        self._dead += len(rows)
        self.documents -= len(rows)
        self.tokens -= int(self.rows.lengths[rows].sum())
