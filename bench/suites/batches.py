"""Batches of queries.

`search_many` on one thread against PISA, a static C++ engine, per query. PISA has four pruning algorithms,
each with plain or quantised scores: for each length a trial batch picks two, and the faster of them is shown.
"""

import statistics
from functools import partial

from bench.harness import corpora, oracle, ours
from bench.harness.timing import race, warm_up
from bench.harness.trial import Trial
from bench.peers.pisa import Pisa
from streamidx import Index

CORPORA = ("gcide", "million")

WORDS_IN_A_BATCH = {"gcide": 8000, "million": 2000}


def run(trial: Trial) -> None:
    pisa, truth, pairs = Pisa(trial.corpus), oracle.fitted(trial.corpus), []
    with pisa.process, Index(ours.index_file(trial.corpus)) as index:
        on_all_cores = partial(index.search_many, include=())
        on_one = partial(on_all_cores, threads=1)
        warm_up([partial(index.search, include=())], corpora.queries(trial.texts, 10, 2000, seed=1))
        for words in corpora.QUERY_LENGTHS:
            size = min(500, WORDS_IN_A_BATCH[trial.corpus] // words)
            queries = corpora.queries(trial.texts, words, 13 * size)
            tuning, *batches = (queries[start::13] for start in range(13))
            variants = {name: pisa.rival(name) for name in pisa.variants}
            speeds = race(variants, [tuning[: 600 // words]] * 2, rounds=1)
            finalists = {name: variants[name] for name in sorted(speeds, key=speeds.__getitem__)[:2]}
            seconds = race({"ours": on_one, **finalists}, batches[:6])
            best = min(finalists, key=seconds.__getitem__)
            per_query = {"ours": seconds["ours"] / size, f"PISA {pisa.version} {best}": seconds[best] / size}
            pairs.append(per_query.values())
            trial.compare(f"{words} words, one thread", per_query, target=1)

            seconds = race({"ours": on_all_cores, "one thread": on_one}, batches[6:])
            trial.compare(f"{words} words, all cores", {n: s / size for n, s in seconds.items()}, target=1.7)
            for query, hits in zip(tuning[:10], on_all_cores(tuning), strict=False):
                truth.check(query, hits)
    means = map(statistics.geometric_mean, zip(*pairs, strict=True))
    trial.compare("Geometric mean, one thread", dict(zip(("ours", "PISA"), means, strict=True)), target=2)
