"""A sparse table of terms by classes, which is changed in place."""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import I32, I64, Array, all_with_room, offsets, ranges
from streamidx.kernels import inlined, kernel

# The columns of the totals that `plus` takes.
DOCUMENTS, SUMS, SQUARES = range(3)


class Cells(NamedTuple):
    """Term t has `sizes[t]` cells from `starts[t]`, sorted by class, and space for `capacities[t]`.

    A cell exists only while some document of the class has the term.
    """

    starts: I64
    sizes: I32
    capacities: I32
    classes: I32
    documents: I32  # how many have the term
    sums: I64  # of the term's counts
    squares: I64  # the sum of the counts' squares

    @classmethod
    def empty(cls) -> "Cells":
        return cls._make(np.zeros(1, dtype) for dtype in (np.int64, *[np.int32] * 4, np.int64, np.int64))

    def with_room(self, terms: int, cells: int) -> "Cells":
        return all_with_room(self, [terms] * 3 + [cells] * 4)

    def of(self, terms: Array) -> tuple[Array, Array]:
        """`(starts, cells)`: the i-th term's cells are `cells[starts[i]:starts[i + 1]]`; -1 has none."""
        starts, sizes = self.starts[terms], np.where(terms < 0, 0, self.sizes[terms])
        return offsets(sizes), ranges(starts, starts + sizes)

    def find(self, terms: Array, codes: Array) -> Array:
        """The cell of each term and class, or -1."""
        found = np.empty(len(terms), np.int64)
        _find(self, terms.astype(np.int64, copy=False), codes, found)
        return found

    def plus(self, end: int, terms: I64, code: int, totals: I64, expected: I64) -> tuple["Cells", int]:
        """Add a row of totals for each term to one class. Cells are free from `end` on; gives the new end.

        A term whose space is full gets more, for at least as many cells as it is `expected` to need.
        """
        sizes = self.sizes[terms]
        grown = np.maximum(2 * sizes, expected) * (sizes == self.capacities[terms])
        cells = self.with_room(0, end + int(grown.sum()))
        return cells, _add(cells, end, terms, code, totals.ravel(), totals.shape[1], grown)


@inlined
def cell_place(cells: Cells, term: int, code: int) -> int:
    """Where a term's cell for a class is, or would go."""
    low = cells.starts[term]
    high = low + cells.sizes[term]
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if cells.classes[middle] < code else (low, middle)
    return low


@inlined
def _is_cell(cells: Cells, term: int, code: int, place: int) -> bool:
    return place < cells.starts[term] + cells.sizes[term] and cells.classes[place] == code


@inlined
def _copy(cells: Cells, source: int, target: int) -> None:
    cells.classes[target], cells.documents[target] = cells.classes[source], cells.documents[source]
    cells.sums[target], cells.squares[target] = cells.sums[source], cells.squares[source]


@kernel
def _add(cells: Cells, end: int, terms: I64, code: int, totals: I64, width: int, grown: I64) -> int:
    for i in range(len(terms)):
        term = terms[i]
        place, start, size = cell_place(cells, term, code), cells.starts[term], cells.sizes[term]
        if not _is_cell(cells, term, code, place):
            if grown[i]:
                for j in range(size):
                    _copy(cells, start + j, end + j)
                place, start = place + end - start, end
                cells.starts[term], cells.capacities[term] = start, grown[i]
                end += grown[i]
            for cell in range(start + size, place, -1):
                _copy(cells, cell - 1, cell)
            cells.sizes[term], cells.classes[place] = size + 1, code
            cells.documents[place] = cells.sums[place] = cells.squares[place] = 0
        cells.documents[place] += totals[width * i + DOCUMENTS]
        cells.sums[place] += totals[width * i + SUMS]
        cells.squares[place] += totals[width * i + SQUARES]
        if not cells.documents[place]:
            cells.sizes[term] = size - 1
            for cell in range(place, start + size - 1):
                _copy(cells, cell + 1, cell)
    return end


@kernel
def _find(cells: Cells, terms: I64, codes: I64, found: I64) -> None:
    for i in range(len(terms)):
        place = cell_place(cells, terms[i], codes[i])
        found[i] = place if _is_cell(cells, terms[i], codes[i], place) else -1
