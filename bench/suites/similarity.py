"""Similar documents and duplicates.

The peers start from a matrix that is already fitted and transposed.
"""

import random
from contextlib import closing
from functools import partial

from scipy.sparse import triu
from sparse_dot_topn import sp_matmul_topn

from bench.harness import oracle, ours
from bench.harness.timing import best_of, race, timed, warm_up
from bench.harness.trial import Trial, check
from streamidx import Index

CORPORA = ("gcide",)

ENTRIES = 40_000
THRESHOLD = 0.8
MOST_NEIGHBOURS = 100


def run(trial: Trial) -> None:
    _similar(trial)
    _duplicates(trial)


def _similar(trial: Trial) -> None:
    truth = oracle.fitted(trial.corpus)
    ids = list(map(str, random.Random(0).sample(range(len(trial.texts)), 2400)))
    with Index(ours.index_file(trial.corpus)) as index:
        similar = partial(index.similar, include=())
        warm_up([similar, truth.similar], ids[1200:])
        seconds = race({"ours": similar, "scikit-learn": truth.similar}, ids[:1200])
        for id in ids[:20]:
            truth.check_similar(id, similar(id))
    trial.compare("`similar`, top 10", seconds, target=2)


def _duplicates(trial: Trial) -> None:
    texts = trial.texts[:ENTRIES]
    truth, products = oracle.Oracle(texts), []
    with closing(ours.Streamidx(trial.scratch / "entries.db")) as engine:
        engine.write(enumerate(texts))

        def find(**options: int) -> list:
            return list(engine.index.duplicates(THRESHOLD, weighting=engine.index.weighting, **options))

        found = {tuple(sorted(map(int, ids))): score for *ids, score in find()}
        seconds = best_of(5, {"ours": find, "one thread": partial(find, threads=1)})
        count = len(find())

    options = {"top_n": MOST_NEIGHBOURS, "threshold": THRESHOLD - 1e-9, "n_threads": 2}
    theirs = timed(lambda: products.append(sp_matmul_topn(truth.matrix, truth.transposed, **options)))
    check(products[0].getnnz(axis=1).max() < MOST_NEIGHBOURS, "sparse_dot_topn's rows were cut short")
    expected = dict(triu(products[0], k=1).todok().items())
    check(count == len(found) and found.keys() == expected.keys(), "the pairs differ from sparse_dot_topn's")
    check(all(abs(found[pair] - score) <= 1e-9 for pair, score in expected.items()), "a pair's score differs")

    work = f"`duplicates({THRESHOLD})` on {ENTRIES:,} entries"
    trial.record(work, seconds["ours"], peer="sparse_dot_topn, 2 threads", theirs=theirs, target=10)
    trial.compare(work, seconds, target=1.7)
