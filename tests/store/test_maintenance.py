"""Backups, erasure, and a tokeniser that changes under an index."""

import os
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest

from bench.scenarios.crashes import History, write
from streamidx import Analyzer, CorruptionError, Index, InputError, StreamidxError
from streamidx.errors import BusyError
from streamidx.segments import settings
from tests.faults.children import Child


def test_backups_of_a_busy_index_are_whole_commits(index, tmp_path):
    write(index, 1)
    writer, history, steps = Child(lambda: [write(index, step) for step in range(2, 40)]), History(), []
    while not steps or steps[-1] < 39:
        assert writer.process.exitcode in (None, 0)
        index.backup(tmp_path / "copy.db")
        with Index(tmp_path / "copy.db", readonly=True) as copy:
            steps.append(history.check(copy))
    writer.result()
    assert steps == sorted(steps)


def test_a_backup_is_one_private_file_without_uncommitted_or_deleted_text(index, path, tmp_path):
    index.add("red")
    index.delete(index.add("Secret, " * 9000))
    path.chmod(0o600)
    (folder := tmp_path / "a ?#% folder").mkdir()
    with index.transaction():
        index.add("Pending, ")
        index.backup(copy := folder / "copy.db")
    assert (list(folder.iterdir()), copy.stat().st_mode & 0o777) == ([copy], 0o600)
    assert b"Secret, " not in copy.read_bytes()
    with Index(copy) as restored:
        assert [document.text for document in restored.documents()] == ["red"]


def test_an_index_in_memory_can_be_repaired_and_backed_up(path):
    with Index(":memory:", analyzer="english") as index:
        index.add("dogs")
        assert index.repair() == []
        index.backup(path)
    with Index(path) as copy:
        assert copy.search("dog")[0].text == "dogs"


def test_a_damaged_index_never_replaces_a_good_backup(index, path, tmp_path):
    index.add("red")
    index.backup(copy := tmp_path / "copy.db")
    good = copy.read_bytes()
    with closing(sqlite3.connect(path)) as plain, plain:
        plain.execute("UPDATE documents SET text = 'rex'")
    with pytest.raises(CorruptionError):
        index.backup(copy)
    with pytest.raises(InputError, match="the index itself"):
        index.backup(f"{path}-wal")
    assert copy.read_bytes() == good


@pytest.mark.parametrize("store_text", [True, False])
def test_compaction_leaves_no_trace_of_deleted_documents(path, store_text):
    def on_disk():
        # By another process: closing the file here would drop SQLite's locks.
        return subprocess.run(["cat", *path.parent.iterdir()], capture_output=True, check=True).stdout

    def secret(n):
        text = f"common zqx{n} " * (1 + 3000 * (n == 0))
        return {"id": f"zqx{n}", "text": text, "metadata": {"zqx": n}, "label": "zqx"}

    with Index(path, store_text=store_text) as index, Index(path, readonly=True) as reader:
        index.add_many(secret(n) if n % 10 == 0 else f"common w{n}" for n in range(300))
        index.add("zqx", id="replaced")
        with index.transaction():
            index.sources.number("zqx.txt")
        index.add("plain", id="replaced")
        index.delete_where({"_label": "zqx"})
        assert reader.df("common") == 270
        assert b"zqx" in on_disk()
        index.compact()
        assert b"zqx" not in on_disk()
        assert (os.path.getsize(f"{path}-wal"), reader.df("common")) == (0, 270)
        index.verify()


def test_compaction_says_when_a_reader_keeps_it_from_erasing(path):
    with Index(path, timeout=0) as index:
        index.add_many(["red", "fox", "den"])
        next(reading := index.documents())
        with pytest.raises(BusyError, match="compact again"):
            index.compact()
        reading.close()
        index.compact()


@pytest.fixture
def upgraded(monkeypatch):
    """Opens an index as an installation would whose `part` is newer, and which cuts "colour" as "color"."""
    newer = {}

    class Upgraded(Analyzer):
        def stream(self, texts):
            return super().stream([text.replace("colour", "color") for text in texts])

        def indexed(self, texts, spellings=False):
            return super().indexed([text.replace("colour", "color") for text in texts], spellings)

        def fingerprint(self):
            return super().fingerprint() | newer

    @contextmanager
    def opened(path, part="stemmer", **options):
        newer.clear()
        newer[part] = "99"
        with monkeypatch.context() as patch:
            patch.setattr(settings, "Analyzer", Upgraded)
            with Index(path, **options) as index:
                yield index

    return opened


def test_another_tokeniser_that_agrees_carries_on_and_is_remembered(index, path, upgraded, caplog):
    index.add("red fox")
    with upgraded(path) as newer:
        assert len(newer.search("red")) == 1
        assert "stemmer 99" in caplog.text
        newer.add("red den")
    caplog.clear()
    with upgraded(path) as newer:
        assert (len(newer.search("red")), caplog.text) == (2, "")
    assert len(index.search("red")) == 2


def test_another_tokeniser_that_disagrees_must_repair(index, path, upgraded):
    index.add("red fox")
    with upgraded(path) as newer:
        assert len(newer.search("red")) == 1
        index.add("colour", id="a")
        for use in (lambda: newer.search("colour"), lambda: newer.add("owl")):
            with pytest.raises(StreamidxError, match=r"stemmer 99.*'a'.*--repair"):
                use()
        assert (newer.get("a").text, newer.repair()) == ("colour", [])
        assert newer.search("color")[0].id == "a"
    for use in (lambda: index.search("colour"), lambda: index.add("owl")):
        with pytest.raises(StreamidxError, match="--repair"):
            use()


def test_without_text_only_a_new_unicode_is_let_through(path, upgraded, caplog):
    with Index(path, store_text=False) as index:
        index.add("red fox")
    with upgraded(path) as newer, pytest.raises(StreamidxError, match="store_text=False"):
        newer.search("red")
    with upgraded(path, "unicode") as newer:
        assert len(newer.search("red")) == 1
    assert "unicode 99" in caplog.text
