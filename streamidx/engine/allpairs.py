"""Kernels for all pairs of rows above a cosine (Bayardo, Ma and Srikant 2007; Anastasiu and Karypis 2014).

A row's *head* is its rarest terms, as few as leave a *tail* whose norm is under the threshold. Rows are put
in order of where their heads end. A row then meets the whole head of any earlier row within its own head,
and cannot reach the threshold on that row's tail alone, so inverted lists of the heads find every pair.
Two bounds on the tail's share, both Cauchy-Schwarz, spare most candidates their exact score.
"""

import math
from typing import NamedTuple

from streamidx.arrays import Array
from streamidx.engine.exact import rounded
from streamidx.engine.rows import Rows, count_at, lower_bound
from streamidx.jit import Kernel, inlined, subroutine

# A sketch deals a vector's terms into this many buckets and keeps each bucket's norm, rounded up to a byte.
BUCKETS = 32
_SKETCH_UNIT = 254
# Bounds are kept in float32. They decide speed, never a result, so they are held to a lower threshold.
_SLACK = 1e-4
_TERM_MASK = (1 << 32) - 1


class Vectors(NamedTuple):
    """A row's entry is `tf[count] * weights[term]`. Signs cancel in a cosine, so weights are sizes."""

    rows: Rows
    tf: Array  # float64, by count
    weights: Array  # float64, by term
    df: Array  # int64, by term


class Heads(NamedTuple):
    """Row r's head is entries `starts[r]:ends[r]`, rarest first. A term that it alone has is left out."""

    starts: Array  # int64, by row
    ends: Array  # int64, by row
    norms: Array  # float64, by row
    cuts: Array  # int64, by row: the rank of the head's last term, or 0 if it has none
    sketches: Array  # uint8, BUCKETS by row: of head and tail
    tail_sketches: Array  # uint8, BUCKETS by row
    ranks: Array  # int64, by entry: df << 32 | term
    values: Array  # float32, by entry: in the unit vector
    rests: Array  # float32, by entry: the norm of all that follows


class Lists(NamedTuple):
    """The heads, inverted. A row's place is its position in `rows`, which is sorted by cut."""

    rows: Array  # int64, by place
    cuts: Array  # int64, by place
    tails: Array  # float32, by place: the tail's norm
    starts: Array  # int64, by term
    places: Array  # uint32, by posting, rising within a term
    values: Array  # float32, by posting


class Space(NamedTuple):
    """The memory that one thread joins in. `sums` and `pull` are all zero between rows."""

    sums: Array  # float64, by place
    candidates: Array  # uint32, one more than there are places
    pull: Array  # float64, by term
    pairs: Array  # int64: earlier row << 32 | later row
    scores: Array  # float64, by pair


@inlined
def _value(vectors: Vectors, entry: int) -> float:
    return vectors.tf[count_at(vectors.rows, entry)] * vectors.weights[vectors.rows.terms[entry]]


