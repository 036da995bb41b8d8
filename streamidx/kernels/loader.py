"""Turns a kernel's machine code into a builtin function, with llvmlite alone."""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

_METH_FASTCALL = 0x80


class MachineCode(NamedTuple):
    entry: str
    imports: list[str]  # The C functions that it calls.
    object_file: bytes


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


# A builtin only borrows its definition, so these live as long as the process.
_definitions: dict[str, _MethodDef] = {}


def load(code: MachineCode, classes: tuple[type, ...]) -> Callable[..., Any]:
    """The builtin returns NotImplemented, having done nothing, if an argument is not as annotated."""
    if code.entry not in _definitions:
        _definitions[code.entry] = _MethodDef(code.entry.encode(), _link(code), _METH_FASTCALL)
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_builtin = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return new_builtin(ctypes.byref(_definitions[code.entry]), (*classes, _raise_pickled), None)


@cache
def processor() -> tuple[str, str, str]:
    """LLVM's names for this platform, its processor and the processor's features."""
    import llvmlite.binding as llvm

    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every platform.
        features = ""
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = processor()
    target = llvm.Target.from_triple(triple)
    # The relocation models that LLVM's run-time linker supports.
    reloc = (
        "static" if target.name.startswith("x86") else "pic" if target.name.startswith("ppc") else "default"
    )
    return target.create_target_machine(cpu, features, opt=3, reloc=reloc, codemodel="jitdefault", jit=True)


@cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    llvm.check_jit_execution()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    # Never freed: a daemon thread may be inside a kernel while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _link(code: MachineCode) -> int:
    import llvmlite.binding as llvm

    engine = _engine()
    # LLVM ends the process over a missing symbol, so look for each first.
    for name in code.imports:
        if not llvm.address_of_symbol(name):
            if name not in _numba_helpers():
                raise OSError(f"the C function {name} is missing")
            llvm.add_symbol(name, _numba_helpers()[name])
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    if address := engine.get_function_address(code.entry):
        return address
    raise OSError("LLVM could not link the machine code")


@cache
def _numba_helpers() -> dict[str, int]:
    """The C functions behind `math.frexp` and a few others, from an extension that loads without numba."""
    numba = find_spec("numba")
    spec = numba and PathFinder.find_spec("numba._helperlib", numba.submodule_search_locations)
    helpers = module_from_spec(spec).c_helpers if spec else {}
    return {f"numba_{name}": address for name, address in helpers.items()}


def _raise_pickled(pickled: bytes) -> None:
    """Called by machine code for a `raise` statement, which numba stores as a pickle."""
    import pickle

    kind, arguments, _ = pickle.loads(pickled)
    raise kind(*(arguments or ()))
