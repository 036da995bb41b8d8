"""Finding shards again: after a loss, a restart, or a change on disk."""

import gzip
import os
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import dask.bag
import pytest

from streamidx import Index, InputError
from streamidx.sharded import ShardedIndex, ShardError
from streamidx.store import shards
from tests.oracle import Fit, assert_top

TEXTS = {str(n): f"common group{n % 2}" for n in range(20, 0, -1)}


def fill(index):
    index.add_many({"id": id, "text": text} for id, text in TEXTS.items())


def assert_exact(index, texts=TEXTS):
    assert_top(index.search("common group1", 50), Fit(texts).scores("common group1"), 50)


def test_another_shard_count_is_refused(client, folder, sharded):
    with pytest.raises(InputError, match="has 3 shards and cannot be opened with 4"):
        ShardedIndex(folder, shards=4, client=client)
    assert len(list(folder.glob("*.db"))) == 3


@pytest.mark.parametrize("shards", [None, 0, True, 2.0, 10**9])
def test_nothing_is_created_without_a_proper_shard_count(client, folder, shards):
    with pytest.raises(InputError, match="shards"):
        ShardedIndex(folder, shards, client=client)
    assert not folder.exists()


def test_clients_that_create_at_once_get_one_index(client, folder):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: ShardedIndex(folder, 2, client=client).add("text", id=n), range(3)))
    assert len(ShardedIndex(folder, client=client)) == 3


def test_a_missing_shard_is_never_replaced_by_an_empty_one(client, folder, sharded):
    fill(sharded)
    sharded.unload()
    assert_exact(sharded)
    aside = folder.with_name("aside")
    aside.mkdir()
    for path in folder.glob("shard-001.db*"):
        path.rename(aside / path.name)
    with pytest.raises(ShardError, match="no longer holds shard 1"):
        sharded.search("common")
    for call in (lambda: sharded.add("text"), lambda: ShardedIndex(folder, shards=3, client=client)):
        with pytest.raises(ShardError, match=r"no worker has shard-001\.db"):
            call()
    assert not (folder / "shard-001.db").exists()
    for path in aside.iterdir():
        path.rename(folder / path.name)
    assert_exact(sharded)


def test_a_deleted_index_can_be_made_anew_and_old_handles_refuse_it(client, folder, sharded):
    fill(sharded)
    shutil.rmtree(folder)
    with ShardedIndex(folder, shards=3, client=client) as new:
        assert (len(new), new.search("common")) == (0, [])
    for message in ("no longer holds", "another index"):
        with pytest.raises(ShardError, match=message):
            sharded.add("text")


def test_a_creation_that_was_cut_short_is_finished(client, folder, sharded):
    sharded.unload()
    (folder / "shard-001.db").unlink()
    (folder / "shard-002.db").unlink()
    Index(folder / "shard-002.db", analyzer="char").close()
    with closing(sqlite3.connect(folder / "shard-000.db")) as sql, sql:
        sql.execute("UPDATE shard SET complete = 0")
    with ShardedIndex(folder, shards=3, client=client) as index:
        fill(index)
        assert_exact(index)


def test_a_shard_of_format_1_is_migrated_with_its_arrivals(client, folder):
    folder.mkdir()
    old = Path(__file__).parents[1] / "store" / "formats" / "1.db.gz"
    (folder / "shard-000.db").write_bytes(gzip.decompress(old.read_bytes()))
    with closing(sqlite3.connect(folder / "shard-000.db")) as sql, sql:
        sql.execute(
            "CREATE TABLE shard (index_id TEXT NOT NULL, number INTEGER NOT NULL, shards INTEGER NOT NULL,"
            " complete INTEGER NOT NULL, next_arrival INTEGER NOT NULL, last_write TEXT NOT NULL) STRICT"
        )
        sql.execute("CREATE TABLE arrivals (seq INTEGER PRIMARY KEY, arrival INTEGER NOT NULL) STRICT")
        shards.create(sql, shards.Record("old", 0, 1, True, 10**6))
        sql.execute("INSERT INTO arrivals SELECT seq, seq FROM documents")
        texts = dict(sql.execute("SELECT id, text FROM documents ORDER BY seq"))
    with ShardedIndex(folder, client=client) as index:
        assert index.expire(keep_last=len(texts) - 1) == 1
        del texts[next(iter(texts))]
        assert_top(index.search("w1 w5"), Fit(texts, index.weighting, index.analyzer).scores("w1 w5"), 10)
        assert index.expire(keep_last=3) == len(texts) - 3


def test_an_ordinary_index_under_a_shards_name_is_left_alone(client, folder):
    folder.mkdir()
    with Index(folder / "shard-000.db") as index:
        index.add("mine")
    with pytest.raises(InputError, match="is an index, but no shard"):
        ShardedIndex(folder, shards=1, client=client)


@pytest.mark.skipif(not os.path.exists("/proc/self/cwd"), reason="gives each worker a disk of its own")
def test_workers_with_their_own_disks_are_lost_and_restarted(client, tmp_path, monkeypatch):
    def mount(*disks):
        for worker, disk in zip(sorted(client.nthreads()), disks, strict=True):
            (tmp_path / disk).mkdir(exist_ok=True)
            client.run(os.chdir, tmp_path / disk, workers=[worker])

    folder = "/proc/self/cwd/index"
    mount("a", "b")
    index = ShardedIndex(folder, shards=4, client=client)
    fill(index)
    assert [len(list((tmp_path / disk).glob("index/*.db"))) for disk in "ab"] == [2, 2]
    reader, loader = ShardedIndex(folder, client=client), ShardedIndex(folder, client=client)
    assert_exact(reader)

    old = client.run(os.getpid)
    for pid in old.values():
        os.kill(pid, 9)
    for call in (
        lambda: reader.search("common"),
        lambda: index.add_many(["lost"] * 8),
        lambda: loader.add_many(dask.bag.from_sequence(["lost"])),
    ):
        with pytest.raises(ShardError, match="lost the worker"):
            call()
    # The scheduler may still count a dead worker.
    deadline = time.monotonic() + 120
    while len(client.nthreads().keys() - old.keys()) < 2:
        assert time.monotonic() < deadline
        time.sleep(0.05)

    mount("b", "empty")
    with pytest.raises(ShardError, match=r"no worker has shard-000\.db, shard-002\.db"):
        reader.search("common")
    mount("b", "a")
    assert_exact(reader)
    # As if the scheduler had restarted too.
    monkeypatch.setattr("streamidx.sharded.lock._queues", {})
    index.add("common group1", id="0")
    assert_exact(reader, TEXTS | {"0": "common group1"})

    index.unload()
    shutil.copytree(tmp_path / "a", tmp_path / "b", dirs_exist_ok=True)
    with Index(tmp_path / "a/index/shard-000.db") as shard:
        shard.expire(keep_last=0)
    with pytest.raises(ShardError, match=r"copies of shard-000\.db differ"):
        index.search("common")
