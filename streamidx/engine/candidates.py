"""Finding the rows whose score may reach the top k, from impacts alone.

Within a block this is term-at-a-time MaxScore (Turtle and Flood, 1995): lists are always added up, and a
dense column is added only while the columns left could lift too many rows over the threshold.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import Array
from streamidx.engine.anchors import Bounds
from streamidx.engine.blocks import (
    ROW,
    STEPS,
    Lists,
    block_field,
    block_size,
    column_start,
    find_place,
    padded,
)
from streamidx.engine.heap import keep_best
from streamidx.engine.replica import GROUP
from streamidx.jit import inlined, subroutine

# Rows added up at a time, so that their sums stay in the processor's nearest cache.
WINDOW = 2048
# Columns are left out while together they could supply less than this share of the threshold.
SKIPPED_SHARE = 0.5
# A list this short is walked first, to raise the threshold before any column is added.
SHORT_LIST = 128
_TINY = 1e-30
_WALKED = -1e30


class Query(NamedTuple):
    """One thread's workspace for a query's terms. `pull` is all zero between queries."""

    pull: Array  # float64, by term id: the factor on that term's part in a row
    terms: Array  # int64
    places: Array  # int64: the lists found in the current block
    columns: Array  # int64: the starts of the columns found there, strongest first
    units: Array  # float32, by column: the score that one step of impact is worth
    rest: Array  # float64, by column: the most that it and all later ones can add


class Pool(NamedTuple):
    """One thread's workspace for rows. `sums` is all zero between blocks."""

    sums: Array  # float32, by row of the current block
    bounds: Array  # float64: candidates
    rows: Array  # int64
    best_bounds: Array  # float64: the k highest bounds
    best_rows: Array  # int64


class Progress(NamedTuple):
    threshold: float  # a row whose bound is below it is passed over
    candidates: int
    best: int


class Goal(NamedTuple):
    k: int
    optimism: float  # the threshold follows this share of the k-th highest bound
    stretch: float  # impacts times this bound today's scores
    allowed: Array  # uint8, by row
    alive: Array


@subroutine
def scan_block(
    lists: Lists, bounds: Bounds, block: int, query: Query, terms: int, pool: Pool, goal: Goal, now: Progress
) -> Progress:
    first, size = block_field(lists, block, ROW), block_size(lists, block)
    found, columns, postings = _add_lists(lists, block, query, terms, pool.sums)
    tightness = math.sqrt(bounds.least_shares[block]) / goal.stretch
    few_postings = postings < size // 16
    for place in query.places[:found]:
        rows = lists.rows[lists.starts[place] : lists.starts[place + 1]]
        if few_postings or len(rows) <= SHORT_LIST:
            for i in rows:
                if pool.sums[i] + query.rest[0] >= now.threshold * tightness:
                    now = _consider(lists, bounds, first, i, query, 0, columns, tightness, pool, goal, now)
                pool.sums[i] = _WALKED
    if few_postings and query.rest[0] < now.threshold * tightness:
        for place in query.places[:found]:
            for i in lists.rows[lists.starts[place] : lists.starts[place + 1]]:
                pool.sums[i] = 0.0
        return now

    for start in range(0, size, WINDOW):
        sums = pool.sums[start : min(start + WINDOW, padded(size))]
        added = 0
        while query.rest[added] > SKIPPED_SHARE * now.threshold * tightness:
            _add_column(sums, lists.columns[query.columns[added] + start :], query.units[added])
            added += 1
        for group in range(0, len(sums), GROUP):
            need = np.float32(now.threshold * tightness - query.rest[added])
            group_sums, allowed = sums[group:], goal.allowed[first + start + group :]
            if _any_reaches(group_sums, allowed, need):
                for j in range(GROUP):
                    if (group_sums[j] >= need) & (allowed[j] != 0):
                        i = start + group + j
                        now = _consider(
                            lists, bounds, first, i, query, added, columns, tightness, pool, goal, now
                        )
        for j in range(len(sums)):
            sums[j] = 0.0
    return now


@inlined
def _add_lists(lists: Lists, block: int, query: Query, terms: int, sums: Array) -> tuple[int, int, int]:
    """Add the query's lists into `sums` and line up its columns. Counts lists, columns and postings."""
    found = columns = postings = 0
    for term in query.terms[:terms]:
        place = find_place(lists, block, term)
        if place < 0:
            continue
        unit = np.float32(max(query.pull[term] * lists.peaks[place] / STEPS, _TINY))
        start = column_start(lists, block, place)
        if start >= 0:
            at = columns
            while at and query.units[at - 1] < unit:
                query.units[at], query.columns[at] = query.units[at - 1], query.columns[at - 1]
                at -= 1
            query.units[at], query.columns[at] = unit, start
            columns += 1
        else:
            rows = lists.rows[lists.starts[place] : lists.starts[place + 1]]
            impacts = lists.impacts[lists.starts[place] :]
            for i in range(len(rows)):
                sums[rows[i]] += unit * impacts[i]
            query.places[found] = place
            found += 1
            postings += len(rows)
    query.rest[columns] = 0.0
    for at in range(columns - 1, -1, -1):
        query.rest[at] = query.rest[at + 1] + query.units[at] * STEPS
    return found, columns, postings


@inlined
def _add_column(sums: Array, column: Array, unit: float) -> None:
    for i in range(len(sums)):
        sums[i] += unit * column[i]


@inlined
def _any_reaches(sums: Array, allowed: Array, need: np.float32) -> bool:
    reached = False
    for i in range(GROUP):
        reached |= (sums[i] >= need) & (allowed[i] != 0)
    return reached


@inlined
def _consider(
    lists: Lists,
    bounds: Bounds,
    first: int,
    i: int,
    query: Query,
    added: int,
    columns: int,
    tightness: float,
    pool: Pool,
    goal: Goal,
    now: Progress,
) -> Progress:
    """Finish the sum of the block's i-th row, and keep the row if its bound reaches the threshold."""
    row, total = first + i, float(pool.sums[i])
    if not goal.allowed[row]:
        return now
    for at in range(added, columns):
        total += query.units[at] * lists.columns[query.columns[at] + i]
        if total + query.rest[at + 1] < now.threshold * tightness:
            return now
    if not (goal.alive[row] and bounds.shares[row]):
        return now
    bound = total * goal.stretch / math.sqrt(bounds.shares[row])
    if bound < now.threshold:
        return now
    pool.bounds[now.candidates], pool.rows[now.candidates] = bound, row
    best = keep_best(pool.best_bounds, pool.best_rows, now.best, goal.k, bound, row)
    threshold = max(now.threshold, goal.optimism * pool.best_bounds[0]) if best == goal.k else now.threshold
    return Progress(threshold, now.candidates + 1, best)
