"""The search kernel: token streams in, the exact top k of each out."""

import math
from typing import NamedTuple

from streamidx.analysis.counts import TEXT_END
from streamidx.analysis.streams import token_end
from streamidx.analysis.vocabulary import Table, find_term
from streamidx.arrays import Array
from streamidx.engine.anchors import Bounds
from streamidx.engine.blocks import ROW, Lists, block_field
from streamidx.engine.candidates import Goal, Pool, Progress, Query, scan_block
from streamidx.engine.exact import ZERO, Formula, Norms, exact_score, plus
from streamidx.engine.heap import keep_best, sort_best_first
from streamidx.engine.rows import Rows, count_at
from streamidx.engine.weights import weight_of
from streamidx.jit import FixedKernel, inlined

LEAST_SCORE = 1e-30
# No block can be larger, since postings count rows in 16 bits.
_MOST_ROWS = 1 << 16
# Twice what one float32 addition can lose.
_ROUNDING = 2.0**-23


class Corpus(NamedTuple):
    vocabulary: Table
    rows: Rows
    formula: Formula
    lists: Lists
    bounds: Bounds
    stretch: float  # impacts times this bound today's scores
    optimism: float  # the k-th score is likely to reach this share of the k-th bound; if not, scan again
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


class Work(NamedTuple):
    """All the memory that one thread writes to."""

    query: Query
    pool: Pool
    norms: Norms
    found: Found


class _Task(NamedTuple):
    """One query, whose best results so far are a heap in `scores` and `rows`."""

    corpus: Corpus
    scope: Scope
    work: Work
    terms: Array
    k: int
    scores: Array
    rows: Array


@FixedKernel
def search(
    corpus: Corpus, scope: Scope, work: Work, stream: Array, like: int, k: int, min_score: float
) -> int:
    """Answer each text of the stream, or else the one query that is row `like`. Counts the results."""
    query, found = work.query, work.found
    at = results = number = 0
    while at < len(stream):
        if like >= 0:
            at, read = len(stream), _read_row(corpus.rows, like, query)
        else:
            at, read = _read_text(corpus.vocabulary, stream, at, query)
        terms = query.terms[: _weigh(corpus.formula, query, read)]
        size = 0
        if len(terms):
            task = _Task(corpus, scope, work, terms, k, found.scores[results:], found.rows[results:])
            size = _top(task, max(min_score, LEAST_SCORE))
        for term in terms:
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
        end = token_end(stream, at)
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
    kept, squares = 0, ZERO
    for i in range(terms):
        term = query.terms[i]
        weight = weight_of(formula.level, formula.own[term])
        value = formula.tf[int(query.pull[term])] * weight
        query.pull[term] = value if formula.saturation else value * weight
        if weight:
            query.terms[kept] = term
            kept += 1
            squares = plus(squares, value * value)
    if not formula.saturation:
        for term in query.terms[:kept]:
            query.pull[term] /= math.sqrt(squares[0] + squares[1])
    return kept


@inlined
def _top(task: _Task, floor: float) -> int:
    corpus, scope, work, terms, k, scores, rows = task
    stretch = corpus.stretch * (1 + (len(terms) + 8) * _ROUNDING)
    optimism = corpus.optimism
    while True:
        size, listed = 0, len(scope.listed)
        for i in range(listed + scope.end - scope.tail):
            size = _rescore(task, scope.listed[i] if i < listed else scope.tail + i - listed, size, floor)

        goal = Goal(k, optimism, stretch, scope.allowed, corpus.rows.alive)
        now = Progress(scores[0] if size == k else floor, 0, 0)
        for block in range(scope.blocks):
            now = scan_block(corpus.lists, corpus.bounds, block, work.query, len(terms), work.pool, goal, now)
        size = _rescore_candidates(task, now, size, floor)

        # Every row passed over has a bound, and so a score, below the threshold.
        floor = scores[0] if size == k else floor
        if now.threshold <= floor:
            sort_best_first(scores, rows, size)
            return size
        optimism = 0.0


@inlined
def _rescore_candidates(task: _Task, now: Progress, size: int, floor: float) -> int:
    """Score the k highest bounds first, so that few of the others still reach the k-th score."""
    pool = task.work.pool
    likely = 0
    for i in range(now.candidates):
        bound = pool.bounds[likely] = pool.bounds[i]
        pool.rows[likely] = pool.rows[i]
        likely += bound >= now.threshold
    kth_bound = pool.best_bounds[0] if now.best == task.k else 0.0
    for turn in range(2):
        for i in range(likely):
            bound = pool.bounds[i]
            if (bound < kth_bound) == turn and bound >= (task.scores[0] if size == task.k else floor):
                size = _rescore(task, pool.rows[i], size, floor)
    return size


@inlined
def _rescore(task: _Task, row: int, size: int, floor: float) -> int:
    corpus, scope, work, terms, k, scores, rows = task
    if not (scope.allowed[row] and corpus.rows.alive[row]):
        return size
    if scope.blocks and row < scope.tail:
        block = min(row // _MOST_ROWS, scope.blocks - 1)
        while row >= block_field(corpus.lists, block + 1, ROW):
            block += 1
        corpus.scored[block] += corpus.rows.starts[row + 1] - corpus.rows.starts[row]
    score = exact_score(corpus.rows, corpus.formula, work.query.pull, terms, work.norms, row)
    return keep_best(scores, rows, size, k, score, row) if score >= floor else size
