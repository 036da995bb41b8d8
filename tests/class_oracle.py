"""The class-aware formulas in exact fractions, and a random labelled stream to try them on."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np

from tests.oracle import Fit, zipf_texts


class Spread:
    """`documents` are (text, label) pairs; a label may be None."""

    def __init__(self, documents):
        self.classes = {}
        for text, label in sorted((pair for pair in documents if pair[1] is not None), key=lambda p: p[1]):
            self.classes.setdefault(label, []).append(Counter(text.split()))

    def rates(self, term):
        return {
            label: Fraction(sum(d[term] for d in docs), len(docs)) for label, docs in self.classes.items()
        }

    def between(self, term):
        rates = list(self.rates(term).values())
        m, mean = len(rates), sum(rates) / len(rates)
        return 1 if m == 1 else math.sqrt(m * sum((p - mean) ** 2 for p in rates) / (m - 1) / sum(rates) ** 2)

    def within(self, term, label):
        counts = [document[term] for document in self.classes[label]]
        n, squares = len(counts), sum(count * count for count in counts)
        return 0 if n == 1 else math.sqrt((Fraction(n * squares, sum(counts) ** 2) - 1) / (n - 1))

    def di(self, term):
        rates = self.rates(term)
        if not any(rates.values()):
            return 0
        return self.between(term) * (1 - self.within(term, max(rates, key=rates.get)))

    def igm(self, term):
        shares = sorted(
            (sum(term in d for d in docs) / len(docs) for docs in self.classes.values()), reverse=True
        )
        return 1 + 7 * shares[0] / sum(r * f for r, f in enumerate(shares, 1)) if any(shares) else 1


def fit(documents, weighting):
    """`oracle.Fit` for any idf. `documents` maps ids to (text, label)."""
    texts = {id: text for id, (text, _) in documents.items()}
    plain = {"di": "smooth", "igm": "none"}.get(weighting.idf)
    if plain is None:
        return Fit(texts, weighting)
    fitted = Fit(texts, type(weighting)(**weighting.to_dict() | {"idf": plain}))
    if fitted.terms:
        factor = getattr(Spread(documents.values()), weighting.idf)
        fitted.idf = fitted.idf * np.array([factor(term) for term in fitted.terms])
        fitted.X = fitted.transform(list(texts.values()))
    return fitted


def churn(index, seed, rounds, labels=("m", "z", "a", "k", None)):
    """Adds, relabels and deletes at random. Yields the live documents, and some queries, after each round."""
    rng, live = np.random.default_rng(seed), {}
    for round in range(rounds):
        with index.transaction():
            for text in zipf_texts(rng, 30 if round == 0 else 8, words=25 + 3 * round, longest=12):
                id, label = str(rng.integers(60)), labels[rng.integers(len(labels))]
                if id in live and rng.random() < 0.5:
                    text = live[id][0]
                index.add(text, id=id, label=label)
                if live.get(id) != (text, label):
                    live.pop(id, None)
                    live[id] = text, label
        # Now and then a whole class goes.
        emptied = labels[rng.integers(len(labels))] if round % 3 == 2 else "none"
        gone = [id for id, (_, label) in live.items() if label == emptied or rng.random() < 0.05]
        index.delete(*gone)
        for id in gone:
            del live[id]
        yield dict(live), zipf_texts(rng, 5, words=60, longest=9)
