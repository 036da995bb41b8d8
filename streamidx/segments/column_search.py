"""Finding a field's values and their documents in stored columns, through the page cache."""

from streamidx.arrays import I64, U8
from streamidx.kernels import INDEX, inlined, subroutine
from streamidx.segments.cache import Pages, fetch, fetch_piece, fetch_u32
from streamidx.segments.columns import (
    DOCUMENTS,
    FIELD_BOUNDS,
    FIELD_VALUES,
    FIELDS,
    VALUE_BOUNDS,
    VALUE_DOCUMENTS,
    VALUES,
)
from streamidx.segments.layout import size_of, start_of
from streamidx.segments.strings import compare
from streamidx.store.pages import PAGE

# A binary search fetches what is left in one piece once it is this small, which saves rounds of misses.
_SMALL = 4 * PAGE


@subroutine
def _first_from(
    pages: Pages, data: int, bounds: int, low: int, high: int, keys: U8, start: int, end: int
) -> tuple[int, bool]:
    """The first of the strings `low` to `high` that is not before `keys[start:end]`, and whether it is equal.

    `data` and `bounds` are addresses. Gives -1 after a miss.
    """
    near = text = first = size = shift = -1
    while low < high:
        if near < 0 and 4 * (high - low) <= _SMALL:
            near = fetch(pages, bounds + 4 * low, 4 * (high - low + 1))
            if near < 0:
                return -1, False
            shift = (near >> 2) - low
        if near >= 0 and text < 0:
            first = int(pages.u32[shift + low & INDEX]) & INDEX
            size = int(pages.u32[shift + high & INDEX]) - first
            if size <= _SMALL:
                text = fetch(pages, data + first, size)
                if text < 0:
                    return -1, False
        middle = low + high >> 1
        if text >= 0:
            item = shift + middle & INDEX
            at = text + max(0, min(int(pages.u32[item]) - first, size))
            stop = text + min(int(pages.u32[item + 1]) - first, size)
        else:
            at, length = fetch_piece(pages, bounds, data, middle)
            if at < 0:
                return -1, False
            stop = at + length
        order = compare(pages.u8, at, stop, keys, start, end)
        if not order:
            return middle, True
        low, high = (middle + 1, high) if order < 0 else (low, middle)
    return low, False


@subroutine
def values_of(pages: Pages, layout: I64, keys: U8, start: int, end: int) -> tuple[int, int]:
    """The first value of the field `keys[start:end]` and the one after its last, or -1 after a miss."""
    # The fields, and in a small segment everything, are asked for at once.
    whole = layout[DOCUMENTS + 1] - layout[FIELDS] <= _SMALL
    size = layout[DOCUMENTS + 1 if whole else VALUES] - layout[FIELDS]
    if size <= _SMALL and fetch(pages, layout[FIELDS], size) < 0:
        return -1, 0
    names, bounds = start_of(layout, FIELDS), start_of(layout, FIELD_BOUNDS)
    count = size_of(layout, FIELD_BOUNDS) // 4 - 1
    field, is_there = _first_from(pages, names, bounds, 0, count, keys, start, end)
    if not is_there:
        return min(field, 0), 0
    at = fetch(pages, start_of(layout, FIELD_VALUES) + 4 * field, 8)
    return (int(pages.u32[at >> 2]), int(pages.u32[(at >> 2) + 1])) if at >= 0 else (-1, 0)


@subroutine
def values_between(
    pages: Pages, layout: I64, keys: U8, field_start: int, low_start: int, high_start: int, high_end: int
) -> tuple[int, int, int, int]:
    """A field's first value, its first from low on and from high on, and the one after its last.

    `keys` holds the field, low and high back to back. All four are 0 if none lies between, or after a miss.
    """
    first, last = values_of(pages, layout, keys, field_start, low_start)
    if first < 0 or first >= last:
        return 0, 0, 0, 0
    data, bounds = start_of(layout, VALUES), start_of(layout, VALUE_BOUNDS)
    low, is_there = _first_from(pages, data, bounds, first, last, keys, low_start, high_start)
    # No key lies between a key and itself followed by a zero byte, so equality takes one search.
    if (
        high_end - high_start == high_start - low_start + 1
        and not keys[high_end - 1]
        and not compare(keys, low_start, high_start, keys, high_start, high_end - 1)
    ):
        high = low + int(is_there)
    else:
        high, _ = _first_from(pages, data, bounds, first, last, keys, high_start, high_end)
    return (first, low, high, last) if 0 <= low < high else (0, 0, 0, 0)


@inlined
def count_of(pages: Pages, layout: I64, low: int, high: int) -> int:
    """How many `documents_of` gives. It means nothing after a miss."""
    bounds = start_of(layout, VALUE_DOCUMENTS)
    return fetch_u32(pages, bounds, high) - fetch_u32(pages, bounds, low)


@subroutine
def documents_of(pages: Pages, layout: I64, low: int, high: int) -> tuple[int, int]:
    """The place in `pages.u16` and the count of the documents of the values `low` to `high`, or (-1, 0).

    A document comes once for each of those values that it has.
    """
    bounds = start_of(layout, VALUE_DOCUMENTS)
    start, end = fetch_u32(pages, bounds, low), fetch_u32(pages, bounds, high)
    at = (
        fetch(pages, start_of(layout, DOCUMENTS) + 2 * start, 2 * (end - start))
        if min(start, end) >= 0
        else -1
    )
    return (at >> 1, end - start) if at >= 0 else (-1, 0)
