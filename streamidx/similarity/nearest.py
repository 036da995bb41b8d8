"""The closest rows to each of many short texts, from lists of unit vectors that are made for the job.

A text's rarest terms are added up first, and the row in the lead is scored at once. The other lists are left
unread when the rest of the text is too short to reach that score (Anastasiu and Karypis 2015).
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F32, F64, I64, U8, U32, offsets
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.scoring.sums import rounded
from streamidx.search.heap import heapify, keep_best, sift_down, sort_best_first
from streamidx.search.work import Found

# Sums are kept in float32. They decide speed, never a result, so bounds are this much higher.
_SLACK = 1e-4
_ROUNDING = 2.0**-23
_SCORED = -1e9
# Reading goes on until the rest of the text is this share of the score to beat, which spares most scoring.
_REST = 0.95


class UnitRows(NamedTuple):
    """Row r has `terms[starts[r]:starts[r + 1]]`. All values are above 0."""

    starts: I64
    terms: U32
    values: F64


class Lists(NamedTuple):
    starts: I64  # by term
    rows: U32  # by posting
    values: F32  # by posting
    levels: U8  # by term: the logarithm of its list's length
    tails: F32  # by level and row: the row's norm over the terms of that level and above


class _Space(NamedTuple):
    """`query` and `sums` are all zero between texts."""

    query: F64  # by term
    sums: F32  # by row
    met: U32
    lengths: F64  # with `unread`, a heap of the text's terms by the length of their lists
    unread: I64


def inverted(rows: UnitRows, terms: int) -> Lists:
    sizes, size = np.bincount(rows.terms, minlength=terms), len(rows.starts) - 1
    levels = np.log2(np.maximum(sizes, 1)).astype(np.uint8)
    squares = np.zeros((int(levels.max(initial=0)) + 1, size), np.float32)
    postings = np.empty(len(rows.terms), np.uint32), np.empty(len(rows.terms), np.float32)
    lists = Lists(offsets(sizes), *postings, levels, squares.ravel())
    _fill(rows, lists, lists.starts.copy())
    return lists._replace(tails=np.sqrt(squares[::-1].cumsum(axis=0)[::-1]).ravel())


def nearest(rows: UnitRows, lists: Lists, texts: UnitRows, k: int, floor: float) -> Found:
    """The best k rows for each text, of those that reach `floor`, which is above 0."""
    size, count, entries = len(rows.starts) - 1, len(texts.starts) - 1, len(texts.terms)
    by_row = np.zeros(size, np.float32), np.empty(size + 1, np.uint32)
    space = _Space(np.zeros(len(lists.levels)), *by_row, np.empty(entries), np.empty(entries, np.int64))
    found = Found(np.zeros(count, np.int64), np.empty(count * k), np.empty(count * k, np.int64))
    total = _search(rows, lists, texts, space, found, k, floor)
    return Found(found.sizes, found.scores[:total], found.numbers[:total])


@kernel
def _fill(rows: UnitRows, lists: Lists, cursors: I64) -> None:
    size = len(rows.starts) - 1
    for row in range(size):
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            term, value = rows.terms[entry], rows.values[entry]
            lists.rows[cursors[term]], lists.values[cursors[term]] = row, value
            lists.tails[int(lists.levels[term]) * size + row] += value * value
            cursors[term] += 1


@kernel
def _search(
    rows: UnitRows, lists: Lists, texts: UnitRows, space: _Space, found: Found, k: int, floor: float
) -> int:
    total = 0
    for text in range(len(found.sizes)):
        first, size = texts.starts[text], texts.starts[text + 1] - texts.starts[text]
        for i in range(size):
            term = int(texts.terms[first + i])
            space.query[term] = texts.values[first + i]
            space.lengths[i], space.unread[i] = lists.starts[term + 1] - lists.starts[term], term
        heapify(space.lengths, space.unread, size)
        scores, best = found.scores[total : total + k], found.numbers[total : total + k]
        kept = found.sizes[text] = _best(rows, lists, space, size, scores, best, floor)
        sort_best_first(scores, best, kept)
        total += kept
        for i in range(size):
            space.query[texts.terms[first + i]] = 0.0
    return total


@subroutine
def _best(
    rows: UnitRows, lists: Lists, space: _Space, terms: int, scores: F64, best: I64, floor: float
) -> int:
    sums, least, rest, left, met, kept = space.sums, floor, 1.0, terms, 0, 0
    while left and rest + _SLACK >= (_REST * least) ** 2:
        term, leader, lead = space.unread[0], -1, np.float32(0)
        value, left = np.float32(space.query[term]), left - 1
        sift_down(space.lengths, space.unread, left, 0, space.lengths[left], space.unread[left])
        for posting in range(lists.starts[term], lists.starts[term + 1]):
            row = lists.rows[posting & INDEX]
            before = sums[row]
            total = before + value * lists.values[posting & INDEX]
            space.met[met & INDEX], sums[row] = row, total
            met += int(before == 0)
            if total > lead:
                leader, lead = int(row), total
        rest = max(rest - space.query[term] ** 2, 0.0)
        if leader >= 0:
            kept, least = _offer(rows, space.query, leader, scores, best, kept, least)
            sums[leader] = _SCORED
    level = int(lists.levels[space.unread[0]]) if left else 0
    tails, rest = lists.tails[level * len(sums) :], math.sqrt(rest)
    for other in space.met[:met]:
        bound, sums[other] = sums[other] + rest * tails[other], 0.0
        if bound + _SLACK + terms * _ROUNDING >= least:
            kept, least = _offer(rows, space.query, int(other), scores, best, kept, least)
    return kept


@inlined
def _offer(
    rows: UnitRows, query: F64, row: int, scores: F64, best: I64, kept: int, least: float
) -> tuple[int, float]:
    """Score a row. Returns how many are kept now, and what the next must reach."""
    product = 0.0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        product += query[rows.terms[entry & INDEX]] * rows.values[entry & INDEX]
    if rounded(product) >= least:
        kept = keep_best(scores, best, kept, len(best), rounded(product), row)
    return kept, scores[0] if kept == len(best) else least
