"""From texts to labels, by the method asked for."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

import numpy as np

from streamidx.analysis.counts import Counts
from streamidx.arrays import Array, offsets
from streamidx.checks import check_choice, checked_text, checked_texts
from streamidx.classify import features, linear, neighbours
from streamidx.classify.results import Classification, Opinion, Verdicts
from streamidx.errors import InputError
from streamidx.records import METHODS
from streamidx.scoring.weighting import Weighting
from streamidx.search import scoring
from streamidx.search.class_sums import class_sums
from streamidx.search.options import TOLERANCE, Options
from streamidx.segments.reader import Reader

# Chosen by cross-validation, in bench/suites/classify_selection.py.
BLEND_WEIGHTING = Weighting(tf="log", idf="di")
BLEND_ALPHA = 0.1
# With few examples DI gives most terms no weight, and the neighbours may share nothing but "the". Their
# vote goes from no say to a full one between these shares of a text's terms that they see.
SHARES_SEEN = (0.25, 0.5)

# Texts are taken in groups, so that what is held besides the results stays small.
_MOST_TEXTS = 1 << 13
_MOST_SCORES = 1 << 21


def classify(
    reader: Reader, text: str, method: str, weighting: Weighting | None, min_score: float = 0.0
) -> Classification:
    return classify_many(reader, [checked_text("the text", text)], method, weighting, min_score)[0]


def classify_many(
    reader: Reader, texts: Iterable[str], method: str, weighting: Weighting | None, min_score: float = 0.0
) -> list[Classification]:
    check_choice("method", method, METHODS)
    reader.chosen(weighting)  # Refuses a bad one, also where no document has a label.
    floor = Options(min_score=min_score).min_score - TOLERANCE if min_score != 0 else -np.inf
    strings = checked_texts("texts", texts)
    labels = class_sums(reader).labels
    if not labels:
        return [Classification(None, True) for _ in strings]
    results: list[Classification] = []
    size = group_size(len(labels))
    for start in range(0, len(strings), size):
        group = _Group(reader, strings[start : start + size], weighting)
        opinion: Opinion = getattr(group, method)()
        best = np.where(opinion.scores.max(axis=1) >= floor, opinion.scores.argmax(axis=1), -1)
        winners = map([*labels, None].__getitem__, best.tolist())
        guessed, verdicts = (~opinion.informed).tolist(), Verdicts(opinion, labels, group.texts)
        results += map(Classification, winners, guessed, repeat(verdicts), range(len(guessed)))
    return results


def group_size(labels: int) -> int:
    """How many texts are classified at once."""
    return max(1, min(_MOST_TEXTS, _MOST_SCORES // max(labels, 1)))


class _Group:
    """Some texts on the open snapshot, with a function for each of METHODS."""

    def __init__(self, reader: Reader, strings: Sequence[str], weighting: Weighting | None) -> None:
        self._reader, self._strings, self._weighting = reader, strings, weighting
        self._sums = class_sums(reader)
        self.texts = reader.analyzer.count(strings)
        self._terms = reader.term_ids(self.texts.terms)

    def naive_bayes(self) -> Opinion:
        return self._bayes(linear.naive_bayes)

    def complement(self) -> Opinion:
        return self._bayes(linear.complement)

    def knn(self) -> Opinion:
        return self._or_class_shares(self._vote(self._reader.chosen(self._weighting)))

    def centroid(self) -> Opinion:
        vectors = features.weighted(self._reader, self._reader.chosen(self._weighting))
        return self._or_class_shares(linear.centroid(vectors, self.texts, self._terms))

    def blend(self) -> Opinion:
        """A weighted mean of the neighbours' vote and naive Bayes."""
        weighting = self._weighting or BLEND_WEIGHTING
        vote = self._vote(weighting)
        bayes = linear.tempered_bayes(features.Features(self._sums), self.texts, self._terms, BLEND_ALPHA)
        say = vote.informed * np.interp(self._share_seen(weighting), SHARES_SEEN, (0, 1))
        # Results keep `shares` alive, which need not keep the vote's scores.
        vote_shares = vote.shares

        def shares(text: int, winner: int, rival: int) -> Array:
            parts = say[text] * vote_shares(text, winner, rival) + bayes.shares(text, winner, rival)
            return parts / (1 + say[text])

        column = say[:, np.newaxis]
        scores = (column * vote.scores + bayes.scores) / (1 + column)
        return self._or_class_shares(Opinion(scores, bayes.informed, shares))

    def _share_seen(self, weighting: Weighting) -> Array:
        """Of each text's terms that some labelled document has, the share with a weight."""
        known = self._sums.has(self._terms)
        seen = known & (scoring.weights(self._reader, weighting).of(self._reader, self._terms) != 0)
        return self._count_by_text(seen) / np.maximum(self._count_by_text(known), 1)

    def _count_by_text(self, marked: Array) -> Array:
        """How many of the marked terms each text has."""
        return np.diff(offsets(marked[self.texts.numbers])[self.texts.starts])

    def _bayes(self, method: Callable[[features.Features, Counts, Array], Opinion]) -> Opinion:
        if self._weighting is None:
            return method(features.Features(self._sums), self.texts, self._terms)
        vectors = features.weighted(self._reader, self._weighting)
        if vectors.has_negatives:
            raise InputError(
                f"naive Bayes cannot use negative weights, and idf={self._weighting.idf!r} gives one to a "
                "term that is in every labelled document: choose another idf"
            )
        return method(vectors, self.texts, self._terms)

    def _vote(self, weighting: Weighting) -> Opinion:
        return neighbours.vote(self._reader, weighting, self._strings, self.texts, self._terms)

    def _or_class_shares(self, opinion: Opinion) -> Opinion:
        opinion.scores[~opinion.informed] = self._sums.sizes / self._sums.documents
        return opinion
