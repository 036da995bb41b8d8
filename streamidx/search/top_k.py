"""The search kernel: queries in, the exact top k of each out. After a miss it goes on where it stopped.

MaxScore fills a pool with documents and bounds on their scores, and the highest are then scored exactly. The
threshold follows a share of the k-th bound. If the k-th score ends below it, the query runs again with care.
"""

import math

from streamidx.arrays import I64
from streamidx.kernels import inlined, kernel, subroutine
from streamidx.scoring.sums import ZERO, plus
from streamidx.scoring.weighting import tf_of
from streamidx.search import conjunctions, maxscore
from streamidx.search.heap import keep_best, sort_best_first
from streamidx.search.matching import Program, fill_mask
from streamidx.search.pool import offer, rescore
from streamidx.search.scoring import NORMS, OVERLAP, SATURATION, UNIONS, Scoring, weight_of
from streamidx.search.sweep import fetch_masses
from streamidx.search.window import (
    TINY,
    Window,
    enter_segment,
    essential_terms,
    fetch_divisors,
    fetch_term,
    size_here,
)
from streamidx.search.work import (
    BEST,
    CAREFUL,
    IS_RESCORING,
    ITEM,
    MASKED,
    POOL,
    POOLED,
    QUERY,
    RESULTS,
    SEEN,
    SEGMENT,
    START,
    STATES,
    STEPS,
    TERMS,
    Queries,
    Search,
    Work,
    enter,
    least_score,
)
from streamidx.segments.cache import MISSED, Pages, can_look_ahead
from streamidx.segments.dictionary import END_OF_TEXT
from streamidx.segments.postings import DENSE, GROUP, padded, prefetch_terms
from streamidx.segments.segment import (
    DOCUMENTS,
    MOST_DOCUMENTS,
    PLACE_BITS,
    POSTINGS,
    SHIFT,
    WIDTH,
    fetch_tombstones,
    is_deleted,
    record_span,
)

LEAST_SCORE = 1e-15
# Twice what one float32 operation can lose.
_ROUNDING = 2.0**-23
# A window is this many times the documents before it, so that the threshold rises early.
_WINDOW_GROWTH = 4
_FIRST_WINDOW = 256
_GUESSED_WINDOW = 4096
# The first threshold comes from this many postings for each result, of up to this many terms.
_GUESSED_FROM = 100
_TERMS_GUESSED_FROM = 4
_SEGMENTS_AHEAD = 8


@kernel
def top_k(
    pages: Pages, table: I64, scoring: Scoring, program: Program, queries: Queries, work: Work, k: int,
    min_score: float,
) -> int:  # fmt: skip
    """`work.state` is all zero before the first call. Returns a number that rises as it gets on."""
    search, state = Search(pages, table, scoring, program, work, k, max(min_score, LEAST_SCORE)), work.state
    is_restricted = len(program.steps) + len(program.required) > 0
    while state[QUERY] < queries.size:
        end = state[ITEM]
        while queries.ids[end] != END_OF_TEXT:
            end += 1
        if not state[TERMS]:
            count = _weigh(search, queries, state[ITEM], end)
            guess = 0.0 if pages.misses[MISSED] or is_restricted else _guess_threshold(search, count)
            if pages.misses[MISSED]:
                break
            state[TERMS] = count
            # Where a bound says little of a score, the threshold can follow only the scores.
            is_loose = len(program.checks) > 0 or (is_restricted and len(scoring.pairs) > 0)
            _begin(search, max(search.floor, guess), is_loose or not scoring.optimism)
        if state[TERMS] and not _answer(search):
            break
        sort_best_first(
            work.found.scores[state[RESULTS] :], work.found.numbers[state[RESULTS] :], state[BEST]
        )
        work.found.sizes[state[QUERY]] = state[BEST]
        state[QUERY], state[ITEM], state[TERMS] = state[QUERY] + 1, end + 1, 0
        state[RESULTS], state[STEPS] = state[RESULTS] + state[BEST], state[STEPS] + 1
    return state[STEPS]


