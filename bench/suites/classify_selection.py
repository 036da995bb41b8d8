"""Choosing the default classifier.

Macro-F1 by five-fold cross-validation on the training rows, averaged over the three sets; no test row is
read. The candidates are 60 votes of neighbours, 144 forms of naive Bayes, and the mean of each pair.
The best of so many is flattered by its own figure here, so judge it by the `classify` suite.

The shipped `blend` also lessens the vote's say where it sees few of a text's terms. The last rows measure
that rule, on the same folds and with few training rows a class (balanced samples, five draws).
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from bench.harness import labelled
from bench.harness.labelled import SETS, macro_f1
from bench.harness.trial import Trial, check
from streamidx import Analyzer, Document, Index
from streamidx.classify import methods
from streamidx.classify.methods import BLEND_ALPHA, BLEND_WEIGHTING
from streamidx.classify.neighbours import NEIGHBOURS, VOTE_POWER

BY_NAME_ONLY = True

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


class Vote(NamedTuple):
    """Under log tf, a neighbour's vote is cosine ** power / (its class's size) ** size_power."""

    idf: str
    neighbours: int
    power: int
    size_power: float


class Bayes(NamedTuple):
    """With a flat prior, on a text whose counts are multiplied by `idf` and then scaled to `length`."""

    model: str
    binary: bool
    alpha: float
    idf: str
    length: float


SHIPPED = (
    Vote(BLEND_WEIGHTING.idf, NEIGHBOURS, VOTE_POWER, 0),
    Bayes("MultinomialNB", False, BLEND_ALPHA, "none", 1),
)


def run(trial: Trial) -> None:
    sets = [labelled.load(trial, name, "train") for name in SETS]
    _choose(trial, sets)
    for work, each in {"all rows": None, "3 rows a class": 3, "10 rows a class": 10}.items():
        ours = np.mean([_shipped(train, each) for train in sets])
        with patch.object(methods, "SHARES_SEEN", (-1, 0)):
            theirs = np.mean([_shipped(train, each) for train in sets])
        trial.record(
            f"`blend`, {work}", ours, "", peer="the plain mean", theirs=theirs, higher_is_better=True
        )


def _shipped(train: labelled.Labelled, each: int | None) -> float:
    """The product's own figure: on the folds, or with `each` rows a class and 40 more to test on."""
    classes = np.unique(train.labels, return_inverse=True)[1]
    truth, predicted = [], []
    for fitted, held_out in FOLDS.split(classes, classes) if each is None else _samples(classes, each):
        with Index(":memory:") as index:
            index.add_many(Document(text=train.texts[row], label=str(classes[row])) for row in fitted)
            predicted += [int(r.label) for r in index.classify_many(train.texts[row] for row in held_out)]
        truth += classes[held_out].tolist()
    return macro_f1(np.array(truth), np.array(predicted))


