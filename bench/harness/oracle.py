"""What scikit-learn answers, and the checks that hold our answers to it."""

import pickle
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from bench.harness import corpora
from bench.harness.trial import check

_ascii_words = re.compile("[a-z0-9]+").findall


def tokens(text: str) -> list[str]:
    """The standard analyzer's words, found without it in ASCII that has no C++ or C#."""
    if text.isascii() and "+" not in text and "#" not in text:
        return [word for word in _ascii_words(text.lower()) if word != "a"]
    return _standard_analyzer()(text)


class Oracle:
    """A fresh fit. Row n is the document whose id is `str(n)`, unless `ids` says otherwise."""

    def __init__(self, texts: Iterable[str], ids: Sequence[str] | None = None) -> None:
        self.vectorizer = TfidfVectorizer(analyzer=tokens)
        self.matrix = self.vectorizer.fit_transform(texts)
        self.transposed = self.matrix.T.tocsr()
        self._rows = ids and {id: row for row, id in enumerate(ids)}

    def scores(self, query: str) -> np.ndarray:
        return (self.vectorizer.transform([query]) @ self.transposed).toarray()[0]

    def check(self, query: str, hits: Sequence[Any], k: int = 10, keep: np.ndarray | bool = True) -> None:
        check_top(query, hits, self.scores(query) * keep, k, row=self._rows.get if self._rows else int)

    def check_similar(self, id: str, hits: Sequence[Any]) -> None:
        row = int(id)
        truth = (self.matrix[row] @ self.transposed).toarray()[0]
        truth[row] = 0
        check_top(f"document {id}", hits, truth)

    def similar(self, id: str) -> np.ndarray:
        """The ten rows nearest to a document, found the way a scikit-learn user would."""
        product = self.matrix[int(id)] @ self.transposed
        best = np.argpartition(product.data, -min(11, product.nnz))[-11:] if product.nnz else product.indices
        rows = product.indices[best[np.argsort(-product.data[best])]]
        return rows[rows != int(id)][:10]


def check_top(
    query: str, hits: Sequence[Any], truth: np.ndarray, k: int = 10, tolerance: float = 1e-9, row: Any = int
) -> None:
    """The hits must be a true top k, in order, each with its true score. Equal scores may swap."""
    rows, scores = [row(hit.id) for hit in hits], [hit.score for hit in hits]
    best = -np.sort(-truth[truth > 0])[:k]
    check(len(rows) == len(set(rows)) == len(best), f"{len(rows)} hits, not {len(best)}, for {query!r}")
    error = np.abs([best - scores, truth[rows] - scores]).max(initial=0)
    check(error <= tolerance, f"a score for {query!r} is off by {error}")


@cache
def fitted(corpus: str) -> Oracle:
    def fit() -> Oracle:
        return Oracle(corpora.stream(corpora.file(corpus)))

    def build(path: Path) -> None:
        path.write_bytes(pickle.dumps(fit()))

    # The tokens of the other corpora come from our analyzer, so their fit must not outlive a change to it.
    if corpus not in ("gcide", "million"):
        return fit()
    name = f"sklearn-{version('scikit-learn')}-fit-{corpus}"
    return pickle.loads(corpora.cached(name, build).read_bytes())


@cache
def _standard_analyzer() -> Any:
    from streamidx import Analyzer

    return Analyzer()
