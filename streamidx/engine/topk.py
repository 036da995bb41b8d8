"""The search kernel: token streams in, the exact top k of each out."""

import math
from typing import NamedTuple

from streamidx.arrays import Array
from streamidx.engine.anchors import Bounds
from streamidx.engine.blocks import ROW, Lists, block_field
from streamidx.engine.candidates import Goal, Pool, Progress, Query, scan_block
from streamidx.engine.exact import Formula, exact_score
from streamidx.engine.heap import heapify, keep_best, pop, sort_best_first
from streamidx.engine.rows import Rows, count_at
from streamidx.engine.weights import weight_of
from streamidx.jit import Kernel, inlined
from streamidx.text.counts import TEXT_END, TOKEN_END
from streamidx.text.vocabulary import Table, find_term

# The k-th best score is nearly always above this share of the k-th highest bound. Where not, a second
# scan starts from the scores that the first one found.
OPTIMISM = 0.9
LEAST_SCORE = 1e-30
# Twice what one float32 addition can lose.
_ROUNDING = 2.0**-23


class Corpus(NamedTuple):
    vocabulary: Table
    rows: Rows
    formula: Formula
    lists: Lists
    bounds: Bounds
    stretch: float
    scored: Array  # int64, by block: the entries that were scored exactly


class Scope(NamedTuple):
    """Rows are searched through the first `blocks` blocks, and one by one if `listed` or from `tail` on."""

    allowed: Array  # uint8, by row
    blocks: int
    listed: Array  # int64
    tail: int
    end: int


class Found(NamedTuple):
    """Query q has `sizes[q]` results, best first, right after those of the query before it."""

    sizes: Array
    scores: Array
    rows: Array


@Kernel
def search(
    corpus: Corpus,
    scope: Scope,
    query: Query,
    pool: Pool,
    found: Found,
    stream: Array,
    like: int,
    k: int,
    min_score: float,
) -> int:
    """Answer each text of the stream, or else the one query that is row `like`. Counts the results."""
    at = results = number = 0
    while at < len(stream):
        if like >= 0:
            at, terms = len(stream), _read_row(corpus.rows, like, query)
        else:
            at, terms = _read_text(corpus.vocabulary, stream, at, query)
        terms = _weigh(corpus.formula, query, terms)
        size = 0
        if terms:
            scores, rows = found.scores[results:], found.rows[results:]
            size = _top(corpus, scope, query, terms, pool, scores, rows, k, max(min_score, LEAST_SCORE))
        for term in query.terms[:terms]:
            query.pull[term] = 0.0
        found.sizes[number] = size
        number += 1
        results += size
    return results


@inlined
def _read_text(vocabulary: Table, stream: Array, at: int, query: Query) -> tuple[int, int]:
    """Leave each known term's count in `pull`. Returns the next text's start, and how many terms."""
    terms = 0
    while stream[at] != TEXT_END:
        end = at
        while stream[end] != TOKEN_END:
            end += 1
        term = find_term(vocabulary, stream, at, end)
        if term >= 0:
            if not query.pull[term]:
                query.terms[terms] = term
                terms += 1
            query.pull[term] += 1.0
        at = end + 1
    return at + 1, terms


@inlined
def _read_row(rows: Rows, row: int, query: Query) -> int:
    start, end = rows.starts[row], rows.starts[row + 1]
    for entry in range(start, end):
        query.terms[entry - start] = rows.terms[entry]
        query.pull[rows.terms[entry]] = float(count_at(rows, entry))
    return end - start


@inlined
def _weigh(formula: Formula, query: Query, terms: int) -> int:
    """Turn counts into pulls, and drop the terms that weigh nothing. A pull is never negative."""
    kept, squares = 0, 0.0
    for i in range(terms):
        term = query.terms[i]
        weight = weight_of(formula.level, formula.own[term])
        value = formula.tf[int(query.pull[term])] * weight
        query.pull[term] = value if formula.saturation else value * weight
        if weight:
            query.terms[kept] = term
            kept += 1
            squares += value * value
    if not formula.saturation:
        for term in query.terms[:kept]:
            query.pull[term] /= math.sqrt(squares)
    return kept


@inlined
def _top(
    corpus: Corpus,
    scope: Scope,
    query: Query,
    terms: int,
    pool: Pool,
    scores: Array,
    rows: Array,
    k: int,
    floor: float,
) -> int:
    optimism = OPTIMISM
    while True:
        size = 0
        for row in scope.listed:
            size = _rescore(corpus, scope, query, row, scores, rows, size, k, floor)
        for row in range(scope.tail, scope.end):
            size = _rescore(corpus, scope, query, row, scores, rows, size, k, floor)

        stretch = corpus.stretch * (1 + (terms + 8) * _ROUNDING)
        goal = Goal(k, optimism, stretch, scope.allowed, corpus.rows.alive)
        now = Progress(scores[0] if size == k else floor, 0, 0)
        for block in range(scope.blocks):
            now = scan_block(corpus.lists, corpus.bounds, block, query, terms, pool, goal, now)

        left = _order_candidates(pool, now)
        while left and (size < k or -pool.bounds[0] >= scores[0]):
            size = _rescore(corpus, scope, query, pool.rows[0], scores, rows, size, k, floor)
            pop(pool.bounds, pool.rows, left)
            left -= 1

        # Every row passed over has a bound, and so a score, below the threshold.
        floor = scores[0] if size == k else floor
        if now.threshold <= floor:
            sort_best_first(scores, rows, size)
            return size
        optimism = 0.0


@inlined
def _order_candidates(pool: Pool, now: Progress) -> int:
    """Heap up the candidates that reach the final threshold, with bounds negated: the highest is on top."""
    size = 0
    for i in range(now.candidates):
        bound = pool.bounds[i]
        pool.bounds[size], pool.rows[size] = -bound, pool.rows[i]
        size += bound >= now.threshold
    heapify(pool.bounds, pool.rows, size)
    return size


@inlined
def _rescore(
    corpus: Corpus,
    scope: Scope,
    query: Query,
    row: int,
    scores: Array,
    rows: Array,
    size: int,
    k: int,
    floor: float,
) -> int:
    if not (scope.allowed[row] and corpus.rows.alive[row]):
        return size
    if scope.blocks and row < scope.tail:
        block = min(row >> 16, scope.blocks - 1)
        while row >= block_field(corpus.lists, block + 1, ROW):
            block += 1
        corpus.scored[block] += corpus.rows.starts[row + 1] - corpus.rows.starts[row]
    score = exact_score(corpus.rows, corpus.formula, query.pull, row)
    return keep_best(scores, rows, size, k, score, row) if score >= floor else size
