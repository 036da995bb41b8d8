"""Ranking quality.

nDCG@10 on public test collections; higher is better. bm25s and FTS5 use their English stemmers, and bm25s its
stop words and default parameters.
"""

import gzip
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

import bm25s
import Stemmer
from sklearn.feature_extraction.text import TfidfVectorizer

from bench.harness.trial import Trial, check
from bench.peers import Fts5
from streamidx import Document, Index
from streamidx.query.evaluate import evaluate_retrieval

ENGLISH_SETS = {"cranfield": "Cranfield", "cacm": "CACM", "scifact": "SciFact"}


class Collection:
    def __init__(self, folder: Path) -> None:
        def records(name: str) -> Iterable[dict[str, str]]:
            return map(json.loads, gzip.decompress((folder / f"{name}.jsonl.gz").read_bytes()).splitlines())

        documents = list(records("docs"))
        self.ids = [document["id"] for document in documents]
        self.texts = [f"{document['title']} {document['text']}" for document in documents]
        self.queries = {query["id"]: query["text"] for query in records("queries")}
        self.grades: dict[str, dict[str, int]] = defaultdict(dict)
        for query, document, grade in map(str.split, (folder / "qrels.tsv").read_text().splitlines()):
            self.grades[query][document] = int(grade)

    def ndcg(self, rankings: Iterable[Iterable[int]]) -> float:
        """The mean over the queries, given each one's best ten rows."""

        def dcg(grades: Iterable[int]) -> float:
            return sum(grade / math.log2(rank) for rank, grade in zip(range(2, 12), grades, strict=False))

        return statistics.mean(
            dcg(grades.get(self.ids[row], 0) for row in rows) / dcg(sorted(grades.values(), reverse=True))
            for grades, rows in zip(map(self.grades.get, self.queries), rankings, strict=True)
        )

    def ours(self, analyzer: str, scoring: str = "cosine") -> float:
        with Index(":memory:", analyzer=analyzer) as index:
            index.add_many(map(Document, self.ids, self.texts))
            reported = evaluate_retrieval(index, self.queries, self.grades, scoring=scoring).ndcg
            rankings = index.search_many(list(self.queries.values()), scoring=scoring, include=())
        rows = {id: row for row, id in enumerate(self.ids)}
        ndcg = self.ndcg([rows[hit.id] for hit in hits] for hits in rankings)
        check(abs(ndcg - reported) < 1e-9, f"evaluate reports {reported}, but the hits give {ndcg}")
        return ndcg

    def sklearn(self) -> float:
        vectorizer = TfidfVectorizer()
        matrix = vectorizer.fit_transform(self.texts)
        products = (vectorizer.transform(self.queries.values()) @ matrix.T).toarray().round(12)
        return self.ndcg([r for r in (-row).argsort(kind="stable")[:10] if row[r]] for row in products)

    def bm25s(self) -> float:
        tokenize = partial(bm25s.tokenize, stemmer=Stemmer.Stemmer("english"), show_progress=False)
        model = bm25s.BM25()
        model.index(tokenize(self.texts), show_progress=False)
        return self.ndcg(model.retrieve(tokenize(list(self.queries.values())), show_progress=False).documents)

    def fts5(self) -> float:
        with closing(Fts5(Path(":memory:"), "porter unicode61")) as engine:
            engine.write(enumerate(self.texts))
            return self.ndcg(map(engine.search, self.queries.values()))


def run(trial: Trial) -> None:
    english = {title: Collection(trial.dataset(name)) for name, title in ENGLISH_SETS.items()}
    chinese = Collection(trial.dataset("cmrc2018"))
    record = partial(trial.record, unit="", higher_is_better=True)

    def mean(ndcg: Callable[[Collection], float]) -> float:
        return statistics.mean(map(ndcg, english.values()))

    for title, collection in english.items():
        ours, theirs = round(collection.ours("sklearn"), 9), round(collection.sklearn(), 9)
        check(ours == theirs, f"nDCG on {title} is {ours}; scikit-learn's is {theirs}")
        record(f"{title}: `sklearn` analyzer, cosine", ours, peer="scikit-learn", theirs=theirs, target=1)
    ours = mean(lambda collection: collection.ours("english", "bm25"))
    for peer, ndcg in (("bm25s", Collection.bm25s), ("FTS5", Collection.fts5)):
        record("Mean of the three: `english`, BM25", ours, peer=peer, theirs=mean(ndcg), target=1)
    ours = chinese.ours("standard")
    record("CMRC 2018 (Chinese): all defaults", ours, peer="floor", theirs=0.96, target=1)
    record("CMRC 2018 (Chinese): all defaults", ours, peer="scikit-learn", theirs=chinese.sklearn())
