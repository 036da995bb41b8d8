"""Hashes of all that a kernel's machine code depends on, taken without importing numba."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numpy as np
import xxhash

from streamidx.kernels import llvm
from streamidx.kernels.signature import Parameter, Signature

# The functions that kernels may call, each with its options for numba.
SUBROUTINES: dict[Callable[..., Any], dict[str, Any]] = {}

_NUMBA_SETTINGS = ("NUMBA_BOUNDSCHECK", "NUMBA_OPT", "NUMBA_LOOP_VECTORIZE", "NUMBA_CPU_NAME")


class Fingerprint:
    """`key` covers a kernel's types and code, and the subroutines and constants that it reaches.

    Line numbers and paths are left out, so that editing one kernel leaves its neighbours compiled.
    """

    def __init__(self, function: Callable[..., Any], signature: Signature) -> None:
        self.functions: list[Callable[..., Any]] = []
        types = [*map(_layout, signature.parameters), signature.result]
        self.key = _hash([toolchain(), types, self._function(function)])

    def _function(self, function: Callable[..., Any]) -> Any:
        if function in self.functions:
            return self.functions.index(function)
        self.functions.append(function)
        cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
        names = _names(function.__code__)
        return (
            SUBROUTINES.get(function),
            self._value((function.__code__, function.__defaults__, cells), names),
            self._members(function.__globals__, names),
        )

    def _members(self, namespace: Any, names: tuple[str, ...]) -> Any:
        # Bytecode lists the names of globals and of attributes together, so this may cover a few too many.
        return [
            (name, self._value(namespace[name], tuple(other for other in names if other != name)))
            for name in names
            if name in namespace
        ]

    def _value(self, value: Any, names: tuple[str, ...]) -> Any:
        if isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype | None):
            return value
        if isinstance(value, tuple):
            return getattr(value, "_fields", ()), [self._value(item, names) for item in value]
        if isinstance(value, CodeType):
            arguments = value.co_varnames[: value.co_argcount]
            return value.co_code, value.co_names, arguments, self._value(value.co_consts, ())
        if isinstance(value, FunctionType) and value in SUBROUTINES:
            return self._function(value)
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, xxhash.xxh3_128_digest(value.tobytes())
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        if isinstance(value, type) and hasattr(value, "_field_defaults"):
            return vars(value).get("_fields"), self._value(tuple(value._field_defaults.values()), ())
        if isinstance(value, type | ModuleType) and not _is_library(value):
            return self._members(vars(value), names)
        return getattr(value, "__name__", type(value).__name__)


@cache
def toolchain() -> str:
    """A hash of what all kernels share: the processor, the libraries and this package's code generator."""
    numba = find_spec("numba")
    if numba is None or numba.origin is None:
        raise ModuleNotFoundError("No module named 'numba'")
    # numba's version is in this file; importlib.metadata is slow to import.
    sources = [Path(numba.origin).with_name("_version.py")]
    generators = "compiler.py", "intrinsics.py", "wrapper.py", "signature.py", "llvm.py"
    sources += map(Path(__file__).with_name, generators)
    return _hash(
        [
            (sys.version, EXTENSION_SUFFIXES[0], np.__version__, llvmlite.__version__),
            _processor(),
            [os.environ.get(name) for name in _NUMBA_SETTINGS],
            [xxhash.xxh3_128_digest(source.read_bytes()) for source in sources],
        ]
    )


def _processor() -> Any:
    """Linux describes an x86 processor without the cost of loading LLVM."""
    with suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        first = {line.partition(b":")[0].strip(): line for line in takewhile(bytes.strip, file)}
        if b"flags" in first:
            return [first.get(name) for name in (b"vendor_id", b"cpu family", b"model", b"flags")]
    return llvm.processor()


def _hash(parts: list[Any]) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(parts).encode())


def _layout(parameter: Parameter) -> Any:
    kind = parameter.dtype.str if parameter.dtype is not None else parameter.kind.__qualname__
    return parameter.name, kind, [*map(_layout, parameter.fields)]


def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for value in code.co_consts if isinstance(value, CodeType) for name in _names(value))
    return (*code.co_names, *inner)


def _is_library(value: type | ModuleType) -> bool:
    """Whether a version in `toolchain` already stands for the value's members."""
    package = (value.__module__ if isinstance(value, type) else value.__name__).partition(".")[0]
    return package == "numpy" or package in sys.stdlib_module_names
