"""A segment: the index of some documents that arrived one after another. Its arrays never change.

In a snapshot a document's *number* is its segment's place << 16 | its own place there, so numbers follow the
order of arrival.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamidx.analysis.characters import copy_bytes
from streamidx.arrays import I32, I64, U8, U16, U32, Array
from streamidx.kernels import INDEX, inlined, kernel
from streamidx.segments import columns, postings
from streamidx.segments.cache import Pages, fetch
from streamidx.segments.columns import Columns
from streamidx.segments.layout import start_of
from streamidx.segments.postings import Postings, locate_term, padded
from streamidx.segments.rows import SPARE, Rows
from streamidx.store.pages import PAGE

# So that a place fits 16 bits, and the tombstones, a bit each, one page.
MOST_DOCUMENTS = 8 * PAGE
PLACE_BITS = 16
PLACE = (1 << PLACE_BITS) - 1

# A segment's record in the manifest. It covers the seqs from FIRST to LAST. TOMBSTONES, or 0, and NORMS are
# addresses of arrays that a commit may replace; norms.py explains those after.
FIRST, LAST, DOCUMENTS, DELETED, SHIFT, TOMBSTONES, NORMS, EXPONENT, MEASURED_AT, WEAR = range(10)
# Then comes the layout of these arrays and of the postings'.
#   SEQS      uint32, each seq less FIRST; empty if none is missing
#   IDS       UTF-8, each id followed by NUL, between its ID_BOUNDS
#   LENGTHS   uint16: all documents' tokens in the text, padded; then in each field, if any has one
SEQS, ID_BOUNDS, IDS, ROW_BOUNDS, ROWS, LENGTHS, POSTINGS = range(10, 17)
END = POSTINGS + len(postings.TYPES)
# Last is the layout of the columns, which are stored apart so that `update` can replace them.
COLUMNS = END + 1
WIDTH = COLUMNS + len(columns.TYPES) + 1
TYPES = (np.uint32, np.uint32, np.uint8, np.uint32, np.uint8, np.uint16)
_NO_GAPS = np.zeros(0, np.uint32)


class Contents(NamedTuple):
    """All that a segment is built from."""

    seqs: I64
    id_bounds: U32
    ids: U8
    rows: Rows
    lengths: U16
    columns: Columns


def arrays_of(contents: Contents, inverted: Postings) -> list[Array]:
    seqs, id_bounds, ids, rows, lengths, _ = contents
    gaps = _NO_GAPS if seqs[-1] - seqs[0] == len(seqs) - 1 else (seqs - seqs[0]).astype(np.uint32)
    return [gaps, id_bounds, ids, rows.bounds, rows.data, lengths, *inverted]


def contents_of(record: I64, arrays: Sequence[Array], metadata: Columns) -> Contents:
    """From the arrays before POSTINGS."""
    gaps, id_bounds, ids, row_bounds, data, lengths = arrays
    return Contents(seqs_of(record, gaps), id_bounds, ids, Rows(data, row_bounds), lengths, metadata)


def seqs_of(record: I64, gaps: U32) -> I64:
    first = record[FIRST]
    return first + gaps.astype(np.int64) if len(gaps) else np.arange(first, first + record[DOCUMENTS])


def extents(record: Sequence[int]) -> list[tuple[int, int]]:
    """The addresses between which its norms, tombstones, columns and other arrays lie."""
    documents = record[DOCUMENTS]
    return [
        (record[NORMS], record[NORMS] + 2 * padded(documents)),
        (record[TOMBSTONES], record[TOMBSTONES] + (documents + 7) // 8 * bool(record[TOMBSTONES])),
        (record[COLUMNS], record[-1]),
        (record[SEQS], record[END]),
    ]


def merged(parts: Sequence[Contents], kept: Sequence[I64]) -> Contents:
    """The documents at these places of each part, in that order."""
    documents, sections = (
        sum(map(len, kept)),
        max(len(part.lengths) // padded(len(part.seqs)) for part in parts),
    )
    ids = np.empty(sum(len(part.ids) for part in parts), np.uint8)
    data = np.zeros(sum(len(part.rows.data) for part in parts), np.uint8)
    id_bounds, row_bounds = np.zeros((2, documents + 1), np.uint32)
    seqs, lengths = np.empty(documents, np.int64), np.zeros(sections * padded(documents), np.uint16)
    whole = Contents(seqs, id_bounds, ids, Rows(data, row_bounds), lengths, parts[0].columns)
    numbers, first = [np.empty(len(part.seqs), np.int32) for part in parts], 0
    for part, places, renumbered in zip(parts, kept, numbers, strict=True):
        first = _append(part, places, whole, first, renumbered)
    return whole._replace(
        ids=ids[: id_bounds[-1]],
        rows=Rows(data[: row_bounds[-1] + SPARE], row_bounds),
        columns=columns.merge([part.columns for part in parts], numbers),
    )


def with_rows(contents: Contents, places: I64, rows: Rows, lengths: U16) -> Contents:
    """With other rows for the documents at these rising places."""
    everyone, bare = np.arange(len(contents.seqs)), contents._replace(columns=columns.merge([], []))
    changed = merged([bare], [places])._replace(rows=rows, lengths=lengths)
    both = merged([bare, changed], [np.delete(everyone, places), everyone[: len(places)]])
    return merged([both], [both.seqs.argsort()])._replace(columns=contents.columns)


@inlined
def _append_piece(data: U8, bounds: U32, place: int, all_data: U8, all_bounds: U32, number: int) -> None:
    start, end, out = int(bounds[place]), int(bounds[place + 1]), int(all_bounds[number])
    all_bounds[number + 1] = copy_bytes(data, start, end, all_data, out)


@kernel
def _append(part: Contents, places: I64, whole: Contents, number: int, numbers: I32) -> int:
    """Copy some documents but for their columns, from `number` on. `numbers` gets their new places, or -1."""
    stride, whole_stride = padded(len(part.seqs)), padded(len(whole.seqs))
    for place in range(len(numbers)):
        numbers[place] = -1
    for place in places:
        numbers[place], whole.seqs[number] = number, part.seqs[place]
        _append_piece(part.ids, part.id_bounds, place, whole.ids, whole.id_bounds, number)
        _append_piece(part.rows.data, part.rows.bounds, place, whole.rows.data, whole.rows.bounds, number)
        for section in range(len(part.lengths) // stride):
            whole.lengths[section * whole_stride + number] = part.lengths[section * stride + place]
        number += 1
    return number


@inlined
def record_span(segment: int) -> slice:
    """Where a segment's record is in the flat table of all."""
    return slice(segment * WIDTH, (segment + 1) * WIDTH)


@inlined
def locate(pages: Pages, record: I64, term: int) -> tuple[int, int]:
    return locate_term(pages, record[POSTINGS:], record[SHIFT] & 31, term)


@inlined
def fetch_tombstones(pages: Pages, record: I64) -> int:
    return fetch(pages, record[TOMBSTONES], record[DOCUMENTS] + 7 >> 3) if record[DELETED] else 0


@inlined
def is_deleted(pages: Pages, record: I64, tombstones: int, place: int) -> bool:
    return record[DELETED] != 0 and pages.u8[tombstones + (place >> 3) & INDEX] >> (place & 7) & 1 != 0


@inlined
def lengths_address(record: I64, section: int) -> int:
    """A field that no document of the segment has leads to the texts' lengths, which then nothing reads."""
    address = start_of(record, LENGTHS) + 2 * section * padded(record[DOCUMENTS])
    return address if address < record[LENGTHS + 1] else start_of(record, LENGTHS)
