"""The daemon as a real process."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from bench.scenarios.daemons import RotatingLog, daemon, kill_repeatedly, wait_until
from streamidx import Index
from tests.cli.running import error, printed

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals")


@pytest.fixture
def db(tmp_path):
    return tmp_path / "x.db"


@pytest.fixture
def index(db):
    with Index(db) as index:
        yield index


def texts(index):
    return sorted(document.text for document in index.documents())


def logged(db, pattern):
    def search():
        return re.search(pattern, Path(f"{db}.log").read_text())

    wait_until(search)
    return search()


def test_all_sources_at_once(db, index, tmp_path):
    inbox = tmp_path / "inbox"
    inbox.mkdir()
    flags = ("--watch", "inbox", "--tail", "logs/*.jsonl", "--stdin", "--port", 0, "--settle", "0.1s")
    with daemon(db, *flags, stdin=subprocess.PIPE, bufsize=0) as process:
        url = logged(db, r"http://127\.0\.0\.1:\d+")[0]
        request = Request(f"{url}/documents", b'{"text": "posted"}', {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request) as reply:
            assert json.load(reply)["ids"][0] in index
        (tmp_path / "logs").mkdir()
        (tmp_path / "logs" / "a.jsonl").write_text('\x1b[2J\n{"text": "tailed"}\n')
        (inbox / "a.txt").write_text("watched")
        process.stdin.write(b"piped\nhalf a li")
        wait_until(lambda: texts(index) == ["piped", "posted", "tailed", "watched"])

        shutil.rmtree(inbox)
        logged(db, "is not there")
        inbox.mkdir()
        (inbox / "b.txt").write_text("again")
        wait_until(lambda: "inbox/b.txt" in index and "inbox/a.txt" not in index)
        (inbox / "b.txt").unlink()
        wait_until(lambda: "inbox/b.txt" not in index)
        assert "another daemon" in error("daemon", db, "--tail", tmp_path / "other", "--no-http")

        process.terminate()
        assert process.wait(30) == 0
    assert texts(index) == ["piped", "posted", "tailed"]
    found = [(reject["source"], reject["place"], reject["record"]) for reject in printed("rejects", db)]
    assert found == [("logs/a.jsonl", "line 1", "\x1b[2J"), ("standard input", "line 2", "half a li")]
    assert "\x1b" not in logged(db, "set aside logs/a.jsonl, line 1").string


def test_a_pipe_alone_ends_the_daemon_and_keep_last_holds(db, index):
    with daemon(db, "--stdin", "--no-http", "--keep-last", 2, stdin=subprocess.PIPE) as process:
        process.communicate(b"1\n2\n3\n4", 30)
    assert (process.returncode, texts(index)) == (0, ["3", "4"])


def test_max_age(db, index):
    index.add("old")
    with daemon(db, "--tail", "none", "--no-http", "--max-age", "0.5s"):
        wait_until(lambda: not len(index))


def test_a_full_disk_is_waited_out(db, index, tmp_path):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("it needs prlimit")
    lines = [f"line {number}" for number in range(5000)]
    with daemon(db, "--tail", "app", "--no-http") as process:
        logged(db, "tailing")
        limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (40_000, limits[1]))
        (tmp_path / "app").write_text("\n".join(lines) + "\n")
        logged(db, "cannot write")
        assert not len(index)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        logged(db, "writing again")
    assert texts(index) == sorted(lines)
    index.verify()


def test_kills_amid_rotation_lose_and_double_nothing(tmp_path):
    log = RotatingLog(tmp_path / "app.jsonl", seed=1)
    assert kill_repeatedly(tmp_path, 4, 1, log) == (0, 0)
    assert log.rotations


def test_mistakes_are_refused_at_once(db):
    assert "nothing to do" in error("daemon", db, "--no-http")
    assert "cannot read utf-16" in error("daemon", db, "--stdin", "--encoding", "utf-16")
    assert "span of time" in error("daemon", db, "--max-age", "30")
    assert "no such folder" in error("daemon", db, "--watch", db.parent / "typo", "--no-http")
    assert "go together" in error("daemon", db, "--poll", "sqlite:///app.db", "--query", "SELECT 1")
    assert "HOST:PORT/TOPIC" in error("daemon", db, "--kafka", "127.0.0.1:1")
    assert not db.exists()
