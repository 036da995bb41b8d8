"""What `evaluate` does with labelled documents."""

from collections.abc import Iterable, Iterator

from streamidx.cli.classify import check_labels
from streamidx.cli.output import Output
from streamidx.cli.terminal import notice, table
from streamidx.index import Index
from streamidx.query.classifiers import FOLDS, Comparison, Confusion, fit_to_test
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
    check_labels(index)
    comparison = Comparison(methods or METHODS, weighting)
    if documents is None:
        comparison.cross_validate(index)
        notice(f"By {FOLDS}-fold cross-validation on the index's labelled documents.")
    else:
        comparison.test(index, fit_to_test(index, documents, notice))
    records = [{"method": method} | found.to_dict() for method, found in comparison.confusions.items()]

    def lines() -> Iterator[str]:
        header = [column.replace("macro_f1", "macro-F1") for column in _COLUMNS]
        yield from table(header, ([record[column] for column in _COLUMNS] for record in records))
        yield from _details(*next(iter(comparison.confusions.items())))

    output.rows(_COLUMNS, records, lines())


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
