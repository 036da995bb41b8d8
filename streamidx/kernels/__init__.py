"""Kernels: loops over flat arrays, which run as machine code or, until that exists, as plain Python.

numba compiles each kernel once per install, and later processes load the result without importing numba.
To mean the same in both modes, a kernel:

- annotates its parameters as int, float, bool, bytes, an array type of `streamidx.arrays`, or a named
  tuple of those, and its result as None, a number or a tuple of numbers;
- only indexes, slices and measures (`len`) its arrays, and allocates nothing;
- writes to no read-only array, stores only values that fit, and masks integers that could pass 63 bits;
- calls only `math`, builtins, numpy's scalar types, primitives.py, and functions marked `@subroutine` or
  `@inlined`.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from streamidx.errors import InputError
from streamidx.kernels.dispatch import Kernel
from streamidx.kernels.fingerprint import SUBROUTINES

__all__ = ["INDEX", "bounding", "inlined", "kernel", "mode", "subroutine"]

Function = TypeVar("Function", bound=Callable[..., Any])

# `at & INDEX` is `at`, but spares compiled code its test for a negative index.
INDEX = (1 << 60) - 1

mode = os.environ.get("STREAMIDX_KERNELS") or "auto"
if mode not in ("auto", "compiled", "interpreted"):
    raise InputError(f"STREAMIDX_KERNELS must be auto, compiled or interpreted, not {mode!r}")


def kernel(function: Function) -> Function:
    """Mark a loop that Python calls, with positional arguments. Compiled, it runs without the GIL."""
    dispatcher = Kernel(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if dispatcher.native is not None and mode != "interpreted":
            result = dispatcher.native(*arguments)
            if result is not NotImplemented:
                return result
        return dispatcher.call(arguments, mode)

    vars(call)["dispatcher"] = dispatcher
    return cast(Function, call)


def subroutine(function: Function) -> Function:
    """Mark a function that kernels call."""
    SUBROUTINES[function] = {}
    return function


def inlined(function: Function) -> Function:
    """Mark a small subroutine that inner loops call."""
    SUBROUTINES[function] = {"forceinline": True}
    return function


def bounding(function: Function) -> Function:
    """Like `inlined`, for a bound with room for rounding: it may fuse a product and a sum, and has no NaN."""
    SUBROUTINES[function] = {"forceinline": True, "fastmath": {"contract": True, "nnan": True, "nsz": True}}
    return function
