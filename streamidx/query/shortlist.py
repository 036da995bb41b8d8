"""For a process that searches once: the few documents worth scoring, found without building a replica.

Terms are counted into buckets by a hash. A bucket's sum is at least the df of each of its terms, so weights
taken from the sums are too small, norms too short, and cosines upper bounds. The documents with the highest
bounds go into a small replica that has the whole index's N and df, and the usual kernel scores them.
All of this is numpy, so it needs no compiled code.
"""

import sqlite3
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from streamidx.analysis.counts import Counts, Terms
from streamidx.arrays import Array, ranges, with_room
from streamidx.engine.replica import Replica
from streamidx.scoring.weighting import CLASS_AWARE, IDF, TF, Weighting
from streamidx.store import blobs, segments
from streamidx.threads import map_on_threads, thread_count

Result = TypeVar("Result")

_ENTRIES_PER_THREAD = 1 << 20
_ENTRIES_PER_BUCKET = 8
# In an index of _LARGE entries, the best cosines for n terms are usually above _LIGHT / sqrt(n).
_LARGE = 1 << 23
_LIGHT = 0.6
_ROUNDING = 1 + 1e-6


class _Part(NamedTuple):
    segment: blobs.Segment
    live: Array  # by row
    df: Array  # by the segment's term
    buckets: Array


def can_shortlist(weighting: Weighting) -> bool:
    """Whether a higher df never gives a term a greater weight, in size."""
    idf = IDF[weighting.idf]
    never_negative = idf.add_to_df <= idf.add_to_n
    unlimited = weighting == Weighting(weighting.tf, weighting.idf, weighting.norm)
    return never_negative and unlimited and weighting.idf not in CLASS_AWARE


