"""How well each method labels documents whose labels are known."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from streamidx.classify.methods import group_size
from streamidx.errors import InputError, no_text
from streamidx.index import Index
from streamidx.records import Document
from streamidx.scoring.weighting import Weighting
from streamidx.wording import counted

FOLDS = 5
# A group of long texts ends early.
_MOST_CHARACTERS = 1 << 24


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

    def test(self, index: Index, labelled: Iterable[Document]) -> None:
        for group in groups(index, labelled):
            texts = [document.text or "" for document in group]
            for method, confusion in self.confusions.items():
                results = index.classify_many(texts, method=method, weighting=self._weighting)
                pairs = zip(group, results, strict=True)
                confusion.counts.update(
                    (str(document.label), str(result.label)) for document, result in pairs
                )
                confusion.guessed += sum(result.guessed for result in results)

    def cross_validate(self, index: Index) -> None:
        """Test each fold of an index's labelled documents against the others."""
        if not index.store_text:
            raise no_text("cross-validation")
        folds = _folds(list(_labelled(index)))
        if len(folds) < 2:
            raise InputError("cross-validation needs at least two labelled documents with different texts")
        with Index(
            ":memory:", analyzer=index.analyzer, weighting=index.weighting, store_text=False
        ) as scratch:
            scratch.add_many(document for fold in folds[1:] for document in fold)
            for number, fold in enumerate(folds):
                if number:
                    scratch.add_many(folds[number - 1])
                    scratch.delete(*(str(document.id) for document in fold))
                self.test(scratch, fold)


def _labelled(index: Index) -> Iterator[Document]:
    return (Document(d.id, d.text, label=d.label) for d in index.documents() if d.label is not None)


def fit_to_test(
    index: Index, documents: Iterable[Document], notice: Callable[[str], object]
) -> Iterator[Document]:
    """The documents that have a label. At their end, a word on whatever would skew the figures."""
    labels = index.labels()
    known_texts = {hash(document.text) for document in _labelled(index)}
    found, copies = Counter[str | None](), 0
    for document in documents:
        found[document.label] += 1
        if document.label is not None:
            copies += hash(document.text) in known_texts
            yield document
    unlabelled = found.pop(None, 0)
    if not found:
        raise InputError(
            "nothing to test on has a label: name its field with --label, or use --label-from-folder"
        )
    if unlabelled:
        notice(f"Left out: {counted(unlabelled, 'document')} without a label.")
    if copies:
        notice(
            f"Also labelled in the index, which flatters the figures: {copies:,} of {found.total():,} texts."
        )
    if strangers := sorted(map(str, found.keys() - set(labels))):
        by_case = {label.casefold(): label for label in labels}
        for label in strangers:
            if twin := by_case.get(label.casefold()):
                notice(f"The label {label!r} differs from the index's {twin!r} only in letter case.")
        notice(
            f"Labels that the index lacks, counted as missed: {len(strangers):,}, such as {strangers[0]!r}."
        )


def groups(index: Index, documents: Iterable[Document]) -> Iterator[list[Document]]:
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
