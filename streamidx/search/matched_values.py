"""The values that some matches have in a metadata field, in order: what sorting and facets are made from."""

from typing import NamedTuple

import numpy as np

from streamidx.analysis.characters import copy_bytes
from streamidx.analysis.counts import Terms
from streamidx.arrays import I64, U8, U16, all_with_room
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.kernels.primitives import LANES, bits_equal
from streamidx.search import collectors, fields
from streamidx.search.collectors import Matches
from streamidx.search.matching import YES, list_marked
from streamidx.search.operands import BUILT_IN
from streamidx.segments import strings
from streamidx.segments.cache import MISSED, Pages, can_look_ahead, fetch, fetch_piece
from streamidx.segments.column_search import documents_of, values_of
from streamidx.segments.columns import VALUE_BOUNDS, VALUE_DOCUMENTS, VALUES
from streamidx.segments.layout import start_of
from streamidx.segments.postings import lower_bound
from streamidx.segments.reader import Reader
from streamidx.segments.segment import COLUMNS, DOCUMENTS, PLACE_BITS, record_span
from streamidx.segments.values import CONSTANT, DAY, FALSE, INSTANT, NUMERAL, SEVERAL, TRUE, field_key

_SEGMENT, _VALUES, _NUMBERS, _PLACES = range(4)
# So many matches are quicker to look for in a column than its documents are to look up.
_FEW = 20
_NO_ROOM = -1


