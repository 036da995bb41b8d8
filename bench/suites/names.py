"""Linking noisy names.

The names of firms and people are generated from GCIDE's words. Each copy has one to three faults: typos, a
word dropped, cut short or moved, or another legal form. Both sides start from a fitted index and plain text.
"""

import random
import re
import string
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sparse_dot_topn import sp_matmul_topn

from bench.harness.timing import best_of
from bench.harness.trial import Trial
from streamidx import Document, Index

CORPORA = ("gcide",)

NAMES = 20_000
_TRADES = "Holdings Group Capital Systems Trading Partners Industries Foods Energy Logistics Bank Media"
_FORMS = ("Inc", "Ltd", "LLC", "Corp", "Co", "GmbH", "Limited", "Corporation")


def run(trial: Trial) -> None:
    names, copies = generated(trial.texts)
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    transposed = trigrams.fit_transform(names).T.tocsr()

    def peer() -> csr_matrix:
        return sp_matmul_topn(trigrams.transform(copies), transposed, top_n=1, n_threads=2)

    with Index(trial.scratch / "names.db", analyzer="char") as index:
        index.add_many(Document(str(n), name) for n, name in enumerate(names))
        ours = [[int(hit.id) for hit in hits] for hits in index.match(copies, include=())]
        match = partial(index.match, copies, include=())
        seconds = best_of(3, {"ours": match, "sparse_dot_topn, 2 threads": peer})
    trial.compare(f"`match`, {NAMES:,} names against {NAMES:,}", seconds, target=3)
    trial.record(
        "The right name first", share_right(ours), "%", peer="scikit-learn's character trigrams",
        theirs=share_right(peer().tolil().rows), target=1, higher_is_better=True,
    )  # fmt: skip


def share_right(firsts: list[list[int]]) -> float:
    return 100 * sum(first == [number] for number, first in enumerate(firsts)) / len(firsts)


def generated(texts: list[str]) -> tuple[list[str], list[str]]:
    """Distinct names, and a noisy copy of each."""
    rng = random.Random(0)
    words = sorted({word for text in texts[::10] for word in re.findall(r"\b[A-Z][a-z]{3,8}\b", text)})
    given, family = rng.sample(words, 400), rng.sample(words, 5000)
    names: dict[str, None] = {}
    while len(names) < NAMES:
        if rng.random() < 0.4:
            parts = [
                rng.choice(given),
                *rng.sample(string.ascii_uppercase, rng.randrange(2)),
                rng.choice(family),
            ]
        else:
            parts = [*rng.sample(family, rng.randint(1, 2)), rng.choice(_TRADES.split()), rng.choice(_FORMS)]
        names[" ".join(parts)] = None
    return list(names), [_noisy(name, rng) for name in names]


def _noisy(name: str, rng: random.Random) -> str:
    words = name.split()
    for _ in range(rng.randint(1, 3)):
        at, fault = rng.randrange(len(words)), rng.random()
        word, letter = words[at], rng.choice(string.ascii_lowercase)
        cut = rng.randrange(len(word))
        if fault < 0.6:
            start, end = word[:cut], word[cut:]
            typos = end[1:], letter + end, letter + end[1:], end[1:2] + end[0] + end[2:]
            words[at] = start + rng.choice(typos) or word
        elif fault < 0.7 and len(words) > 2 and at:
            del words[at]
        elif fault < 0.8:
            words[at] = word[: rng.choice((1, 4))] + "."
        elif fault < 0.9 and words[-1] in _FORMS:
            words[-1] = rng.choice(_FORMS)
        else:
            words.append(words.pop(0))
    return " ".join(words)
