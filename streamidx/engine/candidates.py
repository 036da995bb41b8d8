"""Finding the rows whose score may reach the top k, from impacts alone.

Within a block this is term-at-a-time MaxScore (Turtle and Flood, 1995): lists are always added up, and a
dense column is added only while the columns left could lift too many rows over the threshold. What those
can give a row is bounded twice: by their peaks, and by Cauchy-Schwarz from the row's mass.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import Array
from streamidx.engine.anchors import Bounds
from streamidx.engine.blocks import (
    MASS_UNIT,
    ROW,
    STEPS,
    USUAL_MASS,
    Lists,
    block_field,
    block_size,
    column_start,
    find_place,
    masses_start,
    padded,
)
from streamidx.engine.heap import keep_best
from streamidx.engine.replica import GROUP
from streamidx.jit import inlined

# Rows added up at a time, so that their sums stay in the processor's nearest cache.
WINDOW = 4096
# Columns are left out while they could give a usual row less than this share of the threshold.
SKIPPED_SHARE = 0.4
# Lists this short are walked first, to raise the threshold before any column is added.
SHORT_LIST = 128
# Walking a posting costs as much as scanning this many rows.
WALK_COST = 32
# Columns are only roughly sorted when there are more than this: their order decides speed alone.
_MOST_MOVES = 64
_TINY = 1e-30
_WALKED = -1e30


class Query(NamedTuple):
    """One thread's workspace for a query's terms. `pull` is all zero between queries."""

    pull: Array  # float64, by term id: the factor on that term's part in a row
    terms: Array  # int64
    places: Array  # int64: the lists found in the current block
    columns: Array  # int64: the starts of the columns found there, strongest first
    units: Array  # float32, by column: the score that one step of impact is worth
    rest: Array  # float32, by column: the most that it and all later ones can add to a row
    rest_per_mass: Array  # float32, by column: the same, for each step of the row's mass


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


class _Scan(NamedTuple):
    """What stays the same throughout one block."""

    lists: Lists
    shares: Array  # empty if all are 1, which saves a cache miss per candidate
    query: Query
    pool: Pool
    goal: Goal
    first: int
    columns: int
    masses: Array
    usual_mass: int
    tightness: float  # a sum below the threshold times this cannot give a bound that reaches it


@inlined
def scan_block(
    lists: Lists, bounds: Bounds, block: int, query: Query, terms: int, pool: Pool, goal: Goal, now: Progress
) -> Progress:
    first, size = block_field(lists, block, ROW), block_size(lists, block)
    found, columns, postings = _add_lists(lists, block, query, terms, pool.sums)
    _bound_rest(query, columns, block_field(lists, block, MASS_UNIT))
    masses, usual = lists.columns[masses_start(lists, block) :], block_field(lists, block, USUAL_MASS)
    tightness = math.sqrt(bounds.least_shares[block]) / goal.stretch
    shares = bounds.shares[: first + size if bounds.is_patched[block] else 0]
    scan = _Scan(lists, shares, query, pool, goal, first, columns, masses, usual, tightness)

    if columns and now.best < goal.k:
        now = _walk(scan, found, SHORT_LIST, _WALKED, now)
    cut = now.threshold * tightness
    if postings * WALK_COST < size and query.rest[0] < cut and _can_skip(scan, 0, cut):
        return _walk(scan, found, size, 0.0, now)
    for start in range(0, size, WINDOW):
        now = _sweep(scan, start, min(start + WINDOW, padded(size)), now)
    return now


@inlined
def _add_lists(lists: Lists, block: int, query: Query, terms: int, sums: Array) -> tuple[int, int, int]:
    """Add the query's lists into `sums` and line up its columns. Counts lists, columns and postings."""
    # All look-ups first, so that their cache misses overlap.
    for i in range(terms):
        query.places[i] = find_place(lists, block, query.terms[i])
    found = columns = postings = 0
    for i in range(terms):
        place = query.places[i]
        if place < 0:
            continue
        unit = np.float32(max(query.pull[query.terms[i]] * lists.peaks[place] * (1 / STEPS), _TINY))
        start = column_start(lists, block, place)
        if start >= 0:
            at = columns
            while at > max(0, columns - _MOST_MOVES) and query.units[at - 1] < unit:
                query.units[at], query.columns[at] = query.units[at - 1], query.columns[at - 1]
                at -= 1
            query.units[at], query.columns[at] = unit, start
            columns += 1
        else:
            rows = lists.rows[lists.starts[place] : lists.starts[place + 1]]
            impacts = lists.impacts[lists.starts[place] :]
            for j in range(len(rows)):
                sums[rows[j]] += unit * impacts[j]
            query.places[found] = place
            found += 1
            postings += len(rows)
    return found, columns, postings


