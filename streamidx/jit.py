"""The one switch between running a kernel as plain Python and running it compiled by numba.

Loading numba takes a good part of a second and compiling takes several, so a process interprets its
kernels until the work done and in sight would pay for that. To mean the same in both modes, a kernel:

- takes numbers, bytes, one-dimensional contiguous arrays, and named tuples of those;
- only indexes, slices and measures (`len`) its arrays, and allocates nothing;
- stores only values that fit the array's type, and masks integers that could pass 63 bits;
- calls only `math`, builtins, and functions marked `@subroutine`.

STREAMIDX_KERNELS=compiled or =interpreted fixes the mode.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash

from streamidx.kernels.fingerprint import SUBROUTINES

Function = TypeVar("Function", bound=Callable[..., Any])

# A step is one turn of an interpreted inner loop, about 0.15 microseconds.
STEPS_TO_LOAD = 2_000_000
STEPS_TO_COMPILE = 25_000_000

# `at & INDEX` is `at`, but spares compiled code its test for a negative index.
INDEX = (1 << 60) - 1

# No reference counts (kernels do not allocate) and no division checks: both keep loops from vectorising.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

mode = os.environ.get("STREAMIDX_KERNELS", "auto")
_steps_interpreted = 0
_steps_expected = 0
_numba_loaded = False
_announced = False
_subroutines = SUBROUTINES
_registered: set[Callable[..., Any]] = set()
_lock = threading.RLock()


def subroutine(function: Function) -> Function:
    """Mark a function that kernels call."""
    _subroutines[function] = {}
    return function


def inlined(function: Function) -> Function:
    """Mark a small subroutine that inner loops call."""
    _subroutines[function] = {"forceinline": True}
    return function


def expect(steps: int) -> None:
    """Announce a job of many kernel calls, so that none is interpreted if the whole pays for numba."""
    global _steps_expected
    _steps_expected = max(_steps_expected, _steps_interpreted + steps)


class Kernel:
    """A loop over flat arrays. Call it as `kernel(steps, *arguments)`, with a rough count of its steps.

    Compiled, it releases the GIL.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None
        self._signatures = 0

    def __call__(self, steps: int, *arguments: Any) -> Any:
        if self._compiled is None or mode == "interpreted":
            if not self._pays(steps):
                return self._function(*map(_as_python, arguments))
            self._load()
        try:
            result = self._compiled(*arguments)
        except OSError:
            # Kernels do no I/O: numba has compiled this one, and found no room to save it.
            result = self._compiled(*arguments)
        if len(self._compiled.overloads) != self._signatures:
            self._signatures = len(self._compiled.overloads)
            self._cache.seal()
        return result

    def _pays(self, steps: int) -> bool:
        global _steps_interpreted
        if mode != "auto":
            return mode == "compiled"
        total = max(_steps_interpreted + steps, _steps_expected)
        # A process that has loaded numba is doing real work, and should not crawl through part of it.
        if total > (STEPS_TO_LOAD if _numba_loaded else STEPS_TO_COMPILE):
            return True
        if (_numba_loaded or total > STEPS_TO_LOAD) and self._cache.was_whole:
            return True
        _steps_interpreted += steps
        return False

    @cached_property
    def _cache(self) -> "_Cache":
        return _Cache(self._function)

    def _load(self) -> None:
        global _numba_loaded
        with _lock:
            if self._compiled is not None:
                return
            if not self._cache.was_whole:
                _announce_compiling()
                self._cache.clear()
            import numba
            from numba.extending import register_jitable

            for callee in set(_callees(self._function)) - _registered:
                register_jitable(**_OPTIONS, **_subroutines[callee])(callee)
                _registered.add(callee)
            # numba reads this setting once, while decorating; the user's own kernels keep theirs.
            config: Any = numba.config
            folder, users_folder = self._cache.folder, config.CACHE_DIR
            config.CACHE_DIR = str(folder or "")
            try:
                self._compiled = numba.njit(nogil=True, cache=bool(folder), **_OPTIONS)(self._function)
            finally:
                config.CACHE_DIR = users_folder
            _numba_loaded = True


class FixedKernel(Kernel):
    """A kernel whose one caller always passes the same types, so that numba need not work them out."""

    _entry_point: Any = None

    def __call__(self, steps: int, *arguments: Any) -> Any:
        if self._entry_point is not None and mode != "interpreted":
            return self._entry_point(*arguments)
        result = super().__call__(steps, *arguments)
        if self._signatures:
            self._entry_point = self._compiled.get_overload(self._compiled.signatures[0])
        return result


class _Cache:
    """A kernel's folder of machine code, trusted only while its checksum holds.

    numba alone would run damaged code, and would miss an edit to a subroutine in another file.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        from importlib.util import find_spec

        numba = find_spec("numba")
        files = {f.__code__.co_filename for f in (function, *_callees(function))}
        files.add(numba.origin if numba and numba.origin else __file__)
        stamps = [(file, os.stat(file).st_mtime_ns) for file in sorted(files)]
        key = xxhash.xxh3_64_hexdigest(repr((stamps, sys.version)).encode())
        self.folder = _writable_folder(f"{function.__name__}-{key}")

    @cached_property
    def was_whole(self) -> bool:
        try:
            return self.folder is not None and (self.folder / "checksum").read_bytes() == self._checksum()
        except OSError:
            return False

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("*/*.nb[ic]")) if self.folder else []

    def _checksum(self) -> bytes:
        return xxhash.xxh3_64_digest(b"".join(file.read_bytes() for file in self._files()))

    def clear(self) -> None:
        for file in self._files():
            file.unlink(missing_ok=True)

    def seal(self) -> None:
        try:
            if self.folder:
                (self.folder / "checksum").write_bytes(self._checksum())
        except OSError:
            pass  # An unsealed cache is compiled again; no result depends on it.


def _writable_folder(name: str) -> Path | None:
    for root in _cache_roots():
        try:
            (root / name).mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(root / name, os.W_OK):
            return root / name
    return None


def _cache_roots() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "streamidx")
    yield Path(__file__).parent / "__pycache__" / "kernels"
    import platformdirs

    yield platformdirs.user_cache_path("streamidx")


def _callees(function: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if callable(value) and value in _subroutines:
            yield value
            yield from _callees(value)


def _as_python(argument: Any) -> Any:
    # A memoryview yields Python numbers: faster than numpy's scalars, and they never wrap round.
    if isinstance(argument, np.ndarray):
        return argument.data
    if isinstance(argument, tuple):
        return type(argument)(*map(_as_python, argument))
    return argument


def _announce_compiling() -> None:
    global _announced
    if not _announced:
        import logging

        _announced = True
        logging.getLogger("streamidx").warning(
            "Compiling streamidx's kernels; this happens once per install."
        )


def _compiling_locks() -> list[Any]:
    return [sys.modules["numba.core.compiler_lock"].global_compiler_lock] if _numba_loaded else []


def _before_fork() -> None:
    """Let other threads finish compiling, or the child would wait for ever for their locks."""
    _lock.acquire()
    for lock in _compiling_locks():
        lock.acquire()


def _after_fork() -> None:
    for lock in (*_compiling_locks(), _lock):
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
