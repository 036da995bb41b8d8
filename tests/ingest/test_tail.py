import bz2
import errno
import gzip
import json
import lzma
import os
import random
import shutil
import time
from contextlib import nullcontext, suppress
from itertools import count
from types import SimpleNamespace

import pytest
import zstandard

from streamidx.ingest import folders, loading
from streamidx.ingest.folders import Home
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.reading import find_inputs
from streamidx.ingest.report import Report
from streamidx.ingest.sources import compression, file_cursor, rotations, tail, tailed_files
from streamidx.ingest.sources import lines as line_streams
from streamidx.ingest.sources.rotations import Patterns
from streamidx.ingest.sources.tail import Tail
from tests.ingest.rejects import rejects_of


class Logs:
    """A folder of logs, and a tailer that is stepped by hand."""

    def __init__(self, index, sink, folder):
        self.index, self.options = index, ReadOptions()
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
        self.tailer = self.tailer or Tail(self.index, Patterns([str(self / self.pattern)]), self.options)
        return self.sink.drain(self.tailer)

    def texts(self):
        while self.step() | self.step() | self.step():
            pass
        return [document.text for document in self.index.documents()]

    def rejects(self):
        return rejects_of(self.index)


@pytest.fixture
def logs(index, sink, tmp_path):
    logs = Logs(index, sink, tmp_path / "logs")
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
    monkeypatch.setattr(line_streams, "BLOCK", 64)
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


@pytest.mark.parametrize("label", [None, "logs"])
def test_add_and_tail_of_one_file_agree(logs, index, label):
    def add():
        inputs = find_inputs([logs / "app.jsonl"], Home(index.database.path), print)
        loading.load(index, inputs, logs.options, Report(print))

    logs.pattern, logs.options = "*.jsonl", ReadOptions(label_from_folder=bool(label))
    logs.append('"a"\n"a"\n', "app.jsonl")
    add()
    logs.append('"a"\n"b"\n', "app.jsonl")
    assert logs.texts() == ["a", "a", "a", "b"]
    assert {document.label for document in index.documents()} == {label}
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
    monkeypatch.setattr(line_streams, "BLOCK", 600)
    monkeypatch.setattr(line_streams, "_MOST_LINES", 50)
    monkeypatch.setattr(tail, "most_open", lambda: 100 if seed % 3 else 1)
    monkeypatch.setattr(tailed_files, "PROBATION_SECONDS", 0)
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
    read_block, calls = line_streams.read_block, iter(range(1, 1000))

    def sometimes(read):
        if next(calls) == failing:
            raise OSError("input/output error")
        return read_block(read)

    monkeypatch.setattr(line_streams, "BLOCK", 64)
    monkeypatch.setattr(line_streams, "read_block", sometimes)
    lines = [f"line number {number}" for number in range(21)]
    logs.append("\n".join(lines[:-1]) + "\n")
    logs.texts()
    logs.append(lines[-1] + "\n")
    assert logs.texts() == lines


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*.jsonl", ["worker.jsonl", "worker.1.jsonl", "worker.2.jsonl"]),
        ("*", ["10.0.0.1", "10.0.0.2", "10.0.0.3"]),
        ("node*", ["node", "node.1", "node.2"]),
        ("*", ["out.log", "out.log.1", "out.log-20240101"]),
        ("app*.log", ["app.log", "app-2024-01-01.log", "app.7.log"]),
    ],
)
def test_files_that_are_being_written_are_a_source_each(logs, monkeypatch, pattern, names):
    monkeypatch.setattr(file_cursor, "QUIET_SECONDS", 0)
    monkeypatch.setattr(tailed_files, "PROBATION_SECONDS", 1000)
    logs.pattern = pattern
    for piece in ('{"id": 1, "text": "NAME"}\n', '{"text": "slow', ' NAME"}\n'):
        for name in names:
            logs.append(piece.replace("NAME", name), name)
        texts = logs.texts()
    (winner,) = set(texts) & set(names)
    assert sorted(texts) == sorted([winner, *(f"slow {name}" for name in names)])
    assert sorted(reject.source for reject in logs.rejects()) == sorted(
        f"logs/{n}" for n in set(names) - {winner}
    )


@pytest.mark.parametrize("down", [False, True])
@pytest.mark.parametrize("how", ["rename", "copytruncate", "compress"])
def test_numbered_rotations_that_match_the_pattern_are_one_source(logs, down, how):
    row = '{{"id": 1, "text": "version {0}"}}\n{{"text": "line {0}"}}\n'.format
    logs.append(row(0))
    logs.texts()
    if down:
        logs.stop()
    for number in (1, 2):
        logs.rotate(how, f"app.{3 - number}.log")
        logs.append(row(number))
        time.sleep(0.01)
    assert (sorted(logs.texts()), logs.rejects()) == (["line 0", "line 1", "line 2", "version 2"], [])


