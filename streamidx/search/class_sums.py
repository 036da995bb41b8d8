"""Sums over the labelled live documents, by term and class, kept up at the cost of the rows that change.

A class is numbered by its code in `Replica.labels`; 0 is no label.
"""

from collections.abc import Iterator

import numpy as np

from streamidx import jit
from streamidx.arrays import Array, offsets, ranges, with_room
from streamidx.engine.replica import GROUP, Entries, Mark, Replica
from streamidx.jit import Kernel, inlined
from streamidx.scoring.class_aware import Cells, Classes, cell_place

# Rows are copied out about this many entries at a time, which bounds the memory of a first pass.
_ENTRIES_AT_ONCE = 1 << 18


class ClassSums:
    """`version` changes with any sum. `labels` are those in use, sorted, and `codes` are their classes."""

    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.version = 0
        self.documents = 0
        self.vocabulary_size = 0  # terms in some labelled document
        self.df = np.zeros(1, np.int64)
        self.tokens = np.zeros(1, np.int64)  # by class
        self.is_labelled = np.zeros(GROUP, np.uint8)  # by row, the dead too
        self.labels: list[str] = []
        self.codes = np.zeros(0, np.int64)
        self.classes = Classes(0, np.zeros(1, np.int64), np.zeros(1, np.int64))
        types = (np.int64, np.int32, np.int32, np.int32, np.int64, np.int64)
        self.cells = Cells(*(np.zeros(1, dtype) for dtype in types))
        self.cells_end = 0
        self._room = np.zeros(1, np.int32)  # by term: how many cells fit where it has them
        self._mark = Mark()

    @property
    def sizes(self) -> Array:
        """The number of documents for each of `labels`."""
        return self.classes.sizes[self.codes]

    def refresh(self) -> None:
        """Catch up with the replica."""
        replica, mark = self.replica, self._mark
        if mark == replica.mark:
            return
        self._mark = replica.mark
        self._make_room()
        self.is_labelled[mark.rows : replica.size] = replica.label_codes[mark.rows : replica.size] != 0
        deaths = replica.deaths_since(mark)
        gone = deaths[(deaths < mark.rows) & (self.is_labelled[deaths] != 0)]
        new = self.rows(mark.rows)
        if len(gone) or len(new):
            self._count(gone, -1)
            self._count(new, 1)
            self._list_labels()
            self.version += 1

    def rows(self, first: int = 0) -> Array:
        """The labelled live rows from `first` on."""
        end = self.replica.size
        return first + np.flatnonzero(self.is_labelled[first:end] & self.replica.rows.alive[first:end])

    def read(self, rows: Array) -> Iterator[tuple[Entries, Array]]:
        """Some rows' entries and the class of each entry, a part at a time."""
        replica = self.replica
        step = max(1, _ENTRIES_AT_ONCE * replica.size // max(replica.entries, 1))
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            entries = replica.read(part)
            codes = np.repeat(replica.label_codes[part], entries.starts[1:] - entries.starts[:-1])
            yield entries._replace(terms=entries.terms.astype(np.int64)), codes.astype(np.int64)

    def has(self, terms: Array) -> Array:
        """Whether some labelled document has each term; -1 stands for an unknown term."""
        return (terms >= 0) & (self.df[terms] > 0)

    def cells_of(self, terms: Array) -> tuple[Array, Array]:
        """`(starts, cells)`: the i-th term's cells are `cells[starts[i]:starts[i + 1]]`; -1 has none."""
        starts, sizes = self.cells.starts[terms], np.where(terms < 0, 0, self.cells.sizes[terms])
        return offsets(sizes), ranges(starts, starts + sizes)

    def find(self, terms: Array, codes: Array) -> Array:
        """The cell of each term and class, or -1."""
        found = np.empty(len(terms), np.int64)
        _find(8 * len(terms), self.cells, terms, codes, found)
        return found

    def _make_room(self) -> None:
        replica, cells = self.replica, self.cells
        terms, codes = len(replica.vocabulary), len(replica.labels)
        self.cells = cells._replace(
            starts=with_room(cells.starts, terms), sizes=with_room(cells.sizes, terms)
        )
        self.df, self._room = with_room(self.df, terms), with_room(self._room, terms)
        self.tokens = with_room(self.tokens, codes)
        total, sizes, ranks = self.classes
        self.classes = Classes(total, with_room(sizes, codes), with_room(ranks, codes))
        self.is_labelled = with_room(self.is_labelled, replica.size + GROUP)

    def _count(self, rows: Array, sign: int) -> None:
        if not len(rows):
            return
        replica = self.replica
        codes = replica.label_codes[rows]
        self.documents += sign * len(rows)
        np.add.at(self.classes.sizes, codes, sign)
        np.add.at(self.tokens, codes, sign * replica.rows.lengths[rows].astype(np.int64))
        jit.expect(15 * len(rows) * replica.entries // replica.size)
        # In this order cells come and go at the end of their term's, and few have to move.
        for entries, entry_codes in self.read(rows[np.argsort(sign * codes, kind="stable")]):
            done, size = 0, len(entry_codes)
            while done < size:
                done, self.cells_end, self.vocabulary_size = _count(
                    15 * (size - done),
                    *(self.cells, self._room, self.df, entries.terms, entry_codes, entries.counts, sign),
                    *(done, self.cells_end, self.vocabulary_size),
                )
                if done < size:
                    wanted = len(self.cells.classes) + 1024
                    self.cells = Cells(*self.cells[:2], *(with_room(part, wanted) for part in self.cells[2:]))

    def _list_labels(self) -> None:
        in_use = np.flatnonzero(self.classes.sizes)
        if len(in_use) == len(self.codes) and self.sizes.all():
            return
        names = list(map(str, self.replica.labels))
        codes = sorted(in_use.tolist(), key=names.__getitem__)
        self.labels, self.codes = [names[code] for code in codes], np.array(codes, np.int64)
        self.classes = self.classes._replace(total=len(codes))
        self.classes.ranks[self.codes] = np.arange(len(codes))


@inlined
def _copy_cell(cells: Cells, source: int, target: int) -> None:
    cells.classes[target], cells.documents[target] = cells.classes[source], cells.documents[source]
    cells.sums[target], cells.squares[target] = cells.sums[source], cells.squares[source]


@inlined
def _is_cell(cells: Cells, term: int, code: int, place: int) -> bool:
    return place < cells.starts[term] + cells.sizes[term] and cells.classes[place] == code


@inlined
def _move_cells(cells: Cells, term: int, target: int) -> None:
    for i in range(cells.sizes[term]):
        _copy_cell(cells, cells.starts[term] + i, target + i)
    cells.starts[term] = target


@inlined
def _insert_cell(cells: Cells, term: int, code: int, place: int) -> None:
    for cell in range(cells.starts[term] + cells.sizes[term], place, -1):
        _copy_cell(cells, cell - 1, cell)
    cells.sizes[term] += 1
    cells.classes[place] = code
    cells.documents[place] = cells.sums[place] = cells.squares[place] = 0


@inlined
def _remove_cell(cells: Cells, term: int, place: int) -> None:
    cells.sizes[term] -= 1
    for cell in range(place, cells.starts[term] + cells.sizes[term]):
        _copy_cell(cells, cell + 1, cell)


@Kernel
def _count(
    cells: Cells,
    room: Array,
    df: Array,
    terms: Array,
    codes: Array,
    counts: Array,
    sign: int,
    first: int,
    end: int,
    vocabulary_size: int,
) -> tuple[int, int, int]:
    """Add or subtract entries from `first` on, until they or the free cells past `end` run out."""
    for i in range(first, len(terms)):
        term, code = terms[i], codes[i]
        place = cell_place(cells, term, code)
        if not _is_cell(cells, term, code, place):
            if cells.sizes[term] == room[term]:
                doubled = max(1, 2 * room[term])
                if end + doubled > len(cells.classes):
                    return i, end, vocabulary_size
                place += end - cells.starts[term]
                _move_cells(cells, term, end)
                room[term] = doubled
                end += doubled
            _insert_cell(cells, term, code, place)
        cells.documents[place] += sign
        cells.sums[place] += sign * counts[i]
        cells.squares[place] += sign * counts[i] * counts[i]
        if not cells.documents[place]:
            _remove_cell(cells, term, place)
        vocabulary_size += int(df[term] == 0) - int(df[term] + sign == 0)
        df[term] += sign
    return len(terms), end, vocabulary_size


@Kernel
def _find(cells: Cells, terms: Array, codes: Array, found: Array) -> None:
    for i in range(len(terms)):
        place = cell_place(cells, terms[i], codes[i])
        found[i] = place if _is_cell(cells, terms[i], codes[i], place) else -1
