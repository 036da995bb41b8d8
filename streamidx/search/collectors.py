"""All the documents that match a query, unranked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamidx.arrays import I64, U8
from streamidx.kernels import INDEX, kernel, subroutine
from streamidx.kernels.primitives import LANES, bits_equal, lowest_bit
from streamidx.search.compiler import compiled
from streamidx.search.matching import MASK, MAYBE, NO, YES, Program, fill_mask, row_matches
from streamidx.search.tree import And, AnyTerm, Query
from streamidx.segments.cache import MISSED, Pages, can_look_ahead, fetch_piece
from streamidx.segments.layout import start_of
from streamidx.segments.reader import Reader
from streamidx.segments.segment import (
    DELETED,
    DOCUMENTS,
    PLACE_BITS,
    ROW_BOUNDS,
    ROWS,
    fetch_tombstones,
    is_deleted,
    record_span,
)

_UNCOUNTED = -1


class Matches(NamedTuple):
    """`marks` is YES or NO by a document's number."""

    marks: U8
    counts: I64  # by segment

    @property
    def total(self) -> int:
        return sum(self.counts.tolist())


def marked(reader: Reader, parts: Sequence[Query]) -> Matches:
    """The documents that match all of some queries."""
    return _collected(reader, parts, with_marks=True)


def _collected(reader: Reader, parts: Sequence[Query], with_marks: bool) -> Matches:
    program, segments = compiled(reader, parts or [And(())]), len(reader.snapshot.segments)
    # A segment's mask is made in its place, and those of later ones are room for the program's stack.
    marks = np.empty((segments * with_marks + program.depth) * MASK, np.uint8)
    matches = Matches(marks, np.full(segments, _UNCOUNTED))
    reader.run(_collect, reader.snapshot.table, program, matches, MASK * with_marks)
    return matches


def count(reader: Reader, parts: Sequence[Query]) -> int:
    match parts:
        case [AnyTerm(ids)] if len(ids) == 1:
            return abs(int(reader.own_frequencies(ids)[0][0]))
    return _collected(reader, parts, with_marks=False).total


def numbers_of(reader: Reader, matches: Matches, most: int = INDEX, from_newest: bool = False) -> I64:
    """The first matches in order of arrival, or from the last backwards."""
    numbers = np.empty(min(most, matches.total) + 1, np.int64)
    _list(reader.snapshot.table, matches, from_newest, numbers)
    return numbers[:-1]


def all_matches(reader: Reader, query: Query) -> I64:
    """Their numbers, rising."""
    return numbers_of(reader, marked(reader, [query]))


@kernel
def _collect(pages: Pages, table: I64, program: Program, matches: Matches, stride: int) -> int:
    """Gives the segment that it has got to."""
    for segment in range(len(matches.counts)):
        if matches.counts[segment] == _UNCOUNTED:
            record, masks = table[record_span(segment)], matches.marks[segment * stride :]
            settle(pages, program, record, segment, masks)
            if pages.misses[MISSED]:
                return segment
            total = np.uint16(0)
            for place in range(record[DOCUMENTS]):
                total = np.uint16(total + np.uint16(masks[place] != NO))
            matches.counts[segment] = int(total)
    return len(matches.counts)


@kernel
def _list(table: I64, matches: Matches, from_newest: bool, numbers: I64) -> None:
    """`numbers` has one place to spare."""
    size, segments = 0, len(matches.counts)
    for turn in range(segments):
        segment = segments - 1 - turn if from_newest else turn
        end, step = min(size + matches.counts[segment], len(numbers) - 1), -1 if from_newest else 1
        number = segment << PLACE_BITS | (table[record_span(segment)][DOCUMENTS] - 1 if from_newest else 0)
        while size < end:
            numbers[size & INDEX] = number
            size, number = size + int(matches.marks[number & INDEX] != NO), number + step


@subroutine
def settle(pages: Pages, program: Program, record: I64, segment: int, masks: U8) -> None:
    """Leave YES for each live document of a segment that matches, and NO for the others, unless it misses."""
    fill_mask(pages, program, record, segment, masks)
    tombstones = fetch_tombstones(pages, record)
    if pages.misses[MISSED]:
        return
    for byte in range(record[DOCUMENTS] + 7 >> 3 if record[DELETED] else 0):
        for place in range(8 * byte, 8 * byte + 8 if pages.u8[tombstones + byte & INDEX] else 0):
            masks[place] = NO if is_deleted(pages, record, tombstones, place) else masks[place]
    for group in range(0, record[DOCUMENTS] if len(program.checks) else 0, LANES):
        bits = bits_equal(masks, group, MAYBE)
        while bits:
            place, bits = group + lowest_bit(bits), bits & bits - 1
            at, size = fetch_piece(pages, start_of(record, ROW_BOUNDS), start_of(record, ROWS), place)
            if at >= 0:
                masks[place] = YES if row_matches(program, pages.u8[at:], size) else NO
            elif not can_look_ahead(pages):
                return