class MatchedValues(NamedTuple):
    """Distinct keys in rising order, each behind the byte of its type, and how many matches have each.

    If they were asked for, the match `numbers[i]` has the key at `places[i]`.
    """

    keys: Terms
    counts: I64
    numbers: I64
    places: I64

    def keys_at(self, places: I64) -> list[bytes]:
        data, (_, starts, ends) = self.keys.data.data, self.keys.take(places)
        return [bytes(data[start:end]) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


class _Gathered(NamedTuple):
    """A key and a count for each value of each segment, and the numbers of the matches counted."""

    keys: U8
    bounds: I64
    counts: I64
    numbers: I64
    used: I64  # the _SEGMENT under way, the _VALUES and _NUMBERS before it, and its matches' _PLACES


class _Wanted(NamedTuple):
    field: U8
    type: int  # the byte before each key
    most: int  # of a segment's matches, and then those that share the last one's value
    is_descending: bool
    is_single: bool  # No document has several values.


def field_key_of(name: str, type: int) -> bytes:
    return field_key(type, "" if name in BUILT_IN else name)


def counted(reader: Reader, matches: Matches, name: str) -> MatchedValues:
    """Without numbers."""
    return _values(reader, matches, name, INDEX, False, False, DAY)


def listed(reader: Reader, matches: Matches, name: str) -> MatchedValues:
    return _values(reader, matches, name, INDEX, False, True, DAY)


def leading(reader: Reader, matches: Matches, name: str, most: int, is_descending: bool) -> MatchedValues:
    """At least the first `most` matches by value, and all that tie with them. A day is its first instant."""
    return _values(reader, matches, name, most, is_descending, True, INSTANT)


def _values(
    reader: Reader, matches: Matches, name: str, most: int, is_descending: bool, with_numbers: bool, day: int
) -> MatchedValues:
    if name == "_id":
        return _ids(reader, matches)
    types = bytes([BUILT_IN[name]]) if name in BUILT_IN else fields.types_of(reader, name)
    numbers = np.empty((matches.total + 1) * with_numbers, np.int64)
    found = _Gathered(
        np.empty(1 << 14, np.uint8),
        np.zeros(1024, np.int64),
        np.empty(1024, np.int64),
        numbers,
        np.zeros(_PLACES + _FEW, np.int64),
    )
    for type in types.replace(bytes([NUMERAL]), b"").replace(bytes([SEVERAL]), b""):
        field = np.frombuffer(field_key_of(name, type), np.uint8)
        wanted = _Wanted(field, day if type == DAY else type, most, is_descending, SEVERAL not in types)
        found.used[_SEGMENT] = 0
        while reader.run(_gather, reader.snapshot.table, matches, wanted, found) == _NO_ROOM:
            more_numbers = len(found.numbers) * (1 if wanted.is_single else 2)
            found = all_with_room(found, [*(4 * len(array) for array in found[:3]), more_numbers, 0])
    _, values, size = found.used[:_PLACES].tolist()
    keys = Terms(found.keys, found.bounds[:values], found.bounds[1 : values + 1])
    return _merged(keys, found.counts[:values], found.numbers[:size])


def _ids(reader: Reader, matches: Matches) -> MatchedValues:
    """Ids are in no column."""
    numbers = collectors.numbers_of(reader, matches)
    keys = Terms.of([chr(BUILT_IN["_id"]) + id for id in reader.ids(numbers)])
    return _merged(keys, np.ones(len(numbers), np.int64), numbers)


def _merged(keys: Terms, counts: I64, numbers: I64) -> MatchedValues:
    places, firsts, totals = np.empty((3, keys.size), np.int64)
    size = _merge(keys, counts, strings.sorted_order(keys), places, firsts, totals)
    places = np.repeat(places, counts) if len(numbers) else numbers
    return MatchedValues(keys.take(firsts[:size]), totals[:size], numbers, places)


@kernel
def _merge(keys: Terms, counts: I64, order: I64, places: I64, firsts: I64, totals: I64) -> int:
    (data, starts, ends), size, last = keys, 0, 0
    for key in order:
        if not size or strings.compare(data, starts[key], ends[key], data, starts[last], ends[last]):
            firsts[size], totals[size], last = key, 0, key
            size += 1
        places[key] = size - 1
        totals[size - 1] += counts[key]
    return size


@kernel
def _gather(pages: Pages, table: I64, matches: Matches, wanted: _Wanted, found: _Gathered) -> int:
    """Gives the segment that it has got to, or _NO_ROOM."""
    for segment in range(found.used[_SEGMENT], len(matches.counts)):
        record = table[record_span(segment)]
        if matches.counts[segment] and not _gather_segment(pages, record, segment, matches, wanted, found):
            return segment if pages.misses[MISSED] else _NO_ROOM
        found.used[_SEGMENT] = segment + 1
    return len(matches.counts)


@subroutine
def _gather_segment(
    pages: Pages, record: I64, segment: int, matches: Matches, wanted: _Wanted, found: _Gathered
) -> bool:
    """False after a miss or for want of room, and then nothing is kept."""
    layout, marks = record[COLUMNS:], matches.marks[segment << PLACE_BITS :]
    first, last = values_of(pages, layout, wanted.field, 0, len(wanted.field))
    if first < 0 or first >= last:
        return first >= 0
    at = fetch(pages, start_of(layout, VALUE_DOCUMENTS) + 4 * first, 4 * (last - first + 1))
    start, size = documents_of(pages, layout, first, last)
    if pages.misses[MISSED]:
        return False
    bounds, documents = pages.u32[at >> 2 : (at >> 2) + last - first + 1], pages.u16[start : start + size]
    base, values, numbers = int(bounds[0]) & INDEX, found.used[_VALUES], found.used[_NUMBERS]
    left = min(wanted.most, matches.counts[segment]) if wanted.is_single else INDEX
    step, few = -1 if wanted.is_descending else 1, found.used[_PLACES:]
    few = few[: list_marked(marks, 0, record[DOCUMENTS], few) if matches.counts[segment] <= _FEW else 0]
    entry = size - 1 if wanted.is_descending else 0
    while left > 0 and can_look_ahead(pages):
        entry = _next_match(documents, entry, step, marks, few)
        if not 0 <= entry < size:
            break
        value = lower_bound(bounds, 1, len(bounds) - 1, base + entry + 1) - 1
        low, high = min(entry, (int(bounds[value]) & INDEX) - base), (int(bounds[value + 1]) & INDEX) - base
        own, entry = documents[low:high], low - 1 if wanted.is_descending else max(high, entry + 1)
        at, length = fetch_piece(
            pages, start_of(layout, VALUE_BOUNDS), start_of(layout, VALUES), first + value
        )
        if at >= 0 and wanted.type == CONSTANT and not FALSE <= pages.u8[at] <= TRUE:
            continue
        count = len(own) if matches.counts[segment] == record[DOCUMENTS] else _count(own, marks)
        left -= count
        if pages.misses[MISSED]:
            continue
        out = found.bounds[values]
        if values + 2 > len(found.bounds) or out + 1 + length > len(found.keys):
            return False
        if len(found.numbers):
            if numbers + count >= len(found.numbers):
                return False
            for place in own:
                found.numbers[numbers & INDEX] = segment << PLACE_BITS | int(place)
                numbers += int(marks[place] != 0)
        found.keys[out], found.counts[values] = wanted.type, count
        found.bounds[values + 1] = copy_bytes(pages.u8, at, at + length, found.keys, out + 1)
        values += 1
    if pages.misses[MISSED]:
        return False
    found.used[_VALUES], found.used[_NUMBERS] = values, numbers
    return True


@inlined
def _next_match(documents: U16, entry: int, step: int, marks: U8, few: I64) -> int:
    """The first entry of a match from this one on, or one past the end. `few` is all matches, or empty."""
    while 0 <= entry < len(documents):
        group, bits = entry & -LANES, int(not len(few))
        for place in few:
            bits |= bits_equal(documents, group, place)
        beyond = min(group + LANES, len(documents)) if step > 0 else group - 1
        for at in range(entry, beyond if bits else entry, step):
            if marks[documents[at & INDEX]]:
                return at
        entry = beyond
    return entry


@inlined
def _count(documents: U16, marks: U8) -> int:
    total = 0
    for i in range(len(documents)):
        total += int(marks[documents[i]]) & YES
    return total // YES
