"""All words, and phrases.

The top 10 by BM25 through `Index.find(count=False)`. The three words stand side by side in a random document,
so each query has a match. Many of the web queries, which need `--data`, have none.
"""

import re
from contextlib import closing
from functools import partial

from bench import peers
from bench.harness import corpora, oracle, ours
from bench.harness.timing import race, warm_up
from bench.harness.trial import Trial, check
from bench.peers import lucene
from streamidx import Index

CORPORA = ("gcide", "million")

KINDS = {"all": "All of", "phrase": "A phrase of"}


def run(trial: Trial) -> None:
    tantivy, large = peers.Tantivy(peers.tantivy_folder(trial.corpus)), trial.corpus == "million"
    drawn = corpora.phrases(trial.texts, 3, 3600)
    others, timed = drawn[:1200], {"all": drawn[1200:2400], "phrase": drawn[2400:]}
    web = [query for query in trial.web_queries() if re.fullmatch("[a-z]{2,}( [a-z]{2,})+", query)]

    with Index(ours.index_file(trial.corpus)) as index, closing(lucene.Lucene(trial.corpus)) as java:

        def find(kind: str, query: str) -> list:
            written = f'"{query}"' if kind == "phrase" else query
            return index.find(written, words="all", typos=False, count=False, include=()).hits

        def theirs(kind: str, query: str) -> list:
            return tantivy.search(f'"{query}"' if kind == "phrase" else "+" + query.replace(" ", " +"))[0]

        for kind, title in KINDS.items():
            rivals = {"ours": partial(find, kind), "tantivy": partial(theirs, kind)}
            warm_up(rivals.values(), others)
            warm_up([java.rival(kind)], others, lucene.WARM_UP_SECONDS)
            rivals[java.name] = java.rival(kind)
            for name, queries, has_targets in (("3 words", timed[kind], large), ("a web query", web, False)):
                if not queries:
                    continue
                seconds = race(rivals, queries, limit=2)
                for query in queries[:20]:
                    ids = [int(hit.id) for hit in find(kind, query)]
                    check(all(_matches(kind, query, trial.texts[id]) for id in ids), f"a hit lacks {query!r}")
                    found = len(java.search(query, kind)), len(theirs(kind, query))
                    check(
                        len(ids) >= max(found), f"{len(ids)} hits for {query!r}, where the peers find {found}"
                    )
                for peer, target in ((java.name, 1), ("tantivy", 2)):
                    goal = target if has_targets else None
                    trial.record(
                        f"{title} {name}", seconds["ours"], peer=peer, theirs=seconds[peer], target=goal
                    )


def _matches(kind: str, query: str, text: str) -> bool:
    words = oracle.tokens(text)
    return f" {query} " in f" {' '.join(words)} " if kind == "phrase" else set(query.split()) <= set(words)
