"""Many processes and threads on one file, and handles that cross a fork."""

import gc
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from bench.harness.processes import command
from bench.scenarios.crashes import FORK, frequent_merges
from streamidx import Index, StorageError, StreamidxError, kernels
from streamidx.errors import BusyError
from streamidx.store import database, lifetime
from tests.faults.children import Child, die, in_child
from tests.oracle import Fit, assert_top


@contextmanager
def repeating(work):
    """Calls `work` over and over on another thread, for the length of the block."""
    stop, started = threading.Event(), threading.Event()

    def repeat():
        while not stop.is_set():
            started.set()
            work()

    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(repeat)
        try:
            started.wait()
            yield
        finally:
            stop.set()
        done.result()


def test_readers_see_whole_commits_while_processes_write_and_merge(index):
    def write(name):
        for number in range(25):
            with index.transaction():
                index.add(f"all {name} w{number}", id=f"{name}{number % 10}")
                index.add(f"all {name} w{number} twin", id=f"{name}{number % 10}+")

    def read():
        hits = index.search("all twin w3", 100)
        assert len(hits) == 2 * sum("twin" in hit.text for hit in hits)
        truth = Fit({hit.id: hit.text for hit in hits}).scores("all twin w3")
        assert {hit.id: hit.score for hit in hits} == pytest.approx(truth, abs=1e-9)

    with frequent_merges():
        writers = [Child(partial(write, name)) for name in ("aa", "bb", "cc")]
        with repeating(read), repeating(read):
            for writer in writers:
                writer.result()
    assert len(index) == 60
    index.verify()


def test_processes_that_create_one_file_at_once_all_get_in(tmp_path):
    together = FORK.Barrier(3)

    def create():
        for number in range(8):
            together.wait(60)
            with Index(tmp_path / f"{number}.db") as index:
                index.add("red")

    for child in [Child(create) for _ in range(3)]:
        child.result()
    for number in range(8):
        with Index(tmp_path / f"{number}.db") as index:
            assert index.df("red") == 3


@pytest.mark.parametrize("shares_the_handle", [True, False])
def test_no_writer_starves_behind_a_busy_one(index, path, shares_the_handle):
    def hog():
        with index.transaction():
            index.add("hog")
            time.sleep(0.02)

    with Index(path) as other, repeating(hog):
        for _ in range(8):
            (index if shares_the_handle else other).add("mine")
    assert index.df("hog") < 40


def test_a_waiting_writer_gives_up_and_a_dead_one_frees_the_lock(path):
    def hold(pipe):
        with Index(path) as index, index.transaction():
            index.add("lost")
            pipe.send("holding")
            pipe.recv()
            die()

    child = Child(hold, talks=True)
    child.pipe.recv()
    with Index(path, timeout=0.05) as index:
        with pytest.raises(BusyError, match="another writer"):
            index.add("red")
        child.pipe.send("die")
        child.process.join()
        index.add("red")
        assert len(index) == 1


def test_the_log_stays_short_under_readers_that_never_all_pause(index, path, monkeypatch):
    monkeypatch.setattr(database, "LOG_BYTES", 1 << 20)
    monkeypatch.setattr(database, "_LOG_WAIT_SECONDS", 10)

    def read():
        with index.database.read() as connection:
            connection.execute("SELECT * FROM state").fetchall()
            time.sleep(0.01)

    with repeating(read), repeating(read):
        for _ in range(100):
            index.add("red", id="a", metadata={"pad": os.urandom(50_000).hex()})
    assert os.path.getsize(f"{path}-wal") < 5 << 20


def test_a_child_keeps_writing_through_an_inherited_handle_after_the_parent_closes(index, path):
    index.add("red fox", id="a")
    index.search("red")

    def work(pipe):
        index.add("red den", id="b")
        pipe.send("written")
        pipe.recv()
        index.add("red owl", id="c")
        die()

    child = Child(work, talks=True)
    child.pipe.recv()
    assert len(index.search("red")) == 2
    index.close()
    child.pipe.send("closed")
    child.process.join()
    with Index(path) as reopened:
        assert_top(
            reopened.search("red"), Fit({"a": "red fox", "b": "red den", "c": "red owl"}).scores("red"), 9
        )


