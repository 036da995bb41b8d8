"""The kernel that takes new rows one by one, finds each one's closest live document, and keeps df up to date.

A cosine is at most the length of the part of one unit vector that the other shares, whatever the weights. So
the postings of a row's rarest terms give every candidate, and no norm need be known beforehand.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F64, I32, I64, U8, U32, offsets
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.scoring.sums import rounded
from streamidx.scoring.weighting import IDF, IdfCurve, Tf, Weighting, idf_of, tf_of
from streamidx.search.heap import sort_best_first
from streamidx.segments.cache import MISSED, Pages, fetch_piece
from streamidx.segments.frequencies import Frequencies, df_of
from streamidx.segments.layout import start_of
from streamidx.segments.postings import DENSE, count_terms, fetch_postings, lower_bound
from streamidx.segments.rows import Entries, tally_row
from streamidx.segments.segment import (
    DOCUMENTS,
    PLACE_BITS,
    ROW_BOUNDS,
    ROWS,
    WIDTH,
    fetch_tombstones,
    is_deleted,
    locate,
    record_span,
)

# A row of the batch has this number plus its place there, above those of stored documents.
NEW = 1 << 48
# Scoring a candidate costs as much as reading this many postings, which may rule it out.
_SCORING_COST = 4
_SLACK = 1e-9
# The places of `Space.state`. ROW is next, and GROWTH documents have been added before it.
_ROW, _GROWTH, _STATES = range(3)


class Versions(NamedTuple):
    """The stored documents that a batch names, and then the batch's rows. Most arrays are by row."""

    rows: Entries
    numbers: I64
    names: I64  # the first row with the same id
    texts: I64  # the first row with the same text
    may_be_original: U8
    passed_over: I64  # the sorted numbers of the stored documents that the file's postings must not offer


class Curves(NamedTuple):
    """The idf for each number of documents added."""

    first: IdfCurve
    offsets: F64
    lows: I64
    highs: I64

    @classmethod
    def of(cls, weighting: Weighting, documents: int, most_added: int) -> "Curves":
        sizes = np.maximum(np.arange(documents, documents + most_added + 1), 1)
        # Limits that are counts stay as they are.
        is_fixed = weighting.df_range(int(sizes[0])) == weighting.df_range(int(sizes[-1]))
        limits = np.array(list(map(weighting.df_range, (sizes[:1] if is_fixed else sizes).tolist())))
        lows, highs = np.broadcast_to(limits, (len(sizes), 2)).T.copy()
        return cls(weighting.curve(documents), IDF[weighting.idf].offset(sizes), lows, highs)


class Space(NamedTuple):
    """`query`, `tally` and `shared` are all zero between rows."""

    state: I64
    originals: I64  # by row: a number, if its score is above 0
    scores: F64
    holders: I64  # by name: its live row, or -1
    added_df: I32  # by term
    lists: U32  # by term: where the rows that were kept start and end in `postings`
    postings: U32
    query: F64  # by term: its entry in the row's vector
    rarities: F64
    rarest: I64  # the row's terms
    shared: F64  # by candidate: the sum of the query's squares
    candidates: I64
    tally: U32
    terms: U32  # of a stored row
    counts: U32


class _Probe(NamedTuple):
    pages: Pages
    frequencies: Frequencies
    curve: IdfCurve
    tf: Tf
    space: Space
    row: int
    floor: float


def new_space(versions: Versions, ids: int, tally: U32) -> Space:
    rows, entries = len(versions.numbers), len(versions.rows.terms)
    candidates = max(rows, 1 << PLACE_BITS) + 1
    terms, df = count_terms(versions.rows, tally)
    lists = np.zeros((ids, 2), np.uint32)
    lists[terms] = offsets(df)[:-1, np.newaxis]
    return Space(
        state=np.zeros(_STATES, np.int64),
        originals=np.zeros(rows, np.int64),
        scores=np.zeros(rows),
        holders=np.full(rows, -1, np.int64),
        added_df=np.zeros(ids, np.int32),
        lists=lists.ravel(),
        postings=np.empty(entries, np.uint32),
        query=np.zeros(ids),
        rarities=np.empty(entries),
        rarest=np.empty(entries, np.int64),
        shared=np.zeros(candidates),
        candidates=np.empty(candidates, np.int64),
        tally=tally,
        terms=np.empty(ids + 2, np.uint32),
        counts=np.empty(ids + 2, np.uint32),
    )


@kernel
def screen(
    pages: Pages, table: I64, frequencies: Frequencies, curves: Curves, tf: Tf, versions: Versions,
    space: Space, floor: float, end: int,
) -> int:  # fmt: skip
    """Go on to the row `end`, or to a miss. Returns the next row."""
    state, first = space.state, curves.first
    while state[_ROW] < end:
        row = state[_ROW]
        old = space.holders[versions.names[row]]
        if versions.numbers[row] < NEW:
            _keep(versions, space, row)
        elif old < 0 or versions.texts[old] != versions.texts[row]:
            n = state[_GROWTH] + int(old < 0)
            curve = IdfCurve(
                curves.offsets[n], first.slope, first.add_to_df, curves.lows[n], curves.highs[n], first.logs
            )
            _recount(versions.rows, space.added_df, old, row)
            _find_original(_Probe(pages, frequencies, curve, tf, space, row, floor), table, versions)
            if pages.misses[MISSED] or space.scores[row]:
                _recount(versions.rows, space.added_df, row, old)
            else:
                _keep(versions, space, row)
                state[_GROWTH] = n
            if pages.misses[MISSED]:
                break
        state[_ROW] = row + 1
    return state[_ROW]


