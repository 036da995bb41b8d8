"""A segment: the index of some documents that arrived one after another. Its arrays never change.

In a snapshot a document's *number* is its segment's place << 16 | its own place there, so numbers follow the
order of arrival.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamidx.arrays import I64, U8, U16, U32, Array, offsets, ranges
from streamidx.kernels import INDEX, inlined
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


class Contents(NamedTuple):
    """All that a segment is built from."""

    seqs: I64
    id_bounds: U32
    ids: U8
    rows: Rows
    lengths: U16  # by document and section
    columns: Columns


def arrays_of(contents: Contents, inverted: Postings) -> list[Array]:
    seqs, documents = contents.seqs, len(contents.seqs)
    gaps = seqs[:0] if seqs[-1] - seqs[0] == documents - 1 else seqs - seqs[0]
    lengths = np.zeros((contents.lengths.shape[1], padded(documents)), np.uint16)
    lengths[:, :documents] = contents.lengths.T
    rows = contents.rows
    own = gaps.astype(np.uint32), contents.id_bounds, contents.ids, rows.bounds, rows.data, lengths.ravel()
    return [*own, *inverted]


def contents_of(record: I64, arrays: Sequence[Array], metadata: Columns) -> Contents:
    """From the arrays before POSTINGS."""
    gaps, id_bounds, ids, row_bounds, data, lengths = arrays
    documents = int(record[DOCUMENTS])
    by_document = lengths.reshape(-1, padded(documents)).T[:documents]
    return Contents(seqs_of(record, gaps), id_bounds, ids, Rows(data, row_bounds), by_document, metadata)


def seqs_of(record: I64, gaps: U32) -> I64:
    return record[FIRST] + (gaps.astype(np.int64) if len(gaps) else np.arange(record[DOCUMENTS]))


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
    """The documents at these places of each part."""
    first = offsets(np.array([len(places) for places in kept]))
    lengths = np.zeros((first[-1], max(part.lengths.shape[1] for part in parts)), np.uint16)
    numbers = []
    for part, places, start in zip(parts, kept, first.tolist(), strict=False):
        lengths[start : start + len(places), : part.lengths.shape[1]] = part.lengths[places]
        numbers.append(np.full(len(part.seqs), -1, np.int32))
        numbers[-1][places] = np.arange(start, start + len(places))
    ids, id_bounds = _pieces([(part.ids, part.id_bounds) for part in parts], kept, 0)
    return Contents(
        np.concatenate([part.seqs[places] for part, places in zip(parts, kept, strict=True)]),
        id_bounds,
        ids,
        Rows(*_pieces([part.rows for part in parts], kept, SPARE)),
        lengths,
        columns.merge([part.columns for part in parts], numbers),
    )


def with_row(contents: Contents, place: int, row: Rows, lengths: U16) -> Contents:
    """With another row for one document."""
    data, bounds = contents.rows.data, contents.rows.bounds.astype(np.int64)
    data = np.concatenate([data[: bounds[place]], row.data[:-SPARE], data[bounds[place + 1] :]])
    bounds[place + 1 :] += len(data) - len(contents.rows.data)
    all_lengths = np.pad(contents.lengths, ((0, 0), (0, len(lengths) - contents.lengths.shape[1])))
    all_lengths[place] = lengths
    return contents._replace(rows=Rows(data, bounds.astype(np.uint32)), lengths=all_lengths)


def _pieces(parts: Sequence[tuple[U8, U32]], kept: Sequence[I64], spare: int) -> tuple[U8, U32]:
    data, sizes = [], []
    for (part, narrow), places in zip(parts, kept, strict=True):
        bounds = narrow.astype(np.int64)
        sizes.append(bounds[places + 1] - bounds[places])
        if places[-1] - places[0] == len(places) - 1:
            data.append(part[bounds[places[0]] : bounds[places[-1] + 1]])
        else:
            data.append(part[ranges(bounds[places], bounds[places + 1])])
    bounds = offsets(np.concatenate(sizes)).astype(np.uint32)
    return np.concatenate([*data, np.zeros(spare, np.uint8)]), bounds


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
