"""Small helpers for flat numpy arrays."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = TypeVar("Arrays", bound=tuple[Any, ...])
# Kernels are compiled for the types that their annotations name.
U8 = NDArray[np.uint8]
U16 = NDArray[np.uint16]
U32 = NDArray[np.uint32]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]


def with_room(array: Array, size: int) -> Array:
    """`array` if it has `size` items, else a longer copy padded with zeros.

    The padding costs no memory until it is written, so doubling is cheap.
    """
    if size <= len(array):
        return array
    longer = np.zeros(max(size, 2 * len(array)), array.dtype)
    longer[: len(array)] = array
    return longer


def all_with_room(arrays: Arrays, sizes: Iterable[int]) -> Arrays:
    """A named tuple of arrays, each `with_room`."""
    return type(arrays)(*map(with_room, arrays, sizes))


def offsets(sizes: Array) -> Array:
    """Where each of some back-to-back pieces starts, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def ranges(starts: Array, ends: Array) -> Array:
    """All of `range(start, end)` for each pair, joined."""
    sizes = ends - starts
    placed = offsets(sizes)
    return np.repeat(starts - placed[:-1], sizes) + np.arange(placed[-1])