@subroutine
def _weigh(search: Search, queries: Queries, start: int, end: int) -> int:
    """Fill in the terms that weigh something, and count them. What they multiply is never negative."""
    scoring, terms, tally = search.scoring, search.work.terms, search.work.scratch.tally
    items, count = search.work.scratch.counts, 0
    for item in range(start, end):
        term = queries.ids[item]
        if term >= UNIONS:
            items[count], terms.weights[count] = item, queries.counts[item]
            count += 1
        elif 0 <= term < len(tally):
            if not tally[term]:
                items[count], terms.weights[count] = item, 0.0
                count = tally[term] = count + 1
            terms.weights[int(tally[term]) - 1] += queries.counts[item]
    kept, squares = 0, ZERO
    for i in range(count):
        item, idf = items[i], 1.0
        if queries.ids[item] < UNIONS:
            tally[queries.ids[item]] = 0
            idf = weight_of(search.pages, scoring.weights, queries.ids[item], queries.sections[item])
        value = tf_of(scoring.tf, terms.weights[i]) * idf
        if value:
            terms.weights[kept], items[kept] = value if scoring.bound == SATURATION else value * idf, item
            squares, kept = plus(squares, value * value), kept + 1
    sort_best_first(terms.weights, items, kept)
    norm = 1.0 if scoring.bound == SATURATION else math.sqrt(squares[0] + squares[1])
    stretch, rest = 1 + (kept + 16) * _ROUNDING, 0.0
    terms.rests[kept], search.work.threshold[1] = 0.0, scoring.optimism
    for i in range(kept - 1, -1, -1):
        terms.ids[i], terms.sections[i] = queries.ids[items[i]], queries.sections[items[i]]
        unit = share = terms.weights[i] = terms.weights[i] / norm
        if scoring.bound == SATURATION:
            # A pair scores no more than either of its terms would, so each bears half of its bound.
            for j in range(len(scoring.pairs)):
                unit = share = unit + scoring.pair_weights[j >> 1] / 2 * (scoring.pairs[j] == terms.ids[i])
            search.work.threshold[1] = min(
                search.work.threshold[1], scoring.optimism * terms.weights[i] / unit
            )
        else:
            # Its entry in the unit query, squared. By Cauchy-Schwarz these sum to a bound on cosine squared.
            share = (unit / weight_of(search.pages, scoring.weights, terms.ids[i], 0)) ** 2
        terms.shares[i] = share * stretch * stretch
        rest += terms.shares[i]
        terms.units[i] = max((share if scoring.bound == OVERLAP else unit) * stretch, TINY)
        terms.rests[i] = math.sqrt(rest) if scoring.bound == NORMS else rest
    return kept


