"""Search.

One query at a time through `Index.search`, returning ids and scores, against the faster of tantivy and bm25s.
"""

from functools import partial

from bench import corpora, oracle, ours, peers
from bench.timing import race
from bench.trial import Trial
from streamidx import Index

CORPORA = ("small", "gcide", "linux", "chinese", "million")


def run(trial: Trial) -> None:
    truth = oracle.fitted(trial.corpus)
    engines = {
        "tantivy": peers.Tantivy(peers.tantivy_folder(trial.corpus)),
        "bm25s": peers.Bm25s(trial.corpus),
    }
    cases = [("Cosine", 10, None if trial.corpus == "small" else 2)]
    if trial.corpus == "gcide":
        cases.append(("BM25", 10, 2))
    elif trial.corpus != "small":
        cases.append(("Cosine", 1000, 1))

    with Index(ours.index_file(trial.corpus)) as index:
        for seed, (scoring, k, target) in enumerate(cases):
            search = partial(index.search, k=k, scoring=scoring.lower(), include=())
            for words in corpora.QUERY_LENGTHS:
                queries = corpora.queries(trial.texts, words, 1200 if k == 10 else 300, seed)
                theirs = {query: peers.segmented(query) for query in queries}
                rivals = {
                    name: lambda query, engine=engine, k=k, theirs=theirs: engine.search(theirs[query], k)
                    for name, engine in engines.items()
                }
                seconds = race({"ours": search, **rivals}, queries, limit=1)
                for query in queries[:10]:
                    if scoring == "BM25":
                        scores = engines["bm25s"].model.get_scores(query.split())  # In single precision.
                        oracle.check_top(query, search(query), scores, tolerance=1e-5 * scores.max())
                    else:
                        truth.check(query, search(query), k)
                trial.compare(f"{scoring}, {words} words, top {k:,}", seconds, target)
