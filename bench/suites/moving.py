"""Search while a window moves.

The index keeps the newest 300,000 documents. Each commit adds 1,000 and expires 1,000, until the whole window
has turned over, and ten searches of ten words follow it. The first of them has the commit to take in.
"""

import statistics
from functools import partial
from itertools import islice

from bench.harness import corpora, ours
from bench.harness.oracle import Oracle
from bench.harness.timing import Seconds, timed
from bench.harness.trial import Trial
from streamidx import Index

CORPORA = ("million",)

WINDOW, BATCH, SEARCHES = 300_000, 1000, 10


def run(trial: Trial) -> None:
    documents, commits = ours.documents(trial.corpus), WINDOW // BATCH
    queries = iter(corpora.queries(trial.texts[: 2 * WINDOW], 10, SEARCHES * (commits + 10)))
    with Index(trial.scratch / "ours.db") as index:
        search, first, later = partial(index.search, include=()), [], []
        index.add_many(islice(documents, WINDOW))
        for query in islice(queries, SEARCHES * 9):
            search(query)
        for _ in range(commits):
            with index.transaction():
                index.add_many(islice(documents, BATCH))
                index.expire(keep_last=WINDOW)
            first.append(timed(search, next(queries)))
            later += [timed(search, query) for query in islice(queries, SEARCHES - 1)]
        truth = Oracle(trial.texts[WINDOW : 2 * WINDOW], list(map(str, range(WINDOW, 2 * WINDOW))))
        for query in queries:
            truth.check(query, search(query))

    median = statistics.median(first)
    trial.record("First search after a commit, median", Seconds.of(median, first))
    trial.record("Later searches, median", Seconds.of(statistics.median(later), later))
    trial.compare("Worst search of all", {"ours": max(first + later), "the first's median": median}, 1 / 10)
