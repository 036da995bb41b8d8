"""Arrays that are stored back to back, from the start of a page, each aligned to 8 bytes.

Their *layout* is a list of addresses: where the first begins, and then where each one ends.
"""

from collections.abc import Sequence

from streamidx.arrays import I64, Array
from streamidx.kernels import inlined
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
    layout, pieces = [end], []
    for array in arrays:
        padding = -array.nbytes % 8
        pieces += array.data, _PADDING[:padding]
        layout.append(end + array.nbytes)
        end += array.nbytes + padding
    return layout, b"".join(pieces)


def pages_of(layout: Layout) -> range:
    return spanned(int(layout[0]), int(layout[-1]))
