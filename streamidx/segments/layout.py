"""Arrays that are stored back to back, from the start of a page, each aligned to 8 bytes.

Their *layout* is a list of addresses: where the first begins, and then where each one ends.
"""

import sqlite3
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamidx.arrays import I64, U8, Array
from streamidx.errors import damaged
from streamidx.kernels import inlined
from streamidx.store import pages
from streamidx.store.pages import PAGE, spanned

Layout = Sequence[int]
_PADDING = bytes(8)


@inlined
def start_of(layout: I64, array: int) -> int:
    return layout[array] + 7 & -8


@inlined
def size_of(layout: I64, array: int) -> int:
    """In bytes."""
    return layout[array + 1] - start_of(layout, array)


def pack(arrays: Sequence[Array], page: int) -> tuple[list[int], bytes]:
    """The layout and the bytes of contiguous arrays that are to be stored from a page on."""
    end = page * PAGE
    layout, pieces = [end], list[Any]()
    for array in arrays:
        padding = -array.nbytes % 8
        pieces += array, _PADDING[:padding]
        layout.append(end + array.nbytes)
        end += array.nbytes + padding
    return layout, b"".join(pieces)


def read(connection: sqlite3.Connection, start: int, end: int) -> U8:
    """The bytes between two addresses, straight from the file."""
    numbers = spanned(start, end)
    data = b"".join(pages.read(connection, numbers)) if numbers else b""
    if numbers and len(data) < end - numbers.start * PAGE:
        raise damaged(f"page {numbers[-1]} is too short")
    return np.frombuffer(data, np.uint8)[start % PAGE :][: max(end - start, 0)]


def unpack(data: U8, layout: Layout, types: Sequence[type]) -> list[Array]:
    """The arrays in some bytes that begin where the first does."""
    base = layout[0] + 7 & -8
    try:
        return [
            data[(start + 7 & -8) - base : end - base].view(dtype)
            for start, end, dtype in zip(layout, layout[1:], types, strict=False)
        ]
    except ValueError:
        raise damaged(f"the arrays on page {base // PAGE} are malformed") from None
