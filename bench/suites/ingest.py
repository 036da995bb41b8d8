"""Ingest.

From a list of strings until a new process can search: the writes, and then that process's time to open the
index and answer once, its imports aside. Every engine stores text and positions. In bulk, `add_many` keeps
its default batches while tantivy commits once. Merges that are still running finish off the clock, and sizes
are of closed indexes.
"""

import shutil
from collections.abc import Callable
from contextlib import closing
from functools import partial
from time import perf_counter
from typing import Any

from bench import peers
from bench.harness import corpora, oracle
from bench.harness.ours import Streamidx
from bench.harness.processes import first_search, in_new_process
from bench.harness.trial import Trial, check
from bench.peers import Fts5, Tantivy

CORPORA = ("small", "gcide", "linux", "chinese", "million")

REPEATS = {"small": 3, "gcide": 2, "linux": 2, "chinese": 2, "million": 1}
TANTIVY = "tantivy, 2 threads"


def run(trial: Trial) -> None:
    chinese = trial.corpus == "chinese"
    tantivy = partial(Tantivy, threads=2, cut=list(peers.texts_of(trial.corpus)) if chinese else None)
    engines = {"ours": Streamidx, TANTIVY: tantivy}
    with closing(Streamidx(trial.scratch / "warm-up.db")) as engine:
        engine.write(enumerate(trial.texts[:30_000]), 1000)
        engine.search(trial.texts[0])

    seconds, sizes = _ingest(trial, engines, None)
    trial.compare("In bulk", seconds, target=1)
    if trial.corpus == "gcide":
        seconds, _ = _ingest(trial, engines | {"FTS5": Fts5}, 1000)
        trial.compare("A durable commit per 1,000 documents", seconds, target=2)
    size = partial(trial.record, "Size on disk", sizes["ours"], "B")
    if not chinese:  # FTS5 cannot cut Chinese into words.
        size(peer="FTS5", theirs=peers.fts5_file(trial.corpus).stat().st_size, target=1 / 1.4)
    size(peer="tantivy", theirs=sizes[TANTIVY])


def _ingest(
    trial: Trial, engines: dict[str, Callable[..., Any]], batch: int | None
) -> tuple[dict[str, float], dict[str, int]]:
    """Each engine's shortest time, and the bytes that it leaves."""
    path, texts = trial.scratch / "index" / "index", trial.texts
    seconds, sizes, queries = dict.fromkeys(engines, float("inf")), {}, corpora.queries(texts, 3, 5)

    for repeat in range(REPEATS[trial.corpus]):
        for name, kind in engines.items():
            path.parent.mkdir()
            start = perf_counter()
            with closing(kind(path)) as engine:
                engine.write(enumerate(texts), batch)
                writing = perf_counter() - start
                query = queries[0] if name == "ours" else peers.segmented(queries[0])
                seconds[name] = min(seconds[name], writing + in_new_process(first_search, kind, path, query))
                check(len(engine) == len(texts), f"{name} holds {len(engine)} of {len(texts)} documents")
                if name == "ours" and not repeat:
                    for query in queries:
                        oracle.fitted(trial.corpus).check(query, engine.search(query))
            sizes[name] = sum(file.stat().st_size for file in path.parent.rglob("*") if file.is_file())
            shutil.rmtree(path.parent)
    return seconds, sizes
