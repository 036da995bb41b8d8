"""A long stream with ever-new terms through a window of the newest documents, with no maintenance."""

import os
import re
import statistics
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np

from bench.harness.oracle import Oracle
from bench.harness.timing import timed
from streamidx import Index

PERIODS = 5
_WORDS = np.array([f"w{rank}" for rank in range(50_000)], object)


def stream(path: Path, documents: int, window: int, batch: int) -> list[dict[str, float]]:
    """For each fifth of the stream: the peaks of the sizes, and the median times. Checks the last answers."""
    rng, live, periods = np.random.default_rng(0), deque[str](maxlen=window), []
    with Index(path) as index:

        def commit(first: int, texts: list[str]) -> None:
            with index.transaction():
                index.add_many({"id": n, "text": text} for n, text in enumerate(texts, first))
                index.expire(keep_last=window)

        for starts in np.array_split(np.arange(0, documents, batch), PERIODS):
            peaks, times = dict[str, float](), dict[str, list[float]]()
            for first in starts.tolist():
                live.extend(texts := _texts(rng, first, batch))
                times.setdefault("commit", []).append(timed(commit, first, texts))
                for name, text in zip(("first search", "search", "search"), texts, strict=False):
                    search = partial(index.search, " ".join(text.split()[-10:]), include=())
                    times.setdefault(name, []).append(timed(search))
                stats = index.stats()
                sizes = {"file": stats.bytes, "log": os.path.getsize(f"{path}-wal")}
                sizes |= {"memory": resident_bytes(), "segments": stats.segments}
                peaks = {name: max(size, peaks.get(name, 0)) for name, size in sizes.items()}
            periods.append(peaks | {name: statistics.median(seconds) for name, seconds in times.items()})
        truth = Oracle(live, [str(n) for n in range(documents - len(live), documents)])
        for text in list(live)[:: len(live) // 10]:
            truth.check(text, index.search(text))
        index.verify()
    return periods


def _texts(rng: np.random.Generator, first: int, count: int) -> list[str]:
    """Twenty words by Zipf's law, one that is in fashion for a while, and one that never comes again."""
    words = _WORDS[(len(_WORDS) ** rng.random((count, 20))).astype(int) - 1].tolist()
    return [f"{' '.join(row)} topic{n // 50} once{n}" for n, row in enumerate(words, first)]


def resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0])
