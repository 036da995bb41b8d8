"""A real daemon process, and a log that is written and rotated while the daemon is killed again and again."""

import gzip
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamidx import Index


@contextmanager
def daemon(db: Path, *flags: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs in the index's folder, with its log in `db`.log."""
    arguments = [sys.executable, "-m", "streamidx", "daemon", db, *map(str, flags)]
    with (
        open(f"{db}.log", "ab") as log,
        subprocess.Popen(arguments, cwd=db.parent, stderr=log, **options) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def wait_until(holds: Callable[[], object], timeout: float = 60, every: float = 0.005) -> None:
    deadline = time.monotonic() + timeout
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {timeout:g} seconds")
        time.sleep(every)


class Feed(threading.Thread, ABC):
    """Writes to a source until it is stopped. `flags` have a daemon follow that source."""

    def __init__(self, seed: int, *flags: object) -> None:
        super().__init__()
        self.flags = flags
        self.stop = threading.Event()
        self._random = random.Random(seed)

    @abstractmethod
    def finish(self) -> list[str]:
        """Write records that will be read last, and return their ids."""

    @abstractmethod
    def texts(self) -> list[str]:
        """What the index should then have beside those."""


class RotatingLog(Feed):
    """Numbered lines without ids, written in torn pieces and rotated in each way that logrotate has."""

    def __init__(self, path: Path, seed: int) -> None:
        super().__init__(seed, "--tail", "*.jsonl")
        self.lines = self.rotations = 0
        self._path = path

    def finish(self) -> list[str]:
        with open(self._path, "a") as file:
            file.write('{"id": "end", "text": ""}\n')
        return ["end"]

    def texts(self) -> list[str]:
        return [f"line {number}" for number in range(self.lines)]

    def run(self) -> None:
        while not self.stop.is_set():
            count = self._random.choice([1, 3, 20])
            data = "".join(f'{{"text": "line {self.lines + n}"}}\n' for n in range(count)).encode()
            cut = self._random.randrange(len(data))
            with open(self._path, "ab", 0) as file:
                for piece in (data[:cut], data[cut:]):
                    file.write(piece)
                    time.sleep(0.002)
            self.lines += count
            if self._random.random() < 0.015:
                self._rotate()

    def _rotate(self) -> None:
        self.rotations += 1
        old = Path(f"{self._path}.{self.rotations}")
        if self._random.random() < 0.4:
            shutil.copy(self._path, old)
            os.truncate(self._path, 0)
        else:
            self._path.rename(old)
        if self._random.random() < 0.4:
            Path(f"{old}.gz").write_bytes(gzip.compress(old.read_bytes()))
            old.unlink()


def kill_repeatedly(folder: Path, kills: int, seed: int, feed: Feed) -> tuple[int, int]:
    """How many of the feed's records were lost, and how many are in the index too often or at all."""
    moments, db = random.Random(seed), folder / "killed.db"
    flags = (*feed.flags, "--no-http")
    with Index(db) as index:
        feed.start()
        try:
            for _ in range(kills):
                before = len(index)
                with daemon(db, *flags):
                    # Most kills wait for the first commit, or they would all fall within start-up.
                    if moments.random() < 0.8:
                        wait_until(lambda before=before: len(index) != before, 600)
                    time.sleep(moments.uniform(0, 0.4))
        finally:
            feed.stop.set()
            feed.join()
        ends = feed.finish()
        with daemon(db, *flags) as process:
            wait_until(lambda: all(id in index for id in ends), 600)
            process.terminate()
            process.wait()
        index.verify()
        found = Counter(document.text for document in index.documents() if document.id not in ends)
    written = Counter(feed.texts())
    return (written - found).total(), (found - written).total()
