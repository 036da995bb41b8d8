"""Ten million documents.

One process streams them from a file into `add_many`, and searches after the first million and at the end.
A stall is the longest that the stream is kept waiting. The hits at 1M are checked against scikit-learn;
at 10M, only that a document's own text finds it with a score of 1.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bench import corpora, oracle
from bench.ours import Streamidx
from bench.processes import in_new_process, peak_memory
from bench.timing import race, timed
from bench.trial import Trial, check

BY_NAME_ONLY = True

SIZES = (1_000_000, 10_000_000)


class Stage(NamedTuple):
    rate: float
    stall: float
    memory: int
    search_seconds: dict[int, float]
    hits: dict[str, list]


def run(trial: Trial) -> None:
    source = trial.scratch / "documents.txt"
    corpora.write(source, islice(corpora.generate(), SIZES[-1]))
    first, last = in_new_process(_grow, trial.scratch / "ours.db", source)
    for query, hits in first.hits.items():
        oracle.fitted("million").check(query, hits)

    rate = {"peer": "at 1M", "theirs": first.rate, "target": 1 / 1.5, "higher_is_better": True}
    trial.record("Ingest, documents a second", last.rate, "", **rate)
    for words, seconds in last.search_seconds.items():
        trial.compare(
            f"{words} words, top 10", {"ours": seconds, "at 1M": first.search_seconds[words]}, 1 / 10
        )
    trial.compare("Peak memory", {"ours": last.memory, "limit": 8e9}, 1, "B")
    trial.compare("Longest stall", {"ours": max(first.stall, last.stall), "limit": 2}, 1)


def _grow(path: Path, source: Path) -> list[Stage]:
    sample = list(islice(corpora.stream(source), 30_000))
    with closing(Streamidx(path.with_name("warm-up.db"))) as engine:
        engine.write(enumerate(sample))

    documents, stages = enumerate(corpora.stream(source)), []
    with closing(Streamidx(path)) as engine:
        for size in SIZES:
            waiting, count = _Waiting(), size - len(engine)
            rate = count / timed(engine.write, waiting.watch(islice(documents, count)))
            stall = waiting.longest()
            check(len(engine) == size, f"the index holds {len(engine)} of {size} documents")
            queries = {words: corpora.queries(sample, words, 600, size) for words in corpora.QUERY_LENGTHS}
            seconds = {words: race({"": engine.search}, queries[words], limit=10)[""] for words in queries}
            for id, text in enumerate(sample[:20]):
                scores = {hit.id: hit.score for hit in engine.search(text)}
                check(abs(scores.get(str(id), 0) - 1) < 1e-9, f"document {id} does not find itself")
            hits = {query: engine.search(query) for query in queries[10][:10]}
            stages.append(Stage(rate, stall, peak_memory(), seconds, hits))
    return stages


class _Waiting:
    def __init__(self) -> None:
        self._since, self._longest = time.perf_counter(), 0.0

    def watch(self, items: Iterable) -> Iterator:
        for item in items:
            self.longest()
            yield item

    def longest(self) -> float:
        """End the present wait, and give the longest so far."""
        now = time.perf_counter()
        self._since, self._longest = now, max(self._longest, now - self._since)
        return self._longest
