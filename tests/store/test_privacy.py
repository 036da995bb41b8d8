"""Nothing that is made from an index is more readable than its owner chose."""

import fcntl
import os
import shutil
import stat
import struct
import sys
import tempfile
from pathlib import Path

import pytest

from streamidx import Index, StorageError, kernels
from streamidx.store import atomic_write
from streamidx.store.lock import daemon_lock
from tests.faults.children import Child, in_child

TEAM, ANN, BOB, EVE = 60_000, 60_001, 60_002, 60_003
COPIES = ("out.jsonl", "out.csv.gz", "out.npz", "out.db")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs to act as several users")


@pytest.fixture(autouse=True)
def careless_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def modes(folder):
    return {file.name: stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}


def copy_all(index, folder):
    index.backup(folder / "backup.db")
    for name in COPIES:
        index.export(folder / name)


def test_a_new_index_and_all_beside_it_are_private(index, path):
    index.add("red")
    copy_all(index, path.parent)
    with daemon_lock(str(path), "index"):
        sides = [path.name + suffix for suffix in ("", "-wal", "-shm", "-lock", "-queue", "-daemon")]
        assert modes(path.parent) == dict.fromkeys([*sides, "backup.db", *COPIES], 0o600)


def test_side_files_and_copies_follow_the_owners_choice(index, path):
    for mode in (0o640, 0o600):
        path.chmod(mode)
        index.add("red")
        copy_all(index, path.parent)
        assert set(modes(path.parent).values()) == {mode}
    path.chmod(0o644)
    copy_all(index, path.parent)
    assert {modes(path.parent)[name] for name in COPIES} == {0o600}


def test_a_copy_is_out_of_reach_while_it_is_written(index, path):
    with atomic_write.atomic_write(path.with_name("copy"), index.path) as scratch:
        Path(scratch).write_text("red")
        assert stat.S_IMODE(Path(scratch).parent.stat().st_mode) == 0o700


@pytest.mark.skipif(sys.platform != "linux", reason="Linux's access lists")
def test_an_access_list_is_not_taken_for_the_groups_right(index, path):
    # The owner, one more user, the group, the mask and others.
    entries = [(1, 6, -1), (2, 4, BOB), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    rights = struct.pack("<i", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", rights)
    except OSError:
        pytest.skip("this file system has no access lists")
    index.backup(copy := path.with_name("copy.db"))
    assert os.getxattr(copy, "system.posix_acl_access") == rights


@pytest.fixture
def shared(monkeypatch, index, tmp_path):
    """A path that several users can reach. They may not be allowed to import anything more."""
    monkeypatch.setattr(kernels, "mode", "interpreted")
    index.add("red")
    index.backup(tmp_path / "warm.db")
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    yield folder / "index.db"
    shutil.rmtree(folder)


def become(user, *groups):
    os.setgroups(groups)
    os.setgid(user)
    os.setuid(user)


def add_as(path, user, *groups):
    def add():
        become(user, *groups)
        with Index(path) as index:
            index.add("red")
            return len(index)

    return in_child(add)


@as_root
def test_an_index_opened_to_a_group_works_for_it_and_no_other(shared):
    def hold(pipe):
        become(ANN, TEAM)
        with Index(shared) as index:
            for _ in range(2):
                pipe.send(len(index))
                pipe.recv()
                index.add("fox")
            index.backup(shared.with_name("backup.db"))

    def assert_the_teams():
        assert set(modes(shared.parent).values()) == {0o660}
        assert {file.stat().st_gid for file in shared.parent.iterdir()} == {TEAM}

    add_as(shared, ANN, TEAM)
    os.chown(shared, -1, TEAM)
    shared.chmod(0o660)
    assert add_as(shared, BOB, TEAM) == 2
    ann = Child(hold, talks=True)
    for expected in (2, 4):
        assert ann.pipe.recv() == expected
        assert_the_teams()
        assert add_as(shared, BOB, TEAM) == expected + 1
        ann.pipe.send("go on")
    ann.result()
    assert_the_teams()
    with pytest.raises(AssertionError, match=StorageError.__name__):
        add_as(shared, EVE)


@as_root
def test_root_leaves_nothing_in_the_owners_way(shared):
    add_as(shared, ANN)
    with Index(shared) as index:
        index.add("fox")
        assert {file.stat().st_uid for file in shared.parent.iterdir()} == {ANN}


def test_writers_stay_apart_while_others_remove_the_lock_files(path):
    def write():
        for _ in range(40):
            with Index(path) as index, index.database.locked():
                os.mkdir(witness := f"{path}.held")
                os.sched_yield()
                os.rmdir(witness)

    for child in [Child(write) for _ in range(4)]:
        child.result()


def test_freed_pages_are_zeroed(path):
    with Index(path) as index:
        index.add("red " + ",;" * 100_000, id="a")
    with Index(path) as index:
        index.delete("a")
    assert b",;,;,;,;" not in path.read_bytes()


def test_macos_is_asked_to_flush_the_drive(index, path, monkeypatch):
    asked = []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
        patch.setattr(
            fcntl, "fcntl", lambda file, call: asked.append((stat.S_IFMT(os.fstat(file).st_mode), call))
        )
        with atomic_write.atomic_write(path.with_name("copy"), index.path) as scratch:
            Path(scratch).touch()
    assert asked == [(stat.S_IFREG, 51), (stat.S_IFDIR, 51)]
    assert index.database.handle.writer().execute("PRAGMA fullfsync").fetchall() == [(1,)]
