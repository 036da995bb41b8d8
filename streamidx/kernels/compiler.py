"""Compiles a kernel with numba, into an object file that runs without it."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba.core.codegen import CPUCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from streamidx.kernels.fingerprint import SUBROUTINES
from streamidx.kernels.intrinsics import BODIES
from streamidx.kernels.llvm import target_machine
from streamidx.kernels.loader import MachineCode
from streamidx.kernels.signature import Signature
from streamidx.kernels.wrapper import Wrapper, numba_signature


class _Library(CPUCodeLibrary):
    """Only gathers IR. numba would optimise and emit each subroutine, and again inside each caller."""

    def _optimize_final_module(self) -> None: ...

    def _finalize_specific(self) -> None: ...

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Codegen(JITCPUCodegen):
    _library_class: Any = _Library

    def __init__(self) -> None:
        super().__init__("kernels")
        # So that a numba that still asks for machine code raises an error, and gets no null address.
        self._unused_engine = vars(self).pop("_engine")

    def _add_module(self, module: Any) -> None: ...

    def set_env(self, name: str, environment: Any) -> None: ...


class _Pipeline(Compiler):
    codegen = _Codegen()

    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, self.codegen.create_library("kernel"), *rest)


# No reference counts (kernels do not allocate) and no division checks: both keep loops from vectorising.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "pipeline_class": _Pipeline,
}

# numba's own helpers still count references, but a kernel's arrays have no owner to destroy.
_NO_DESTRUCTOR = "define void @NRT_MemInfo_call_dtor(i8* %owner) { ret void }"

_registered: set[Callable[..., Any]] = set()


def compile_kernel(functions: Sequence[Callable[..., Any]], signature: Signature, entry: str) -> MachineCode:
    """`functions` are the kernel and then its subroutines."""
    kernel, *subroutines = functions
    with global_compiler_lock:
        for function in set(subroutines) - _registered:
            _register(function)
            _registered.add(function)
        dispatcher = numba.njit(numba_signature(signature), **_OPTIONS)(_with_signed_int(kernel))
        (compiled,) = dispatcher.overloads.values()
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{signature.name}() uses a global array of over 1 MB: pass it as an argument")
        module = binding.parse_assembly(str(Wrapper(entry, signature, compiled).module))
        for source in (compiled.library.get_llvm_str(), _NO_DESTRUCTOR):
            module.link_in(binding.parse_assembly(source))
        module.verify()
        machine = target_machine()
        _keep_only(entry, module, machine)
        imports = [s.name for s in _symbols(module) if s.is_declaration and not s.name.startswith("llvm.")]
        if any(name.startswith("NRT_") for name in imports):
            raise TypeError(f"{signature.name}() allocates memory, which a kernel may not")
        return MachineCode(entry, imports, machine.emit_object(module))


def _register(function: Callable[..., Any]) -> None:
    body = BODIES.get(function) or _with_signed_int(function)
    options: Any = _OPTIONS | SUBROUTINES[function]
    overload(function, jit_options=options, strict=False)(lambda *_, **__: body)


def _with_signed_int(function: Any) -> Callable[..., Any]:
    """numba's own `int` leaves an unsigned item unsigned, so that differences wrap round or become floats."""
    names = function.__globals__ | {"int": np.int64}
    return FunctionType(
        function.__code__, names, function.__name__, function.__defaults__, function.__closure__
    )


def _keep_only(entry: str, module: Any, machine: Any) -> None:
    """Hide every other symbol, so that kernels cannot clash, and optimise what is left as a whole."""
    for symbol in _symbols(module):
        if not symbol.is_declaration and symbol.name != entry and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = True
    builder = binding.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)


def _symbols(module: Any) -> list[Any]:
    return [*module.functions, *module.global_variables]
