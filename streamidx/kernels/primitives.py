"""What a processor does in an instruction or two, and no compiler finds in a loop. See intrinsics.py."""

from collections.abc import Callable
from typing import Any, TypeVar

from streamidx.arrays import Array
from streamidx.kernels.fingerprint import SUBROUTINES

Function = TypeVar("Function", bound=Callable[..., Any])

# The items that one comparison takes. Compiled, it reads them all, even past the array's end.
LANES = 32


def _primitive(function: Function) -> Function:
    SUBROUTINES[function] = {"forceinline": True}
    return function


@_primitive
def bits_above(values: Array, at: int, limit: float) -> int:
    """Bit i is set if `values[at + i] > limit`. The limit must fit the items' type."""
    return sum(1 << i for i, value in enumerate(values[at : at + LANES]) if value > limit)


@_primitive
def bits_equal(values: Array, at: int, wanted: float) -> int:
    return sum(1 << i for i, value in enumerate(values[at : at + LANES]) if value == wanted)


@_primitive
def lowest_bit(bits: int) -> int:
    """Its place. One must be set."""
    return (bits & -bits).bit_length() - 1


@_primitive
def prefetch(values: Array, at: int) -> None:
    """Start to bring an item from memory, without waiting for it. Any place will do."""
