"""Inverted lists, built in memory from the forward rows, a block of consecutive rows at a time.

A posting holds an impact: the term's part in the row's score, over the row's anchored norm, rounded
up to one of 255 steps of the list's peak. A term in many of a block's rows has a dense column of
impacts instead of a list, which the processor adds many rows at a time. One more column holds each row's
mass: the Euclidean length of its impacts in all the dense columns, rounded up.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import Array, offsets, with_room
from streamidx.engine.exact import Formula, term_part
from streamidx.engine.replica import GROUP, Replica
from streamidx.engine.rows import Rows, count_at, lower_bound
from streamidx.errors import LimitError
from streamidx.jit import Kernel, inlined

MOST_ROWS = 1 << 16
MOST_ENTRIES = 1 << 23
DENSE_SHARE = 1 / 16
# A new block takes in those before it that are at most this many times its size.
ABSORB = 4
STEPS = 255

# A block's record in `Lists.table`: where its rows, directory and columns start, how many of its terms are
# dense, the size of a step of mass, and a mass that few rows pass. The record after the last holds the ends.
ROW, TERM, COLUMN, DENSE, MASS_UNIT, USUAL_MASS, FIELDS = range(7)


class Lists(NamedTuple):
    """All blocks, back to back. A block's directory has its dense terms, sorted, then the others, sorted."""

    table: Array  # int64
    terms: Array  # uint32: the directory
    peaks: Array  # float32, by directory place
    starts: Array  # uint32, by directory place: postings are `starts[place]:starts[place + 1]`
    rows: Array  # uint16: postings, counted from the block's first row
    impacts: Array  # uint8, by posting
    columns: Array  # uint8


@inlined
def block_field(lists: Lists, block: int, field: int) -> int:
    return lists.table[block * FIELDS + field]


@inlined
def block_size(lists: Lists, block: int) -> int:
    return block_field(lists, block + 1, ROW) - block_field(lists, block, ROW)


@inlined
def padded(size: int) -> int:
    return (size + GROUP - 1) // GROUP * GROUP


@inlined
def find_place(lists: Lists, block: int, term: int) -> int:
    """Where a term is in the block's directory, or -1."""
    start, end = block_field(lists, block, TERM), block_field(lists, block + 1, TERM)
    middle = start + block_field(lists, block, DENSE)
    place = lower_bound(lists.terms, start, middle, term)
    if place < middle and lists.terms[place] == term:
        return place
    # Ids are distinct and sorted, so a term lies no further in than its id; common terms have low ones.
    place = lower_bound(lists.terms, middle, min(end, middle + term), term)
    return place if place < end and lists.terms[place] == term else -1


@inlined
def column_start(lists: Lists, block: int, place: int) -> int:
    """Where the dense column of a directory place starts, or -1 if the place has a list."""
    number = place - block_field(lists, block, TERM)
    if number >= block_field(lists, block, DENSE):
        return -1
    return block_field(lists, block, COLUMN) + number * padded(block_size(lists, block))


@inlined
def masses_start(lists: Lists, block: int) -> int:
    return block_field(lists, block + 1, COLUMN) - padded(block_size(lists, block))


