"""Sums over the labelled live documents, by term and class, kept up at the cost of the documents that change.

It keeps its own copy of their rows: by the time it hears of a delete, the file may have none.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamidx.arrays import F64, I64, U8, U32, Array, all_with_room, offsets, ranges, with_room
from streamidx.kernels import INDEX, kernel
from streamidx.kernels.primitives import prefetch
from streamidx.scoring.cells import DOCUMENTS, SQUARES, SUMS, Cells
from streamidx.scoring.class_aware import FACTORS, Classes
from streamidx.segments import columns, segment, soundness
from streamidx.segments.reader import Reader
from streamidx.segments.rows import SPARE, Entries, Rows, decode, read_token
from streamidx.segments.snapshot import Snapshot
from streamidx.segments.strings import compare

# Rows are decoded about this many bytes at a time, which bounds the memory of a pass.
_BYTES_AT_ONCE = 1 << 20
# Rows that have left are shed once they take this many bytes more than the live ones.
_MOST_DELETED, _ROW_BYTES = 1 << 20, 16
# After a cell's totals comes the last row with the term << 32 | the term's count in it.
_LAST, _WIDTH = 3, 4
_ROWS_AHEAD = 4
_ADDRESSES = [segment.ROWS, segment.COLUMNS, segment.TOMBSTONES]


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


class Copies(NamedTuple):
    """Row r is `data[starts[r]:starts[r + 1]]`. Rows are only ever appended, so these outlast a snapshot."""

    data: U8
    starts: I64
    codes: I64  # each row's class

    def size_of(self, rows: I64) -> int:
        return int((self.starts[rows + 1] - self.starts[rows]).sum())

    def take(self, rows: I64) -> Rows:
        starts, ends = self.starts[rows], self.starts[rows + 1]
        data = np.append(self.data[ranges(starts, ends)], np.zeros(SPARE, np.uint8))
        return Rows(data, offsets(ends - starts).astype(np.uint32))


class ClassSums:
    """`labels` are those in use, sorted, and `codes` are their classes. `memo` lasts until a sum changes."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.memo: dict[Any, Any] = {}
        self.ids = 0  # above every term's id
        self.code_of: dict[str, int] = {}
        self.copies = Copies(np.zeros(0, np.uint8), np.zeros(1, np.int64), np.zeros(0, np.int64))
        self._rows = self._live_bytes = 0
        self.documents = 0
        self.vocabulary_size = 0  # terms in some labelled document
        self.df = np.zeros(1, np.int64)
        self.tokens = np.zeros(1, np.int64)  # by class
        self.labels: list[str] = []
        self.codes = np.zeros(0, np.int64)
        self.classes = Classes(0, np.zeros(1, np.int64), np.zeros(1, np.int64))
        self.cells, self.cells_end = Cells.empty(), 0
        self._segments: dict[tuple[int, ...], _Labelled] = {}  # by their _ADDRESSES
        self._snapshot: Snapshot | None = None

    @property
    def sizes(self) -> Array:
        """The number of documents for each of `labels`."""
        return self.classes.sizes[self.codes]

    def refresh(self, reader: Reader) -> None:
        snapshot = reader.snapshot
        if snapshot is self._snapshot:
            return
        if self.copies.starts[self._rows] + _ROW_BYTES * self._rows > 2 * self._live_bytes + _MOST_DELETED:
            self._clear()
        self._snapshot, self.ids = snapshot, max(self.ids, snapshot.manifest.ids)
        keys = list(map(tuple, snapshot.segments[:, _ADDRESSES].tolist()))
        kept = [self._segments.pop(key, None) for key in keys]
        old = _joined(list(self._segments.values()))
        copied = {key[0] for key in self._segments}
        is_gone, first_new = np.ones(len(old.rows), bool), self._rows
        self._segments = {
            key: known or self._read_segment(reader, place, key[0] in copied, old, is_gone)
            for place, (key, known) in enumerate(zip(keys, kept, strict=True))
        }
        self._make_room()
        if is_gone.any() or self._rows > first_new:
            # In this order, since a new term may have the id of one that has left.
            self._count(reader, old.rows[is_gone], -1)
            self._count(reader, np.arange(first_new, self._rows), 1)
            self._list_labels()
            self.memo = {}

    def rows(self, seqs: I64 | None = None) -> I64:
        """The rows of some labelled live documents, or of all."""
        labelled = _joined(list(self._segments.values()))
        return labelled.rows if seqs is None else labelled.rows[np.searchsorted(labelled.seqs, seqs)]

    def entries(self) -> Iterator[tuple[Entries, I64]]:
        """The terms of all labelled live documents, and the class of each entry, a part at a time."""
        rows, tally = self.rows(), np.zeros(self.ids + 1, np.uint32)
        for part in np.array_split(rows, 1 + self.copies.starts[self._rows] // _BYTES_AT_ONCE):
            entries = decode(self.copies.take(part), tally)
            entries = entries.where(self.df[entries.terms] > 0)
            yield entries, np.repeat(self.copies.codes[part], np.diff(entries.starts))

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

    def _read_segment(
        self, reader: Reader, place: int, has_same_rows: bool, old: _Labelled, is_gone: Array
    ) -> _Labelled:
        """Append rows for its new or changed documents, and clear `is_gone` for the others."""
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
            is_new = (old.seqs[before] != seqs) | (self.copies.codes[rows] != codes)
            if not (has_same_rows or is_new.all()):
                # An update may have replaced the words of a field, whose ids other terms can then take.
                _mark_changed(self.copies, rows, reader.rows(numbers), is_new.view(np.uint8))
            is_gone[before[~is_new]] = False
        rows[is_new] = self._append(reader.rows(numbers[is_new]), codes[is_new])
        return _Labelled(seqs, rows)

    def _append(self, new: Rows, codes: I64) -> I64:
        first, end, base = self._rows, self._rows + len(codes), self.copies.starts[self._rows]
        self.copies = copies = all_with_room(self.copies, (base + len(new.data), end + 1, end))
        copies.data[base : base + len(new.data)], copies.starts[first : end + 1] = new.data, base + new.bounds
        copies.codes[first:end], self._rows = codes, end
        return np.arange(first, end)

    def _make_room(self) -> None:
        codes, (total, sizes, ranks) = len(self.code_of), self.classes
        self.cells, self.df = self.cells.with_room(self.ids, 0), with_room(self.df, self.ids)
        self.tokens = with_room(self.tokens, codes)
        self.classes = Classes(total, with_room(sizes, codes), with_room(ranks, codes))

    def _count(self, reader: Reader, rows: I64, sign: int) -> None:
        """Add or subtract a class at a time. In this order cells come and go at the end of their term's."""
        rows = rows[np.argsort(sign * self.copies.codes[rows], kind="stable")]
        codes = self.copies.codes[rows]
        firsts = np.flatnonzero(np.diff(codes, prepend=-1)).tolist()
        for turn, (first, end) in enumerate(pairwise([*firsts, len(rows)])):
            code, (terms, totals) = int(codes[first]), self._totals(reader, rows[first:end])
            # Rows also hold stop words and the words of fields, which have no df above 0.
            df = reader.df(terms) if sign > 0 else self.df[terms]
            kept = np.flatnonzero(df > 0)
            terms, totals = terms[kept], sign * totals.take(kept, axis=0)
            before, most_classes = self.df[terms], np.minimum(df[kept], len(firsts) - turn, dtype=np.int64)
            self.cells, self.cells_end = self.cells.plus(self.cells_end, terms, code, totals, most_classes)
            self.df[terms] = after = before + totals[:, DOCUMENTS]
            self.vocabulary_size += int(np.count_nonzero(after) - np.count_nonzero(before))
            self.tokens[code] += totals[:, SUMS].sum()
            self.classes.sizes[code] += sign * (end - first)
        self.documents += sign * len(rows)
        self._live_bytes += sign * (self.copies.size_of(rows) + _ROW_BYTES * len(rows))

    def _totals(self, reader: Reader, rows: I64) -> tuple[I64, I64]:
        """The rising ids of some rows' tokens, and for each the totals of a cell."""
        places = reader.workspace.tally(self.ids)
        most = 1 + min(self.copies.size_of(rows), len(places))
        terms, totals = np.empty(most, np.int64), np.zeros((most, _WIDTH), np.int64)
        terms = terms[1 : 1 + _add_up(self.copies, rows, places, terms, totals.ravel())]
        terms.sort()
        soundness.check_ids(terms, self.ids)
        totals, places[terms] = totals.take(places[terms], axis=0), 0
        return terms, totals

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


@kernel
def _mark_changed(copies: Copies, rows: I64, current: Rows, marks: U8) -> None:
    for i in range(len(rows)):
        start, end = copies.starts[rows[i]], copies.starts[rows[i] + 1]
        if compare(copies.data, start, end, current.data, int(current.bounds[i]), int(current.bounds[i + 1])):
            marks[i] = 1


@kernel
def _add_up(copies: Copies, rows: I64, places: U32, terms: I64, totals: I64) -> int:
    """Each new term takes the next place, from 1, in `terms` and `totals`. Gives how many there are."""
    size = 0
    for i in range(len(rows)):
        prefetch(copies.data, copies.starts[rows[min(i + _ROWS_AHEAD, len(rows) - 1)]])
        row = rows[i]
        at, end = copies.starts[row], copies.starts[row + 1]
        while at < end:
            term, at = read_token(copies.data, at)
            term = min(term, len(places) - 1) & INDEX
            if not places[term]:
                size += 1
                places[term], terms[size] = size, term
            cell = _WIDTH * int(places[term]) & INDEX
            # Its count so far in this row, whose square the next occurrence raises by twice that and 1.
            count = (totals[cell + _LAST] & 0xFFFFFFFF) * int(totals[cell + _LAST] >> 32 == row)
            totals[cell + _LAST] = row << 32 | count + 1
            totals[cell + DOCUMENTS] += int(count == 0)
            totals[cell + SUMS] += 1
            totals[cell + SQUARES] += 2 * count + 1
    return size
