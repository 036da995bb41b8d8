"""Ten million documents.

One process streams them from a file into `add_many`; a stall is the longest that it keeps the stream waiting.
Another searches them with `cache_mb=256`, taking turns with tantivy, which has no bound on what it maps.
The hits at 1M are checked against scikit-learn; at 10M, only that a document's own text finds it with a score
of 1. Commands are timed as under "Whole commands".
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bench.harness import corpora, ours
from bench.harness.commands import compare_commands
from bench.harness.processes import SPAWN, in_new_process, peak_memory
from bench.harness.timing import SelfTimed, race, timed, warm_up
from bench.harness.trial import Trial, check
from streamidx import Hit, Index

BY_NAME_ONLY = True

# The larger corpus starts with the smaller.
FIRST, WHOLE = "million", "ten-million"
FIRST_SIZE = 1_000_000
CACHE_MB = 256


class Stage(NamedTuple):
    documents: int
    rate: float
    stall: float
    hits: list[list[Hit]]


def run(trial: Trial) -> None:
    # The measured processes import this module, and must not carry these.
    from bench import peers
    from bench.harness import oracle

    tantivy = peers.Tantivy(peers.tantivy_folder(WHOLE))
    sample = list(islice(corpora.stream(corpora.file(WHOLE)), 30_000))
    path, checked = trial.scratch / "ours.db", corpora.queries(sample, 10, 10)
    first, last = in_new_process(_grow, path, WHOLE, FIRST_SIZE, checked)
    check(last.documents == len(tantivy), f"the index holds {last.documents} of {len(tantivy)} documents")
    for query, hits in zip(checked, first.hits, strict=True):
        oracle.fitted(FIRST).check(query, hits)
    trial.record(
        "Ingest, documents a second", last.rate, "", peer="at 1M", theirs=first.rate, higher_is_better=True
    )
    trial.compare("Longest stall", {"ours": max(first.stall, last.stall), "limit": 2}, 1)

    with ProcessPoolExecutor(1, SPAWN) as searcher:
        rivals = {
            "ours": SelfTimed(lambda queries: searcher.submit(_time_searches, path, queries).result()),
            "tantivy": tantivy.search,
        }
        warm_up(rivals.values(), corpora.queries(sample, 10, 2000, seed=1), 3)
        for words in corpora.QUERY_LENGTHS:
            seconds = race(rivals, corpora.queries(sample, words, 600, seed=2), limit=8)
            trial.compare(f"{words} words, top 10", seconds, target=1)
        for id, text in enumerate(sample[:20]):
            scores = {hit.id: hit.score for hit in searcher.submit(_search, path, text).result()}
            check(abs(scores.get(str(id), 0) - 1) < 1e-9, f"document {id} does not find itself")
        peak = searcher.submit(peak_memory).result()
        searcher.submit(_close, path).result()
    trial.compare("Peak memory of the searching process", {"ours": peak, "limit": 500e6}, 1, "B")
    compare_commands(trial, path, sample, within=2)


def _grow(path: Path, corpus: str, first_size: int, queries: Sequence[str]) -> list[Stage]:
    with Index(":memory:") as warming:
        warming.add_many(islice(ours.documents(corpus), 30_000))

    documents, stages = ours.documents(corpus), []
    with Index(path) as index:
        for part in (islice(documents, first_size), documents):
            waiting, before = _Waiting(), len(index)
            seconds = timed(index.add_many, waiting.watch(part))
            stall, rate = waiting.longest(), (len(index) - before) / seconds
            stages.append(Stage(len(index), rate, stall, index.search_many(queries, include=())))
    return stages


@cache
def _opened(path: Path) -> ours.Streamidx:
    return ours.Streamidx(path, cache_mb=CACHE_MB)


def _search(path: Path, query: str) -> list[Hit]:
    return _opened(path).search(query)


def _time_searches(path: Path, queries: Sequence[str]) -> list[float]:
    return list(map(partial(timed, _opened(path).search), queries))


def _close(path: Path) -> None:
    _opened(path).close()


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
