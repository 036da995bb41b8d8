"""Search for any word.

One query at a time through `Index.search`, returning ids and scores. The web queries need `--data`.
"""

import random
from contextlib import ExitStack, closing
from functools import partial

from bench import peers
from bench.harness import corpora, oracle, ours
from bench.harness.timing import race, warm_up
from bench.harness.trial import Trial, check
from bench.peers import lucene
from streamidx import Index

CORPORA = ("small", "gcide", "linux", "chinese", "million")

AGAINST_LUCENE = ("gcide", "million")


def run(trial: Trial) -> None:
    truth, large = oracle.fitted(trial.corpus), trial.corpus in AGAINST_LUCENE
    tantivy, bm25s = peers.Tantivy(peers.tantivy_folder(trial.corpus)), peers.Bm25s(trial.corpus)

    def drawn(words: int, count: int, seed: int) -> list[str]:
        return corpora.queries(trial.texts, words, count, seed)

    cases = [("Cosine", f"{words} words", 10, drawn(words, 1200, 0)) for words in corpora.QUERY_LENGTHS]
    if large:
        if web := trial.web_queries():
            cases.append(("Cosine", "web queries", 10, web))
        cases.append(("BM25", "10 words", 10, drawn(10, 1200, 1)))
    if trial.corpus != "small":
        cases += [("Cosine", f"{words} words", 1000, drawn(words, 300, 2)) for words in corpora.QUERY_LENGTHS]

    with Index(ours.index_file(trial.corpus)) as index, ExitStack() as stack:
        others = [query for words in (2, *corpora.QUERY_LENGTHS) for query in drawn(words, 500, 3)]
        random.Random(0).shuffle(others)
        # As long as Lucene: a handle fills its cache a little with each read.
        warm_up([partial(index.search, include=())], others, lucene.WARM_UP_SECONDS if large else 1.5)
        warm_up([tantivy.search, bm25s.search], list(map(peers.segmented, others)))
        if large:
            java = stack.enter_context(closing(lucene.Lucene(trial.corpus)))
            warm_up([java.rival("any", 1000), java.rival("any")], others, lucene.WARM_UP_SECONDS)

        for scoring, name, k, queries in cases:
            search = partial(index.search, k=k, scoring=scoring.lower(), include=())
            # Each input is the query as we take it, and cut into words for the peers.
            rivals = {
                "ours": lambda pair, search=search: search(pair[0]),
                "tantivy": lambda pair, k=k: tantivy.search(pair[1], k),
                "bm25s": lambda pair, k=k: bm25s.search(pair[1], k),
            }
            if large:
                rivals[java.name] = java.rival("any", k).on(lambda pair: pair[1])
            pairs = [(query, peers.segmented(query)) for query in queries]
            seconds = race(rivals, pairs, limit=2)

            for query, words in pairs[:10]:
                hits = search(query)
                if scoring == "BM25":
                    scores = bm25s.model.get_scores(words.split())  # In single precision.
                    oracle.check_top(query, hits, scores, tolerance=1e-5 * scores.max())
                else:
                    truth.check(query, hits, k)
                if large:
                    found = len(java.search(words, "any", k)), len(tantivy.search(words, k)[0])
                    check(found == (len(hits),) * 2, f"the peers find {found} hits for {query!r}")

            work = f"{scoring}, {name}, top {k:,}"
            if k > 10:
                targets = {"bm25s": 1, "tantivy": 1}
            elif scoring == "BM25":
                targets = {}
            else:
                targets = {java.name: 2} if trial.corpus == "million" else {"bm25s": 1}
            for peer in reversed(list(rivals)[1:]):
                trial.record(work, seconds["ours"], peer=peer, theirs=seconds[peer], target=targets.get(peer))
