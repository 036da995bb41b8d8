"""Killing a writer at random moments, and checking what it leaves behind."""

import multiprocessing
import random
import signal
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from bench.harness.oracle import Oracle
from bench.harness.timing import timed
from bench.harness.trial import check
from streamidx import Index, migrations
from streamidx.segments import merge_policy, term_writer
from streamidx.store import schema
from tests.store import format_1_files

FORK = multiprocessing.get_context("fork")
WORK = ("write", "compact", "backup", "repair", "reindex", "create", "migrate")
QUERY = "w1 w2 w3 w5 w8"
_FORMAT_1 = ("1-text", "1-counts")


def changes(step: int) -> tuple[dict[str, str], list[str]]:
    """What a step adds or replaces, and what it then deletes. One document records the step's number."""
    rng = random.Random(step)
    ids = [f"d{number}" for number in rng.sample(range(150), rng.choice((2, 4, 40)))]
    added = {
        id: " ".join(f"w{int(rng.paretovariate(0.4))}" for _ in range(12)) for id in ids[::2] + ids[3::4]
    }
    return added | {"step": f"step {step}"}, ids[1::4]


def write(index: Index, step: int) -> None:
    added, deleted = changes(step)
    with index.transaction():
        index.add_many({"id": id, "text": text} for id, text in added.items())
        index.delete(*deleted)


def step_of(index: Index) -> int:
    marker = index.get("step")
    return int(marker.text.split()[1]) if marker else 0


class History:
    """The documents that an index must hold after each step."""

    def __init__(self) -> None:
        self._after: list[dict[str, str]] = [{}]

    def check(self, index: Index) -> int:
        """Holds the index to the step that it claims to be at, and returns that."""
        step = step_of(index)
        while len(self._after) <= step:
            added, deleted = changes(len(self._after))
            self._after.append({id: t for id, t in (self._after[-1] | added).items() if id not in deleted})
        expected = self._after[step]
        check({d.id: d.text for d in index.documents()} == expected, f"step {step} is only partly there")
        index.verify()
        if expected:
            Oracle(expected.values(), list(expected)).check(QUERY, index.search(QUERY))
        return step


@contextmanager
def frequent_merges() -> Iterator[None]:
    with (
        patch.multiple(merge_policy, MOST_ROW_BYTES=1200, FAN_IN=3),
        patch.object(term_writer, "LOG_LIMITS", (300, 300)),
    ):
        yield


@contextmanager
def next_release(midway: Callable[[], object] = lambda: None) -> Iterator[None]:
    """As if a later streamidx had one more migration, which copies the ids to a new table."""

    def copy_ids(connection: sqlite3.Connection) -> None:
        connection.execute("CREATE TABLE later (id TEXT)")
        midway()
        connection.execute("INSERT INTO later SELECT id FROM documents")

    with patch.dict(migrations.STEPS, later=copy_ids), patch.object(schema, "VERSION", schema.VERSION + 1):
        yield


def kill_repeatedly(folder: Path, kills: int, seed: int = 0) -> Counter[str]:
    """Returns how many kills fell in each kind of work. Raises WrongAnswer if one did harm."""
    rng, history, fell = random.Random(seed), History(), Counter[str]()
    path, copy = folder / "index.db", folder / "backup.db"
    # Shared memory, since a killed process can leave a pipe or a lock in any state.
    doing, acknowledged = FORK.RawValue("i"), FORK.RawValue("i", 1)
    with frequent_merges():
        with Index(path) as index:
            write(index, 1)
            index.backup(copy)
            index.repair()  # Children inherit all that this has imported.
        check_migrated(format_1_file(folder / "warm.db", 1), 1)
        # Kills must fall anywhere in the longest work, however slow the machine.
        killed = partial(
            _killed, rng, doing, 2 * timed(lambda: Index(format_1_file(folder / "timed.db", 0)).close())
        )
        for kill in range(kills):
            if kill % 5 == 4:
                with TemporaryDirectory(dir=folder) as other:
                    with killed(partial(_keep_opening, Path(other), kill % 10 == 4, kill // 10, doing)):
                        pass
                    _check_opened(Path(other), history)
            else:
                with Index(path, readonly=True) as watcher:
                    with killed(partial(_keep_writing, path, copy, kill, doing, acknowledged)):
                        # Unless a reader is connected at the kill, the next one must recover the log.
                        if kill % 2:
                            watcher.search(QUERY)
                    step = history.check(watcher)
                check(step - acknowledged.value in (0, 1), f"kill {kill} lost an acknowledged write")
                acknowledged.value = step
                with Index(copy) as restored:
                    check(history.check(restored), f"kill {kill} emptied the backup")
            fell[WORK[doing.value]] += 1
    return fell


@contextmanager
def _killed(rng: random.Random, doing: Any, seconds: float, work: Callable[[], None]) -> Iterator[None]:
    doing.value = -1
    child = FORK.Process(target=work)
    child.start()
    try:
        while doing.value < 0 and child.is_alive():
            time.sleep(0.001)
        yield
        time.sleep(rng.uniform(0, seconds))
    finally:
        child.kill()
        child.join()
    check(child.exitcode == -signal.SIGKILL, "the writer failed before it was killed")


def _keep_writing(path: Path, copy: Path, seed: int, doing: Any, acknowledged: Any) -> None:
    rng, index = random.Random(seed), Index(path)
    others = {"compact": index.compact, "backup": partial(index.backup, copy)}
    others |= {"repair": index.repair, "reindex": index.reindex}
    while True:
        (work,) = rng.choices(("write", *others), (12, 2, 1, 1, 1))
        doing.value = WORK.index(work)
        if work == "write":
            write(index, acknowledged.value + 1)
            acknowledged.value += 1
        else:
            others[work]()


def format_1_file(path: Path, number: int) -> Path:
    """A file that the first release wrote: with texts for an even number, else with counts alone."""
    return format_1_files.unpack(_FORMAT_1[number % 2], path.with_name("copying")).rename(path)


def check_migrated(path: Path, number: int, modes: Sequence[bool] = (True, False)) -> None:
    """Migrated or not, it must answer as it did: read-only, and then open for writing."""
    for readonly in modes:
        with Index(path, readonly=readonly) as index:
            same = format_1_files.answers(index) == format_1_files.recorded(_FORMAT_1[number % 2])
            check(same, "a migration changed an answer")
            index.verify()


def _keep_opening(folder: Path, migrating: bool, first: int, doing: Any) -> None:
    for number in count(first):
        path = format_1_file(folder / f"old{number}.db", number) if migrating else folder / f"new{number}.db"
        doing.value = WORK.index("migrate" if migrating else "create")
        Index(path).close()


def _check_opened(folder: Path, history: History) -> None:
    for path in folder.glob("new*.db"):
        with Index(path) as index:
            write(index, 1)
            history.check(index)
    for path in folder.glob("old*.db"):
        check_migrated(path, int(path.stem.removeprefix("old")))
