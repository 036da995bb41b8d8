"""How well each method labels documents whose labels are known."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol

from streamidx.classify.methods import group_size
from streamidx.classify.results import Classification
from streamidx.errors import InputError
from streamidx.records import Document
from streamidx.scoring.weighting import Weighting

FOLDS = 5
# A group of long texts ends early.
_MOST_CHARACTERS = 1 << 24


class Classifier(Protocol):
    """The part of an Index that is needed here."""

    def labels(self) -> dict[str, int]: ...
    def add_many(self, documents: Iterable[Document]) -> int: ...
    def delete(self, *ids: str) -> int: ...
    def classify_many(
        self, texts: Iterable[str], *, method: str, weighting: Weighting | None
    ) -> list[Classification]: ...


class LabelQuality(NamedTuple):
    documents: int
    precision: float
    recall: float
    f1: float


class Confusion:
    """`counts[true label, label given]` for one method. `guessed` counts texts in which no term had a say."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self.guessed = 0

    def by_label(self) -> dict[str, LabelQuality]:
        """Each label that was true or given, sorted. A ratio with nothing to divide by is 0."""
        true, given = Counter[str](), Counter[str]()
        for (truth, label), count in self.counts.items():
            true[truth] += count
            given[label] += count
        return {
            label: LabelQuality(
                true[label],
                (right := self.counts[label, label]) / max(given[label], 1),
                right / max(true[label], 1),
                2 * right / (true[label] + given[label]),
            )
            for label in sorted(true | given)
        }

    def to_dict(self) -> dict[str, Any]:
        labels, documents = self.by_label(), self.counts.total()
        matrix: dict[str, dict[str, int]] = {}
        for (truth, label), count in sorted(self.counts.items()):
            matrix.setdefault(truth, {})[label] = count
        return {
            "accuracy": sum(self.counts[label, label] for label in labels) / documents,
            "macro_f1": sum(quality.f1 for quality in labels.values()) / len(labels),
            "documents": documents,
            "guessed": self.guessed,
            "labels": {label: quality._asdict() for label, quality in labels.items()},
            "confusion": matrix,
        }


class Comparison:
    """Some methods side by side: a Confusion for each, over all the documents that it has been shown."""

    def __init__(self, methods: Iterable[str], weighting: Weighting | None) -> None:
        self.confusions = {method: Confusion() for method in methods}
        self._weighting = weighting

    def test(self, index: Classifier, labelled: Iterable[Document]) -> None:
        for group in groups(index, labelled):
            texts = [document.text or "" for document in group]
            for method, confusion in self.confusions.items():
                results = index.classify_many(texts, method=method, weighting=self._weighting)
                pairs = zip(group, results, strict=True)
                confusion.counts.update(
                    (str(document.label), str(result.label)) for document, result in pairs
                )
                confusion.guessed += sum(result.guessed for result in results)

    def cross_validate(self, scratch: Classifier, labelled: Sequence[Document]) -> None:
        """Test each fold against the others, in an empty index that is the caller's to throw away."""
        folds = _folds(labelled)
        if len(folds) < 2:
            raise InputError("cross-validation needs at least two labelled documents with different texts")
        scratch.add_many(document for fold in folds[1:] for document in fold)
        for number, fold in enumerate(folds):
            if number:
                scratch.add_many(folds[number - 1])
                scratch.delete(*(str(document.id) for document in fold))
            self.test(scratch, fold)


def groups(index: Classifier, documents: Iterable[Document]) -> Iterator[list[Document]]:
    """The documents in lists small enough to classify at once."""
    most = group_size(len(index.labels()))
    documents = iter(documents)
    while True:
        group, characters = [], 0
        for document in islice(documents, most):
            group.append(document)
            if (characters := characters + len(document.text or "")) > _MOST_CHARACTERS:
                break
        if not group:
            return
        yield group


def _folds(labelled: Sequence[Document]) -> list[list[Document]]:
    """Each label is dealt out evenly. Copies of a text share a fold, or each would give the other away."""
    shuffled = random.Random(0).sample(labelled, len(labelled))
    folds: list[list[Document]] = [[] for _ in range(FOLDS)]
    places: dict[str | None, int] = {}
    for document in sorted(shuffled, key=lambda document: str(document.label)):
        folds[places.setdefault(document.text, len(places) % FOLDS)].append(document)
    return [fold for fold in folds if fold]
