"""Reads side by side, each on a connection and a snapshot of its own."""

import gc
import os
import stat
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from bench.harness.processes import command
from streamidx import CorruptionError, Index, StorageError, StreamidxError
from streamidx.store import handle, lifetime, pool
from tests.faults.children import Child, die, in_child


def count(connection):
    return connection.execute("SELECT count(*) FROM documents").fetchall()[0][0]


@pytest.fixture(params=["file", "memory"])
def either(request, path):
    with Index(path if request.param == "file" else ":memory:") as index:
        yield index


def test_nested_reads_each_keep_their_snapshot(either):
    with ExitStack() as stack:
        connections = []
        for number in range(2 * pool.MOST_IDLE):
            connections.append(stack.enter_context(either.database.read()))
            assert count(connections[-1]) == number
            either.add("red")
        assert list(map(count, connections)) == list(range(2 * pool.MOST_IDLE))
    with ExitStack() as stack:
        again = {stack.enter_context(either.database.read()) for _ in connections}
    assert len(again.intersection(connections)) == pool.MOST_IDLE


def test_no_read_waits_for_another_or_for_a_transaction(either):
    together = threading.Barrier(8)

    def read(_):
        with either.database.read() as connection:
            together.wait(60)
            return count(connection)

    with either.transaction(), ThreadPoolExecutor(8) as threads:
        either.add("red")
        assert list(threads.map(read, range(8))) == [0] * 8


def test_a_half_read_cursor_does_not_outlive_its_read(either):
    either.add_many(["red"] * 5)
    with either.database.read() as connection:
        next(kept := connection.execute("SELECT * FROM documents"))
    either.add("fox")
    with either.database.read() as connection:
        assert count(connection) == 6
    del kept


def test_sqlites_errors_become_ours_and_others_pass(either):
    with pytest.raises(CorruptionError), either.database.read() as connection:
        connection.execute("SELECT * FROM missing")
    with pytest.raises(StorageError, match="readonly"), either.database.read() as connection:
        connection.execute("DELETE FROM state")
    with pytest.raises(BrokenPipeError), either.database.read():
        raise BrokenPipeError


def test_a_read_outlasts_close_and_then_leaves_one_file(index, path, monkeypatch):
    monkeypatch.setattr(handle, "CLOSE_WAIT_SECONDS", 0.01)
    index.add("red")
    with index.database.read() as connection, ThreadPoolExecutor(1) as threads:
        assert count(connection) == 1
        threads.submit(index.close).result(60)
        assert count(connection) == 1
        with pytest.raises(StreamidxError, match="is closed"), index.database.read():
            pass
    assert not os.path.exists(f"{path}-wal")


def test_threads_go_on_reading_a_file_that_has_moved(index, path):
    def read(_):
        with index.database.read() as connection:
            return count(connection)

    index.add("red")
    path.rename(path.with_name("moved.db"))
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(read, range(200))) == {1}


def test_a_fork_waits_for_a_read_that_begins_another(index, monkeypatch):
    monkeypatch.setattr(lifetime, "FORK_WAIT_SECONDS", 30)
    begun, readers = threading.Event(), index.database.handle.readers

    def read():
        with index.database.read():
            begun.set()
            while readers._most_idle:
                begun.wait(0.001)
            with index.database.read() as connection:
                return count(connection)

    index.add("red")
    with ThreadPoolExecutor(1) as threads:
        done = threads.submit(read)
        begun.wait()
        assert in_child(lambda: len(index)) == done.result() == 1


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path


def test_an_index_in_memory_is_private_and_leaves_nothing(temporary):
    with Index(":memory:") as index:
        (folder,) = temporary.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        in_child(index.close)
        Index(":memory:").add("dropped")
        gc.collect()
        assert list(temporary.iterdir()) == [folder]
    command(sys.executable, "-c", "import streamidx; kept = streamidx.Index(':memory:')")
    assert not list(temporary.iterdir())


def test_what_a_killed_process_left_is_removed_by_the_next(temporary):
    Child(lambda: [Index(":memory:"), die()]).process.join()
    assert list(temporary.iterdir())
    Index(":memory:").close()
    assert not list(temporary.iterdir())
