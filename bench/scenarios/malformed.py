"""Files whose checksums hold but whose pages or manifest are nonsense. No call on one may crash or hang."""

import random
import signal
import sqlite3
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from bench.harness.trial import check
from bench.scenarios import damage
from bench.scenarios.crashes import FORK, QUERY, write
from streamidx import Index, StreamidxError, Weighting
from streamidx.store import pages, state

_CALLS: list[Callable[[Index], Any]] = [
    *damage.READS.values(),
    lambda index: index.similar("step", weighting=Weighting(tf="log", idf="classic")),
    lambda index: index.search(QUERY, where={"$or": [{"title": "t3"}, {"_label": "a"}]}, exclude="w7"),
    lambda index: index.keywords("m3"),
    lambda index: index.duplicates(0.7),
    lambda index: index.classify(QUERY),
    lambda index: index.update("m3", metadata={"title": "other"}),
    lambda index: [write(index, step) for step in (20, 21)],
    lambda index: index.expire(keep_last=20),
    Index.compact,
    lambda index: index.search(QUERY),
]
_SECONDS = 20


def malform_repeatedly(folder: Path, trials: int, first: int = 0) -> Counter[str]:
    """Counts the outcomes. Raises WrongAnswer at a crash, a hang, or an error that is not one of ours."""
    outcomes, path = Counter[str](), folder / "malformed.db"
    damage.sample(path)
    with Index(path) as index:  # Enough for dense columns, and for arrays of several pages.
        index.add_many({"text": f"w{n % 9} w{n % 50} x{n}", "metadata": {"year": n}} for n in range(700))
    sound = path.read_bytes()
    check(_use(path) == "harmless", "the sound file was refused")  # Children inherit what this has loaded.
    for trial in range(first, first + trials):
        for old in folder.glob("malformed.db*"):
            old.unlink()
        path.write_bytes(sound)
        change = _malform(path, random.Random(trial))
        outcome = _use_in_child(path)
        check("\n" not in outcome, f"trial {trial}, {change}: {outcome}")
        outcomes[outcome] += 1
    return outcomes


def _malform(path: Path, rng: random.Random) -> str:
    with closing(sqlite3.connect(path)) as connection, connection:
        _, counters, manifest, segments = state.load(connection)
        if (kind := rng.random()) < 0.6:
            number, data = rng.choice(connection.execute("SELECT number, data FROM segment_data").fetchall())
            at, size = rng.randrange(len(data)), rng.choice((1, 1, 4, 4, 64, len(data)))
            noise = rng.choice((b"", bytes(size), b"\xff" * size, b"\x7f" * size, rng.randbytes(size)))
            connection.execute("DELETE FROM segment_data WHERE number = ?", (number,))
            changed = (data[:at] + noise + data[at + size :])[: len(data)]
            pages.write(connection, [(number, changed)])
            return f"{size} bytes of page {number} at {at}"
        if kind < 0.8:
            table = np.frombuffer(segments, np.int64).copy()
            at = rng.randrange(len(table))
            table[at] = value = _other(int(table[at]), rng)
            state.save(connection, counters, manifest, table.tobytes())
            return f"item {at} of the segments as {value}"
        holder = parsed = orjson.loads(manifest)
        key = name = rng.choice(list(parsed))
        while isinstance(holder[key], list) and holder[key] and rng.random() < 0.9:
            holder, key = holder[key], rng.randrange(len(holder[key]))
        is_number = isinstance(holder[key], int) and rng.random() < 0.9
        holder[key] = _other(holder[key], rng) if is_number else rng.choice((None, "x", 0.5, [], [[]], [1]))
        state.save(connection, counters, orjson.dumps(parsed), segments)
        return f"{name} as {parsed[name]}"


def _other(value: int, rng: random.Random) -> int:
    near = value + rng.choice((-1, 1)) * rng.choice((1, 4, 8, 64, pages.PAGE))
    return rng.choice((near, near, near, 0, -1, -value, 1 << 16, 1 << 31, 1 << 40, 1 << 62))


def _use_in_child(path: Path) -> str:
    """An outcome of more than one line is a failure."""
    ours, theirs = FORK.Pipe()

    def work() -> None:
        signal.setitimer(signal.ITIMER_PROF, _SECONDS)
        try:
            theirs.send(_use(path))
        except BaseException:
            theirs.send(traceback.format_exc(-4))

    child = FORK.Process(target=work)
    child.start()
    child.join()
    return f"it ended with status\n{child.exitcode}" if child.exitcode else ours.recv()


def _use(path: Path) -> str:
    with Index(path) as index:
        is_sound = _succeeds(Index.verify, index)
        # A list, so that every call is made.
        if not all([_succeeds(call, index) for call in _CALLS]):  # noqa: C419
            return "refused by a call"
        return "harmless" if is_sound else "found by verify"


def _succeeds(call: Callable[[Index], Any], index: Index) -> bool:
    try:
        call(index)
    except StreamidxError:
        return False
    return True
