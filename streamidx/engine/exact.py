"""The exact score of one row, in float64. Every score that a user sees comes from here."""

import math
from typing import NamedTuple

from streamidx.arrays import Array
from streamidx.engine.rows import Rows, count_at
from streamidx.engine.weights import Level, weight_of
from streamidx.jit import inlined, subroutine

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


@inlined
def term_part(formula: Formula, count: int, length: int) -> float:
    """What a term's count in a row contributes, before the term's pull and the row's norm."""
    if formula.saturation:
        return count / (count + formula.saturation + formula.per_token * length)
    return formula.tf[count]


@subroutine
def exact_score(rows: Rows, formula: Formula, pull: Array, row: int) -> float:
    start = rows.starts[row]
    terms = rows.terms[start : rows.starts[row + 1]]
    score = 0.0
    for i in range(len(terms)):
        if pull[terms[i]]:
            score += pull[terms[i]] * term_part(formula, count_at(rows, start + i), rows.lengths[row])
    if score and not formula.saturation:
        squares = 0.0
        for i in range(len(terms)):
            value = formula.tf[count_at(rows, start + i)] * weight_of(formula.level, formula.own[terms[i]])
            squares += value * value
        score /= math.sqrt(squares)
    return rounded(score)


@inlined
def rounded(score: float) -> float:
    """Keep 40 bits (Veltkamp's split), so that the order of a sum does not break a tie or push past 1."""
    scaled = score * _SPLITTER
    return scaled - (scaled - score)
