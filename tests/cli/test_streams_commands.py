import csv
import json
import os
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from streamidx import Index
from tests.cli.running import COMMAND, error, printed, run

needs_signals = pytest.mark.skipif(os.name != "posix", reason="signals")


@contextmanager
def running(*arguments, **pipes):
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def rest_after_sigterm(process):
    process.terminate()
    rest = process.stdout.read()
    assert process.wait() == 0
    return rest


def test_trending(index, path):
    index.add_many(["the price", "the price rose"])
    between = datetime.now(UTC).isoformat()
    index.add("the quake", metadata={"n": 1})
    expected = [{"term": term, "score": score} for term, score in index.trending("quake")]
    for choice in (["quake"], ["--since", between], ["--where", "n=1", "--since", "1h"]):
        assert printed("trending", path, *choice) == expected != []
    assert "3 of 3 documents" in run("trending", path, "--since", "1h").stderr
    assert "field 'nn'" in run("trending", path, "--where", "nn=1").stderr
    assert "give a QUERY" in error("trending", path)


@needs_signals
def test_follow_resumes_from_its_state_without_gap_or_repeat(index, path, tmp_path):
    state, queries = tmp_path / "cursor", tmp_path / "queries.csv"
    queries.write_text("Name,Query\nd,dog\nc,cat*\n")
    index.add("an old dog")
    arguments = "follow", path, "--queries", queries, "--state", state, "--nl"
    with running(*arguments) as process:
        while process.poll() is None and not state.exists():
            time.sleep(0.01)
    index.add_many({"id": id, "text": "dog cats"} for id in range(5000))
    # It is stopped in the middle of a batch, with its pipe full.
    with running(*arguments, "--after", 0) as process:
        lines = (process.stdout.readline() + rest_after_sigterm(process)).splitlines()
    assert len(lines) < 10_000
    with running(*arguments) as process:
        lines += [process.stdout.readline() for _ in range(10_000 - len(lines))]
        index.add("cat", id="live")
        lines.append(process.stdout.readline())
        assert rest_after_sigterm(process) == ""
    found = [(match["hit"]["id"], match["name"]) for match in map(json.loads, lines)]
    assert found == [*((str(id), name) for id in range(5000) for name in "dc"), ("live", "c")]


@needs_signals
def test_follow_prints_text_as_text(index, path):
    index.add("=dog\n\x1b[2J", id="1", metadata={"lang": "en"})
    with running("follow", path, "dog OR lang:en", "--after", 0, stderr=subprocess.STDOUT) as process:
        assert "lang is not a searched field" in process.stdout.readline()
        assert process.stdout.readline() == "1  =dog \\u001b[2J\n"
    with running("follow", path, "dog", "--after", 0, "--csv") as process:
        row = next(csv.DictReader(process.stdout))
        assert (row["name"], row["id"], row["text"]) == ("dog", "1", "'=dog\n\x1b[2J")


def test_follow_refuses_what_cannot_work(index, path, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("keep me")
    for state in (notes, path):
        assert "other than a cursor" in error("follow", path, "dog", "--state", state)
    assert notes.read_text() == "keep me"
    assert "cannot write" in error("follow", path, "dog", "--state", tmp_path / "no" / "cursor")
    assert "another index" in error("follow", path, "dog", "--after", 5)
    assert "--nl" in error("follow", path, "dog", "--json")
    assert "either" in error("follow", path)


def test_a_backfill_expires_by_its_own_dates(tmp_path):
    def backfill(name, times):
        lines = "".join(json.dumps({"id": id, "text": "x", "ts": ts}) + "\n" for id, ts in times.items())
        options = "--stdin", "--no-http", "--max-age", "7d", "--time-field", "ts"
        log = subprocess.run(
            [*COMMAND, "daemon", tmp_path / name, *options],
            input=lines,
            capture_output=True,
            text=True,
            check=True,
        ).stderr
        with Index(tmp_path / name) as index:
            return [document.id for document in index.documents()], log

    old, new = ((datetime.now(UTC) - timedelta(days)).isoformat() for days in (8, 6))
    kept, log = backfill("dated.db", {"old": old, "new": new, "undated": None})
    assert kept == ["new", "undated"] and "WARNING" not in log and "a new and empty index" in log
    kept, log = backfill("other.db", {"vague": "last year"})
    assert kept == ["vague"] and "--time-field: 'ts' holds values such as" in log
    assert "needs --max-age" in error("daemon", tmp_path / "x.db", "--time-field", "ts")
    assert "metadata field" in error("daemon", tmp_path / "x.db", "--time-field", "_id", "--max-age", "1d")


def test_an_excluded_word_needs_no_quotes(index, path):
    index.add_many(["crude oil", "crude oil", "palm oil", "tea", "rice", "corn"])
    assert printed("trending", path, "oil", "-palm", "-k", 1)[0]["term"] == "crude"