@inlined
def _bound_rest(query: Query, columns: int, mass_unit: int) -> None:
    total = squares = query.rest[columns] = query.rest_per_mass[columns] = 0.0
    for at in range(columns - 1, -1, -1):
        unit = 1.0 * query.units[at]
        total += unit * STEPS
        squares += unit * unit
        query.rest[at], query.rest_per_mass[at] = total, math.sqrt(squares) * mass_unit


@inlined
def _rest_for(query: Query, added: int, mass: int) -> np.float32:
    return min(query.rest[added], query.rest_per_mass[added] * np.float32(mass))


@inlined
def _can_skip(scan: _Scan, added: int, cut: float) -> bool:
    return bool(_rest_for(scan.query, added, scan.usual_mass) <= SKIPPED_SHARE * cut)


@inlined
def _walk(scan: _Scan, found: int, longest: int, leave: float, now: Progress) -> Progress:
    """Consider the rows of the lists up to a length, and set their sums to what will not be considered."""
    lists, sums = scan.lists, scan.pool.sums
    for place in scan.query.places[:found]:
        rows = lists.rows[lists.starts[place] : lists.starts[place + 1]]
        if len(rows) <= longest:
            for i in rows:
                if sums[i] + _rest_for(scan.query, 0, scan.masses[i]) >= now.threshold * scan.tightness:
                    now = _consider(scan, i, 0, now)
                sums[i] = leave
    return now


@inlined
def _sweep(scan: _Scan, start: int, end: int, now: Progress) -> Progress:
    """Consider every row of a window, a group at a time, and clear its sums."""
    query, columns, sums = scan.query, scan.lists.columns, scan.pool.sums[start:end]
    added = 0
    while not _can_skip(scan, added, now.threshold * scan.tightness):
        # Two columns take hardly longer than one.
        other = min(added + 1, scan.columns - 1)
        one, two = columns[query.columns[added] + start :], columns[query.columns[other] + start :]
        unit, other_unit = query.units[added], query.units[other] * np.float32(other - added)
        for j in range(len(sums)):
            sums[j] += unit * one[j] + other_unit * two[j]
        added = other + 1

    rest, per_mass = query.rest[added], query.rest_per_mass[added]
    for group in range(start, end, GROUP):
        cut = np.float32(now.threshold * scan.tightness)
        totals, masses = scan.pool.sums[group:], scan.masses[group:]
        allowed = scan.goal.allowed[scan.first + group :]
        reaching = False
        for j in range(GROUP):
            reaching |= (totals[j] + min(rest, per_mass * masses[j]) >= cut) & (allowed[j] != 0)
        if reaching:
            for j in range(GROUP):
                if (totals[j] + min(rest, per_mass * masses[j]) >= cut) & (allowed[j] != 0):
                    now = _consider(scan, group + j, added, now)
        for j in range(GROUP):
            totals[j] = 0.0
    return now


@inlined
def _consider(scan: _Scan, i: int, added: int, now: Progress) -> Progress:
    """Finish the sum of the block's i-th row, and keep the row if its bound reaches the threshold."""
    query, pool, goal, row = scan.query, scan.pool, scan.goal, scan.first + i
    total = pool.sums[i]
    for at in range(added, scan.columns):
        total += query.units[at] * scan.lists.columns[query.columns[at] + i]
    if total < now.threshold * scan.tightness or not (goal.allowed[row] and goal.alive[row]):
        return now
    share = scan.shares[row] if len(scan.shares) else 1.0
    if not share:
        return now
    bound = total * goal.stretch / math.sqrt(share)
    if bound < now.threshold:
        return now
    pool.bounds[now.candidates], pool.rows[now.candidates] = bound, row
    best = keep_best(pool.best_bounds, pool.best_rows, now.best, goal.k, bound, row)
    threshold = max(now.threshold, goal.optimism * pool.best_bounds[0]) if best == goal.k else now.threshold
    return Progress(threshold, now.candidates + 1, best)
