"""Many queries' programs, run on the last documents of a segment in one call."""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import I64, U8, offsets, ranges, with_room
from streamidx.kernels import INDEX, kernel, subroutine
from streamidx.search.collectors import settle
from streamidx.search.matching import MASK, MAYBE, Program, fill_mask, row_matches
from streamidx.segments.cache import MISSED, Pages, fetch_piece
from streamidx.segments.layout import start_of
from streamidx.segments.reader import Reader
from streamidx.segments.segment import PLACE_BITS, ROW_BOUNDS, ROWS, record_span

# A call gives no more matches than this, besides those of one document.
MOST_MATCHES = 1 << 17
_QUERY_BITS = 24
_DONE, _FOUND = range(2)


class _Packed(NamedTuple):
    """Query q's steps, checks and numbers lie in `code` between the four `bounds` from 4q on."""

    code: I64
    bounds: I64


class Percolator:
    def __init__(self, queries: int) -> None:
        self._code, self._bounds = np.zeros(0, np.int64), np.zeros((queries, 4), np.int64)
        self._end = self._replaced = self._depth = 0

    def put(self, query: int, program: Program) -> None:
        """Set or replace a query's program, which may not use columns."""
        self._replaced += int(self._bounds[query, 3] - self._bounds[query, 0])
        self._bounds[query, 0] = self._end
        for place, part in enumerate((program.steps, program.checks, program.numbers), 1):
            self._code = with_room(self._code, end := self._end + len(part))
            self._code[self._end : end] = part
            self._bounds[query, place] = self._end = end
        self._depth = max(self._depth, program.depth)
        if 2 * self._replaced > self._end:
            self._compact()

    def matches(self, reader: Reader, where: Program, segment: int, places: range) -> tuple[I64, I64, range]:
        """The number and the query of each match, in that order; and those of the places that it got to."""
        packed = _Packed(self._code, self._bounds.ravel())
        masks = np.empty(max(where.depth, 1 + self._depth) * MASK, np.uint8)
        found = np.empty(MOST_MATCHES + len(self._bounds), np.int64)
        record = reader.snapshot.table[record_span(segment)]
        while True:
            progress = np.zeros(2, np.int64)
            reader.run(
                _percolate, packed, where, record, segment, places.start, places.stop, masks, found, progress
            )
            if progress[_DONE] == len(self._bounds):
                pairs = np.sort(found[: progress[_FOUND]])
                return segment << PLACE_BITS | pairs >> _QUERY_BITS, pairs & (1 << _QUERY_BITS) - 1, places
            places = places[: len(places) // 2]

    def _compact(self) -> None:
        starts, ends = self._bounds[:, 0], self._bounds[:, 3]
        self._code = self._code[ranges(starts, ends)]
        self._bounds += (offsets(ends - starts)[:-1] - starts)[:, None]
        self._end, self._replaced = len(self._code), 0


@kernel
def _percolate(
    pages: Pages,
    packed: _Packed,
    where: Program,
    record: I64,
    segment: int,
    first: int,
    end: int,
    masks: U8,
    found: I64,
    progress: I64,
) -> int:
    """Stops at a query that misses a page, or whose matches do not fit."""
    settle(pages, where, record, segment, masks)
    if pages.misses[MISSED]:
        return progress[_DONE]
    code, bounds, own = packed.code, packed.bounds, masks[MASK:]
    for query in range(progress[_DONE], len(bounds) // 4):
        steps, checks, numbers, stop = (
            bounds[4 * query],
            bounds[4 * query + 1],
            bounds[4 * query + 2],
            bounds[4 * query + 3],
        )
        program = Program(
            code[steps:checks], code[checks:numbers], code[:0], code[numbers:stop], where.keys, where.marks, 0
        )
        fill_mask(pages, program, record, segment, own)
        size, has_any = progress[_FOUND], np.uint8(0)
        for place in range(first, end):
            has_any = np.uint8(has_any | own[place & INDEX])
        for place in range(first, end if has_any else first):
            mark = own[place & INDEX]
            if mark and masks[place & INDEX] and (mark != MAYBE or _is_match(pages, program, record, place)):
                if size == len(found):
                    return query
                found[size] = place << _QUERY_BITS | query
                size += 1
        if pages.misses[MISSED]:
            return query
        progress[_DONE], progress[_FOUND] = query + 1, size
    return progress[_DONE]


@subroutine
def _is_match(pages: Pages, program: Program, record: I64, place: int) -> bool:
    at, size = fetch_piece(pages, start_of(record, ROW_BOUNDS), start_of(record, ROWS), place)
    return at >= 0 and row_matches(program, pages.u8[at:], size)