class Shortlist:
    """The documents of one snapshot, by a bound on their cosine with one query."""

    def __init__(self, connection: sqlite3.Connection, weighting: Weighting, tokens: list[str]) -> None:
        listing = segments.listing(connection)
        entries = sum(entry.entries for entry in listing)
        self._threads = min(thread_count(None), 1 + entries // _ENTRIES_PER_THREAD)
        self._bits = max(10, (entries // _ENTRIES_PER_BUCKET).bit_length() - 1)
        self._tf, self._idf = TF[weighting.tf], IDF[weighting.idf]
        self._documents = segments.load_state(connection).documents
        reading = threading.Lock()
        self._parts = map_on_threads(
            lambda _, number: self._read(connection, reading, listing[number]), len(listing), self._threads
        )
        if sum(int(part.live.sum()) for part in self._parts) != self._documents:
            raise blobs.damaged("its count of documents is wrong")
        self._query = Counter(tokens)
        self._skipped = 0.0
        self._bound(_LIGHT / max(len(self._query), 1) ** 0.5 if entries >= _LARGE else 0.0)

    def widen(self) -> bool:
        """Bound the documents that were skipped, too. False if none was."""
        if skipped := bool(self._skipped):
            self._bound(0.0)
        return skipped

    def best(self, count: int) -> tuple[Replica, float]:
        """A replica of the `count` most promising documents, and a score that no other one reaches."""
        everything = np.concatenate([np.zeros(0), *self._bounds])
        matching = everything[everything > 0]
        ceiling = float(np.partition(matching, -count - 1)[-count - 1]) if len(matching) > count else 0.0
        ceiling, replica = max(ceiling, self._skipped), Replica()
        for part, bounds in zip(self._parts, self._bounds, strict=True):
            if len(rows := np.flatnonzero(bounds > ceiling)):
                replica.append(part.segment.take(rows))
        replica.vocabulary.intern(Terms.of(list(self._query)))
        df, _ = self._locate(replica.vocabulary.terms)
        elsewhere = df - with_room(replica.df, len(df))[: len(df)]
        replica.shift(np.arange(len(df)), elsewhere, self._documents - replica.documents, 0)
        return replica, ceiling

    def _each_part(self, job: Callable[[int, _Part], Result]) -> list[Result]:
        return map_on_threads(lambda _, n: job(n, self._parts[n]), len(self._parts), self._threads)

    def _read(self, connection: sqlite3.Connection, reading: threading.Lock, entry: segments.Entry) -> _Part:
        with reading:
            stored, dead = (
                segments.load_encoded(connection, entry.first),
                segments.buried_in(connection, entry),
            )
        segment = blobs.decode_segment(entry.first, stored)
        counts, live = segment.counts, ~np.isin(segment.seqs, dead)
        df = counts.df()
        if len(dead):
            rows = np.flatnonzero(~live)
            np.subtract.at(df, counts.numbers[ranges(counts.starts[rows], counts.starts[rows + 1])], 1)
        return _Part(segment, live, df.astype(np.uint32), self._buckets(counts.terms))

    def _buckets(self, terms: Terms) -> Array:
        """A hash of each term's length and first eight bytes."""
        data = np.concatenate([terms.data, np.zeros(8, np.uint8)])
        words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
        lengths = (terms.ends - terms.starts).view(np.uint64)
        keys = (words[terms.starts] << 64 - 8 * np.minimum(lengths, 8)).byteswap() + (lengths << 56)
        return (keys * np.uint64(0x9E3779B97F4A7C15) >> 64 - self._bits).astype(np.uint32)

    def _locate(self, terms: Terms) -> tuple[Array, list[tuple[Array, Array]]]:
        """The exact df of some terms. Also, by part, the numbers of those that it has, there and here."""
        place_of = {term: place for place, term in enumerate(terms.strings())}
        wanted = np.zeros(1 << self._bits, bool)
        wanted[self._buckets(terms)] = True
        df, found = np.zeros(terms.size, np.int64), []
        suspects = self._each_part(lambda _, part: np.flatnonzero(wanted.take(part.buckets)))
        for part, numbers in zip(self._parts, suspects, strict=True):
            names = part.segment.counts.terms.take(numbers).strings()
            places = np.array([place_of.get(name, -1) for name in names], np.int64)
            numbers, places = numbers[places >= 0], places[places >= 0]
            df[places] += part.df[numbers]
            found.append((numbers, places))
        return df, found

    def _bound(self, light: float) -> None:
        """Skips documents that have only the lightest terms, up to that length of the unit query vector.

        By Cauchy-Schwarz their cosine is at most that length.
        """
        df, found = self._locate(Terms.of(list(self._query)))
        weights = self._idf.of(max(self._documents, 1), np.maximum(df, 1)) * (df > 0)
        query = self._tf(np.array(list(self._query.values()), float)) * weights
        if not query.any():
            self._bounds = [np.zeros(len(part.live)) for part in self._parts]
            return
        query *= _ROUNDING / np.sqrt(query @ query)
        order = np.argsort(query)
        is_heavy = np.empty(len(query), bool)
        is_heavy[order] = np.sqrt(np.cumsum(query[order] ** 2)) > light
        pulls, self._skipped = query * weights, float(np.linalg.norm(query[~is_heavy]))
        sums = np.zeros(1 << self._bits, np.uint32)
        for part in self._parts:
            np.add.at(sums, part.buckets, part.df)

        def bounds(number: int, part: _Part) -> Array:
            counts, (numbers, places) = part.segment.counts, found[number]
            pull = np.zeros(counts.terms.size)
            pull[numbers] = pulls[places]
            matches = np.flatnonzero(
                np.isin(counts.numbers, numbers.astype(counts.numbers.dtype), kind="sort")
            )
            products = pull[counts.numbers[matches]] * self._tf(counts.counts[matches].astype(float))
            owners = counts.starts.searchsorted(matches, "right") - 1
            dots, has_heavy = np.bincount(owners, products, counts.rows), np.zeros(counts.rows, bool)
            has_heavy[owners[np.isin(counts.numbers[matches], numbers[is_heavy[places]], kind="sort")]] = True
            rows = np.flatnonzero(has_heavy & part.live)
            result = np.zeros(counts.rows)
            if len(rows):
                least = self._idf.of(self._documents, sums.take(part.buckets).clip(1, self._documents))
                result[rows] = dots[rows] / np.maximum(self._norms(counts, least, rows), 1e-100)
            return result

        self._bounds = self._each_part(bounds)

    def _norms(self, counts: Counts, weights: Array, rows: Array) -> Array:
        """The lengths of some rows, none of them empty."""
        starts, ends = counts.starts[rows], counts.starts[rows + 1]
        entries: Array | slice = slice(None)
        # Picking out rows costs more than summing those in between, unless they are few.
        if len(rows) * 4 < counts.rows:
            entries, ends = ranges(starts, ends), np.cumsum(ends - starts)
            starts = np.concatenate([[0], ends[:-1]])
        numbers = counts.numbers[entries]
        values = np.zeros(len(numbers) + 1)
        weights.take(numbers, out=values[:-1], mode="clip")
        values[:-1] *= self._tf(counts.counts[entries].astype(float))
        values *= values
        return np.sqrt(np.add.reduceat(values, np.stack([starts, ends], 1).ravel())[::2])
