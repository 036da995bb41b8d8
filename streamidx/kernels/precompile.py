"""Finds all of the package's kernels and compiles them ahead of their first call."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache as once
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from streamidx.errors import StreamidxError
from streamidx.kernels import cache, dispatch
from streamidx.kernels.dispatch import Kernel

_CANNOT_SAVE = "Compiled kernels cannot be saved: set NUMBA_CACHE_DIR to a writable folder with free space."


@once
def package_kernels() -> dict[str, Kernel]:
    """By name, in the order of their files. Modules that need a missing extra are left out."""
    package, found = Path(__file__).parents[1], {}
    for file in sorted(package.rglob("*.py")):
        if b"\n@kernel" not in file.read_bytes():
            continue
        name = ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        try:
            module = import_module(name)
        except (ImportError, StreamidxError):
            continue
        for value in vars(module).values():
            if isinstance(kernel := getattr(value, "dispatcher", None), Kernel):
                found[kernel.name] = kernel
    return found


def _compile(name: str) -> None:
    kernel = package_kernels()[name]
    if cache.read(kernel.file_name) is None and not kernel.compile()[1]:
        sys.exit(_CANNOT_SAVE)


def _compile_in_background(lease: Path) -> None:
    for name in package_kernels():
        os.utime(lease)  # Raises if the cache was removed meanwhile, which is a reason to stop.
        _compile(name)
    lease.unlink()


def _compile_on_all_cores() -> None:
    kernels = package_kernels()
    missing = [name for name, kernel in kernels.items() if cache.read(kernel.file_name) is None]
    if missing and cache.folder() is None:
        sys.exit(_CANNOT_SAVE)
    # The longest first, so that the workers finish together.
    missing.sort(key=lambda name: -len(kernels[name].fingerprint.functions))
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(_compile, missing))
    print(f"Compiled {len(missing)} kernels; {len(kernels) - len(missing)} were already in the cache.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m streamidx.kernels", description=__doc__)
    parser.add_argument("--lease", type=Path, help=argparse.SUPPRESS)
    lease = parser.parse_args().lease
    if dispatch.JIT_IS_DISABLED:
        print("Nothing to compile: NUMBA_DISABLE_JIT is set.")
        return
    if lease:
        _compile_in_background(lease)
    else:
        _compile_on_all_cores()
    cache.remove_stale("", {kernel.file_name for kernel in package_kernels().values()})
