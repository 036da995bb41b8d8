"""LLVM's view of this processor, and its linker. Imported cheaply; LLVM itself loads on first use."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# The relocation models that LLVM's run-time linker needs, by the start of the target's name.
_RELOCATION_MODELS = {"x86": "static", "ppc": "pic"}

_lock = threading.RLock()
# False in a child forked while another thread was in numba or LLVM, whose locks it would await for ever.
is_usable = True


@contextmanager
def locked() -> Iterator[Any]:
    """Gives `llvmlite.binding`, to one thread at a time."""
    if not is_usable:
        raise OSError("this process was forked while another thread was compiling")
    with _lock:
        import llvmlite.binding

        yield llvmlite.binding


@cache
def processor() -> tuple[str, str, str]:
    """The names of this platform, its processor and the processor's features."""
    with locked() as binding:
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every platform.
            features = ""
        return binding.get_process_triple(), binding.get_host_cpu_name(), features


def target_machine() -> Any:
    triple, cpu, features = processor()
    with locked() as binding:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(triple)
        reloc = _RELOCATION_MODELS.get(target.name[:3], "default")
        return target.create_target_machine(
            cpu, features, opt=3, reloc=reloc, codemodel="jitdefault", jit=True
        )


def link(file: bytes, entry: str, imports: list[str], helpers: dict[str, int]) -> int:
    """The address of `entry`. `imports` are looked up in `helpers`, then in the process."""
    with locked() as binding:
        engine = _engine(binding)
        if address := engine.get_function_address(entry):
            return address
        for name, address in helpers.items():
            binding.add_symbol(name, address)
        # LLVM ends the process over a missing symbol, so look for each first.
        if missing := [name for name in imports if not binding.address_of_symbol(name)]:
            raise OSError(f"the C function {missing[0]} is missing")
        engine.add_object_file(binding.ObjectFileRef.from_data(file))
        engine.finalize_object()
        if address := engine.get_function_address(entry):
            return address
    raise OSError("LLVM could not link the machine code")


@cache
def _engine(binding: Any) -> Any:
    binding.check_jit_execution()
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    # Never freed: a daemon thread may be inside a kernel while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _check_after_fork() -> None:
    # Making the fork wait for these locks instead could deadlock with other modules' fork handlers.
    global is_usable
    numbas = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for lock in (_lock, getattr(numbas, "_lock", _lock)):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            is_usable = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_check_after_fork)
