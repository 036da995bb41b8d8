"""Filters.

A ten-word search with the same `where` each time, and a commit, off the clock, before every search.
"""

from functools import partial
from itertools import count

import numpy as np

from bench import corpora, oracle, ours
from bench.timing import race
from bench.trial import Trial
from streamidx import Index

CORPORA = ("gcide",)


def run(trial: Trial) -> None:
    texts, truth, serial = trial.texts, oracle.fitted(trial.corpus), count()
    with Index(ours.own_copy(trial)) as index:

        def commit() -> None:
            n = next(serial)
            index.add(texts[-n], metadata={"bucket": n % ours.BUCKETS, "arrival": True})

        unfiltered = partial(index.search, include=())
        for kept in (5000, 100, 1):
            filtered = partial(unfiltered, where={"bucket": {"$lt": kept}})
            queries = corpora.queries(texts, 10, 600, seed=kept)
            seconds = race({"ours": filtered, "unfiltered": unfiltered}, queries, between=commit)
            index.delete_where({"arrival": True})
            for query in queries[:10]:
                truth.check(query, filtered(query), keep=np.arange(len(texts)) % ours.BUCKETS < kept)
            trial.compare(f"A filter that keeps {100 * kept / ours.BUCKETS:g}%", seconds, target=1 / 3)