def test_a_file_that_was_taken_for_a_rotation_keeps_its_place_and_becomes_a_source(logs, index):
    logs.append("base\n")
    logs.append("one\n", "app.1.log")
    logs.texts()
    logs.stop()
    with index.writer.transaction() as transaction:
        transaction.connection.execute("UPDATE positions SET source = 'logs/app.log'")
    logs.append("two\n", "app.1.log")
    assert sorted(logs.texts()) == ["base", "one", "two"]
    assert {p.source for p in index.sources.positions()} == {"logs/app.log", "logs/app.1.log"}


def test_a_source_of_its_own_is_not_read_again_when_it_is_shifted_and_compressed(logs):
    logs.append("base\n")
    logs.append("one\n", "app.1.log")
    logs.texts()
    logs.stop()
    (logs / "app.2.log.gz").write_bytes(gzip.compress(b"one\ntwo\n"))
    os.remove(logs / "app.1.log")
    assert sorted(logs.texts()) == ["base", "one", "two"]


@pytest.mark.parametrize("most_open", [500, 100])
def test_many_files_that_get_a_last_line_and_are_deleted(logs, monkeypatch, caplog, most_open):
    monkeypatch.setattr(tail, "most_open", lambda: most_open)
    names = [f"job{number}.log" for number in range(200)]
    for name in names:
        logs.append("", name)
    logs.texts()
    for name in names:
        logs.append(f"last of {name}\n", name)
        os.remove(logs / name)
    assert len(set(logs.texts())) == min(most_open, 200)
    said = "lets 100 of 200 tailed files stay open" in caplog.text and "100 tailed files went" in caplog.text
    assert said == (most_open == 100)


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_system_that_gives_no_inodes(logs, monkeypatch, everywhere):
    """Windows gives none in a folder's entries, and some network drives none at all."""

    def without_inode(function):
        def status(*arguments, **options):
            real = function(*arguments, **options)
            fields = {name: getattr(real, name) for name in dir(real) if name.startswith("st_")}
            return SimpleNamespace(**fields | {"st_ino": 0, "st_dev": 0})

        return status

    def scandir(folder, real=os.scandir):
        entries = [
            SimpleNamespace(name=e.name, path=e.path, stat=without_inode(e.stat), inode=lambda: 0)
            for e in real(folder)
        ]
        return nullcontext(entries)

    system = SimpleNamespace(**vars(os) | {"scandir": scandir})
    if everywhere:
        system.stat, system.fstat = without_inode(os.stat), without_inode(os.fstat)
    for module in (file_cursor, folders, rotations, tailed_files):
        monkeypatch.setattr(module, "os", system)
    monkeypatch.setattr(tail, "most_open", lambda: 0)
    logs.append("a1\n")
    logs.append("b1\n", "b.log")
    assert sorted(logs.texts()) == ["a1", "b1"]
    logs.append("a2\n")
    logs.rotate("rename", "app.log.1")
    logs.append("a3\n")
    assert sorted(logs.texts()) == ["a1", "a2", "a3", "b1"]


@pytest.mark.parametrize("number", [errno.EMFILE, errno.EIO])
def test_a_file_that_cannot_be_opened_for_a_while_is_read_without_changing(logs, monkeypatch, number):
    def failing(path):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(file_cursor, "RETRY_SECONDS", 0)
    logs.append("one\n")
    with monkeypatch.context() as patch, suppress(OSError):
        patch.setattr(compression, "open_file", failing)
        logs.step()
    assert logs.texts() == ["one"]


@pytest.mark.parametrize(
    ("suffix", "library"), [("bz2", bz2), ("xz", lzma), ("zst", zstandard), ("zip", None)]
)
def test_a_rotation_that_is_compressed_while_the_daemon_is_down(logs, monkeypatch, caplog, suffix, library):
    monkeypatch.setattr(line_streams, "BLOCK", 3000)
    lines = [f"line {number}\n" for number in range(2000)]
    logs.append("".join(lines[:1000]))
    logs.texts()
    logs.stop()
    (logs / f"app.log.1.{suffix}").write_bytes(
        library.compress("".join(lines).encode()) if library else b"PK"
    )
    (logs / "app.log").write_text("new\n")
    assert logs.texts() == [*map(str.strip, lines[: 2000 if library else 1000]), "new"]
    assert ("any lines after line 1000 are lost" in caplog.text) == (not library)
