"""Sums over the labelled live documents, by term and class, kept up at the cost of the documents that change.

It keeps its own copy of their counts, as *rows*: by the time it hears of a delete, the file may have none.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamidx.arrays import F64, I32, I64, U32, Array, all_with_room, offsets, ranges, with_room
from streamidx.kernels import inlined, kernel
from streamidx.scoring.class_aware import FACTORS, Cells, Classes, cell_place
from streamidx.segments import columns, segment
from streamidx.segments.reader import Reader
from streamidx.segments.rows import Entries
from streamidx.segments.snapshot import Snapshot

# Rows are copied out about this many entries at a time, which bounds the memory of a first pass.
_ENTRIES_AT_ONCE = 1 << 18


# Deleted rows are shed once they pass the live ones by this many.
_MOST_DELETED = 4096


def class_sums(reader: Reader) -> "ClassSums":
    """Those of the reader's snapshot, which are its alone until the read ends."""
    sums = reader.borrow(ClassSums)
    sums.refresh(reader)
    return sums


class _Labelled(NamedTuple):
    """The labelled live documents of one segment."""

    seqs: I64
    rows: I64


_NONE = _Labelled(np.zeros(0, np.int64), np.zeros(0, np.int64))


class ClassSums:
    """`labels` are those in use, sorted, and `codes` are their classes. `memo` lasts until a sum changes."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.memo: dict[Any, Any] = {}
        self.ids = 0  # above every term's id
        self.code_of: dict[str, int] = {}
        # Rows are only ever appended, so these arrays may be read long after the snapshot has gone.
        self.entries = Entries(np.zeros(1, np.int64), np.zeros(0, np.uint32), np.zeros(0, np.uint32))
        self.row_codes = np.zeros(0, np.int64)
        self._rows = 0
        self.documents = 0
        self.vocabulary_size = 0  # terms in some labelled document
        self.df = np.zeros(1, np.int64)
        self.tokens = np.zeros(1, np.int64)  # by class
        self.labels: list[str] = []
        self.codes = np.zeros(0, np.int64)
        self.classes = Classes(0, np.zeros(1, np.int64), np.zeros(1, np.int64))
        types = (np.int64, np.int32, np.int32, np.int32, np.int64, np.int64)
        self.cells = Cells._make(np.zeros(1, dtype) for dtype in types)
        self.cells_end = 0
        self._room = np.zeros(1, np.int32)  # by term: how many cells fit where it has them
        self._segments: dict[tuple[int, ...], _Labelled] = {}  # by the addresses of columns and tombstones
        self._snapshot: Snapshot | None = None

    @property
    def sizes(self) -> Array:
        """The number of documents for each of `labels`."""
        return self.classes.sizes[self.codes]

    def refresh(self, reader: Reader) -> None:
        snapshot = reader.snapshot
        if snapshot is self._snapshot:
            return
        if self._rows > 2 * self.documents + _MOST_DELETED:
            self._clear()
        self._snapshot, self.ids = snapshot, max(self.ids, snapshot.manifest.ids)
        keys = list(map(tuple, snapshot.segments[:, [segment.COLUMNS, segment.TOMBSTONES]].tolist()))
        kept = [self._segments.pop(key, None) for key in keys]
        old = _joined(list(self._segments.values()))
        is_gone, first_new = np.ones(len(old.rows), bool), self._rows
        self._segments = {
            key: known or self._read_segment(reader, place, old, is_gone)
            for place, (key, known) in enumerate(zip(keys, kept, strict=True))
        }
        self._make_room()
        if is_gone.any() or self._rows > first_new:
            # In this order, since a new term may have the id of one that has left.
            self._count(old.rows[is_gone], -1)
            self._count(np.arange(first_new, self._rows), 1)
            self._list_labels()
            self.memo = {}

    def rows(self, seqs: I64 | None = None) -> I64:
        """The rows of some labelled live documents, or of all."""
        labelled = _joined(list(self._segments.values()))
        return labelled.rows if seqs is None else labelled.rows[np.searchsorted(labelled.seqs, seqs)]

    def read(self, rows: I64) -> Iterator[tuple[Entries, I64]]:
        """Some rows' entries and the class of each entry, a part at a time."""
        step = max(1, _ENTRIES_AT_ONCE * self._rows // max(int(self.entries.starts[self._rows]), 1))
        for start in range(0, len(rows), step):
            entries = self.entries.take(rows[start : start + step])
            yield entries, np.repeat(self.row_codes[rows[start : start + step]], np.diff(entries.starts))

    def factors(self, idf: str, ids: int) -> F64:
        """The class-aware part of the weight of each id below `ids`."""
        known = self.memo.get(idf, np.zeros(0))
        if len(known) < ids:
            fresh = FACTORS[idf](self.cells, self.classes, np.arange(len(known), ids))
            known = self.memo[idf] = np.concatenate([known, fresh]) if len(known) else fresh
        return known[:ids]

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
        _find(self.cells, terms.astype(np.int64, copy=False), codes, found)
        return found

    def _read_segment(self, reader: Reader, place: int, old: _Labelled, is_gone: Array) -> _Labelled:
        """Append rows for its new or relabelled documents, and clear `is_gone` for the others."""
        record = reader.snapshot.segments[place]
        names, labels = columns.labels(reader.columns(record), int(record[segment.DOCUMENTS]))
        if not names:
            return _NONE
        places = np.flatnonzero((labels >= 0) & (reader.deleted(record) == 0))
        codes = np.array([self.code_of.setdefault(name, len(self.code_of)) for name in names])[labels[places]]
        numbers = place << segment.PLACE_BITS | places
        seqs, rows, is_new = reader.seqs(numbers), np.empty(len(places), np.int64), np.ones(len(places), bool)
        if len(old.seqs):
            before = np.minimum(np.searchsorted(old.seqs, seqs), len(old.seqs) - 1)
            rows = old.rows[before]
            is_new = (old.seqs[before] != seqs) | (self.row_codes[rows] != codes)
            is_gone[before[~is_new]] = False
        entries = reader.entries(numbers[is_new])
        rows[is_new] = self._append(entries.where(reader.df(entries.terms) > 0), codes[is_new])
        return _Labelled(seqs, rows)

    def _append(self, new: Entries, codes: I64) -> I64:
        first, end, base = self._rows, self._rows + len(codes), int(self.entries.starts[self._rows])
        size = base + len(new.terms)
        self.entries = starts, terms, counts = all_with_room(self.entries, (end + 1, size, size))
        starts[first : end + 1], terms[base:size], counts[base:size] = (
            base + new.starts,
            new.terms,
            new.counts,
        )
        self.row_codes = with_room(self.row_codes, end)
        self.row_codes[first:end], self._rows = codes, end
        return np.arange(first, end)

    def _make_room(self) -> None:
        cells, terms, codes = self.cells, self.ids, len(self.code_of)
        self.cells = cells._replace(
            starts=with_room(cells.starts, terms), sizes=with_room(cells.sizes, terms)
        )
        self.df, self._room = with_room(self.df, terms), with_room(self._room, terms)
        self.tokens = with_room(self.tokens, codes)
        total, sizes, ranks = self.classes
        self.classes = Classes(total, with_room(sizes, codes), with_room(ranks, codes))

    def _count(self, rows: Array, sign: int) -> None:
        if not len(rows):
            return
        codes = self.row_codes[rows]
        self.documents += sign * len(rows)
        np.add.at(self.classes.sizes, codes, sign)
        # In this order cells come and go at the end of their term's, and few have to move.
        for entries, entry_codes in self.read(rows[np.argsort(sign * codes, kind="stable")]):
            np.add.at(self.tokens, entry_codes, sign * entries.counts.astype(np.int64))
            done, size = 0, len(entry_codes)
            while done < size:
                done, self.cells_end, self.vocabulary_size = _count(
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
        names = list(self.code_of)
        codes = sorted(in_use.tolist(), key=names.__getitem__)
        self.labels, self.codes = [names[code] for code in codes], np.array(codes, np.int64)
        self.classes = self.classes._replace(total=len(codes))
        self.classes.ranks[self.codes] = np.arange(len(codes))


def _joined(parts: list[_Labelled]) -> _Labelled:
    return _Labelled(*map(np.concatenate, zip(_NONE, *parts, strict=True)))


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


@kernel
def _count(
    cells: Cells,
    room: I32,
    df: I64,
    terms: U32,
    codes: I64,
    counts: U32,
    sign: int,
    first: int,
    end: int,
    vocabulary_size: int,
) -> tuple[int, int, int]:
    """Add or subtract entries from `first` on, until they or the free cells past `end` run out."""
    for i in range(first, len(terms)):
        term, code, count = int(terms[i]), codes[i], int(counts[i])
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
        cells.sums[place] += sign * count
        cells.squares[place] += sign * count * count
        if not cells.documents[place]:
            _remove_cell(cells, term, place)
        vocabulary_size += int(df[term] == 0) - int(df[term] + sign == 0)
        df[term] += sign
    return len(terms), end, vocabulary_size


@kernel
def _find(cells: Cells, terms: I64, codes: I64, found: I64) -> None:
    for i in range(len(terms)):
        place = cell_place(cells, terms[i], codes[i])
        found[i] = place if _is_cell(cells, terms[i], codes[i], place) else -1
