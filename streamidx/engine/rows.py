"""The forward rows as kernels see them: for each document, its terms and their counts."""

from typing import NamedTuple

from streamidx.arrays import Array
from streamidx.jit import Kernel, inlined

# A count of BIG or more is kept in a side table, so that all others fit in a byte.
BIG = 255


class Rows(NamedTuple):
    """Row r is entries `starts[r]:starts[r + 1]`. The arrays are longer than their contents."""

    starts: Array  # int64
    terms: Array  # uint32
    counts: Array  # uint8
    big_entries: Array  # int64, sorted, no spare room
    big_counts: Array  # int64
    lengths: Array  # uint32: tokens in each row
    alive: Array  # uint8


@inlined
def lower_bound(values: Array, low: int, high: int, wanted: int) -> int:
    """The first place in sorted `values[low:high]` that holds `wanted` or more."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (values[low + half - 1] < wanted)
        size -= half
    return low + (size == 1 and values[low] < wanted)


@inlined
def count_at(rows: Rows, entry: int) -> int:
    count = rows.counts[entry]
    if count < BIG:
        return count
    return rows.big_counts[lower_bound(rows.big_entries, 0, len(rows.big_entries), entry)]


@Kernel
def append_rows(
    rows: Rows, first: int, end: int, numbers: Array, counts: Array, term_ids: Array, term_df: Array
) -> None:
    """Fill in rows whose `starts` are set, from a segment's entries, and count the df of its terms."""
    base = rows.starts[first]
    for row in range(first, end):
        start, stop = rows.starts[row], rows.starts[row + 1]
        source, source_counts = numbers[start - base : stop - base], counts[start - base : stop - base]
        terms, small_counts = rows.terms[start:stop], rows.counts[start:stop]
        length = 0
        for i in range(len(source)):
            terms[i] = term_ids[source[i]]
            term_df[source[i]] += 1
            small_counts[i] = min(source_counts[i], BIG)
            length += source_counts[i]
        rows.lengths[row] = min(length, 0xFFFFFFFF)
