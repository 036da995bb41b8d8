"""The ids of a replica's rows, as one run of bytes: a string object each would take five times the memory."""

import numpy as np

from streamidx.arrays import Array, with_room
from streamidx.jit import Kernel

# Fewer ids than this are quicker to slice out one by one.
_MANY = 32


class Ids:
    def __init__(self) -> None:
        self._count = 0
        self._text = bytearray()
        self._starts = np.zeros(1, np.int64)

    def extend(self, joined: bytes) -> None:
        """Add ids, each followed by NUL."""
        ends = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0) + (len(self._text) + 1)
        self._starts = with_room(self._starts, self._count + len(ends) + 1)
        self._starts[self._count + 1 : self._count + len(ends) + 1] = ends
        self._text += joined
        self._count += len(ends)

    def __call__(self, rows: Array) -> list[str]:
        if len(rows) < _MANY:
            text, at = self._text, self._starts.data
            return [text[at[row] : at[row + 1] - 1].decode() for row in rows.tolist()]
        starts, ends = self._starts[rows], self._starts[rows + 1]
        out = np.empty((ends - starts).sum(), np.uint8)
        _gather(len(out), self._text, starts, ends, out)
        return str(out.data[:-1], "utf-8").split("\0")


@Kernel
def _gather(text: bytearray, starts: Array, ends: Array, out: Array) -> None:
    size = 0
    for i in range(len(starts)):
        for at in range(starts[i], ends[i]):
            out[size] = text[at]
            size += 1
