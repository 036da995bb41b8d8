"""Search during and after 20,000 single commits.

The index starts with 20,000 documents, and a third of the commits replace or delete one. The same handle
searches after every tenth commit, so its bounds wear as they would in use. Nothing is run to tidy the index.
"""

import random
import statistics
from functools import partial

from bench.harness import corpora
from bench.harness.oracle import Oracle
from bench.harness.ours import Streamidx
from bench.harness.timing import Seconds, race, timed, warm_up
from bench.harness.trial import Trial

CORPORA = ("gcide",)

COMMITS = 20_000
COMMITS_PER_SEARCH = 10


def run(trial: Trial) -> None:
    rng = random.Random(0)
    texts = rng.sample(trial.texts, 2 * COMMITS)
    live = {str(n): text for n, text in enumerate(texts[:COMMITS])}
    ids, commits, searches = list(live), [], []
    during = corpora.queries(texts, 10, COMMITS // COMMITS_PER_SEARCH, seed=1)
    with Streamidx(trial.scratch / "churned.db").index as churned:
        churned.add_many({"id": id, "text": text} for id, text in live.items())
        churned.search(texts[0])
        for n, text in enumerate(texts[COMMITS:]):
            if n % 6 == 5:
                id = ids.pop(rng.randrange(len(ids)))
                del live[id]
                commits.append(timed(churned.delete, id))
            else:
                if n % 6 == 2:
                    id = rng.choice(ids)
                else:
                    ids.append(id := str(COMMITS + n))
                live[id] = text
                commits.append(timed(partial(churned.add, text, id=id)))
            if n % COMMITS_PER_SEARCH == 0:
                searches.append(timed(partial(churned.search, during[len(searches)], include=())))
        for work, calls in (("A commit", commits), ("A search between commits", searches)):
            trial.record(f"{work}, on average", Seconds.of(statistics.fmean(calls), calls))
            trial.record(f"{work}, at worst", max(calls))

        churned.backup(trial.scratch / "compacted.db")
        truth = Oracle(live.values(), list(live))
        with Streamidx(trial.scratch / "compacted.db").index as compacted:
            compacted.compact()
            searches = {"ours": churned.search, "freshly compacted": compacted.search}
            rivals = {name: partial(search, include=()) for name, search in searches.items()}
            warm_up(rivals.values(), during)
            for words in corpora.QUERY_LENGTHS:
                queries = corpora.queries(list(live.values()), words, 1200)
                trial.compare(f"Afterwards, {words} words, top 10", race(rivals, queries), target=1 / 1.5)
                for query in queries[:10]:
                    for search in rivals.values():
                        truth.check(query, search(query))
