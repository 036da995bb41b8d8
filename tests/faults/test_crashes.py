"""Kills, failing disks and syncs. `python -m bench faults` has the long versions."""

import os
import re
import resource
import shutil
import sys

import pytest

from bench.harness.processes import command
from bench.scenarios import crashes, injection
from streamidx import Index, StorageError
from tests.faults.children import in_child

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")


def test_a_killed_writer_loses_nothing_and_leaves_no_half_batch(tmp_path):
    assert crashes.kill_repeatedly(tmp_path, 15).total() == 15


@needs_strace
def test_each_failed_write_or_sync_is_an_error_that_the_handle_survives(tmp_path):
    errors = injection.fail_each_call(tmp_path, stride=13)
    assert {work for work in errors if errors[work]} == set(crashes.WORK)


@needs_strace
def test_commits_and_backups_are_synced_before_they_are_acknowledged(index, path, tmp_path):
    script = """if True:
        import os, sys, streamidx
        index = streamidx.Index(sys.argv[1])
        copy = lambda: index.backup(sys.argv[2])
        for work in (lambda: index.add("red", id=1), lambda: index.delete(1), copy):
            work()
            os.write(1, b"done")
    """
    trace, calls = tmp_path / "trace", "--trace=/write|sync|rename"
    command("strace", "-y", "-o", trace, calls, sys.executable, "-c", script, path, tmp_path / "copy.db")
    *commits, backup, _ = trace.read_text().split('"done"')
    assert len(commits) == 2
    for commit in commits:
        on_log = re.findall(r"(\w+)\(\d+<[^>]*-wal>", commit)
        assert "write" in on_log[-2]
        assert "sync" in on_log[-1]
    folder = re.escape(os.path.realpath(tmp_path))
    assert re.search(rf"fsync\(\d+<.*copy.db>.*\nrename.*\nfsync\(\d+<{folder}>", backup)


def test_a_full_disk_inside_a_transaction_commits_none_of_it(path):
    def work():
        with Index(path) as index:
            index.add("red fox", id="kept")
            index.database.handle.writer().execute("PRAGMA max_page_count = 40")
            with pytest.raises(StorageError, match="none of it is committed"), index.transaction():
                index.add("red den", id="lost")
                with pytest.raises(StorageError, match="full"):
                    index.add("owl " * 500_000)
            index.add("red owl", id="later")
            index.verify()
            return [hit.id for hit in index.search("red")]

    assert in_child(work) == ["kept", "later"]


def test_writing_resumes_once_the_file_may_grow_again(index):
    def work():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        with pytest.raises(StorageError, match=r"\d documents before its batch were committed") as error:
            index.add_many((f"red w{n}" + " " * 20_000 for n in range(100)), batch_size=4)
        assert f"; {len(index)} documents" in str(error.value)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        index.add("owl")
        return len(index)

    assert in_child(work) == len(index) == index.df("red") + 1 > 1
    index.verify()
