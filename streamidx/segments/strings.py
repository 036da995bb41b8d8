"""Comparing, sorting and gathering byte strings in kernels. UTF-8 in byte order is in code point order."""

import numpy as np

from streamidx.analysis.characters import copy_bytes
from streamidx.analysis.counts import Terms
from streamidx.arrays import I64, U8, U32
from streamidx.kernels import INDEX, inlined, kernel, subroutine

_KEY_BYTES = 7


@inlined
def compare(one: U8, start: int, end: int, other: U8, other_start: int, other_end: int) -> int:
    """Negative, 0 or positive, as `one[start:end]` comes before, equals or follows the other string."""
    for i in range(min(end - start, other_end - other_start)):
        # Compiled, int() leaves an unsigned item unsigned. A mask makes it signed.
        difference = (int(one[start + i & INDEX]) & 0xFF) - int(other[other_start + i & INDEX])
        if difference:
            return difference
    return (end - start) - (other_end - other_start)


def sorted_order(strings: Terms) -> I64:
    """The strings' numbers in their sorted order. It takes little time where long runs are sorted already."""
    size = strings.size
    room = np.empty(5 * size + 2, np.int64)
    at = _merge_sort(strings, room[: 4 * size], room[4 * size :])
    return room[at + 1 : at + 2 * size : 2].copy()


def joined(strings: Terms, separator: int) -> tuple[U8, U32]:
    """The strings back to back, each followed by a separator, and the bounds of those pieces."""
    bounds = np.empty(strings.size + 1, np.uint32)
    data = np.empty(_measure(strings, bounds), np.uint8)
    _join(strings, separator, data)
    return data, bounds


def bounds_of(data: U8, separator: int, count: int) -> U32:
    """The bounds of `count` strings that are each followed by a separator."""
    bounds = np.zeros(count + 1, np.uint32)
    _find_bounds(data, separator, bounds)
    return bounds


def split(data: U8, bounds: U32) -> Terms:
    """What `joined` was given."""
    wide = bounds.astype(np.int64)
    return Terms(data, wide[:-1], wide[1:] - 1)


@inlined
def are_bounds(bounds: U32, pieces: int, size: int) -> bool:
    """Whether they cut `size` items into this many pieces."""
    if len(bounds) != pieces + 1 or pieces < 0:
        return False
    is_falling = False
    for i in range(pieces):
        is_falling |= bounds[i] > bounds[i + 1]
    return not is_falling and bounds[0] == 0 and bounds[pieces] == size


@kernel
def _measure(strings: Terms, bounds: U32) -> int:
    size = bounds[0] = 0
    for i in range(len(strings.starts)):
        size = bounds[i + 1] = size + strings.ends[i] - strings.starts[i] + 1
    return size


@kernel
def _join(strings: Terms, separator: int, data: U8) -> None:
    size = 0
    for i in range(len(strings.starts)):
        size = copy_bytes(strings.data, strings.starts[i], strings.ends[i], data, size) + 1
        data[size - 1] = separator


@kernel
def _find_bounds(data: U8, separator: int, bounds: U32) -> None:
    piece = 1
    for at in range(len(data)):
        bounds[min(piece, len(bounds) - 1)] = at + 1
        piece += int(data[at] == separator)


@inlined
def _follows(strings: Terms, pairs: I64, one: int, other: int) -> bool:
    key, other_key = pairs[one & INDEX], pairs[other & INDEX]
    if key != other_key:
        return key > other_key
    data, starts, ends = strings
    a, b = pairs[one + 1], pairs[other + 1]
    return compare(data, starts[a], ends[a], data, starts[b], ends[b]) > 0


@kernel
def _merge_sort(strings: Terms, pairs: I64, runs: I64) -> int:
    return merge_sort(strings, pairs, runs)


@subroutine
def merge_sort(strings: Terms, pairs: I64, runs: I64) -> int:
    """A natural merge sort of (first bytes, number) between the two halves of `pairs`.

    Returns the start of the half that holds the result.
    """
    half, count = len(pairs) // 2, 0
    for i in range(half // 2):
        key, start = 0, strings.starts[i]
        for at in range(start, start + _KEY_BYTES):
            key = key << 8 | (int(strings.data[at & INDEX]) if at < strings.ends[i] else 0)
        pairs[2 * i], pairs[2 * i + 1] = key, i
        if not i or _follows(strings, pairs, 2 * i - 2, 2 * i):
            runs[count] = 2 * i
            count += 1
    source, target = 0, half
    while count > 1:
        runs[count] = runs[count + 1] = half
        for run in range(0, count, 2):
            left, middle, end = source + runs[run], source + runs[run + 1], source + runs[run + 2]
            right, out = middle, target + runs[run]
            runs[run // 2] = runs[run]
            while left < middle or right < end:
                from_right = int(right < end and (left == middle or _follows(strings, pairs, left, right)))
                taken = left + from_right * (right - left) & INDEX
                pairs[out & INDEX], pairs[(out & INDEX) + 1] = pairs[taken], pairs[taken + 1]
                left, right, out = left + 2 - 2 * from_right, right + 2 * from_right, out + 2
        source, target, count = target, source, (count + 1) // 2
    return source
