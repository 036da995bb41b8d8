"""Files that must be refused, folders that cannot be written, and migrations."""

import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from bench.scenarios.crashes import FORK, next_release
from streamidx import Index, InputError, StorageError, StreamidxError, kernels, migrations
from streamidx.errors import BusyError
from streamidx.store import readonly, schema
from tests.faults.children import Child, die, drop_privileges, in_child, read_only


def sql(path, script):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return [connection.execute(statement).fetchall() for statement in script.split(";")][-1]


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("readonly", [False, True])
@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE documents (text)", "another program's"),
        ("PRAGMA application_id = 7", "another program's"),
        (f"PRAGMA application_id = {schema.APPLICATION_ID}; PRAGMA user_version = 99", "format 99"),
    ],
)
def test_a_foreign_or_newer_database_is_refused_untouched(path, script, cause, journal, readonly):
    sql(path, f"PRAGMA journal_mode = {journal}; {script}")
    before = files(path.parent)
    with pytest.raises(InputError, match=cause):
        Index(path, readonly=readonly)
    assert files(path.parent) == before


def test_reading_leaves_the_folder_as_it_was(path):
    with Index(path) as index:
        index.add("red")
    before = files(path.parent)
    with Index(path, readonly=True) as index:
        assert len(index.search("red")) == 1
        for write in (lambda: index.add("fox"), index.compact, index.repair):
            with pytest.raises(StreamidxError, match="read-only"):
                write()
    assert files(path.parent) == before


@pytest.fixture
def public(monkeypatch):
    """An index that any user can reach, which pytest's own folders are not."""
    monkeypatch.setattr(kernels, "mode", "interpreted")  # Another user may not be allowed to import numba.
    with tempfile.TemporaryDirectory() as folder:
        with Index(path := Path(folder, "index.db")) as index:
            index.add("red fox", id="a")
            index.verify()
            index.search("red")
        yield path


@pytest.mark.parametrize("grain", [0, 1000])
def test_a_read_only_folder_never_gives_stale_answers(public, monkeypatch, grain):
    monkeypatch.setattr(readonly, "_CLOCK_GRAIN_SECONDS", (grain, grain))

    def read(pipe):
        drop_privileges()
        pipe.recv()
        with Index(public) as index:
            with pytest.raises(StorageError, match="Permission denied"):
                index.add("owl")
            while True:
                index.verify()
                pipe.send([hit.id for hit in index.search("red")])
                if not pipe.recv():
                    return

    def seen():
        with read_only(public.parent):
            child.pipe.send(True)
            return child.pipe.recv()

    for lock in public.parent.glob("index.db-*"):
        lock.unlink()
    child = Child(read, talks=True)
    assert seen() == ["a"]
    with Index(public) as index:
        index.add("red den", id="b")
    assert seen() == ["a", "b"]
    with Index(public) as index:
        index.add("red owl", id="c")
        assert seen() == ["a", "b", "c"]
    child.pipe.send(False)
    child.result()


def test_a_read_only_folder_is_read_through_one_connection(public):
    def read():
        drop_privileges()
        database = Index(public, readonly=True).database
        with database.read() as first:
            assert first.is_immutable
        with database.read() as second:
            return second is first

    os.utime(public, (time.time() - 0.5,) * 2)
    with read_only(public.parent):
        assert in_child(read)


def test_a_user_who_may_only_read_the_file_leaves_nothing_in_its_owners_way(public):
    def read():
        drop_privileges()
        with Index(public, readonly=True) as index:
            return len(index.search("red"))

    public.parent.chmod(0o777)
    public.chmod(0o444)
    before = files(public.parent)
    assert in_child(read) == 1
    assert files(public.parent) == before


def test_a_write_under_a_read_in_a_read_only_folder_is_an_error(public):
    def read(pipe):
        drop_privileges()
        documents = Index(public, readonly=True).documents()
        pipe.send(next(documents).id)
        pipe.recv()
        with pytest.raises(BusyError, match="changed while it was read"):
            list(documents)

    os.utime(public, (0, 0))
    with read_only(public.parent):
        child = Child(read, talks=True)
        assert child.pipe.recv() == "a"
    with Index(public) as index:
        index.add("red den")
    child.pipe.send("written")
    child.result()


def test_a_log_that_cannot_be_read_is_never_ignored(public):
    def crash():
        (index := Index(public)).add("red den")
        assert len(index) == 2
        die()

    def read():
        drop_privileges()
        return len(Index(public, readonly=True))

    Child(crash).process.join()
    with read_only(public.parent):
        assert in_child(read) == 2
    os.unlink(f"{public}-shm")
    with read_only(public.parent), pytest.raises(AssertionError, match="copy both files"):
        in_child(read)


def test_an_old_sqlite_is_named_and_no_index_is_called_damaged(index, path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 36, 0))
    for place in (path, path.with_name("new.db")):
        with pytest.raises(StorageError, match=r"needs SQLite 3\.37 or later, and this Python has 3\.36\.0"):
            Index(place)
    assert not path.with_name("new.db").exists()


def test_the_version_is_the_number_of_migrations():
    assert len(migrations.STEPS) == schema.VERSION


def test_a_crash_in_a_migration_leaves_the_old_format(index, path):
    index.add("red", id="a")
    with next_release(midway=die):
        (child := Child(lambda: Index(path))).process.join()
    assert child.process.exitcode < 0
    assert sql(path, "SELECT * FROM pragma_user_version") == [(schema.VERSION,)]
    assert sql(path, "SELECT * FROM sqlite_master WHERE name = 'later'") == []
    index.verify()
    with next_release():
        with pytest.raises(InputError, match="older format"):
            Index(path, readonly=True)
        Index(path).close()
    assert sql(path, "SELECT * FROM later") == [("a",)]


def test_processes_that_migrate_at_once_do_it_once(index, path):
    index.add("red", id="a")
    together = FORK.Barrier(3)

    def upgrade():
        together.wait(60)
        Index(path).add("fox")

    with next_release():
        for child in [Child(upgrade) for _ in range(3)]:
            child.result()
    assert sql(path, "SELECT * FROM later") == [("a",)]
    for use in (lambda: index.add("owl"), lambda: index.search("red"), index.verify):
        with pytest.raises(InputError, match="upgrade it"):
            use()


def test_a_creator_that_died_with_a_journal_open_leaves_a_usable_file(path, tmp_path):
    with closing(sqlite3.connect(tmp_path / "live.db", isolation_level=None)) as connection:
        connection.executescript("PRAGMA synchronous = OFF; BEGIN; PRAGMA user_version = 0")
        shutil.copy(tmp_path / "live.db-journal", f"{path}-journal")
        connection.execute("COMMIT")
    shutil.copy(tmp_path / "live.db", path)
    with Index(path) as index:
        assert index.add("red", id="a") in index
