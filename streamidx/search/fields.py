"""What a snapshot's live documents hold in their metadata fields."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.arrays import I64, U8, U16, U32, offsets
from streamidx.errors import damaged
from streamidx.kernels import INDEX, kernel
from streamidx.segments import columns, values
from streamidx.segments.cache import MISSED, Pages, fetch, fetch_u32
from streamidx.segments.column_search import values_of
from streamidx.segments.columns import DOCUMENTS, VALUE_BOUNDS, VALUE_DOCUMENTS, VALUES
from streamidx.segments.layout import start_of
from streamidx.segments.reader import Reader
from streamidx.segments.segment import COLUMNS, PLACE_BITS, WIDTH, fetch_tombstones, is_deleted, record_span
from streamidx.segments.segment import DOCUMENTS as SIZE
from streamidx.segments.strings import compare, sorted_order

# Every document that has a field has a value of one of these types in it.
_VALUE_TYPES = bytes((values.CONSTANT, values.DAY, values.INSTANT, values.NUMBER, values.TEXT))
_TYPES = _VALUE_TYPES + bytes((values.NUMERAL, values.SEVERAL))


class Column(NamedTuple):
    """One field of one segment, deleted documents included. Both arrays of bounds begin at 0."""

    values: U8
    value_bounds: U32
    value_documents: U32
    documents: U16

    def key(self, value: int) -> bytes:
        return self.values[self.value_bounds[value] : self.value_bounds[value + 1]].tobytes()


def types_of(reader: Reader, name: str) -> bytes:
    """The types under a name that some live document has."""
    memo = reader.snapshot.memo
    if (types := memo.get((types_of, name))) is None:
        key = np.frombuffer(bytearray(values.field_key(0, name)), np.uint8)
        found = reader.run(_find_types, reader.snapshot.table, _TYPES, key)
        types = bytes(type for bit, type in enumerate(_TYPES) if found >> bit & 1)
        # Names that nobody has are without number.
        if types:
            memo[types_of, name] = types
    return types


def names(reader: Reader) -> Iterator[str]:
    """The metadata fields, sorted."""
    keys: set[bytes] = set()
    for record in reader.snapshot.segments:
        keys.update(columns.pieces(*reader.arrays(record[COLUMNS:], columns.TYPES[:2])))
    stored = sorted({key[1:].decode() for key in keys if key[0] in _VALUE_TYPES})
    return (name for name in stored if types_of(reader, name))


def column(reader: Reader, record: I64, field: bytes) -> Column | None:
    """None if the segment lacks the field. Its arrays may be part of the cache, and are not to be kept."""
    layout = record[COLUMNS:]
    first, last = reader.run(_find_values, layout, np.frombuffer(field, np.uint8))
    if first >= last:
        return None

    def part(array: int, start: int, end: int) -> np.ndarray:
        address, type = int(start_of(layout, array)), np.dtype(columns.TYPES[array])
        start, end = address + int(start) * type.itemsize, address + int(end) * type.itemsize
        if not start <= end <= layout[array + 1]:
            raise damaged("a metadata column is malformed")
        return reader.bytes_between(start, end).view(type)

    bounds, places = part(VALUE_BOUNDS, first, last + 1), part(VALUE_DOCUMENTS, first, last + 1)
    data, documents = part(VALUES, bounds[0], bounds[-1]), part(DOCUMENTS, places[0], places[-1])
    if (
        (bounds[1:] < bounds[:-1]).any()
        or (places[1:] < places[:-1]).any()
        or documents.max() >= record[SIZE]
    ):
        raise damaged("a metadata column is malformed")
    return Column(data, bounds - bounds[0], places - places[0], documents)


def live_keys(reader: Reader, field: bytes, without: bytes | None = None) -> Iterator[bytes]:
    """The keys of the live documents' values, segment by segment. Documents in `without` do not count."""
    for record in reader.snapshot.segments:
        if found := column(reader, record, field):
            ignored = reader.deleted(record)
            if without and (other := column(reader, record, without)):
                ignored[other.documents] = 1
            counted = offsets(ignored[found.documents] == 0)[found.value_documents]
            yield from map(found.key, np.flatnonzero(np.diff(counted)).tolist())


def example(reader: Reader, name: str, types: bytes) -> str:
    """For a message: a value of the first of these types that is in use."""
    type = next(type for type in types if type in types_of(reader, name))
    return repr(values.value_of(type, next(live_keys(reader, values.field_key(type, name)))))[:60]


def documents_in(reader: Reader, name: str, ranges: Sequence[tuple[int, bytes, bytes]]) -> I64:
    """The sorted numbers of the documents in any of many ranges, each a type, a low key and a high key."""
    by_type: dict[int, list[bytes]] = defaultdict(list)
    for type, low, high in ranges:
        by_type[type] += low, high
    records = reader.snapshot.segments
    marks = np.zeros((len(records), 1 << PLACE_BITS), np.uint8)
    for type, keys in by_type.items():
        data = np.frombuffer(b"".join(keys), np.uint8)
        bounds = offsets(np.fromiter(map(len, keys), np.int64, len(keys)))
        lows = 2 * sorted_order(Terms(data, bounds[:-1:2].copy(), bounds[1::2].copy()))
        order = np.column_stack([lows, lows + 1]).ravel()
        field, limits = values.field_key(type, name), Terms(data, bounds[order], bounds[order + 1])
        for record, marked in zip(records, marks, strict=True):
            if found := column(reader, record, field):
                _mark_between(found, limits, marked)
    return np.flatnonzero(marks.view(bool))


@kernel
def _find_values(pages: Pages, layout: I64, field: U8) -> tuple[int, int]:
    return values_of(pages, layout, field, 0, len(field))


@kernel
def _find_types(pages: Pages, table: I64, types: bytes, field: U8) -> int:
    """A bit for each of the types that is in use. The first byte of `field` is room for the type."""
    found = 0
    for bit in range(len(types)):
        field[0] = types[bit]
        for segment in range(len(table) // WIDTH):
            record = table[record_span(segment)]
            layout = record[COLUMNS:]
            first, last = values_of(pages, layout, field, 0, len(field))
            if first < 0 or first >= last:
                continue
            bounds, tombstones = start_of(layout, VALUE_DOCUMENTS), fetch_tombstones(pages, record)
            start, end = fetch_u32(pages, bounds, first), fetch_u32(pages, bounds, last)
            while start < end and not pages.misses[MISSED] and not found >> bit & 1:
                at = fetch(pages, start_of(layout, DOCUMENTS) + 2 * start, 2)
                if at >= 0 and pages.u16[at >> 1] < record[SIZE]:
                    found |= int(not is_deleted(pages, record, tombstones, pages.u16[at >> 1] & INDEX)) << bit
                start += 1
            if found >> bit & 1:
                break
    return found


@kernel
def _mark_between(found: Column, limits: Terms, marks: U8) -> None:
    """`limits` are pairs of a low and a high key, in order of the lows."""
    data, starts, ends = limits
    value = limit = 0
    while value < len(found.value_bounds) - 1 and limit < len(starts):
        start, end = found.value_bounds[value] & INDEX, found.value_bounds[value + 1] & INDEX
        if compare(found.values, start, end, data, starts[limit + 1], ends[limit + 1]) >= 0:
            limit += 2
            continue
        if compare(found.values, start, end, data, starts[limit], ends[limit]) >= 0:
            for at in range(found.value_documents[value], found.value_documents[value + 1]):
                marks[found.documents[at]] = 1
        value += 1
