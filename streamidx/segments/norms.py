"""Lower bounds on the documents' norms that survive commits. docs/architecture.md has the proof.

Invariants:
- a term's *anchor* is at most the size of its weight, if some live document has it;
- a live document's stored norm is at most its norm under the anchors.

They decide how much work a search does, never its result. A segment's norms are uint16, in units of 2 to the
power of its EXPONENT. They were measured among MEASURED_AT documents, and have since been lowered by
WEAR postings.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F64, I32, I64, U8, U16, U32, Array
from streamidx.kernels import INDEX, inlined, kernel
from streamidx.scoring.weighting import IdfCurve, Tf, idf_of
from streamidx.segments.cache import MISSED, Pages, can_look_ahead
from streamidx.segments.postings import DENSE, LEAST_COUNTS, MOST_COUNTS, Postings, fetch_postings, padded
from streamidx.segments.reader import Reader
from streamidx.segments.segment import (
    DOCUMENTS,
    END,
    EXPONENT,
    MEASURED_AT,
    NORMS,
    POSTINGS,
    WEAR,
    WIDTH,
    locate,
    record_span,
)

# An anchor is set to this share of the weight, which can then fall a little before any norm is lowered.
HEADROOM = 0.94
# Anchors are whole numbers of this.
ANCHOR_UNIT = 2.0**-10
# An anchor below this share of what it could be is raised.
_RAISED_BELOW = 0.98
# Norms are measured again when N has grown by this factor, since rare terms weigh more then.
_STALE_GROWTH = 1.5
# The unit suits documents up to this many times the mean norm. Larger ones get a smaller bound.
_WIDEST_RANGE = 64
_MOST = 0xFFFF


class Norms(NamedTuple):
    values: U16
    exponent: int


class Falls(NamedTuple):
    """Terms whose anchors have been lowered, and what each square lost."""

    terms: I64
    losses: F64


def stored(reader: Reader, record: I64) -> Norms:
    start = int(record[NORMS])
    values = reader.bytes_between(start, start + 2 * padded(int(record[DOCUMENTS]))).view(np.uint16)
    return Norms(values, int(record[EXPONENT]))


def least_weights(fewest: IdfCurve, most: IdfCurve, df: I32) -> F64:
    """The least size of each term's weight while N stays between those of two curves."""
    weights = np.empty(len(df))
    _least_weights(fewest, most, df, weights)
    return weights


def reanchor(weights: F64, df: I32, anchors: U16, may_raise: bool) -> Falls:
    """Restore the first invariant in `anchors`, given each least weight. Terms go by their places."""
    falls = Falls(np.empty(len(df), np.int64), np.empty(len(df)))
    size = _reanchor(weights, df, anchors, HEADROOM, _RAISED_BELOW if may_raise else 0.0, falls)
    return Falls(falls.terms[:size], falls.losses[:size])


def measure(inverted: Postings, documents: int, anchors: U16, tf: Tf) -> Norms:
    """The norms of a segment, given the anchor of each term in its directory."""
    squares, values = np.zeros(padded(documents)), np.empty(padded(documents), np.uint16)
    data = inverted.data
    wide = data[: len(data) & -2].view(np.uint16)
    _add_all_squares(inverted.directory, data, wide, anchors, _squared_tf(tf)[0], squares)
    return Norms(values, _quantise(squares, documents, values))


def remeasure(reader: Reader, record: I64, anchors_of: Callable[[U32], U16], tf: Tf) -> Norms:
    inverted = reader.postings(record)
    return measure(inverted, int(record[DOCUMENTS]), anchors_of(inverted.directory[:-2:2]), tf)