@subroutine
def _recount(rows: Entries, df: I32, leaving: int, coming: int) -> None:
    for row, change in ((leaving, -1), (coming, 1)):
        if row >= 0:
            for term in rows.terms[rows.starts[row] : rows.starts[row + 1]]:
                df[term] += change


@subroutine
def _keep(versions: Versions, space: Space, row: int) -> None:
    space.holders[versions.names[row]] = row
    if versions.may_be_original[row]:
        for entry in range(versions.rows.starts[row], versions.rows.starts[row + 1]):
            end = 2 * int(versions.rows.terms[entry]) + 1
            space.postings[space.lists[end]] = row
            space.lists[end] += 1


@inlined
def _df(probe: _Probe, term: int) -> int:
    return df_of(probe.pages, probe.frequencies, term) + int(probe.space.added_df[term])


@subroutine
def _find_original(probe: _Probe, table: I64, versions: Versions) -> None:
    space, (starts, terms, counts) = probe.space, versions.rows
    space.scores[probe.row], size, squares, rest = 0.0, 0, 0.0, 0.0
    for entry in range(starts[probe.row], starts[probe.row + 1]):
        term = int(terms[entry])
        df = _df(probe, term)
        value = space.query[term] = tf_of(probe.tf, int(counts[entry])) * idf_of(probe.curve, df)
        squares += value * value
        if df > 1 and value:
            space.rarities[size], space.rarest[size] = -df, term
            size, rest = size + 1, rest + value * value
    needed = (max(probe.floor, 0.0) ** 2 - _SLACK) * squares
    if size and rest >= needed and not probe.pages.misses[MISSED]:
        sort_best_first(space.rarities, space.rarest, size)
        used, budget = 0, 0.0
        while used < size and (rest >= needed or -space.rarities[used] <= budget):
            budget -= space.rarities[used] * (_SCORING_COST if rest >= needed else -1)
            rest -= space.query[space.rarest[used]] ** 2
            used += 1
        rarest, norm = space.rarest[:used], math.sqrt(squares)
        for segment in range(len(table) // WIDTH):
            _among_stored(probe, table, segment, versions.passed_over, rarest, needed - rest, norm)
        _among_kept(probe, versions, rarest, needed - rest, norm)
    for own in terms[starts[probe.row] : starts[probe.row + 1]]:
        space.query[own] = 0.0


@inlined
def _meet(space: Space, met: int, candidate: int, square: float) -> int:
    space.candidates[met & INDEX] = candidate
    met += int(space.shared[candidate & INDEX] == 0)
    space.shared[candidate & INDEX] += square
    return met


@subroutine
def _among_kept(probe: _Probe, versions: Versions, rarest: I64, needed: float, norm: float) -> None:
    space, (starts, terms, counts), met = probe.space, versions.rows, 0
    for term in rarest:
        square = space.query[term] ** 2
        for kept in space.postings[space.lists[2 * term] : space.lists[2 * term + 1]]:
            met = _meet(space, met, int(kept), square)
    for row in space.candidates[:met]:
        shared, space.shared[row] = space.shared[row], 0.0
        if shared < needed:
            continue
        name = versions.names[row]
        if space.holders[name] == row and name != versions.names[probe.row]:
            start, end = starts[row], starts[row + 1]
            _score(probe, terms[start:end], counts[start:end], versions.numbers[row], norm)


@subroutine
def _among_stored(
    probe: _Probe, table: I64, segment: int, passed_over: I64, rarest: I64, needed: float, norm: float
) -> None:
    pages, space, record, met = probe.pages, probe.space, table[record_span(segment)], 0
    for term in rarest:
        address, size = locate(pages, record, term)
        square = space.query[term] ** 2
        at = fetch_postings(pages, address, size, record[DOCUMENTS]) if size else -1
        for i in range(0 if at < 0 else record[DOCUMENTS] if size == DENSE else size):
            if size != DENSE:
                met = _meet(space, met, min(int(pages.u16[(at >> 1) + i]), record[DOCUMENTS] - 1), square)
            elif pages.u8[at + i]:
                met = _meet(space, met, i, square)
    tombstones = fetch_tombstones(pages, record) if met else 0
    for place in space.candidates[:met]:
        shared, space.shared[place], number = space.shared[place], 0.0, segment << PLACE_BITS | place
        if shared < needed or tombstones < 0 or is_deleted(pages, record, tombstones, place):
            continue
        found = lower_bound(passed_over, 0, len(passed_over), number)
        at, size = fetch_piece(pages, start_of(record, ROW_BOUNDS), start_of(record, ROWS), place)
        if at >= 0 and (found == len(passed_over) or passed_over[found] != number):
            size = tally_row(pages.u8, at, at + size, space.tally, space.terms, 0)
            for i in range(size):
                space.counts[i], space.tally[space.terms[i]] = space.tally[space.terms[i]], 0
            _score(probe, space.terms[:size], space.counts[:size], number, norm)


@subroutine
def _score(probe: _Probe, terms: U32, counts: U32, number: int, norm: float) -> None:
    """Of equally close documents the earliest is the original."""
    space, row, product, squares = probe.space, probe.row, 0.0, 0.0
    shared = 0.0
    for own in terms:
        shared += space.query[min(int(own), len(space.query) - 1) & INDEX] ** 2
    if math.sqrt(shared) < (probe.floor - _SLACK) * norm:
        return
    for i in range(len(terms)):
        term = min(int(terms[i]), len(space.query) - 1)
        value = tf_of(probe.tf, int(counts[i])) * idf_of(probe.curve, _df(probe, term))
        product, squares = product + value * space.query[term], squares + value * value
    score = rounded(product / (norm * math.sqrt(squares))) if product else 0.0
    best = space.scores[row]
    if score >= probe.floor and (score > best or (score == best and number < space.originals[row])):
        space.scores[row], space.originals[row] = score, number
