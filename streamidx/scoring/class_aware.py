"""Weights that see how a term spreads between classes and within one. docs/classify.md has the formulas.

DI follows an idea of Xu Fengya and Luo Zhensheng (2005). IGM is the inverse gravity moment.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F64, I64, Array
from streamidx.kernels import inlined, kernel
from streamidx.scoring.cells import Cells, cell_place

IGM_STRENGTH = 7.0
_TOP_CLASS = -1


class Classes(NamedTuple):
    total: int  # m: the classes that have documents
    sizes: I64  # by class: its documents
    ranks: I64  # by class: its label's place in sorted order


def distribution(cells: Cells, classes: Classes, terms: Array, of_class: int = _TOP_CLASS) -> Array:
    """between * (1 - within), within the given class or else the one that uses each term most."""
    out = np.zeros(len(terms))
    _fill_distribution(cells, classes, terms, of_class, out)
    return out


def gravity(cells: Cells, classes: Classes, terms: Array) -> Array:
    """The IGM weights."""
    out = np.ones(len(terms))
    _fill_gravity(cells, classes, terms, np.empty(classes.total), out)
    return out


def class_tfidf(in_class: Array, in_all: Array, class_tokens: Array) -> Array:
    """BERTopic's c-TF-IDF from the counts of one class's terms, and each class's number of tokens."""
    # BERTopic rounds the mean down.
    return in_class / in_class.sum() * np.log1p(int(class_tokens.mean()) / in_all)


# The factor that each class-aware `idf` puts on its plain part, which is in `weighting.IDF`.
FACTORS = {"di": distribution, "igm": gravity}


@inlined
def _rate(cells: Cells, classes: Classes, cell: int) -> float:
    # One correctly rounded division, so equal fractions give equal floats.
    return cells.sums[cell] / classes.sizes[cells.classes[cell]]


@inlined
def _between(cells: Cells, classes: Classes, start: int, end: int) -> float:
    if end - start == 1:
        return 1.0
    m = classes.total
    total, least, most = 0.0, math.inf, 0.0
    for cell in range(start, end):
        rate = _rate(cells, classes, cell)
        total, least, most = total + rate, min(least, rate), max(most, rate)
    if end - start == m and least == most:
        return 0.0
    mean = total / m
    squares = (m - (end - start)) * mean * mean
    for cell in range(start, end):
        squares += (_rate(cells, classes, cell) - mean) ** 2
    return math.sqrt(m * squares / (m - 1)) / total


@inlined
def _within(cells: Cells, classes: Classes, cell: int) -> float:
    n = float(classes.sizes[cells.classes[cell]])
    if cells.documents[cell] == 1:
        return 1.0 if n > 1 else 0.0
    # Subtracting before dividing keeps an even spread at exactly 0.
    sum_squared = float(cells.sums[cell]) ** 2
    return math.sqrt(max(n * cells.squares[cell] - sum_squared, 0.0) / (sum_squared * (n - 1)))


@inlined
def _top_cell(cells: Cells, classes: Classes, start: int, end: int) -> int:
    top, most = start, _rate(cells, classes, start)
    for cell in range(start + 1, end):
        rate = _rate(cells, classes, cell)
        if rate > most or (
            rate == most and classes.ranks[cells.classes[cell]] < classes.ranks[cells.classes[top]]
        ):
            top, most = cell, rate
    return top


@kernel
def _fill_distribution(cells: Cells, classes: Classes, terms: I64, of_class: int, out: F64) -> None:
    for i in range(len(terms)):
        start = cells.starts[terms[i]]
        end = start + cells.sizes[terms[i]]
        if start == end:
            continue
        if of_class == _TOP_CLASS:
            cell = _top_cell(cells, classes, start, end)
        else:
            cell = cell_place(cells, terms[i], of_class)
        evenness = 1 - _within(cells, classes, cell)
        if evenness:
            out[i] = _between(cells, classes, start, end) * evenness


@kernel
def _fill_gravity(cells: Cells, classes: Classes, terms: I64, shares: F64, out: F64) -> None:
    for i in range(len(terms)):
        start, size = cells.starts[terms[i]], cells.sizes[terms[i]]
        if not size:
            continue
        for j in range(size):
            shares[j] = cells.documents[start + j] / classes.sizes[cells.classes[start + j]]
        _sort_descending(shares, size)
        moment = 0.0
        for j in range(size):
            moment += (j + 1) * shares[j]
        out[i] = 1 + IGM_STRENGTH * (shares[0] / moment)


@inlined
def _sort_descending(values: Array, size: int) -> None:
    """Shell's sort: kernels cannot allocate, and a term may be in thousands of classes."""
    gap = 1
    while gap < size // 3:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, size):
            value, at = values[i], i
            while at >= gap and values[at - gap] < value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
        gap //= 3
