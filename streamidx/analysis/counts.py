"""Term counts of a batch of texts, in flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamidx.arrays import I64, U8, Array, offsets, ranges

# In a token stream each token is followed by TOKEN_END and each text by TEXT_END. UTF-8 uses neither byte.
TOKEN_END = 0xFF
TEXT_END = 0xFE
# The first byte of a token that is kept for phrases alone. No term begins with it, or with 0x02.
NOT_A_TERM = 0x01
# What comes before a word as it was spelt, where a stem or a synonym stands for it.
SPELLING = chr(NOT_A_TERM) + "\x03"


class Terms(NamedTuple):
    """A list of strings: number i is the UTF-8 in `data[starts[i]:ends[i]]`."""

    data: U8
    starts: I64
    ends: I64

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Terms":
        encoded = [string.encode(errors="surrogatepass") for string in strings]
        bounds = offsets(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        return cls(np.frombuffer(bytearray().join(encoded), np.uint8), bounds[:-1], bounds[1:])

    @property
    def size(self) -> int:
        return len(self.starts)

    def take(self, numbers: Array) -> "Terms":
        return Terms(self.data, self.starts[numbers], self.ends[numbers])

    def strings(self) -> list[str]:
        data = self.data.data
        return [
            str(data[a:b], "utf-8") for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        ]


class Counts(NamedTuple):
    """A sparse matrix with its own vocabulary. Row r is entries `starts[r]:starts[r + 1]`, in any order."""

    terms: Terms  # distinct, and each in some row
    starts: I64
    numbers: Array  # unsigned: which of `terms`; distinct within a row
    counts: Array  # unsigned, at least 1

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    def df(self) -> Array:
        return np.bincount(self.numbers, minlength=self.terms.size)

    def take(self, rows: Array) -> "Counts":
        """These rows, with only the terms that they use."""
        starts, ends = self.starts[rows], self.starts[rows + 1]
        entries = ranges(starts, ends)
        numbers = self.numbers[entries]
        used = np.zeros(self.terms.size, bool)
        used[numbers] = True
        kept = np.flatnonzero(used)
        renumbered = np.empty(self.terms.size, np.uint32)
        renumbered[kept] = np.arange(len(kept))
        return Counts(
            self.terms.take(kept), offsets(ends - starts), renumbered[numbers], self.counts[entries]
        )
