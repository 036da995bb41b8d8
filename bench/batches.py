"""Batches of queries.

`search_many` on one thread against PISA, a static C++ engine, per query. PISA has four pruning algorithms,
each with plain or quantised scores: for each length a trial batch picks two, and the faster of them is shown.
"""

import json
import statistics
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bench import corpora, oracle, ours, peers
from bench.processes import command, environment
from bench.timing import SelfTimed, race, warm_up
from bench.trial import Trial, check
from streamidx import Index

CORPORA = ("gcide", "million")

WORDS_IN_A_BATCH = {"gcide": 8000, "million": 2000}


class Pisa:
    def __init__(self, corpus: str) -> None:
        # -P keeps this folder off the path, where its modules would hide the standard library's.
        worker = [environment("pyterrier-pisa"), "-P", Path(__file__).with_name("pisa_worker.py")]

        def build(path: Path) -> None:
            words = path.with_name("words.txt")
            corpora.write(words, map(peers.segmented, corpora.stream(corpora.file(corpus))))
            command(*worker, path, words, input="")

        folder = corpora.cached(f"pisa-words-{corpus}", build)
        self.process = subprocess.Popen(
            [*worker, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.version, self.variants = json.loads(self.process.stdout.readline())

    def rival(self, variant: str) -> SelfTimed:
        return SelfTimed(lambda batches: [self._search_many(variant, queries) for queries in batches])

    def _search_many(self, variant: str, queries: Sequence[str]) -> float:
        print(json.dumps([variant, list(map(peers.segmented, queries))]), file=self.process.stdin, flush=True)
        hits, seconds = json.loads(self.process.stdout.readline())
        check(hits > 9 * len(queries), "PISA found too few hits")
        return seconds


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