@inlined
def _sift_down(ranks: Array, values: Array, size: int, at: int) -> None:
    rank, value = ranks[at], values[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += ranks[min(child + 1, size - 1)] < ranks[child]
        if rank < ranks[child]:
            break
        ranks[at], values[at] = ranks[child], values[child]
        at = child
    ranks[at], values[at] = rank, value


@inlined
def _write_sketch(squares: Array, total: float, sketches: Array, row: int) -> None:
    sketch, scale = sketches[row * BUCKETS : (row + 1) * BUCKETS], _SKETCH_UNIT**2 / total
    for bucket in range(len(sketch)):
        sketch[bucket] = int(math.sqrt(squares[bucket] * scale)) + 1


@Kernel
def cut_heads(
    vectors: Vectors, heads: Heads, rows: Array, floor: float, ranks: Array, values: Array, squares: Array
) -> None:
    """Fill in the heads of some rising rows. `ranks` and `values` are room for a heap of one row."""
    source = vectors.rows
    longest_tail = max(floor - _SLACK, 0.0) ** 2 - 1e-12
    at = source.starts[rows[0]]
    for row in rows:
        size, total, shared = 0, 0.0, 0.0
        for entry in range(source.starts[row], source.starts[row + 1]):
            term, value = source.terms[entry], _value(vectors, entry)
            is_shared = (vectors.df[term] > 1) & (value > 0)
            ranks[size], values[size] = vectors.df[term] << 32 | term, value
            size += is_shared
            total += value * value
            shared += is_shared * value * value
        if not size or shared < longest_tail * total:
            continue
        norm, rest = math.sqrt(total), shared / total
        for parent in range(size // 2 - 1, -1, -1):
            _sift_down(ranks, values, size, parent)
        heads.starts[row] = at
        while size and rest >= longest_tail:
            value = values[0] / norm
            rest = max(rest - value * value, 0.0)
            heads.ranks[at], heads.values[at], heads.rests[at] = ranks[0], value, math.sqrt(rest)
            at += 1
            size -= 1
            ranks[0], values[0] = ranks[size], values[size]
            _sift_down(ranks, values, size, 0)
        if at == heads.starts[row]:
            continue
        heads.ends[row], heads.norms[row], heads.cuts[row] = at, norm, heads.ranks[at - 1]
        for bucket in range(BUCKETS):
            squares[bucket] = 0.0
        for i in range(size):
            squares[ranks[i] & BUCKETS - 1] += values[i] * values[i]
        _write_sketch(squares, total, heads.tail_sketches, row)
        for i in range(heads.starts[row], at):
            squares[heads.ranks[i] & BUCKETS - 1] += heads.values[i] * total * heads.values[i]
        _write_sketch(squares, total, heads.sketches, row)


@Kernel
def invert(heads: Heads, lists: Lists) -> float:
    """Fill in the lists, given their `rows` and zeroed `starts`. Returns the postings that joining visits."""
    starts = lists.starts
    for row in range(len(heads.cuts)):
        for entry in range(heads.starts[row], heads.ends[row]):
            starts[heads.ranks[entry] & _TERM_MASK] += 1
    end, visits = 0, 0.0
    for term in range(len(starts)):
        visits += starts[term] * (starts[term] - 1) / 2
        end += starts[term]
        starts[term] = end
    for place in range(len(lists.rows) - 1, -1, -1):
        row = lists.rows[place]
        lists.cuts[place], lists.tails[place] = heads.cuts[row], heads.rests[heads.ends[row] - 1]
        for entry in range(heads.starts[row], heads.ends[row]):
            term = heads.ranks[entry] & _TERM_MASK
            starts[term] -= 1
            lists.places[starts[term]], lists.values[starts[term]] = place, heads.values[entry]
    return visits


@subroutine
def _gather(heads: Heads, lists: Lists, space: Space, place: int) -> int:
    """Sum the row's products with the heads at earlier places. Returns how many it met."""
    row, sums, candidates, met = lists.rows[place], space.sums, space.candidates, 0
    for entry in range(heads.starts[row], heads.ends[row]):
        value, posting = heads.values[entry], lists.starts[heads.ranks[entry] & _TERM_MASK]
        # The row is in this list itself, which ends the loop.
        while lists.places[posting] < place:
            other = lists.places[posting]
            candidates[met] = other
            met += sums[other] == 0
            sums[other] += value * lists.values[posting]
            posting += 1
    return met


@subroutine
def _set_pull(vectors: Vectors, pull: Array, row: int, scale: float) -> None:
    for entry in range(vectors.rows.starts[row], vectors.rows.starts[row + 1]):
        term = vectors.rows.terms[entry]
        pull[term] = scale * _value(vectors, entry) * vectors.weights[term]


@inlined
def _sketch_bound(heads: Heads, row: int, mate: int) -> float:
    """At least the product of a row and its mate's tail."""
    whole = heads.sketches[row * BUCKETS : (row + 1) * BUCKETS]
    tail, total = heads.tail_sketches[mate * BUCKETS : (mate + 1) * BUCKETS], 0
    for bucket in range(BUCKETS):
        total += (whole[bucket] & 0xFF) * (tail[bucket] & 0xFF)  # Signed, or numba would sum floats.
    return total / _SKETCH_UNIT**2


@inlined
def _dot(vectors: Vectors, pull: Array, row: int) -> float:
    rows, total = vectors.rows, 0.0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        total += pull[rows.terms[entry]] * vectors.tf[count_at(rows, entry)]
    return total


@Kernel
def join(
    vectors: Vectors, heads: Heads, lists: Lists, space: Space, wanted: Array, floor: float,
    place: int, end: int,
) -> tuple[int, int]:  # fmt: skip
    """Pair each row from `place` with those at earlier places, until `end` or until `space` may overflow.

    A pair needs a row that is set in `wanted`. Returns the next place and the number of pairs.
    """
    sums, candidates, loose, found = space.sums, space.candidates, floor - _SLACK, 0
    while place < end and found + place <= len(space.pairs):
        row, kept = lists.rows[place], 0
        first, last = heads.starts[row], heads.ends[row]
        for other in candidates[: _gather(heads, lists, space, place)]:
            # The other's tail holds only ranks past its cut, and so meets only that much of this row.
            passed = lower_bound(heads.ranks, first, last, lists.cuts[other] + 1) - 1
            is_kept = sums[other] + lists.tails[other] * heads.rests[passed] >= loose
            sums[other] *= is_kept
            candidates[kept] = other
            kept += is_kept
        close = 0
        for other in candidates[:kept]:
            mate = lists.rows[other]
            candidates[close] = mate
            close += sums[other] + _sketch_bound(heads, row, mate) >= loose
            sums[other] = 0.0
        if close:
            _set_pull(vectors, space.pull, row, 1 / heads.norms[row])
            for mate in candidates[:close]:
                if wanted[row] or wanted[mate]:
                    score = rounded(_dot(vectors, space.pull, mate) / heads.norms[mate])
                    space.pairs[found], space.scores[found] = min(row, mate) << 32 | max(row, mate), score
                    found += score >= floor
            _set_pull(vectors, space.pull, row, 0.0)
        place += 1
    return place, found