def _samples(classes: np.ndarray, each: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for rng in map(np.random.default_rng, range(5)):
        rows = [rng.permutation(np.flatnonzero(classes == c))[: each + 40] for c in np.unique(classes)]
        yield np.concatenate([part[:each] for part in rows]), np.concatenate([part[each:] for part in rows])


def _choose(trial: Trial, sets: list[labelled.Labelled]) -> None:
    figures = defaultdict(list)
    for train in sets:
        truth, scores = _out_of_fold(train)
        votes, bayes = ([key for key in scores if isinstance(key, kind)] for kind in (Vote, Bayes))
        for candidate in [*((key,) for key in scores), *product(votes, bayes)]:
            figures[candidate].append(macro_f1(truth, sum(scores[key] for key in candidate).argmax(axis=1)))
    means = {candidate: np.mean(by_set) for candidate, by_set in figures.items()}
    ranking = sorted(means, key=means.__getitem__, reverse=True)
    for candidate in ranking[:10]:
        print(f"{means[candidate]:.4f}", *candidate)
    check(ranking[0] == SHIPPED, "the default is not the best candidate")
    for rival, kind in {
        "the best vote alone": Vote,
        "the best naive Bayes alone": Bayes,
        "LinearSVC": str,
    }.items():
        theirs = next(means[key] for key in ranking if len(key) == 1 and isinstance(key[0], kind))
        trial.record(
            "The best mean of two", means[SHIPPED], "", peer=rival, theirs=theirs, higher_is_better=True
        )


def _out_of_fold(train: labelled.Labelled) -> tuple[np.ndarray, dict[object, np.ndarray]]:
    """The rows' classes, and each single method's scores for them."""
    counts = CountVectorizer(analyzer=Analyzer(), dtype=float).fit_transform(train.texts)
    classes = np.unique(train.labels, return_inverse=True)[1]
    scores = defaultdict(lambda: np.zeros((len(classes), classes.max() + 1)))
    for fitted, held_out in FOLDS.split(counts, classes):
        seen = counts[:, np.flatnonzero(counts[fitted].getnnz(axis=0))]
        for key, part in _candidates(seen[fitted], classes[fitted], seen[held_out]):
            scores[key][held_out] = part
    return classes, scores


def _candidates(
    known: csr_matrix, classes: np.ndarray, new: csr_matrix
) -> Iterator[tuple[object, np.ndarray]]:
    members = np.eye(classes.max() + 1)[classes]
    weights = _term_weights(known, members)
    for idf in ("smooth", "di", "softened di", "between", "igm"):
        ours, theirs = (_unit(_mapped(part, lambda n: 1 + np.log(n)), weights[idf]) for part in (new, known))
        cosines = (ours @ theirs.T).toarray()
        nearest = np.array([_best(row.round(12), 30) for row in cosines])
        cosines = np.take_along_axis(cosines, nearest, axis=1)
        for k, power, size_power in product((15, 30), (1, 2, 3), (0, 0.25)):
            votes = np.einsum("tn,tnc->tc", cosines[:, :k] ** power, members[nearest[:, :k]])
            yield Vote(idf, k, power, size_power), normalize(votes / members.sum(axis=0) ** size_power, "l1")
    for kind, binary, alpha in product((MultinomialNB, ComplementNB), (False, True), (0.03, 0.1, 0.3)):
        ours, theirs = (part.sign() if binary else part for part in (new, known))
        model = kind(alpha=alpha, fit_prior=False).fit(theirs, classes)
        for idf in ("none", "smooth", "softened di", "igm"):
            logs = model.predict_joint_log_proba(_unit(ours, weights[idf]))
            for length in (0.5, 1, 2):
                yield Bayes(kind.__name__, binary, alpha, idf, length), softmax(length * logs, axis=1)
    tfidf = TfidfTransformer().fit(known)
    svm = LinearSVC(random_state=0).fit(tfidf.transform(known), classes)
    yield "LinearSVC", np.eye(members.shape[1])[svm.predict(tfidf.transform(new))]


def _term_weights(known: csr_matrix, members: np.ndarray) -> dict[str, np.ndarray]:
    """Dense, and apart from the product's, since two of these were tried and are not in it."""
    n, m = members.sum(axis=0), members.shape[1]
    sums, squares, df = (part.T @ members for part in (known, known.power(2), known.sign()))
    idf, rates = TfidfTransformer().fit(known).idf_, sums / n
    between = np.sqrt(m * rates.var(axis=1, ddof=1)) / rates.sum(axis=1)
    spread = np.maximum(n * squares / np.maximum(sums, 1) ** 2 - 1, 0) / (n - 1)
    within = np.sqrt(spread[np.arange(len(idf)), rates.argmax(axis=1)])
    shares = -np.sort(-df / n, axis=1)
    return {
        "none": np.ones_like(idf),
        "smooth": idf,
        "di": idf * between * (1 - within),
        "softened di": idf * between * (1.5 - within),
        "between": idf * between,
        "igm": 1 + 7 * shares[:, 0] / (shares @ np.arange(1, m + 1)),
    }


def _best(cosines: np.ndarray, k: int) -> np.ndarray:
    """Ties go to the earlier row, as in a search."""
    rows = np.flatnonzero(cosines >= np.partition(cosines, -k)[-k])
    return rows[np.argsort(-cosines[rows], kind="stable")[:k]]


def _mapped(counts: csr_matrix, function: Callable[[np.ndarray], np.ndarray]) -> csr_matrix:
    return csr_matrix((function(counts.data), counts.indices, counts.indptr), counts.shape)


def _unit(rows: csr_matrix, weights: np.ndarray) -> csr_matrix:
    return normalize(rows.multiply(weights).tocsr())
