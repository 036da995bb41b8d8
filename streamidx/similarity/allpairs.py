"""Kernels for all pairs of rows above a cosine (Bayardo, Ma and Srikant 2007; Anastasiu and Karypis 2014).

A row's *head* is its rarest terms, as few as leave a *tail* whose norm is under the threshold. Rows are put
in order of where their heads end. A row then meets the whole head of any earlier row within its own head,
and cannot reach the threshold on that row's tail alone, so inverted lists of the heads find every pair.
Two bounds on the tail's share, both Cauchy-Schwarz, spare most candidates their exact score.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F32, F64, I32, I64, U8, U32, Array
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.scoring.sums import rounded
from streamidx.segments.postings import lower_bound
from streamidx.segments.rows import Entries

# A sketch deals a vector's terms into this many buckets and keeps each bucket's norm, rounded up to a byte.
BUCKETS = 32
_SKETCH_UNIT = 254
# Bounds are kept in float32. They decide speed, never a result, so they are held to a lower threshold.
_SLACK = 1e-4
# Up to this many terms, a scan for each of the rarest is quicker than a heap.
_SHORT_ROW = 64
TERM_MASK = (1 << 32) - 1


class Vectors(NamedTuple):
    """A row's entry is `tf[count] * weights[term]`. Signs cancel in a cosine, so weights are sizes."""

    rows: Entries
    tf: F64  # by count
    weights: F64  # by term
    df: I32  # by term


class Heads(NamedTuple):
    """Row r's head is entries `starts[r]:ends[r]`, rarest first. A term that it alone has is left out."""

    starts: I64  # by row
    ends: I64  # by row
    norms: F64  # by row
    cuts: I64  # by row: the rank of the head's last term, or 0 if it has none
    sketches: U8  # BUCKETS by row: of head and tail
    tail_sketches: U8  # BUCKETS by row
    ranks: I64  # by entry: df << 32 | term
    values: F32  # by entry: in the unit vector
    rests: F32  # by entry: the norm of all that follows


class Lists(NamedTuple):
    """The heads, inverted. A row's place is its position in `rows`, which is sorted by cut."""

    rows: I64  # by place
    starts: I64  # by term
    places: U32  # by posting, rising within a term
    values: F32  # by posting
    tails: F32  # by posting: the norm of the row's tail


class Space(NamedTuple):
    """The memory that one thread joins in. `sums` and `query` are all zero between rows."""

    sums: F64  # by place
    candidates: U32  # one more than there are places
    tail_bounds: F64  # by candidate: the most that its tail can add
    query: F64  # by term: the row's unit entry times the term's weight
    pairs: I64  # earlier row << 32 | later row
    scores: F64  # by pair


@inlined
def _value(vectors: Vectors, entry: int) -> float:
    rows = vectors.rows
    return vectors.tf[rows.counts[entry & INDEX]] * vectors.weights[rows.terms[entry & INDEX]]