def test_a_fork_amid_other_threads_writes_and_reads(index, monkeypatch):
    monkeypatch.setattr(lifetime, "FORK_WAIT_SECONDS", 100)
    monkeypatch.setattr(kernels, "mode", "interpreted")  # Or the fork would also wait for the compiler.

    def child():
        index.add("child")
        return len(index.search("child"))

    with (
        repeating(lambda: index.add("red", id="a", metadata={"at": time.time()})),
        repeating(lambda: index.search("red")),
        repeating(lambda: list(index.documents())),
    ):
        assert [in_child(child) for _ in range(5)] == [1, 2, 3, 4, 5]
    index.verify()


def test_a_fork_while_iterating(index):
    index.add_many(["red", "fox"])
    assert [in_child(partial(index.add, "owl", id=d.text)) for d in index.documents()] == ["red", "fox"]
    assert index.df("owl") == 2


def test_a_child_forked_in_a_long_transaction_refuses_and_harms_nothing(index, path, monkeypatch):
    monkeypatch.setattr(lifetime, "FORK_WAIT_SECONDS", 0.05)

    def child():
        for use in (lambda: index.add("owl"), lambda: index.search("red"), lambda: Index(path)):
            with pytest.raises(StreamidxError, match="forked in the middle"):
                use()
        index.close()
        gc.collect()

    with index.transaction():
        # Pages spill into the log, where a rollback in the child would do harm.
        index.writer.current.connection.execute("PRAGMA cache_size = 2")
        index.add_many(f"red w{n}" + " " * 2000 for n in range(25))
        in_child(child)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(in_child, child).result()
        with Index(path, timeout=0) as other, pytest.raises(BusyError):
            other.add("owl")
    assert len(index.search("red", 99)) == 25
    index.verify()


def test_a_child_that_leaves_its_parents_transaction_neither_commits_nor_undoes_it(path):
    script = """if True:
        import os, sys, streamidx
        index = streamidx.Index(sys.argv[1])
        with index.transaction():
            index.writer.current.connection.execute("PRAGMA cache_size = 2")
            index.add_many(["red" + " " * 2000] * 25)
            if not os.fork():
                sys.exit()
            os.wait()
            index.add("red")
    """
    assert command(sys.executable, "-W", "ignore:This process", "-c", script, path).stderr == ""
    # The script never closed its handle.
    assert not os.path.exists(f"{path}-wal")
    with Index(path) as index:
        assert index.df("red") == 26
        index.verify()


def test_an_index_in_memory_stays_with_the_parent():
    def child():
        with pytest.raises(StreamidxError, match="parent process"):
            index.search("red")

    with Index(":memory:") as index:
        index.add("red")
        in_child(child)
        index.add("red")
        assert index.df("red") == 2


def test_a_dropped_handle_checkpoints_only_when_it_is_alone(path):
    first, second = Index(path), Index(path)
    first.add("red")
    with second.transaction():
        second.add("fox")
        before = os.stat(path).st_mtime_ns
        del first
        gc.collect()
        assert os.stat(path).st_mtime_ns == before
    del second
    gc.collect()
    assert not os.path.exists(f"{path}-wal")
    with Index(path) as index:
        assert len(index) == 2


def test_no_write_is_acknowledged_to_a_file_that_has_gone(index, path):
    index.add("red")
    path.unlink()
    with pytest.raises(StorageError, match="moved, deleted or replaced"):
        index.add("fox")


def test_closing_inside_a_transaction_is_refused(index):
    with index.transaction():
        index.add("red")
        with pytest.raises(StreamidxError, match="middle of a transaction"):
            index.close()
    assert len(index) == 1


def test_a_source_that_another_writer_has_just_named_keeps_its_number(path, monkeypatch):
    with Index(path) as one, Index(path) as other:
        numbers, writing = [], one.sources._writing
        monkeypatch.setattr(
            one.sources, "_writing", lambda: numbers.append(other.sources.number("feed")) or writing()
        )
        assert [one.sources.number("feed")] == numbers
