import gzip
import json
import os
import random
import shutil
from itertools import count

import pytest

from streamidx.ingest import loading
from streamidx.ingest.daemon import file_cursor, streams, tail
from streamidx.ingest.daemon.rotations import Patterns
from streamidx.ingest.daemon.tail import Tailer
from streamidx.ingest.folders import Home
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.reading import find_inputs
from streamidx.store import sources


class Logs:
    """A folder of logs, and a tailer that is stepped by hand."""

    def __init__(self, sink, folder):
        self.sink, self.folder, self.pattern, self.tailer = sink, folder, "*.log", None
        folder.mkdir()

    def __truediv__(self, name):
        return self.folder / name

    def append(self, content, name="app.log"):
        with open(self / name, "ab") as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def rotate(self, how, to):
        if how == "copytruncate":
            shutil.copy(self / "app.log", self / to)
            os.truncate(self / "app.log", 0)
            return
        os.rename(self / "app.log", self / to)
        if how == "compress":
            (self / f"{to}.gz").write_bytes(gzip.compress((self / to).read_bytes()))
            os.remove(self / to)
        self.append("")

    def stop(self):
        if self.tailer:
            self.tailer.close()
        self.tailer = None

    def step(self):
        self.tailer = self.tailer or Tailer(self.sink, Patterns([str(self / self.pattern)]), ReadOptions())
        return self.tailer.step()

    def texts(self):
        while self.step() | self.step():
            pass
        return [document.text for document in self.sink.index.documents()]

    def rejects(self):
        return [reject for _, reject in loading.consult(self.sink.index, lambda c: list(sources.rejects(c)))]


@pytest.fixture
def logs(sink, tmp_path):
    logs = Logs(sink, tmp_path / "logs")
    yield logs
    logs.stop()


def test_a_partial_line_waits_for_its_end_across_a_restart(logs):
    logs.append("\ufeffone\r\nsame\u2028line\ncaf".encode() + b"\xc3")
    assert logs.texts() == ["one", "same\u2028line"]
    logs.stop()
    logs.append(b"\xa9\n")
    assert logs.texts() == ["one", "same\u2028line", "café"]


def test_files_with_the_same_lines_are_all_read(logs):
    logs.append("beat\n")
    assert logs.texts() == ["beat"]
    logs.append("beat\nbeat\n", "other.log")
    assert logs.texts() == ["beat"] * 3
    logs.rotate("rename", "app.log.1")
    logs.append("beat\n")
    assert logs.texts() == ["beat"] * 4
    os.truncate(logs / "app.log", 0)
    logs.step()
    logs.stop()
    logs.append("beat\n")
    assert logs.texts() == ["beat"] * 5


@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize("how", ["rename", "copytruncate", "compress"])
@pytest.mark.parametrize("names", [("app.log.2", "app.log.1"), ("app-2024-01-01.log", "app-2024-01-02.log")])
def test_two_rotations_with_the_end_unread(logs, down, how, names):
    logs.append("header\n1\n")
    logs.texts()
    if down:
        logs.stop()
    logs.append("2\n")
    logs.rotate(how, names[0])
    logs.append("header\n3\n")
    logs.rotate(how, names[1])
    logs.append("header\n4\n")
    assert sorted(logs.texts()) == ["1", "2", "3", "4", "header", "header", "header"]
    assert logs.texts()[-1] == "4"


def test_a_file_renamed_to_anything_is_followed_and_its_last_line_needs_no_end(logs, monkeypatch):
    monkeypatch.setattr(file_cursor, "QUIET_SECONDS", 0)
    logs.append("1\n2")
    assert logs.texts() == ["1"]
    logs.stop()
    os.rename(logs / "app.log", logs / "archived")
    assert logs.texts() == ["1", "2"]


def test_a_deleted_file_is_read_to_its_end(logs):
    logs.append("header\n")
    logs.texts()
    logs.append("1\n")
    os.remove(logs / "app.log")
    logs.append("header\n2\n")
    assert logs.texts() == ["header", "1", "header", "2"]


def test_a_reused_inode_is_a_new_file(logs):
    logs.append("old line\n")
    logs.texts()
    logs.stop()
    (logs / "app.log").write_text("a new and longer line\n")
    assert logs.texts() == ["old line", "a new and longer line"]


def test_a_file_rewritten_with_more_lines_or_away_for_a_while_repeats_nothing(logs):
    logs.append("1\n")
    logs.texts()
    logs.append("1\n2\n", "next")
    os.replace(logs / "next", logs / "app.log")
    assert logs.texts() == ["1", "2"]
    logs.folder.rename(logs.folder.with_name("away"))
    logs.texts()
    logs.stop()
    shutil.copytree(logs.folder.with_name("away"), logs.folder)
    logs.append("3\n")
    assert logs.texts() == ["1", "2", "3"]


