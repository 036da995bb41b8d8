"""Sources are known again after a move, and two databases are never taken for one."""

import os
import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from streamidx import Index
from streamidx.ingest import databases
from streamidx.ingest.daemon.sink import Sink
from streamidx.ingest.funnel import Funnel
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.sources import moves
from streamidx.ingest.sources.rotations import Patterns
from streamidx.ingest.sources.tail import Tail
from tests.cli.running import printed, run

QUERY = ("--query", "SELECT * FROM posts")
FILES = {"a.txt": "one", "b.txt": "two", "sub/c.csv": "id,text\n1,three\n,four\n"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("old/idx")
    write("old/docs", FILES)


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def sql(path, *statements):
    with closing(sqlite3.connect(path)) as connection, connection:
        for statement in statements:
            connection.execute(*statement if isinstance(statement, tuple) else (statement,))


def posts(path, *texts):
    rows = [("INSERT INTO posts VALUES (?)", (text,)) for text in texts]
    sql(path, "CREATE TABLE IF NOT EXISTS posts (text)", *rows)


def add(*arguments):
    counts = printed("add", *arguments, "--prune")
    return counts["added"], counts["replaced"], counts["unchanged"], counts["removed"]


def texts(db):
    with Index(db) as index:
        return sorted(document.text for document in index.documents())


def forget_home(db):
    """Format 1 did not record it."""
    sql(db, "DELETE FROM index_folder")


@pytest.mark.parametrize("flags", [(), ("--no-text",)])
@pytest.mark.parametrize("recorded", [True, False])
def test_a_folder_that_moves_with_its_index_is_the_same_source(recorded, flags):
    add("old/idx/i.db", "old/docs", *flags)
    if not recorded:
        forget_home("old/idx/i.db")
    os.rename("old", "new")
    assert add("new/idx/i.db", "new/docs") == (0, 0, 4, 0)
    os.renames("new", "far/below/here")
    os.remove("far/below/here/docs/a.txt")
    write("far/below/here/docs", {"b.txt": "changed", "d.txt": "new"})
    assert add("far/below/here/idx/i.db", "far/below/here/docs") == (1, 1, 2, 1)


def test_a_copy_of_both_is_the_same_source_and_the_original_then_another():
    add("old/idx/i.db", "old/docs")
    shutil.copytree("old", "copy")
    assert add("copy/idx/i.db", "copy/docs") == (0, 0, 4, 0)
    shutil.rmtree("old/docs")
    write("old/docs", {"a.txt": "another"})
    assert [add("copy/idx/i.db", "old/docs") for _ in range(2)] == [(1, 0, 0, 0), (0, 0, 1, 0)]
    assert add("copy/idx/i.db", "copy/docs") == (0, 0, 4, 0)


@pytest.mark.parametrize("db", ["old/idx/i.db", "old/i.db"])
def test_an_index_that_moves_alone_keeps_its_sources_and_takes_no_namesake_for_them(db):
    add(db, "old/docs")
    os.makedirs("new/idx")
    os.rename(db, moved := db.replace("old", "new"))
    if "idx" in db:
        write("new/docs", {"a.txt": "a stranger"})
        assert add(moved, "new/docs") == (1, 0, 0, 0)
    assert add(moved, "old/docs") == (0, 0, 4, 0)


def test_an_absent_folder_is_not_taken_for_one_with_the_same_names_and_other_content():
    write("drive/docs", {"a.txt": "on the drive", "z.txt": "also there"})
    add("old/idx/i.db", "drive/docs")
    forget_home("old/idx/i.db")
    os.rename("drive", "unplugged")
    assert add("old/idx/i.db", "old/docs") == (4, 0, 0, 0)


def test_a_folder_that_has_become_a_link_is_the_same_source():
    add("old/i.db", "old/docs")
    os.rename("old/docs", "bigger")
    os.symlink("../bigger", "old/docs")
    assert add("old/i.db", "old/docs") == add("old/i.db", "bigger") == (0, 0, 4, 0)


@pytest.mark.parametrize("recorded", [True, False])
def test_a_tailed_file_goes_on_where_it_was(recorded):
    def tail(parent):
        with Index(f"{parent}/idx/i.db") as index, Funnel(index) as funnel:
            moves.locate(index, [f"{parent}/logs"], ReadOptions())
            source = Tail(index, Patterns([f"{parent}/logs/*.log"]), ReadOptions())
            Sink(funnel, threading.Event()).drain(source)
            source.close()

    write("old/logs", {"app.log": "one\n"})
    tail("old")
    if not recorded:
        forget_home("old/idx/i.db")
    # As from one disk to another, which gives new inodes.
    shutil.copytree("old", "new")
    shutil.rmtree("old")
    write("new/logs", {"app.log": "one\ntwo\n"})
    tail("new")
    assert texts("new/idx/i.db") == ["one", "two"]


def test_one_url_from_two_folders_is_two_sources_and_two_urls_of_one_file_are_one(monkeypatch):
    db = os.path.abspath("old/idx/i.db")
    for folder in ("idx", "docs"):
        posts(f"old/{folder}/app.db", f"in {folder}")
        with monkeypatch.context() as patch:
            patch.chdir(f"old/{folder}")
            assert add(db, "sqlite:///app.db", *QUERY) == (1, 0, 0, 0)
    assert add(db, f"sqlite+pysqlite:///{os.getcwd()}/old/docs/app.db?timeout=9", *QUERY) == (0, 0, 1, 0)
    os.rename("old", "new")
    assert add("new/idx/i.db", "sqlite:///new/docs/app.db", "sqlite:///new/idx/app.db", *QUERY) == (
        0,
        0,
        2,
        0,
    )


def test_a_source_of_format_1_goes_to_the_database_that_has_its_rows(monkeypatch):
    db = os.path.abspath("i.db")
    posts("old/docs/app.db", "one", "two")
    posts("old/idx/app.db", "other")
    monkeypatch.chdir("old/docs")
    with monkeypatch.context() as patch:
        patch.setattr(databases, "location_of", lambda url, query, home: databases.name_as_typed(url, query))
        run("add", db, "sqlite:///app.db", *QUERY)
    monkeypatch.chdir("../idx")
    assert add(db, "sqlite:///app.db", *QUERY) == (1, 0, 0, 0)
    monkeypatch.chdir("../docs")
    posts("app.db", "three")
    assert add(db, "sqlite:///app.db", *QUERY) == (1, 0, 2, 0)
    sql("app.db", "DELETE FROM posts")
    assert add(db, "sqlite:///app.db", *QUERY) == (0, 0, 0, 3)
