"""The exact score of one row, in float64. Every score that a user sees comes from here."""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import Array
from streamidx.engine.rows import Rows, count_at
from streamidx.engine.weights import Level, weight_of
from streamidx.jit import inlined

# A longer row has its norm kept.
LONG_ROW = 96
# A long row is searched for up to this many query terms, instead of being read through.
_FEW_TERMS = 8
_STRIDE = 64
ZERO = 0.0, 0.0
_SPLITTER = 2.0**13 + 1


class Formula(NamedTuple):
    """Cosine: the sum of pull[term] * tf[count], over the row's norm.

    BM25, if `saturation` is set: the sum of pull[term] * count / (count + saturation + per_token * length).
    """

    level: Level
    own: Array  # float64, by term
    tf: Array  # float64, by count
    saturation: float
    per_token: float
    edition: int  # new whenever any of the above changes


class Norms(NamedTuple):
    """One thread's memory of exact norms, by row. Each holds for one edition of a formula."""

    values: Array  # float64
    editions: Array  # int64


@inlined
def term_part(formula: Formula, count: int, length: int) -> float:
    """What a term's count in a row contributes, before the term's pull and the row's norm."""
    if formula.saturation:
        return count / (count + formula.saturation + formula.per_token * length)
    return formula.tf[count]


@inlined
def exact_score(rows: Rows, formula: Formula, pull: Array, terms: Array, norms: Norms, row: int) -> float:
    """`pull` is 0 for all but the query's `terms`."""
    is_long = rows.starts[row + 1] - rows.starts[row] > LONG_ROW
    if len(terms) <= (_FEW_TERMS if is_long else _FEW_TERMS // 2):
        score = _dot_by_query_term(rows, formula, pull, terms, row)
    else:
        score = _dot_by_row_term(rows, formula, pull, row)
    if not score or formula.saturation:
        return rounded(score)
    if is_long and norms.editions[row] == formula.edition:
        return rounded(score / norms.values[row])
    norm = _norm(rows, formula, row)
    if is_long:
        norms.values[row], norms.editions[row] = norm, formula.edition
    return rounded(score / norm)


@inlined
def _dot_by_row_term(rows: Rows, formula: Formula, pull: Array, row: int) -> float:
    start, dot = rows.starts[row], ZERO
    held = rows.terms[start : rows.starts[row + 1]]
    for i in range(len(held)):
        if pull[held[i]]:
            dot = plus(dot, pull[held[i]] * term_part(formula, count_at(rows, start + i), rows.lengths[row]))
    return dot[0] + dot[1]


@inlined
def _dot_by_query_term(rows: Rows, formula: Formula, pull: Array, terms: Array, row: int) -> float:
    start, dot = rows.starts[row], ZERO
    held = rows.terms[start : rows.starts[row + 1]]
    for term in terms:
        i = _place_of(held, np.uint32(term))
        if i < len(held):
            dot = plus(dot, pull[term] * term_part(formula, count_at(rows, start + i), rows.lengths[row]))
    return dot[0] + dot[1]


@inlined
def _place_of(held: Array, term: np.uint32) -> int:
    """Skips whole strides by a loop without an exit, which the processor does at once."""
    at = 0
    while at + _STRIDE <= len(held):
        stride, found = held[at:], False
        for i in range(_STRIDE):
            found |= stride[i] == term
        if found:
            break
        at += _STRIDE
    rest, before = held[at : at + _STRIDE], 0
    for i in range(len(rest)):
        before += (rest[i] == term) * (len(rest) - i)
    return at + len(rest) - before


@inlined
def _norm(rows: Rows, formula: Formula, row: int) -> float:
    start, squares = rows.starts[row], ZERO
    held = rows.terms[start : rows.starts[row + 1]]
    for i in range(len(held)):
        value = formula.tf[count_at(rows, start + i)] * weight_of(formula.level, formula.own[held[i]])
        squares = plus(squares, value * value)
    return math.sqrt(squares[0] + squares[1])


@inlined
def plus(total: tuple[float, float], value: float) -> tuple[float, float]:
    """A sum beside what rounding took from it (Knuth's TwoSum), so that its order does not matter."""
    high = total[0] + value
    taken = high - total[0]
    return high, total[1] + ((total[0] - (high - taken)) + (value - taken))


@inlined
def rounded(score: float) -> float:
    """Keep 40 bits (Veltkamp's split), so that last-bit errors do not break a tie or push a cosine past 1."""
    scaled = score * _SPLITTER
    return scaled - (scaled - score)