class Blocks:
    """Blocks cover rows up to `end`. Dead rows keep their postings, so a rebuilt block fits its old place."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self.count = 0
        self.end = 0
        types = (np.int64, np.uint32, np.float32, np.uint32, np.uint16, np.uint8, np.uint8)
        self.lists = Lists(*(np.zeros(FIELDS, dtype) for dtype in types))
        self._by_term = np.zeros(1, np.uint32)  # all zero between builds

    def span(self, block: int) -> tuple[int, int]:
        return int(block_field(self.lists, block, ROW)), int(block_field(self.lists, block + 1, ROW))

    def plan(self) -> tuple[int, int, int]:
        """The number, first row and end of the next block, which may replace the last few."""
        starts, block, first = self._replica.rows.starts, self.count, self.end
        end = min(self._replica.size, first + MOST_ROWS)
        end = first + max(1, int(np.searchsorted(starts[first + 1 : end + 1], starts[first] + MOST_ENTRIES)))
        while block:
            earlier = self.span(block - 1)[0]
            too_large = end - earlier > MOST_ROWS or starts[end] - starts[earlier] > MOST_ENTRIES
            if too_large or starts[first] - starts[earlier] > ABSORB * (starts[end] - starts[first]):
                break
            block, first = block - 1, earlier
        return block, first, end

    def lay_out(self, block: int, first: int, end: int) -> Array:
        """Make `block` the last one, with these rows, and write its directory. Returns its terms."""
        rows, lists = self._replica.rows, self.lists
        entries = rows.terms[rows.starts[first] : rows.starts[end]]
        self._by_term = with_room(self._by_term, len(self._replica.vocabulary))
        seen = np.empty(min(len(entries), len(self._by_term)) + 1, np.uint32)
        terms = np.sort(seen[: _count_terms(2 * len(entries), entries, self._by_term, seen)])
        df = self._by_term[terms]
        self._by_term[terms] = 0
        is_dense = df >= DENSE_SHARE * max(end - first, 4 * GROUP)
        dense = int(np.count_nonzero(is_dense))
        place, column = block_field(lists, block, TERM), block_field(lists, block, COLUMN)
        starts = lists.starts[place] + offsets(df[~is_dense])
        next_place, next_column = place + len(terms), column + (dense + 1) * padded(end - first)
        postings = int(starts[-1])
        if postings >> 32:
            raise LimitError("the index is over the limit of 4 billion postings in one process: shard it")
        self._reserve((block + 2) * FIELDS, *[next_place + 1] * 3, postings, postings, next_column, end=end)
        lists = self.lists
        lists.terms[place:next_place] = np.concatenate([terms[is_dense], terms[~is_dense]])
        lists.starts[place : place + dense] = starts[0]
        lists.starts[place + dense : next_place + 1] = starts
        lists.table[block * FIELDS + DENSE] = dense
        lists.table[(block + 1) * FIELDS :][:DENSE] = end, next_place, next_column
        self.count, self.end = block + 1, end
        return terms

    def _reserve(self, *sizes: int, end: int) -> None:
        """An array that must grow for the rows up to `end` grows for the rest too, to be seldom copied."""
        ahead = 1.1 * min(self._replica.entries / max(self._replica.rows.starts[end], 1), 32)
        pairs = zip(self.lists, sizes, strict=True)
        self.lists = Lists(*(a if size <= len(a) else with_room(a, int(size * ahead)) for a, size in pairs))

    def terms(self, block: int) -> Array:
        return self.lists.terms[
            block_field(self.lists, block, TERM) : block_field(self.lists, block + 1, TERM)
        ]

    def fill(self, block: int, formula: Formula, anchors: Array) -> Array:
        """Write the block's impacts. Returns 1 over each row's anchored norm, or 0 where it has none."""
        rows, lists, terms = self._replica.rows, self.lists, self.terms(block)
        first, end = self.span(block)
        place = block_field(lists, block, TERM)
        lists.columns[block_field(lists, block, COLUMN) : block_field(lists, block + 1, COLUMN)] = 0
        self._by_term[terms] = np.arange(len(terms))
        scales, peaks = np.zeros(end - first), np.zeros(len(terms), np.float32)
        steps = 12 * int(rows.starts[end] - rows.starts[first])
        _measure(steps, rows, first, formula, anchors[terms], self._by_term, scales, peaks)
        # Rounded up by more than float32 can lose, here and in a search.
        peaks = lists.peaks[place : place + len(terms)] = np.maximum(peaks * np.float32(1.0001), 1e-30)
        cursors = lists.starts[place : place + len(terms)].astype(np.int64)
        dense = block_field(lists, block, DENSE)
        cursors[:dense] = block_field(lists, block, COLUMN) + np.arange(dense) * padded(end - first)
        masses = np.zeros(end - first)
        _place(
            steps, rows, first, formula, self._by_term, scales, STEPS / peaks, dense, cursors, lists, masses
        )
        self._by_term[terms] = 0
        unit = int(masses.max() / STEPS) + 1
        masses = np.ceil(masses / unit)
        lists.columns[masses_start(lists, block) :][: len(masses)] = masses
        usual = np.sort(masses[::8])[len(masses) * 9 // 80]
        lists.table[block * FIELDS + MASS_UNIT], lists.table[block * FIELDS + USUAL_MASS] = unit, usual
        return scales

    def rows_with(self, term: int) -> Array:
        """The rows, dead ones too, that have the term."""
        rows, lists = self._replica.rows, self.lists
        marks = np.zeros(self._replica.size + GROUP, np.uint8)
        _mark_rows(self.end + 40 * self.count, lists, self.count, term, marks)
        start = rows.starts[self.end]
        entries = start + np.flatnonzero(rows.terms[start : self._replica.entries] == term)
        marks[np.searchsorted(rows.starts[: self._replica.size + 1], entries, "right") - 1] = 1
        return marks


@Kernel
def _count_terms(entries: Array, df: Array, seen: Array) -> int:
    distinct = 0
    for term in entries:
        seen[distinct] = term
        distinct += df[term] == 0
        df[term] += 1
    return distinct


@Kernel
def _measure(
    rows: Rows, first: int, formula: Formula, anchors: Array, places: Array, scales: Array, peaks: Array
) -> None:
    for i in range(len(scales)):
        row = first + i
        if not rows.alive[row]:
            continue
        start = rows.starts[row]
        terms = rows.terms[start : rows.starts[row + 1]]
        squares = 1.0
        if not formula.saturation:
            squares = 0.0
            for j in range(len(terms)):
                value = formula.tf[count_at(rows, start + j)] * anchors[places[terms[j]]]
                squares += value * value
        scale = scales[i] = 1 / math.sqrt(squares) if squares else 0.0
        for j in range(len(terms)):
            place = places[terms[j]]
            part = term_part(formula, count_at(rows, start + j), rows.lengths[row])
            peaks[place] = max(peaks[place], part * scale)


@Kernel
def _place(
    rows: Rows,
    first: int,
    formula: Formula,
    places: Array,
    scales: Array,
    steps_per_unit: Array,
    dense: int,
    cursors: Array,
    lists: Lists,
    masses: Array,
) -> None:
    for i in range(len(scales)):
        row, squares = first + i, 0
        start = rows.starts[row]
        terms = rows.terms[start : rows.starts[row + 1]]
        for j in range(len(terms)):
            place = places[terms[j]]
            part = term_part(formula, count_at(rows, start + j), rows.lengths[row])
            impact = min(STEPS, int(part * scales[i] * steps_per_unit[place] * 1.00001) + 1)
            cursor = cursors[place]
            if place < dense:
                lists.columns[cursor + i] = impact
                squares += impact * impact
            else:
                lists.rows[cursor], lists.impacts[cursor] = i, impact
                cursors[place] = cursor + 1
        masses[i] = math.sqrt(squares)


@Kernel
def _mark_rows(lists: Lists, blocks: int, term: int, marks: Array) -> None:
    for block in range(blocks):
        place = find_place(lists, block, term)
        if place < 0:
            continue
        here = marks[block_field(lists, block, ROW) : block_field(lists, block + 1, ROW)]
        start = column_start(lists, block, place)
        if start >= 0:
            column = lists.columns[start:]
            for i in range(len(here)):
                here[i] = min(column[i], 1)
        for row in lists.rows[lists.starts[place] : lists.starts[place + 1]]:
            here[row] = 1