def test_a_copy_is_not_read_before_the_truncation_nor_again_when_it_is_short(logs):
    lines = [f"line {number}" for number in range(300)]
    logs.append("\n".join(lines) + "\n")
    logs.texts()
    shutil.copy(logs / "app.log", logs / "app.log.1")
    logs.append("between\n")
    assert logs.texts() == [*lines, "between"]
    os.truncate(logs / "app.log", 0)
    logs.append("\0\0\0\0after\n")
    assert logs.texts() == [*lines, "between", "after"]


def test_rotations_are_one_source_and_other_files_are_not(logs):
    logs.pattern = "*"
    logs.append('{"id": 1, "text": "first"}\n')
    logs.texts()
    logs.rotate("rename", "app.log.1")
    logs.append('{"id": 1, "text": "second"}\n')
    assert logs.texts() == ["second"]
    logs.append('{"id": 1, "text": "foreign"}\n', "b.log")
    assert logs.texts() == ["second"]
    (reject,) = logs.rejects()
    assert "came from logs/app.log" in reject.reason and json.loads(reject.record)["text"] == "foreign"


def test_bad_lines_are_set_aside_and_the_stream_goes_on(logs, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK", 64)
    monkeypatch.setattr(decoding, "MAX_RECORD", 200)
    bad = [b"{broken", b'{"text": 5}', b'{"text": "\xff"}', b'{"text": "\\ud800"}']
    logs.append(b"\n".join([b'{"text": "one"}', *bad, b"x" * 1000]))
    logs.texts()
    logs.stop()
    logs.append(b'x\n{"text": "two"}\n{\n')
    assert logs.texts() == ["one", "two"]
    rejects = logs.rejects()
    assert [reject.place for reject in rejects] == [f"line {number}" for number in (2, 3, 4, 5, 6, 8)]
    assert [reject.record for reject in rejects[:4]] == bad and "limit" in rejects[4].reason


def test_add_and_tail_of_one_file_agree(logs, index):
    def add():
        inputs = find_inputs([logs / "app.jsonl"], Home(index.database.path), print)
        loading.load(index, inputs, ReadOptions(), loading.Report(), on_reject=print)

    logs.pattern = "*.jsonl"
    logs.append('"a"\n"a"\n', "app.jsonl")
    add()
    logs.append('"a"\n"b"\n', "app.jsonl")
    assert logs.texts() == ["a", "a", "a", "b"]
    add()
    assert logs.texts() == ["a", "a", "a", "b"]


def test_the_index_is_never_tailed(logs):
    logs.pattern = "../*"
    logs.append("one\n", "../plain")
    assert (logs.texts(), logs.rejects()) == (["one"], [])


def test_a_file_compressed_before_any_of_it_was_read(logs):
    logs.append("")
    logs.texts()
    logs.append("1\n")
    logs.rotate("compress", "app.log.1")
    assert logs.texts() == ["1"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TAIL_SEEDS", 6))))
def test_any_order_of_writes_rotations_and_restarts(logs, monkeypatch, seed):
    monkeypatch.setattr(streams, "BLOCK", 600)
    monkeypatch.setattr(streams, "_MOST_LINES", 50)
    monkeypatch.setattr(tail, "_MOST_OPEN", 100 if seed % 3 else 1)
    rng, numbers, written = random.Random(seed), count(), []
    logs.pattern = rng.choice(["*.log", "app.log*"])
    logs.append("")
    for turn in range(80):
        action = rng.choices(["write", "step", "stop", "rotate"], [4, 5, 1, 1])[0]
        if action == "write":
            lines = [f"line {next(numbers)}" for _ in range(rng.choice([1, 3, 150]))]
            written += lines
            data = "\n".join(lines) + "\n"
            cut = rng.randrange(len(data))
            logs.append(data[:cut])
            if rng.random() < 0.3:
                logs.step()
            logs.append(data[cut:])
        elif action == "rotate":
            logs.rotate(rng.choice(["rename", "copytruncate", "compress"]), f"app.log.{turn}")
        else:
            getattr(logs, action)()
    assert sorted(logs.texts()) == sorted(written)


@pytest.mark.parametrize("failing", [2, 3])
def test_a_read_that_fails_between_blocks_loses_no_line(logs, monkeypatch, failing):
    read_block, calls = streams.read_block, iter(range(1, 1000))

    def sometimes(read):
        if next(calls) == failing:
            raise OSError("input/output error")
        return read_block(read)

    monkeypatch.setattr(streams, "BLOCK", 64)
    monkeypatch.setattr(streams, "read_block", sometimes)
    lines = [f"line number {number}" for number in range(21)]
    logs.append("\n".join(lines[:-1]) + "\n")
    logs.texts()
    logs.append(lines[-1] + "\n")
    assert logs.texts() == lines
