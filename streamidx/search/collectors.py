"""All the documents that match a query, unranked."""

import numpy as np

from streamidx.arrays import I64, U8
from streamidx.kernels import INDEX, kernel, subroutine
from streamidx.search.compiler import compiled
from streamidx.search.matching import MASK, MAYBE, NO, YES, Program, fill_mask, row_matches
from streamidx.search.tree import And, Query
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
)


def all_matches(reader: Reader, query: Query) -> I64:
    """Their numbers, rising."""
    program = compiled(reader, list(query.children) if isinstance(query, And) and query.children else [query])
    masks, parts = np.empty(program.depth * MASK, np.uint8), [np.zeros(0, np.int64)]
    for place, record in enumerate(reader.snapshot.segments):
        reader.run(_settle, program, record, place, masks)
        parts.append(place << PLACE_BITS | np.flatnonzero(masks[: record[DOCUMENTS]]))
    return np.concatenate(parts)


@kernel
def _settle(pages: Pages, program: Program, record: I64, segment: int, masks: U8) -> int:
    settle(pages, program, record, segment, masks)
    return 0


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
    for place in range(record[DOCUMENTS] if len(program.checks) else 0):
        if masks[place] == MAYBE:
            at, size = fetch_piece(pages, start_of(record, ROW_BOUNDS), start_of(record, ROWS), place)
            if at >= 0:
                masks[place] = YES if row_matches(program, pages.u8[at:], size) else NO
            elif not can_look_ahead(pages):
                return
