"""Each process loads, compiles or interprets as it should, and no result depends on the cache."""

import os
import resource
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from streamidx import kernels
from streamidx.arrays import I64, U8
from streamidx.kernels import cache, dispatch, kernel, llvm, loader
from tests.faults.children import drop_privileges, in_child

TOO_LARGE_TO_EMBED = np.ones(200_000, np.int64)


def total(values: I64, arena: U8) -> int:
    result = 0
    for value in values:
        result += value
    return result


def run(values=range(5), arena=0):
    """As in a new process: the result of the first call, and where its code came from."""
    fresh = kernel(total)
    result = fresh(np.array(values), np.zeros(arena, np.uint8))
    state = fresh.dispatcher
    return result, "interpreted" if not state.native else "compiled" if state._code else "loaded"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernels, "mode", "compiled")
    monkeypatch.setattr(dispatch, "_seconds_interpreted", 0)
    monkeypatch.setattr(dispatch, "_warnings_given", set())
    return tmp_path / "streamidx"


def test_a_damaged_file_is_compiled_anew(folder):
    assert [run(), run()] == [(10, "compiled"), (10, "loaded")]
    (file,) = folder.glob("*total*")
    data = file.read_bytes()
    for at in range(0, len(data), 101):
        for spoilt in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            file.write_bytes(spoilt)
            assert cache.read(file.name) is None
    assert [run(), run()] == [(10, "compiled"), (10, "loaded")]


def test_a_full_disk_leaves_no_part_of_a_file(folder):
    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        return run()

    assert in_child(work) == (10, "compiled")
    assert not list(folder.glob("*total*"))


@pytest.mark.skipif(sys.platform != "linux", reason="the user's cache folder is set as on Linux")
@pytest.mark.parametrize(
    ("is_precompiled", "home_mode", "sources"),
    [(False, 0o777, ["compiled", "loaded"]), (False, 0o555, ["compiled"] * 2), (True, 0o555, ["loaded"] * 2)],
)
def test_a_read_only_install(monkeypatch, is_precompiled, home_mode, sources):
    import platformdirs  # noqa: F401  (the child may not be allowed to read it)

    def work():
        drop_privileges()
        return [run(), run()]

    run()
    with tempfile.TemporaryDirectory() as install, tempfile.TemporaryDirectory() as home:
        monkeypatch.delenv("NUMBA_CACHE_DIR")
        monkeypatch.setenv("XDG_CACHE_HOME", home)
        monkeypatch.setattr(cache, "_INSTALL", Path(install))
        if is_precompiled:
            run()
        Path(install).chmod(0o555)
        Path(home).chmod(home_mode)
        assert in_child(work) == [(10, source) for source in sources]


def test_old_versions_of_a_kernel_are_removed(folder):
    folder.mkdir()
    old, recent = (folder / f"{__name__}.total-{key}.kernel" for key in ("old", "recent"))
    for file in old, recent, folder / "other-old.kernel":
        file.touch()
        if file != recent:
            os.utime(file, (0, 0))
    run()
    assert (old.exists(), recent.exists(), (folder / "other-old.kernel").exists()) == (False, True, True)


def test_compiling_is_said_once_per_install(folder, caplog, monkeypatch):
    for _ in range(2):
        monkeypatch.setattr(dispatch, "_warnings_given", set())
        assert run() == (10, "compiled")
        next(folder.glob("*total*")).unlink()
    assert caplog.messages == ["Compiling streamidx's kernels; this happens once per install."]


def test_only_a_large_job_waits_for_the_compiler(monkeypatch, caplog):
    monkeypatch.setattr(kernels, "mode", "auto")
    assert run(arena=1 << 30) == (10, "interpreted")
    assert not caplog.messages
    assert run(np.ones(12_000_000, np.int64)) == (12_000_000, "compiled")
    assert run() == (10, "loaded")


def test_many_small_calls_make_a_large_job(monkeypatch):
    monkeypatch.setattr(kernels, "mode", "auto")
    monkeypatch.setattr(dispatch, "LARGE_JOB_SECONDS", 0.1)
    fresh, arguments = kernel(total), (np.ones(10_000, np.int64), np.zeros(0, np.uint8))
    calls = 0
    while not fresh.dispatcher.native and calls < 100_000:
        assert fresh(*arguments) == 10_000
        calls += 1
    assert 1 < calls < 100_000


def test_an_interpreting_process_takes_up_code_that_another_saves(monkeypatch):
    def compile_it():
        kernels.mode = "compiled"
        return run()

    monkeypatch.setattr(kernels, "mode", "auto")
    fresh, arguments = kernel(total), (np.arange(5), np.zeros(0, np.uint8))
    assert (fresh(*arguments), fresh.dispatcher.native) == (10, None)
    in_child(compile_it)
    assert fresh(*arguments) == 10
    assert fresh.dispatcher.native


def test_threads_share_one_compilation(monkeypatch):
    written, write = [], cache.write
    monkeypatch.setattr(cache, "write", lambda name, code: written.append(name) or write(name, code))
    fresh = kernel(total)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: fresh(np.arange(n), np.zeros(0, np.uint8)), range(8)))
    assert results == [n * (n - 1) // 2 for n in range(8)]
    assert len(written) == 1


@pytest.mark.parametrize("lock", [llvm.locked, lambda: global_compiler_lock], ids=["ours", "numba's"])
def test_a_child_forked_while_another_thread_compiles_does_not_hang(lock):
    def compile_slowly():
        with lock():
            started.set()
            forked.wait()

    assert in_child(run) == (10, "compiled")
    next(cache.folder().glob("*total*")).unlink()
    started, forked = threading.Event(), threading.Event()
    threading.Thread(target=compile_slowly).start()
    started.wait()
    try:
        assert in_child(run) == (10, "interpreted")
    finally:
        forked.set()


def test_a_missing_c_function_leaves_results_right(caplog):
    state = kernel(total).dispatcher
    entry, imports, object_file = state.compile()[0]
    renamed = object_file.replace(b"PyErr_Clear", b"PyErr_Blear").replace(b"kernel_", b"kerne1_")
    cache.write(state.file_name, loader.MachineCode("kerne1" + entry[6:], [*imports, "PyErr_Blear"], renamed))
    assert [run(), run()] == [(10, "interpreted")] * 2
    assert len(caplog.messages) == 1
    assert "PyErr_Blear is missing" in caplog.text


def test_a_failing_compiler_leaves_results_right(monkeypatch, caplog):
    monkeypatch.setattr(kernels, "mode", "auto")
    monkeypatch.setattr(dispatch.Kernel, "_is_worth_waiting", lambda *arguments: True)
    monkeypatch.setattr("numba.config.DISABLE_JIT", 1)  # As .numba_config.yaml can.
    assert run() == (10, "interpreted")
    assert "cannot run machine code" in caplog.text


def test_a_kernel_that_would_embed_an_address_or_allocate_is_refused():
    def embeds(at: int) -> int:
        return TOO_LARGE_TO_EMBED[at]

    def allocates(size: int) -> int:
        return len(np.zeros(size))

    with pytest.raises(TypeError, match="pass it as an argument"):
        kernel(embeds)(1)
    with pytest.raises(Exception, match=r"allocates|NRT"):
        kernel(allocates)(1)