@subroutine
def _guess_threshold(search: Search, count: int) -> float:
    """The heaviest terms' lists are short, and give most of the best documents most of their scores."""
    pages, table, scoring, _, (_, _, terms, sums, _, pool, _, _), k, _ = search
    left, best = _GUESSED_FROM * k if scoring.optimism else 0, 0
    for i in range(min(count, _TERMS_GUESSED_FROM)):
        for segment in range(len(table) // WIDTH):
            record = table[record_span(segment)]
            enter_segment(terms, i + 1, segment)
            size = size_here(pages, terms, record, i) if left > 0 else 0
            if size == DENSE or not can_look_ahead(pages):
                left = 0
            if size <= 0 or not left:
                continue
            fetch_term(pages, scoring, terms, record, i)
            divisors, unit, offset = fetch_divisors(pages, scoring, record, segment)
            tombstones, left = fetch_tombstones(pages, record), left - size
            if pages.misses[MISSED]:
                continue
            window = Window(
                pages, scoring, terms, count, sums, record, 0, record[DOCUMENTS], 0.0, divisors, unit, offset
            )
            for j in range(maxscore.lower_estimates(window, i, pool.bounds, left + size)):
                is_high = best < k or pool.bounds[j] > pool.best_bounds[0]
                if is_high and not is_deleted(pages, record, tombstones, sums.candidates[j]):
                    best = keep_best(pool.best_bounds, pool.best_numbers, best, k, pool.bounds[j], 0)
        if best == k:
            # A document may be in several lists, so the guess is safest from few.
            return search.work.threshold[1] * pool.best_bounds[0]
    return 0.0


@inlined
def _begin(search: Search, threshold: float, is_careful: bool) -> None:
    state = search.work.state
    for place in range(SEGMENT, STATES):
        state[place] = 0
    state[CAREFUL], search.work.threshold[0] = int(is_careful), threshold


@inlined
def _answer(search: Search) -> bool:
    """False on a miss."""
    state, threshold, segments = search.work.state, search.work.threshold, len(search.table) // WIDTH
    while True:
        is_over = state[SEGMENT] == segments
        if is_over or state[IS_RESCORING] or state[POOLED] > (0 if state[CAREFUL] else POOL - MOST_DOCUMENTS):
            if not rescore(search):
                return False
            threshold[0] = max(threshold[0], least_score(search))
        if not is_over:
            if not _scan_window(search):
                _look_ahead(search)
                return False
        elif state[CAREFUL] or threshold[0] <= least_score(search):
            # Every document passed over has a bound, and so a score, below the threshold.
            return True
        else:
            _begin(search, least_score(search), True)


@subroutine
def _scan_window(search: Search) -> bool:
    pages, table, scoring, program, work, k, _ = search
    state, terms, segment = work.state, work.terms, work.state[SEGMENT]
    record, threshold = table[record_span(segment)], work.threshold[0]
    threshold = threshold * threshold if scoring.bound == OVERLAP else threshold
    enter(search, segment)
    if not state[START]:
        prefetch_terms(pages, record[POSTINGS:], record[SHIFT] & 31, terms.ids[: state[TERMS]])
    is_hopeless = True
    for i in range(essential_terms(terms, threshold)):
        is_hopeless &= size_here(pages, terms, record, i) == 0
    if len(program.required) and not is_hopeless:
        is_hopeless = not conjunctions.shortest(pages, program, record)[1]
    end = padded(record[DOCUMENTS])
    if not is_hopeless:
        is_masked = len(program.steps) > 0
        if is_masked and state[MASKED] != segment + 1:
            fill_mask(pages, program, record, segment, work.masks[1 << PLACE_BITS :])
            state[MASKED] = 0 if pages.misses[MISSED] else segment + 1
        least = _FIRST_WINDOW if threshold <= search.floor and not len(program.required) else _GUESSED_WINDOW
        end = min(end, state[START] + padded(max(_WINDOW_GROWTH * state[SEEN], least, 4 * k)))
        divisors, unit, offset = fetch_divisors(pages, scoring, record, segment)
        tombstones = fetch_tombstones(pages, record)
        if pages.misses[MISSED]:
            return False
        window = Window(
            pages,
            scoring,
            terms,
            state[TERMS],
            work.sums,
            record,
            state[START],
            end,
            threshold,
            divisors,
            unit,
            offset,
        )
        count = maxscore.find_candidates(window, program, work.masks[int(is_masked) << PLACE_BITS :])
        for place in work.sums.candidates[: max(count, 0)]:
            bound = maxscore.bound_of(window, place)
            if place < record[DOCUMENTS] and not is_deleted(pages, record, tombstones, place):
                offer(search, segment << PLACE_BITS | int(place), bound)
    if pages.misses[MISSED]:
        return False
    state[SEEN], state[START], state[STEPS] = state[SEEN] + end - state[START], end, state[STEPS] + 1
    if end + GROUP > padded(record[DOCUMENTS]):
        state[SEGMENT], state[START] = segment + 1, 0
    return True


@subroutine
def _look_ahead(search: Search) -> None:
    """Ask for what the next segments are likely to need, so that one round of loading serves several."""
    pages, table, scoring, program, work, _, _ = search
    state, terms = work.state, work.terms
    threshold = work.threshold[0] ** 2 if scoring.bound == OVERLAP else work.threshold[0]
    essential, first = essential_terms(terms, threshold), state[SEGMENT]
    # Before there is a threshold every term is essential, which says nothing of later segments.
    may_sweep = not len(program.steps) + len(program.required) and work.threshold[0] > search.floor
    for segment in range(first, min(first + _SEGMENTS_AHEAD, len(table) // WIDTH)):
        if not can_look_ahead(pages):
            break
        record = table[record_span(segment)]
        enter(search, segment)
        walked = maxscore.postings_of(pages, terms, record, essential)
        is_swept = may_sweep and walked * maxscore.WALK_COST >= record[DOCUMENTS]
        for i in range(state[TERMS]):
            size = size_here(pages, terms, record, i)
            if (size != DENSE and (i < essential or segment == first)) or is_swept:
                fetch_term(pages, scoring, terms, record, i)
        if walked:
            fetch_divisors(pages, scoring, record, segment)
            fetch_tombstones(pages, record)
        if is_swept:
            fetch_masses(pages, record)
        if segment > first and len(program.steps):
            fill_mask(pages, program, record, segment, work.masks[1 << PLACE_BITS :])
            state[MASKED] = 0
