"""Ingest.

From a list of strings to a closed index, text stored, merges finished. In bulk, `add_many` keeps its default
batches while the peers commit once. scikit-learn's `fit_transform` stores nothing.
"""

import shutil
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer

from bench import corpora, oracle
from bench.ours import Streamidx
from bench.peers import Fts5, Tantivy
from bench.timing import timed
from bench.trial import Trial, check

CORPORA = ("small", "gcide", "linux", "chinese", "million")

REPEATS = {"small": 5, "gcide": 2, "linux": 3, "chinese": 3, "million": 1}


def run(trial: Trial) -> None:
    tantivy = partial(Tantivy, threads=2, pairs=trial.corpus == "chinese")
    engines = {"ours": Streamidx, "tantivy": tantivy} | ({"FTS5": Fts5} if trial.corpus == "gcide" else {})
    with closing(Streamidx(trial.scratch / "warm-up.db")) as engine:
        engine.write(enumerate(trial.texts[:30_000]), 1000)

    seconds, sizes = _ingest(trial, engines, None)
    bulk = partial(trial.record, "In bulk", seconds["ours"])
    bulk(peer="tantivy, 2 threads", theirs=seconds["tantivy"], target=1)
    if trial.corpus == "gcide":
        bulk(peer="FTS5", theirs=seconds["FTS5"], target=2)
        bulk(peer="scikit-learn", theirs=timed(TfidfVectorizer().fit_transform, trial.texts), target=3)
        trial.compare("A durable commit per 1,000 documents", _ingest(trial, engines, 1000)[0], target=2)
        trial.record("Size on disk", sizes["ours"], "B", peer="FTS5", theirs=sizes["FTS5"], target=1)
    trial.record("Size on disk", sizes["ours"], "B", peer="tantivy", theirs=sizes["tantivy"])


def _ingest(
    trial: Trial, engines: dict[str, Callable[..., Any]], batch: int | None
) -> tuple[dict[str, float], dict[str, int]]:
    """Each engine's shortest time, and the bytes that it leaves."""
    folder, texts = trial.scratch / "index", trial.texts
    seconds, sizes = dict.fromkeys(engines, float("inf")), {}

    def build(name: str) -> None:
        with closing(engines[name](folder / name)) as engine:
            engine.write(enumerate(texts), batch)

    for repeat in range(REPEATS[trial.corpus]):
        for name in engines:
            folder.mkdir()
            seconds[name] = min(seconds[name], timed(build, name))
            sizes[name] = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
            with closing(engines[name](folder / name)) as engine:
                check(len(engine) == len(texts), f"{name} holds {len(engine)} of {len(texts)} documents")
                if name == "ours" and not repeat:
                    for query in corpora.queries(texts, 10, 5):
                        oracle.fitted(trial.corpus).check(query, engine.search(query))
            shutil.rmtree(folder)
    return seconds, sizes
