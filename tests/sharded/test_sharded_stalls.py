"""Workers that are alive but get nothing done, and the privacy of their files."""

import os
import signal
import stat
import time
from contextlib import contextmanager

import dask.bag
import pytest

from streamidx import StorageError
from streamidx.sharded import ShardedIndex, stalls


@contextmanager
def paused(client, workers):
    """As the memory monitor does it, which must not resume them meanwhile."""

    def set_paused(pause, dask_worker):
        from distributed.core import Status

        dask_worker.memory_manager.memory_pause_fraction = False if pause else 0.8
        dask_worker.status = Status.paused if pause else Status.running

    def wait_until(running):
        while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.running)) != running:
            time.sleep(0.01)

    client.run(set_paused, True, workers=workers)
    try:
        wait_until(2 - len(workers))
        yield
    finally:
        client.run(set_paused, False, workers=workers)
        wait_until(2)


@pytest.mark.parametrize("count", [1, 2])
def test_a_paused_worker_ends_a_wait_for_tasks(client, folder, count):
    bag = dask.bag.from_sequence([{"id": n, "text": "red"} for n in range(8)], npartitions=2)
    with ShardedIndex(folder, shards=2, client=client, timeout=0.3) as index:
        with paused(client, sorted(client.nthreads())[:count]):
            with pytest.raises(StorageError, match=r"timed out .* is paused"):
                index.add_many(bag)
            index.add("red", id=0)
            assert index.search("red")[0].score == 1
        assert index.add_many(bag) == len(index) == 8


def test_a_stopped_worker_ends_every_wait(client, folder, monkeypatch):
    process = min(client.run(os.getpid).values())
    with ShardedIndex(folder, shards=2, client=client, timeout=0.3) as index:
        index.add("red")
        os.kill(process, signal.SIGSTOP)
        try:
            monkeypatch.setattr(stalls, "LEAST_SILENCE", 1.2)
            for call in (lambda: index.search("red"), lambda: index.add("fox")):
                with pytest.raises(StorageError, match=r"timed out .* does not answer"):
                    call()
        finally:
            os.kill(process, signal.SIGCONT)
            monkeypatch.undo()
        assert len(index.search("red")) == 1


def test_slow_work_is_not_a_stall(client, folder):
    with ShardedIndex(folder, shards=2, client=client, timeout=0.1) as index:
        assert index.add_many(dask.bag.from_sequence(["red"]).map(lambda text: time.sleep(0.8) or text)) == 1


def test_shards_are_private(sharded, folder):
    sharded.add("red")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
