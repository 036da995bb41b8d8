"""Trending terms.

scikit-learn only counts the words of the chosen documents, and is spared finding them and the rest's counts.
"""

from functools import partial

import numpy as np
from scipy.stats import chi2_contingency
from sklearn.feature_extraction.text import CountVectorizer

from bench.harness import ours
from bench.harness.timing import best_of
from bench.harness.trial import Trial, check
from streamidx import Index

CORPORA = ("million",)

CHOSEN = 10_000


def run(trial: Trial) -> None:
    texts = trial.texts
    buckets = CHOSEN * ours.BUCKETS // len(texts)
    chosen = [text for n, text in enumerate(texts) if n % ours.BUCKETS < buckets]
    with Index(ours.index_file(trial.corpus), readonly=True) as index:
        trending = partial(index.trending, where={"bucket": {"$lt": buckets}})
        _check(index, chosen, trending())
        count = partial(CountVectorizer(binary=True).fit_transform, chosen)
        seconds = best_of(7, {"ours": trending, "scikit-learn's CountVectorizer": count})
    trial.compare(f"`trending` over {len(chosen):,} documents of {len(texts):,}", seconds, target=20)


def _check(index: Index, chosen: list[str], found: list[tuple[str, float]]) -> None:
    counter = CountVectorizer(analyzer=index.analyzer, binary=True, vocabulary=[term for term, _ in found])
    check(len(found) == 10, "too few terms")
    for (term, score), inside in zip(found, np.ravel(counter.transform(chosen).sum(0)), strict=True):
        outside = index.df(term) - inside
        table = [[inside, len(chosen) - inside], [outside, len(index) - len(chosen) - outside]]
        expected = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
        check(abs(score - expected) < 1e-6, f"the score of {term!r} differs from SciPy's")
