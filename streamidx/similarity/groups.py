"""Groups in which every two rows reach a cosine, found without listing their pairs.

A group is known by its *leader*, and only leaders are in the inverted lists, so a thousand copies cost a
thousand look-ups. Groups merge at falling thresholds, the closest first, as in complete linkage.
"""

from typing import NamedTuple

import numpy as np

from streamidx import deadlines
from streamidx.arrays import F64, I64
from streamidx.kernels import inlined, kernel, subroutine
from streamidx.search.heap import sort_best_first
from streamidx.search.options import TOLERANCE
from streamidx.similarity import allpairs_jobs
from streamidx.similarity.allpairs import TERM_MASK, Heads, Lists, Space, Vectors, dot, set_query, sift

# The threshold of each pass, as a share of the way from 1 down to the one asked for.
_PASSES = (0, 1 / 3, 2 / 3, 1)
_PLACES_PER_CALL = 256
_NONE = -1


class Groups(NamedTuple):
    leaders: I64  # by row
    next_members: I64  # by row: a list that begins with the leader
    least: F64  # by entry of a leader: the term's lowest tf / norm among the members, which bounds them all


def leaders(vectors: Vectors, threshold: float, workers: int) -> I64:
    """For each row, the row that leads its group."""
    rows, terms = np.arange(len(vectors.rows.starts) - 1), len(vectors.df)
    groups = Groups(rows.copy(), np.full(len(rows), _NONE), np.empty(len(vectors.rows.terms)))
    space = allpairs_jobs.new_space(len(rows), terms)
    for floor in sorted({1 - share * (1 - threshold) - TOLERANCE for share in _PASSES}, reverse=True):
        heads = allpairs_jobs.heads_of(vectors, floor, workers)
        heads.cuts[groups.leaders != rows] = 0
        lists, _ = allpairs_jobs.inverted(heads, terms, workers)
        # Emptied, each list still ends in a place that is after all others.
        lists.places.fill(len(rows))
        ends = lists.starts.copy()
        for first in range(0, len(lists.rows), _PLACES_PER_CALL):
            deadlines.check()
            _merge(vectors, heads, lists, ends, space, groups, floor, first)
    return groups.leaders


@kernel
def _merge(
    vectors: Vectors, heads: Heads, lists: Lists, ends: I64, space: Space, groups: Groups, floor: float,
    first: int,
) -> None:  # fmt: skip
    """Each group joins the closest earlier one that all its members suit, or else enters the lists."""
    for place in range(first, min(first + _PLACES_PER_CALL, len(lists.rows))):
        row, close = lists.rows[place], 0
        candidates = sift(heads, lists, space, place, floor)
        if candidates:
            set_query(vectors, space.query, row, 1 / heads.norms[row])
            for mate in space.candidates[:candidates]:
                score = dot(vectors, space.query, mate) / heads.norms[mate]
                space.scores[close], space.pairs[close] = score, mate
                close += score >= floor
            set_query(vectors, space.query, row, 0.0)
            sort_best_first(space.scores, space.pairs, close)
        for host in space.pairs[:close]:
            if _all_suit(vectors, heads.norms, space.query, groups, row, host, floor):
                _absorb(vectors, heads.norms, space.query, groups, row, host)
                break
        if groups.leaders[row] == row:
            _enter(heads, lists, ends, place)


@inlined
def _enter(heads: Heads, lists: Lists, ends: I64, place: int) -> None:
    row = lists.rows[place]
    tail = heads.rests[heads.ends[row] - 1]
    for entry in range(heads.starts[row], heads.ends[row]):
        term = heads.ranks[entry] & TERM_MASK
        at, ends[term] = ends[term], ends[term] + 1
        lists.places[at], lists.values[at], lists.tails[at] = place, heads.values[entry], tail


@subroutine
def _all_suit(
    vectors: Vectors, norms: F64, query: F64, groups: Groups, row: int, host: int, floor: float
) -> bool:
    """Whether every member of one group reaches the floor with every member of the host's."""
    starts, terms, counts = vectors.rows
    if groups.next_members[host] == _NONE:
        for entry in range(starts[host], starts[host + 1]):
            groups.least[entry] = vectors.tf[counts[entry]] / norms[host]
    while row != _NONE:
        set_query(vectors, query, row, 1 / norms[row])
        bound = 0.0
        for entry in range(starts[host], starts[host + 1]):
            bound += query[terms[entry]] * groups.least[entry]
        mate = host if bound < floor else _NONE
        while mate != _NONE and dot(vectors, query, mate) / norms[mate] >= floor:
            mate = groups.next_members[mate]
        set_query(vectors, query, row, 0.0)
        if mate != _NONE:
            return False
        row = groups.next_members[row]
    return True


@subroutine
def _absorb(vectors: Vectors, norms: F64, query: F64, groups: Groups, row: int, host: int) -> None:
    starts, terms, _ = vectors.rows
    while row != _NONE:
        set_query(vectors, query, row, 1 / norms[row])
        for entry in range(starts[host], starts[host + 1]):
            weight = vectors.weights[terms[entry]]
            if weight:
                groups.least[entry] = min(groups.least[entry], query[terms[entry]] / (weight * weight))
        set_query(vectors, query, row, 0.0)
        following = groups.next_members[row]
        groups.leaders[row], groups.next_members[row] = host, groups.next_members[host]
        groups.next_members[host], row = row, following
