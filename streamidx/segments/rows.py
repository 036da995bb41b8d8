"""Forward rows: each document's tokens in order, as term ids. They give its counts and its positions.

A token takes one to four bytes, little-endian: its id << 2 | the number of bytes less one.
"""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import I32, I64, U8, U16, U32, Array, offsets, ranges
from streamidx.kernels import INDEX, inlined, kernel

MOST_TERMS = 1 << 30
# Lengths serve BM25. A text that is longer is measured again from its row, and a field counts as this long.
LONGEST = 0xFFFF
# `read_token` reads four bytes, whatever the token's size.
SPARE = 3


class Rows(NamedTuple):
    """Row r is `data[bounds[r]:bounds[r + 1]]`. `data` has SPARE more bytes."""

    data: U8
    bounds: U32


class Entries(NamedTuple):
    """Rows as a sparse matrix: the i-th has distinct `terms[starts[i]:starts[i + 1]]`, and their `counts`."""

    starts: I64
    terms: U32
    counts: U32

    def take(self, rows: I64) -> "Entries":
        starts, ends = self.starts[rows], self.starts[rows + 1]
        chosen = ranges(starts, ends)
        return Entries(offsets(ends - starts), self.terms[chosen], self.counts[chosen])

    def where(self, kept: Array) -> "Entries":
        """The same rows, with just the entries that are set in `kept`."""
        return Entries(offsets(kept)[self.starts], self.terms[kept], self.counts[kept])


def concatenated(parts: list[Entries]) -> Entries:
    if len(parts) == 1:
        return parts[0]
    none = np.zeros(0, np.uint32)
    return Entries(
        offsets(np.concatenate([none, *(np.diff(part.starts) for part in parts)])),
        np.concatenate([none, *(part.terms for part in parts)]),
        np.concatenate([none, *(part.counts for part in parts)]),
    )


@inlined
def encoded(term: int) -> tuple[int, int]:
    """A token's bytes as one number, and how many they are."""
    more = int(term >= 1 << 6) + int(term >= 1 << 14) + int(term >= 1 << 22)
    return term << 2 | more, more + 1


@inlined
def read_token(data: U8, at: int) -> tuple[int, int]:
    """The id of the token at `at`, and where the next one is."""
    at &= INDEX
    word = int(data[at]) | int(data[at + 1]) << 8 | int(data[at + 2]) << 16 | int(data[at + 3]) << 24
    more = word & 3
    return (word & (0x100 << 8 * more) - 1) >> 2, at + more + 1


@inlined
def tally_row(data: U8, start: int, end: int, tally: U32, distinct: U32, size: int) -> int:
    """Count a row's tokens into `tally`, by id, and append its ids to `distinct[:size]`. Gives the new size.

    The caller clears those places of `tally` again.
    """
    last = len(tally) - 1
    while start < end:
        term, start = read_token(data, start)
        term = min(term, last) & INDEX
        distinct[size & INDEX] = term
        size += tally[term] == 0
        tally[term] += 1
    return size


def encode(
    tokens: U32, documents: int, ids: I64, sections: I32, shape: tuple[int, int]
) -> tuple[Rows, U16, list[int]]:
    """Rows from numbered tokens (each number + 1, and 0 after each document).

    `ids` and `sections` are by number; a section is 0 for the text, a field's number, or -1 for no term.
    Also gives the lengths, in a flat `shape` of sections by padded documents, and each section's total.
    """
    width, stride = shape
    data, bounds = np.empty(4 * len(tokens) + SPARE, np.uint8), np.empty(documents + 1, np.uint32)
    lengths, counts = np.zeros(width * stride, np.uint16), np.zeros(2 * width + 1, np.int64)
    size = _encode(tokens, ids, sections, Rows(data, bounds), lengths, counts[width:], counts[:width])
    return Rows(data[: size + SPARE], bounds), lengths, counts[:width].tolist()


def decode(rows: Rows, tally: U32) -> Entries:
    """`tally` is all zero, with a place for every id."""
    room = len(rows.data) + 1
    entries = Entries(
        np.empty(len(rows.bounds), np.int64), np.empty(room, np.uint32), np.empty(room, np.uint32)
    )
    size = _decode(rows, tally, entries)
    return Entries(entries.starts, entries.terms[:size], entries.counts[:size])


def tokens(rows: Rows) -> I64:
    """The ids of all the rows' tokens, in order."""
    ids = np.empty(len(rows.data), np.int64)
    return ids[: _read_tokens(rows.data, ids)]


@kernel
def _read_tokens(data: U8, ids: I64) -> int:
    at = size = 0
    while at < len(data) - SPARE:
        ids[size], at = read_token(data, at)
        size += 1
    return size


@kernel
def _encode(tokens: U32, ids: I64, sections: I32, rows: Rows, lengths: U16, counts: I64, totals: I64) -> int:
    """`counts` are of the current row's tokens, by section + 1."""
    data, size, row, stride = rows.data, 0, 0, len(lengths) // len(totals)
    rows.bounds[0] = 0
    for number in tokens:
        if number:
            (word, length), at = encoded(ids[number - 1 & INDEX]), size & INDEX
            data[at], data[at + 1] = word & 0xFF, word >> 8 & 0xFF
            data[at + 2], data[at + 3] = word >> 16 & 0xFF, word >> 24 & 0xFF
            size += length
            counts[sections[number - 1 & INDEX] + 1 & INDEX] += 1
        else:
            for section in range(len(totals)):
                count, counts[section + 1] = counts[section + 1], 0
                lengths[section * stride + row] = min(count, LONGEST)
                totals[section] += min(count, LONGEST) if section else count
            row += 1
            rows.bounds[row] = size
    data[size] = data[size + 1] = data[size + 2] = 0
    return size


@kernel
def _decode(rows: Rows, tally: U32, entries: Entries) -> int:
    size = start = entries.starts[0] = 0
    for row in range(len(rows.bounds) - 1):
        end = max(start, min(int(rows.bounds[row + 1]), len(rows.data) - SPARE))
        first, size = size, tally_row(rows.data, start, end, tally, entries.terms, size)
        for entry in range(first, size):
            term = entries.terms[entry & INDEX]
            entries.counts[entry & INDEX], tally[term] = tally[term], 0
        entries.starts[row + 1], start = size, end
    return size
