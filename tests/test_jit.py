"""The cache of compiled kernels may be damaged, full or out of reach, and no result may depend on it."""

import resource
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from streamidx import jit
from tests.faults.children import drop_privileges, in_child


def total(values):
    result = 0
    for value in values:
        result += value
    return result


def run():
    """A new process's first call: its result, and whether it had to compile."""
    kernel = jit.Kernel(total)
    return kernel(1, np.arange(5)), not kernel._compiled.stats.cache_hits


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "mode", "compiled")
    return tmp_path


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc", "checksum"])
@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: data[:-5] + bytes([data[-5] ^ 1]) + data[-4:]]
)
def test_a_damaged_cache_is_compiled_anew(cache, pattern, spoil):
    assert [run(), run()] == [(10, True), (10, False)]
    (file,) = cache.rglob(pattern)
    file.write_bytes(spoil(file.read_bytes()))
    assert [run(), run()] == [(10, True), (10, False)]


def test_a_full_disk_only_leaves_the_cache_empty(cache):
    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        return run()

    assert [in_child(work), run(), run()] == [(10, True), (10, True), (10, False)]


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is set as on Linux")
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install(cache, monkeypatch, home_is_writable):
    import platformdirs  # noqa: F401  (the child may not be allowed to read it)

    def work():
        drop_privileges()
        return [run(), run()]

    run()
    with tempfile.TemporaryDirectory() as install, tempfile.TemporaryDirectory() as home:
        Path(install).chmod(0o555)
        Path(home).chmod(0o777 if home_is_writable else 0o555)
        monkeypatch.delenv("NUMBA_CACHE_DIR")
        monkeypatch.setenv("XDG_CACHE_HOME", home)
        monkeypatch.setattr(jit, "__file__", f"{install}/jit.py")
        assert in_child(work) == [(10, True), (10, not home_is_writable)]


def test_a_child_forked_while_another_thread_compiles_can_compile(cache):
    def compile_slowly():
        with global_compiler_lock:
            started.set()
            time.sleep(0.1)

    run()
    started = threading.Event()
    threading.Thread(target=compile_slowly).start()
    started.wait()
    assert in_child(lambda: jit.Kernel(total)(1, np.ones(3))) == 3
