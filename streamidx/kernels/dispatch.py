"""Decides whether a call loads machine code, waits for the compiler or is interpreted."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from streamidx.kernels import cache, loader
from streamidx.kernels.fingerprint import Fingerprint, toolchain
from streamidx.kernels.signature import Signature

# A job is large once interpreting has taken, or is about to take, as long as compiling would.
LARGE_JOB_SECONDS = 3.0
# Even a large job does not wait for a kernel that takes less than this in all.
_MINOR_KERNEL_SECONDS = 0.2
_SECONDS_PER_ITEM = 0.3e-6
_SAMPLES = 256

can_run_native = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
_seconds_interpreted = 0.0
_has_announced = False
# Two locks, so that a thread which only loads does not wait for one that compiles.
_compiling = threading.RLock()
_loading = threading.RLock()


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = f"{function.__module__}.{function.__name__}"
        self.native: Callable[..., Any] | None = None
        self._seconds_interpreted = 0.0

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.function)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.function, self.signature)

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.fingerprint.key}{cache.SUFFIX}"

    def call(self, arguments: Sequence[Any], mode: str) -> Any:
        """The slow path: there is no machine code yet, or it has refused the arguments as they are."""
        with _loading:
            arguments = self.signature.check(arguments)
        if mode != "interpreted":
            if self.native is None and can_run_native:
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
        global can_run_native
        try:
            with _loading:
                code = cache.read(self.file_name)
            if code is None and mode == "auto":
                if self.name.startswith("streamidx."):
                    from streamidx.kernels import background

                    background.start()
                if not self._is_worth_waiting(arguments):
                    return
            if code is None:
                with _compiling:
                    if self.native is not None:
                        return
                    _announce_compiling()
                    self._load(self.compile()[0])
            else:
                self._load(code)
        except (ImportError, OSError) as error:
            can_run_native = False
            _warn(f"streamidx cannot run machine code here, so large jobs will be slow: {error}")

    def _load(self, code: loader.MachineCode) -> None:
        with _loading:
            self.native = loader.load(code, self.signature.classes)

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
    global _has_announced
    if _has_announced:
        return
    _has_announced = True
    if folder := cache.folder():
        try:
            (folder / f"announced-{toolchain()}{cache.SUFFIX}").touch(exist_ok=False)
        except FileExistsError:
            return
        except OSError:
            folder = None
    advice = (
        "this happens once per install" if folder else "set NUMBA_CACHE_DIR to a writable folder to keep them"
    )
    _warn(f"Compiling streamidx's kernels; {advice}.")


def _warn(message: str) -> None:
    import logging

    logging.getLogger("streamidx").warning(message)


_held_for_fork: list[Any] = []


def _before_fork() -> None:
    """Let other threads finish compiling and loading, or the child would wait for ever for their locks."""
    _compiling.acquire()
    _held_for_fork.append(_compiling)
    numbas = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    for lock in filter(None, (numbas, _loading)):
        lock.acquire()
        _held_for_fork.append(lock)


def _after_fork() -> None:
    held = _held_for_fork[::-1]
    _held_for_fork.clear()
    for lock in held:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
