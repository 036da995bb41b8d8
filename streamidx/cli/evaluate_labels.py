"""What `evaluate` does with labelled documents."""

from collections import Counter
from collections.abc import Iterable, Iterator

from streamidx.classify.quality import FOLDS, Comparison, Confusion
from streamidx.cli.classify import check_labels
from streamidx.cli.output import Output
from streamidx.cli.terminal import counted, notice, table
from streamidx.errors import InputError, no_text
from streamidx.index import Index
from streamidx.records import METHODS, Document
from streamidx.scoring.weighting import Weighting

_COLUMNS = ["method", "accuracy", "macro_f1", "documents", "guessed"]
# A matrix of more labels would not fit a screen; the commonest mistakes are listed instead.
_WIDEST_MATRIX = 20


def evaluate_labelled(
    index: Index,
    documents: Iterable[Document] | None,
    methods: tuple[str, ...],
    weighting: Weighting | None,
    output: Output,
) -> None:
    """Print each method's figures on the documents, or for None by cross-validation on the index's own."""
    labels = check_labels(index)
    comparison = Comparison(methods or METHODS, weighting)
    if documents is None:
        if not index.store_text:
            raise no_text("cross-validation")
        with Index(
            ":memory:", analyzer=index.analyzer, weighting=index.weighting, store_text=False
        ) as scratch:
            comparison.cross_validate(scratch, list(_labelled(index)))
        notice(f"By {FOLDS}-fold cross-validation on the index's labelled documents.")
    else:
        comparison.test(index, _checked(index, labels, documents))
    records = [{"method": method} | found.to_dict() for method, found in comparison.confusions.items()]

    def lines() -> Iterator[str]:
        header = [column.replace("macro_f1", "macro-F1") for column in _COLUMNS]
        yield from table(header, ([record[column] for column in _COLUMNS] for record in records))
        yield from _details(*next(iter(comparison.confusions.items())))

    output.rows(_COLUMNS, records, lines())


def _labelled(index: Index) -> Iterator[Document]:
    return (Document(d.id, d.text, label=d.label) for d in index.documents() if d.label is not None)


def _checked(index: Index, labels: list[str], documents: Iterable[Document]) -> Iterator[Document]:
    """The documents that have a label. At their end, a word on whatever would skew the figures."""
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


def _details(method: str, confusion: Confusion) -> Iterator[str]:
    labels = confusion.by_label()
    yield ""
    if len(labels) > _WIDEST_MATRIX:
        yield f"{method}: the commonest mistakes (--json has them all)"
        mistakes = [(*pair, count) for pair, count in confusion.counts.most_common() if pair[0] != pair[1]]
        yield from table(["true", "taken for", "documents"], mistakes[:_WIDEST_MATRIX])
        return
    yield f"{method}: a row for each true label, a column for each label it was taken for"
    rows = (
        [truth, *(confusion.counts[truth, label] for label in labels), *quality[1:]]
        for truth, quality in labels.items()
    )
    yield from table(["", *labels, "precision", "recall", "F1"], rows)
