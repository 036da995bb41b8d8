"""Search after 50,000 single commits.

A third of the commits replace or delete a document. Nothing is run afterwards to tidy the index.
"""

import random
from functools import partial

from bench import corpora
from bench.oracle import Oracle
from bench.ours import Streamidx
from bench.timing import race, timed
from bench.trial import Trial

CORPORA = ("gcide",)

COMMITS = 50_000


def run(trial: Trial) -> None:
    rng, live, ids = random.Random(0), {}, []
    with Streamidx(trial.scratch / "churned.db").index as churned:
        seconds = []
        for n, text in enumerate(rng.sample(trial.texts, COMMITS)):
            if n % 6 == 5:
                id = ids.pop(rng.randrange(len(ids)))
                del live[id]
                seconds.append(timed(churned.delete, id))
                continue
            if n % 6 == 2:
                id = rng.choice(ids)
            else:
                ids.append(id := str(n))
            live[id] = text
            seconds.append(timed(partial(churned.add, text, id=id)))
        trial.record("A commit, on average", sum(seconds) / COMMITS)

        churned.backup(trial.scratch / "compacted.db")
        truth = Oracle(live.values(), list(live))
        with Streamidx(trial.scratch / "compacted.db").index as compacted:
            compacted.compact()
            searches = {"ours": churned.search, "freshly compacted": compacted.search}
            rivals = {name: partial(search, include=()) for name, search in searches.items()}
            for words in corpora.QUERY_LENGTHS:
                queries = corpora.queries(list(live.values()), words, 1200)
                trial.compare(f"{words} words, top 10", race(rivals, queries), target=1 / 1.5)
                for query in queries[:10]:
                    for search in rivals.values():
                        truth.check(query, search(query))