@inlined
def _sift_down(ranks: Array, values: Array, size: int, at: int) -> None:
    rank, value = ranks[at], values[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += ranks[min(child + 1, size - 1) & INDEX] < ranks[child & INDEX]
        if rank < ranks[child & INDEX]:
            break
        ranks[at & INDEX], values[at & INDEX] = ranks[child & INDEX], values[child & INDEX]
        at = child
    ranks[at & INDEX], values[at & INDEX] = rank, value


@inlined
def _rarest(ranks: Array, size: int) -> int:
    """Its place, found with no branch to mispredict."""
    lowest, place = ranks[0], 0
    for i in range(size):
        lowest = min(lowest, ranks[i])
    for i in range(size):
        place += i * int(ranks[i] == lowest)
    return place


@inlined
def _write_sketch(squares: Array, total: float, sketches: Array, row: int) -> None:
    sketch, scale = sketches[row * BUCKETS : (row + 1) * BUCKETS], _SKETCH_UNIT**2 / total
    for bucket in range(len(sketch)):
        sketch[bucket] = np.int32(math.sqrt(np.float32(squares[bucket] * scale))) + 1


@kernel
def cut_heads(
    vectors: Vectors, heads: Heads, rows: I64, floor: float, ranks: I64, values: F64, squares: F64
) -> None:
    """Fill in the heads of some rising rows. `ranks` and `values` are room for a heap of one row."""
    source = vectors.rows
    longest_tail = max(floor - _SLACK, 0.0) ** 2 - 1e-12
    at = source.starts[rows[0]]
    for row in rows:
        size, total, shared = 0, 0.0, 0.0
        for entry in range(source.starts[row], source.starts[row + 1]):
            term, value = source.terms[entry & INDEX], _value(vectors, entry)
            is_shared = (vectors.df[term] > 1) & (value > 0)
            ranks[size & INDEX], values[size & INDEX] = int(vectors.df[term]) << 32 | term, value
            size += is_shared
            total += value * value
            shared += is_shared * value * value
        if not size or shared < longest_tail * total:
            continue
        norm, rest = math.sqrt(total), shared / total
        is_heap = size > _SHORT_ROW
        for parent in range(size // 2 - 1 if is_heap else -1, -1, -1):
            _sift_down(ranks, values, size, parent)
        heads.starts[row] = at
        while size and rest >= longest_tail:
            top = 0 if is_heap else _rarest(ranks, size)
            value = values[top] / norm
            rest = max(rest - value * value, 0.0)
            heads.ranks[at], heads.values[at], heads.rests[at] = ranks[top], value, math.sqrt(rest)
            at += 1
            size -= 1
            ranks[top], values[top] = ranks[size], values[size]
            if is_heap:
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


@kernel
def count_postings(heads: Heads, rows: I64, sizes: I64) -> None:
    for row in rows:
        for rank in heads.ranks[heads.starts[row] : heads.ends[row]]:
            sizes[rank & TERM_MASK] += 1


@kernel
def lay_out(sizes: I64, terms: int) -> float:
    """Turn each part's sizes by term into where its postings end. Returns how many a join will visit."""
    end, visits = 0, 0.0
    for term in range(terms):
        start = end
        for at in range(term, len(sizes), terms):
            end = sizes[at] = end + sizes[at]
        visits += (end - start) * (end - start - 1.0) / 2
    return visits


@kernel
def fill_postings(heads: Heads, lists: Lists, first: int, end: int, cursors: I64) -> None:
    """Write the postings of some places backwards, which moves `cursors` from their ends to their starts."""
    for place in range(end - 1, first - 1, -1):
        row = lists.rows[place]
        tail = heads.rests[heads.ends[row] - 1]
        for entry in range(heads.starts[row], heads.ends[row]):
            term = heads.ranks[entry] & TERM_MASK
            at = cursors[term] = cursors[term] - 1
            lists.places[at], lists.values[at], lists.tails[at] = place, heads.values[entry], tail


@subroutine
def _gather(heads: Heads, lists: Lists, space: Space, place: int) -> int:
    """Sum the row's products with the heads at earlier places. Returns how many it met."""
    row, sums, candidates, tail_bounds, met = (
        lists.rows[place],
        space.sums,
        space.candidates,
        space.tail_bounds,
        0,
    )
    for entry in range(heads.starts[row], heads.ends[row]):
        value, rest = heads.values[entry], heads.rests[entry]
        posting = lists.starts[heads.ranks[entry] & TERM_MASK]
        # The row is in this list itself, which ends the loop.
        while lists.places[posting & INDEX] < place:
            other = lists.places[posting & INDEX]
            candidates[met & INDEX], tail_bounds[met & INDEX] = other, rest * lists.tails[posting & INDEX]
            met += sums[other] == 0
            sums[other] += value * lists.values[posting & INDEX]
            posting += 1
    return met


@subroutine
def sift(heads: Heads, lists: Lists, space: Space, place: int, floor: float) -> int:
    """Leave in `candidates` the earlier rows that pass every bound, and return how many."""
    row, sums, candidates, tail_bounds = lists.rows[place], space.sums, space.candidates, space.tail_bounds
    viable, loose = 0, floor - _SLACK
    for i in range(_gather(heads, lists, space, place)):
        other, tail_bound = candidates[i], tail_bounds[i]
        total, sums[other] = sums[other], 0.0
        candidates[viable & INDEX], tail_bounds[viable & INDEX] = other, loose - total
        viable += total + tail_bound >= loose
    # From here `tail_bounds` holds what each tail must bring.
    kept = 0
    for i in range(viable):
        mate, needed = lists.rows[candidates[i]], tail_bounds[i]
        candidates[kept], tail_bounds[kept] = mate, needed
        kept += _sketch_bound(heads, row, mate) >= needed
    close = 0
    for i in range(kept):
        # The mate's tail holds only ranks past its cut, and so meets only that much of this row.
        mate = candidates[close] = candidates[i]
        passed = lower_bound(heads.ranks, heads.starts[row], heads.ends[row], heads.cuts[mate] + 1) - 1
        close += heads.rests[heads.ends[mate] - 1] * heads.rests[passed] >= tail_bounds[i]
    return close


@subroutine
def set_query(vectors: Vectors, query: Array, row: int, scale: float) -> None:
    for entry in range(vectors.rows.starts[row], vectors.rows.starts[row + 1]):
        term = vectors.rows.terms[entry]
        query[term] = scale * _value(vectors, entry) * vectors.weights[term]


@inlined
def _sketch_bound(heads: Heads, row: int, mate: int) -> float:
    """At least the product of a row and its mate's tail."""
    whole = heads.sketches[row * BUCKETS : (row + 1) * BUCKETS]
    tail, total = heads.tail_sketches[mate * BUCKETS : (mate + 1) * BUCKETS], 0
    for bucket in range(BUCKETS):
        total += (whole[bucket] & 0xFF) * (tail[bucket] & 0xFF)  # Signed, or numba would sum floats.
    return total / _SKETCH_UNIT**2


@inlined
def dot(vectors: Vectors, query: Array, row: int) -> float:
    rows, total = vectors.rows, 0.0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        total += query[rows.terms[entry]] * vectors.tf[rows.counts[entry]]
    return total


@kernel
def join(
    vectors: Vectors, heads: Heads, lists: Lists, space: Space, wanted: U8, floor: float,
    place: int, end: int,
) -> tuple[int, int]:  # fmt: skip
    """Pair each row from `place` with those at earlier places, until `end` or until `space` may overflow.

    A pair needs a row that is set in `wanted`. Returns the next place and the number of pairs.
    """
    found = 0
    while place < end and found + place <= len(space.pairs):
        row, close = lists.rows[place], sift(heads, lists, space, place, floor)
        if close:
            set_query(vectors, space.query, row, 1 / heads.norms[row])
            for mate in space.candidates[:close]:
                if wanted[row] or wanted[mate]:
                    score = rounded(dot(vectors, space.query, mate) / heads.norms[mate])
                    space.pairs[found], space.scores[found] = min(row, mate) << 32 | max(row, mate), score
                    found += score >= floor
            set_query(vectors, space.query, row, 0.0)
        place += 1
    return place, found
