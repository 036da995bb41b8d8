"""Files and the daemon.

The daemon is a process of its own, started from the command line. Rates are taken once it has loaded its
kernels; `add_many` is handed the same records already parsed. Latency runs from a line's `write` to the first
search in another process that finds it. Idle time covers whole periods of the folder's timed scan.
"""

import itertools
import random
import time
from pathlib import Path

import numpy as np
import orjson

from bench.harness.timing import timed
from bench.harness.trial import Trial, check
from bench.scenarios.daemons import RotatingLog, daemon, kill_repeatedly, wait_until
from streamidx import Index
from streamidx.ingest import loading
from streamidx.ingest.folders import Home
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.reading import find_inputs
from streamidx.ingest.report import Report

CORPORA = ("gcide",)

WARM_UP = 30_000
WATCHED_FILES = 50_000
KILLS = 100


def run(trial: Trial) -> None:
    _rates(trial)
    _latency(trial)
    _idle(trial)
    _kills(trial)


def _folder(trial: Trial, name: str) -> Path:
    (trial.scratch / name).mkdir()
    return trial.scratch / name


def _rates(trial: Trial) -> None:
    """Each way in first takes WARM_UP documents off the clock."""
    records = [{"id": str(number), "text": text} for number, text in enumerate(trial.texts)]
    warm_up = [{"id": f"warm {number}", "text": text} for number, text in enumerate(trial.texts[:WARM_UP])]
    folders = (_folder(trial, f"rate-{number}") for number in itertools.count())

    def saved(path: Path, rows: list[dict[str, str]]) -> Path:
        path.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
        return path

    def add_many(index: Index, folder: Path) -> float:
        index.add_many(warm_up)
        return timed(index.add_many, records)

    def add(index: Index, folder: Path) -> float:
        index.add_many(warm_up)
        inputs = find_inputs([saved(folder / "all.jsonl", records)], Home(index.database.path), print)
        return timed(lambda: loading.load(index, inputs, ReadOptions(), Report(print)))

    def tail(index: Index, folder: Path) -> float:
        log, rest = saved(folder / "all.jsonl", warm_up), saved(folder / "rest", records).read_bytes()
        with daemon(folder / "index.db", "--tail", "*.jsonl", "--no-http"):
            wait_until(lambda: warm_up[-1]["id"] in index)
            start = time.perf_counter()
            with log.open("ab") as file:
                file.write(rest)
            wait_until(lambda: records[-1]["id"] in index)
            return time.perf_counter() - start

    seconds = {way: float("inf") for way in (add_many, add, tail)}
    for way in [*seconds] * 3:
        with Index((folder := next(folders)) / "index.db") as index:
            seconds[way] = min(seconds[way], way(index, folder))
            check(len(index) == len(warm_up) + len(records), "documents went missing")
            check(index.get(records[-1]["id"]).text == records[-1]["text"], "a document differs")
    for work, way, target in (
        ("Tailing a JSON Lines file", tail, 0.7),
        ("`add` of the same file", add, None),
    ):
        ours, theirs = len(records) / seconds[way], len(records) / seconds[add_many]
        trial.record(
            work, ours, "documents/s", peer="add_many", theirs=theirs, target=target, higher_is_better=True
        )


def _latency(trial: Trial, lines: int = 300) -> None:
    folder, pauses = _folder(trial, "latency"), random.Random(0)
    with Index(folder / "index.db") as index, open(folder / "app.jsonl", "ab", 0) as log:
        index.add_many(trial.texts)

        def append(number: int) -> None:
            log.write(orjson.dumps({"text": f"marker{number} {trial.texts[number]}"}) + b"\n")
            wait_until(lambda: index.search(f"marker{number}", 1), every=0.001)

        with daemon(folder / "index.db", "--tail", "*.jsonl", "--no-http"):
            append(lines)
            seconds = []
            for number in range(lines):
                time.sleep(pauses.uniform(0, 0.05))
                seconds.append(timed(append, number))
    work = "A line appended, until it is searchable"
    trial.record(f"{work}: median", np.median(seconds))
    trial.record(f"{work}: p99", np.percentile(seconds, 99), peer="limit", theirs=0.2, target=1)


def _idle(trial: Trial) -> None:
    folder = _folder(trial, "idle")
    for number, text in enumerate(trial.texts[:WATCHED_FILES]):
        path = folder / "inbox" / str(number // 100) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    with (
        Index(folder / "index.db") as index,
        daemon(folder / "index.db", "--watch", "inbox", "--port", 0) as process,
    ):
        trial.record(
            "Watching 50,000 files: the first reading",
            timed(wait_until, lambda: len(index) == WATCHED_FILES, 300),
        )
        time.sleep(3)
        # From the end of one timed scan to the end of the next.
        (start, before), (end, after) = _after_a_scan(process.pid), _after_a_scan(process.pid)
        share = 100 * (after - before) / (end - start)
        trial.record("Watching 50,000 files: idle", share, "% of a core", peer="limit", theirs=1, target=1)
        (folder / "inbox" / "new.txt").write_text("new")
        trial.record(
            "Watching 50,000 files: a new one, settled", timed(wait_until, lambda: "inbox/new.txt" in index)
        )


def _after_a_scan(pid: int) -> tuple[float, float]:
    """The time and the processor seconds used, when a burst of work has ended."""
    used, busy = _processor_seconds(pid), False
    for _ in range(900):
        time.sleep(1)
        before, used = used, _processor_seconds(pid)
        if busy and used - before < 0.05:
            break
        busy = used - before >= 0.05
    return time.monotonic(), used


def _processor_seconds(pid: int) -> float:
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def _kills(trial: Trial) -> None:
    log = RotatingLog((folder := _folder(trial, "kills")) / "app.jsonl", seed=0)
    lost, doubled = kill_repeatedly(folder, KILLS, 0, log)
    work = f"{KILLS} kills, {log.rotations} rotations, {log.lines:,} lines"
    trial.record(f"{work}: lost", lost, "lines", peer="limit", theirs=0, target=1)
    trial.record(f"{work}: doubled", doubled, "lines", peer="limit", theirs=0, target=1)
