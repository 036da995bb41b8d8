"""What a method says about a group of texts, and the result that a user gets for one of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamidx.analysis.counts import Counts
from streamidx.arrays import Array


class Opinion(NamedTuple):
    """`scores` has a row for each text and a column for each label, in sorted order.

    `shares(text, winner, rival)` splits the gap between two columns among the text's entries. It reads
    nothing that a later commit changes, so it may be called long after the snapshot has closed.
    """

    scores: Array
    informed: Array  # bool, by text: whether any term had a say
    shares: Callable[[int, int, int], Array]


def sides(columns: Array, winner: int, rival: int) -> Array:
    """1 for the winner's column, -1 for its rival's, and 0 for any other."""
    return (columns == winner).astype(np.float64) - (columns == rival)


class Verdicts(NamedTuple):
    """An opinion, with the names of its columns and terms."""

    opinion: Opinion
    labels: list[str]
    texts: Counts

    def scores(self, text: int) -> dict[str, float]:
        scores = self.opinion.scores[text].tolist()
        return dict(sorted(zip(self.labels, scores, strict=True), key=lambda pair: -pair[1]))

    def terms(self, text: int) -> list[tuple[str, float]]:
        if len(self.labels) < 2 or not self.opinion.informed[text]:
            return []
        winner, rival = np.argsort(-self.opinion.scores[text], kind="stable")[:2].tolist()
        shares = self.opinion.shares(text, winner, rival)
        kept = np.flatnonzero(shares)
        names = self.texts.terms.take(self.texts.numbers[self.texts.starts[text] + kept]).strings()
        return sorted(zip(names, shares[kept].tolist(), strict=True), key=lambda pair: (-pair[1], pair[0]))


class Classification:
    """The label for a text, or None if no document has a label or no score reaches `min_score`.

    `guessed` is true if none of the text's terms had a say, so that the label tells nothing about it.
    `scores` and `terms` are worked out when first read, and describe the moment of the call.
    """

    __slots__ = ("_number", "_scores", "_terms", "_verdicts", "guessed", "label")

    def __init__(
        self, label: str | None, guessed: bool, verdicts: Verdicts | None = None, number: int = 0
    ) -> None:
        self.label = label
        self.guessed = guessed
        self._verdicts = verdicts
        self._number = number
        self._scores: dict[str, float] | None = None
        self._terms: list[tuple[str, float]] | None = None

    @property
    def scores(self) -> dict[str, float]:
        """Every label's score, best first; equal scores in the labels' sorted order."""
        if self._scores is None:
            self._scores = self._verdicts.scores(self._number) if self._verdicts else {}
        return self._scores

    @property
    def terms(self) -> list[tuple[str, float]]:
        """Each term's part in the label's lead over the runner-up, largest first; negative if against it."""
        if self._terms is None:
            self._terms = self._verdicts.terms(self._number) if self._verdicts else []
        return self._terms

    def to_dict(self) -> dict[str, Any]:
        return {"label": self.label, "scores": self.scores, "terms": self.terms, "guessed": self.guessed}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Classification) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"Classification(label={self.label!r}, scores={self.scores!r}, guessed={self.guessed})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy takes its values along, and not the rest of its group.
        values = {"_scores": self.scores, "_terms": self.terms}
        return Classification, (self.label, self.guessed), (None, values)