def is_stale(records: I64, documents: int) -> Array:
    """Which segments' norms are likely to have grown loose."""
    postings = (records[:, END] - records[:, POSTINGS]) // 4
    return (documents > _STALE_GROWTH * records[:, MEASURED_AT]) | (records[:, WEAR] > postings // 2)


def lowered(
    reader: Reader, records: I64, falls: Falls, tf: Tf, norms_of: Callable[[int], Norms]
) -> Iterator[tuple[int, U16, int]]:
    """Restore the second invariant: each affected segment's place, its new norms, and the postings walked."""
    affected = np.zeros(len(records) + 1, np.int64)
    reader.run(_find_affected, records.ravel(), falls.terms, affected)
    for place in np.flatnonzero(affected[:-1]).tolist():
        old = norms_of(place)
        values, lost = old.values.copy(), np.zeros(len(old.values))
        walked = reader.run(_lower, records[place], falls, _squared_tf(tf)[1], lost, values, old.exponent)
        yield place, values, walked


@cache
def _squared_tf(tf: Tf) -> tuple[F64, F64]:
    """By code, the least and the most."""
    present = np.arange(256) > 0
    return present * tf(np.maximum(LEAST_COUNTS, 1)) ** 2, present * tf(np.maximum(MOST_COUNTS, 1)) ** 2


@kernel
def _least_weights(fewest: IdfCurve, most: IdfCurve, df: I32, weights: F64) -> None:
    for i in range(len(df)):
        one, other = idf_of(fewest, df[i]), idf_of(most, df[i])
        weights[i] = min(abs(one), abs(other)) if one * other > 0 else 0.0


@kernel
def _reanchor(weights: F64, df: I32, anchors: U16, headroom: float, raised_below: float, falls: Falls) -> int:
    """An anchor of 0 bounds nothing, so it is always raised."""
    size = 0
    for i in range(len(df)):
        old, weight = int(anchors[i]), abs(weights[i]) / ANCHOR_UNIT if df[i] > 0 else 0.0
        new = min(int(headroom * weight), _MOST)
        if weight < old and df[i] > 0:
            falls.terms[size], falls.losses[size] = i, (old * old - new * new) * ANCHOR_UNIT**2
            size += 1
        if weight < old or old <= raised_below * new:
            anchors[i] = new
    return size


@inlined
def _add_squares(data: U8, wide: U16, at: int, size: int, factor: float, by_code: F64, squares: F64) -> None:
    """`squares` has a place for each document, and for nothing more if the postings are dense."""
    if size == DENSE:
        codes = data[at : at + len(squares)]
        for document in range(len(codes)):
            squares[document] += factor * by_code[codes[document]]
    else:
        documents, codes = wide[at >> 1 : (at >> 1) + size], data[at + 2 * size : at + 3 * size]
        for i in range(len(codes)):
            squares[min(int(documents[i]), len(squares) - 1) & INDEX] += factor * by_code[codes[i]]


@kernel
def _add_all_squares(directory: U32, data: U8, wide: U16, anchors: U16, by_code: F64, squares: F64) -> None:
    for i in range(len(anchors)):
        start, end = int(directory[2 * i + 1]), min(int(directory[2 * i + 3]), len(data)) & -2
        if anchors[i]:
            size = DENSE if start & 1 else max(end - start, 0) // 3
            _add_squares(data, wide, start & -2, size, (anchors[i] * ANCHOR_UNIT) ** 2, by_code, squares)


@kernel
def _quantise(squares: F64, documents: int, values: U16) -> int:
    total = largest = 0.0
    for i in range(len(squares)):
        norm = squares[i] = math.sqrt(squares[i]) * (1 - 1e-9)
        total, largest = total + norm, max(largest, norm)
    top = max(min(largest, _WIDEST_RANGE * total / documents), ANCHOR_UNIT)
    exponent = math.ceil(math.log2(top / _MOST))
    scale = 2.0**-exponent
    for i in range(len(squares)):
        values[i] = int(min(squares[i] * scale, _MOST))
    return exponent


@kernel
def _find_affected(pages: Pages, table: I64, terms: I64, affected: I64) -> int:
    """Goes on from the segment that the last of `affected` names."""
    last = len(table) // WIDTH
    for segment in range(affected[last], last):
        for term in terms:
            if locate(pages, table[record_span(segment)], term)[1]:
                affected[segment] = 1
                break
        if not pages.misses[MISSED]:
            affected[last] = segment + 1
        elif not can_look_ahead(pages):
            break
    return affected[last]


@kernel
def _lower(
    pages: Pages, record: I64, falls: Falls, by_code: F64, lost: F64, values: U16, exponent: int
) -> int:
    walked = 0
    for i in range(len(falls.terms)):
        address, size = locate(pages, record, falls.terms[i])
        at = fetch_postings(pages, address, size, record[DOCUMENTS]) if size else -1
        if at >= 0:
            _add_squares(pages.u8, pages.u16, at, size, falls.losses[i], by_code, lost)
            walked += len(lost) // 8 if size == DENSE else size
    if pages.misses[MISSED]:
        for place in range(len(lost)):
            lost[place] = 0.0
        return 0
    scale = 4.0**-exponent * (1 + 1e-9)
    for place in range(len(values)):
        if lost[place]:
            values[place] = int(math.sqrt(max(float(values[place]) ** 2 - lost[place] * scale, 0.0)))
    return walked
