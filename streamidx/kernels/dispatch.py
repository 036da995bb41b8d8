"""Decides whether a call loads machine code, waits for the compiler or is interpreted."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamidx.kernels import cache, llvm, loader
from streamidx.kernels.fingerprint import Fingerprint, toolchain
from streamidx.kernels.signature import Signature

# A job is large once interpreting has taken, or is about to take, as long as compiling would.
LARGE_JOB_SECONDS = 3.0
# Even a large job does not wait for a kernel that takes less than this in all.
_MINOR_KERNEL_SECONDS = 0.2
_SECONDS_PER_ITEM = 0.3e-6
_SAMPLES = 256

JIT_IS_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

_seconds_interpreted = 0.0
_warnings_given: set[str] = set()


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = f"{function.__module__}.{function.__name__}"
        self.native: Callable[..., Any] | None = None
        self._seconds_interpreted = 0.0
        self._can_be_native = not JIT_IS_DISABLED
        self._code: loader.MachineCode | None = None
        # Not cached_property, whose lock a fork could copy while it is held.
        self._signature: Signature | None = None
        self._fingerprint: Fingerprint | None = None

    @property
    def signature(self) -> Signature:
        self._signature = self._signature or Signature(self.function)
        return self._signature

    @property
    def fingerprint(self) -> Fingerprint:
        self._fingerprint = self._fingerprint or Fingerprint(self.function, self.signature)
        return self._fingerprint

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.fingerprint.key}{cache.SUFFIX}"

    def call(self, arguments: Sequence[Any], mode: str) -> Any:
        """The slow path: there is no machine code yet, or it has refused the arguments as they are."""
        arguments = self.signature.check(arguments)
        if mode != "interpreted":
            if self.native is None and self._can_be_native:
                self._find_native(arguments, mode)
            if self.native is not None:
                return self.native(*arguments)
        return self._interpret(arguments, is_counted=mode == "auto")

    def compile(self) -> tuple[loader.MachineCode, bool]:
        """The machine code, and whether it could be saved."""
        from streamidx.kernels.compiler import compile_kernel

        code = compile_kernel(self.fingerprint.functions, self.signature, f"kernel_{self.fingerprint.key}")
        cache.remove_stale(f"{self.name}-", ())
        return code, cache.write(self.file_name, code)

    def _find_native(self, arguments: Sequence[Any], mode: str) -> None:
        try:
            if code := cache.read(self.file_name) or self._compile_if_due(arguments, mode):
                self.native = loader.load(code, self.signature.classes)
        except Exception as error:
            # Whatever is wrong with numba or the platform, the interpreter gives the same results.
            if mode == "compiled" and not isinstance(error, ImportError | OSError):
                raise
            self._can_be_native = False
            _warn_once("streamidx cannot run machine code here, so large jobs will be slow: %s", error)

    def _compile_if_due(self, arguments: Sequence[Any], mode: str) -> loader.MachineCode | None:
        if mode == "auto" and self.name.startswith("streamidx."):
            from streamidx.kernels import background

            background.start()
        if not llvm.is_usable or (mode == "auto" and not self._is_worth_waiting(arguments)):
            return None
        with llvm.locked():
            # Another thread or process may have compiled it while this one waited.
            self._code = self._code or cache.read(self.file_name)
            if self._code is None:
                _announce_compiling()
                self._code, _ = self.compile()
            return self._code

    def _is_worth_waiting(self, arguments: Sequence[Any]) -> bool:
        expected = _SECONDS_PER_ITEM * sum(map(_items_in_use, arguments))
        return (
            _seconds_interpreted + expected > LARGE_JOB_SECONDS
            and self._seconds_interpreted + expected > _MINOR_KERNEL_SECONDS
        )

    def _interpret(self, arguments: Sequence[Any], is_counted: bool) -> Any:
        global _seconds_interpreted
        start = time.thread_time()
        result = self.function(*map(_as_python, arguments))
        if is_counted:
            seconds = time.thread_time() - start
            self._seconds_interpreted += seconds
            _seconds_interpreted += seconds
        return self.signature.cast_result(result)


def _items_in_use(value: Any) -> int:
    """Estimated from a sample. Zeros do not count: arenas, tables and outputs are mostly untouched."""
    if isinstance(value, np.ndarray) and len(value) > _SAMPLES:
        step = len(value) // _SAMPLES | 1
        return step * int(np.count_nonzero(value[step // 2 :: step]))
    if isinstance(value, tuple):
        return sum(map(_items_in_use, value))
    return len(value) if isinstance(value, bytes) else 0


def _as_python(value: Any) -> Any:
    # A memoryview yields Python numbers: faster than numpy's scalars, and they never wrap round.
    if isinstance(value, np.ndarray):
        view: Any = value.data
        # It can index only plain formats, which an unaligned array or an explicit byte order does not give.
        return view if len(view.format) == 1 else value.view(np.uint8).data.cast(value.dtype.char)
    if isinstance(value, tuple):
        return type(value)(*map(_as_python, value))
    return value


def _announce_compiling() -> None:
    advice = "set NUMBA_CACHE_DIR to a writable folder with free space to keep them"
    if folder := cache.folder():
        try:
            (folder / f"announced-{toolchain()}{cache.SUFFIX}").touch(exist_ok=False)
            advice = "this happens once per install"
        except FileExistsError:
            return
        except OSError:
            pass
    _warn_once("Compiling streamidx's kernels; %s.", advice)


def _warn_once(message: str, detail: object) -> None:
    import logging

    if message not in _warnings_given:
        _warnings_given.add(message)
        logging.getLogger("streamidx").warning(message, detail)
