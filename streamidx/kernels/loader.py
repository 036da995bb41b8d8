"""Turns a kernel's machine code into a builtin function, without numba."""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

from streamidx.kernels import elf, llvm

_METH_FASTCALL = 0x80


class MachineCode(NamedTuple):
    entry: str
    imports: list[str]  # The C symbols that it refers to.
    object_file: bytes


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def load(code: MachineCode, classes: tuple[type, ...]) -> Callable[..., Any]:
    """The builtin returns NotImplemented, having done nothing, if an argument is not as annotated."""
    entry, imports, file = code
    helpers = {name: _numba_helper(name) for name in imports if name.startswith("numba_")}
    address = elf.link(file, entry, helpers) or llvm.link(file, entry, imports, helpers)
    definition = _MethodDef(entry.encode(), address, _METH_FASTCALL)
    # Never freed: the builtin only borrows its definition, and reads it until its own last moment.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_builtin = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return new_builtin(ctypes.byref(definition), (*classes, _raise_pickled), None)


@cache
def _numba_helper(name: str) -> int:
    """A C function behind `math.frexp` or the like, from an extension that loads without numba."""
    numba = find_spec("numba")
    spec = numba and PathFinder.find_spec("numba._helperlib", numba.submodule_search_locations)
    if spec and (address := module_from_spec(spec).c_helpers.get(name.removeprefix("numba_"))):
        return address
    raise OSError(f"the C function {name} is missing")


def _raise_pickled(pickled: bytes) -> None:
    """Called by machine code for a `raise` statement, which numba stores as a pickle."""
    import pickle

    kind, arguments, _ = pickle.loads(pickled)
    raise kind(*(arguments or ()))
