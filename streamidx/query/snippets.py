"""Snippets for a query, by its terms' weights in an index."""

from streamidx.analysis import snippets
from streamidx.engine.reader import Reader
from streamidx.engine.weights import TermWeights
from streamidx.query.vectors import term_ids


class Highlighter(snippets.Highlighter):
    def __init__(self, reader: Reader, weights: TermWeights, query: str) -> None:
        terms = list(set(reader.analyzer(query)))
        sizes = weights.of(term_ids(reader, terms)).tolist()
        super().__init__(reader.analyzer, dict(zip(terms, sizes, strict=True)))
