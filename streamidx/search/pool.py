"""The candidates of a search with the bounds on their scores, and the order in which they are rescored."""

import math

from streamidx.kernels import INDEX, inlined, subroutine
from streamidx.search.heap import heapify, keep_best, sift_down
from streamidx.search.rescoring import exact_score, read_ahead
from streamidx.search.work import (
    BEST,
    BOUNDS,
    CAREFUL,
    HEAPED,
    IS_RESCORING,
    POOLED,
    READ_UNTIL,
    RESULTS,
    STEPS,
    TERMS,
    Search,
    enter,
    least_score,
)
from streamidx.segments.cache import MISSED, can_look_ahead
from streamidx.segments.segment import (
    PLACE_BITS,
)

_DOCUMENTS_AHEAD = 32
_READ_TOGETHER = 16


@inlined
def offer(search: Search, number: int, bound: float) -> None:
    state, pool, threshold = search.work.state, search.work.pool, search.work.threshold
    if bound < threshold[0]:
        return
    pool.bounds[state[POOLED] & INDEX], pool.numbers[state[POOLED] & INDEX] = -bound, number
    state[POOLED] += 1
    if not state[CAREFUL] and bound < math.inf:
        state[BOUNDS] = keep_best(pool.best_bounds, pool.best_numbers, state[BOUNDS], search.k, bound, number)
        if state[BOUNDS] == search.k:
            threshold[0] = max(threshold[0], threshold[1] * pool.best_bounds[0])


@subroutine
def rescore(search: Search) -> bool:
    """Empty the pool. The k highest bounds go first, so that few of the others still reach the k-th score."""
    pages, table, scoring, program, work, k, floor = search
    state, (bounds, numbers, _, _) = work.state, work.pool
    if not state[IS_RESCORING]:
        _arrange_pool(search)
    scores, best = work.found.scores[state[RESULTS] :], work.found.numbers[state[RESULTS] :]
    ahead = 0
    while ahead < state[POOLED]:
        last = state[POOLED] - 1
        is_heaped = last < state[HEAPED]
        if is_heaped and -bounds[0] < least_score(search):
            break
        if not is_heaped and not ahead and state[STEPS] >= state[READ_UNTIL]:
            coming = numbers[max(last + 1 - _READ_TOGETHER, 0) : last + 1]
            read_ahead(pages, table, scoring, program, state[TERMS], work.scratch, coming)
            state[READ_UNTIL] = state[STEPS] + _READ_TOGETHER
        at, score = ahead if is_heaped else last - ahead, 0.0
        number = numbers[at]
        if -bounds[at] >= least_score(search):
            enter(search, number >> PLACE_BITS)
            score = exact_score(
                pages, table, scoring, program, work.terms, state[TERMS], work.scratch, number
            )
        if pages.misses[MISSED]:
            ahead += 1
            if ahead >= max(_DOCUMENTS_AHEAD, k - state[BEST]) or not can_look_ahead(pages):
                break
            continue
        if score >= floor:
            state[BEST] = keep_best(scores, best, state[BEST], k, score, number)
        if is_heaped:
            sift_down(bounds, numbers, last, 0, bounds[last], numbers[last])
        state[POOLED], state[STEPS] = last, state[STEPS] + 1
    if pages.misses[MISSED]:
        return False
    state[POOLED] = state[IS_RESCORING] = 0
    return True


@inlined
def _arrange_pool(search: Search) -> None:
    """Drop what is below the threshold. The k highest bounds, if known, go last, the rest into a heap."""
    state, (bounds, numbers, best_bounds, _) = search.work.state, search.work.pool
    high = best_bounds[0] if state[BOUNDS] == search.k else 0.0
    kept = heaped = 0
    for i in range(state[POOLED]):
        bound, number = bounds[i], numbers[i]
        if -bound >= search.work.threshold[0]:
            at = heaped if -bound < high else kept
            bounds[kept], numbers[kept] = bounds[at], numbers[at]
            bounds[at], numbers[at] = bound, number
            kept, heaped = kept + 1, heaped + int(-bound < high)
    heapify(bounds, numbers, heaped)
    state[POOLED], state[HEAPED], state[IS_RESCORING] = kept, heaped, 1
