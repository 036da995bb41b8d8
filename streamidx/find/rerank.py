"""A second look at the best hits: feedback from the top ones (Rocchio, 1971), then each score is drawn
towards those of the hits most like it (Diaz, 2005)."""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import F64, I64, Array
from streamidx.search import scoring
from streamidx.segments.reader import Reader

DEPTH = 100
_FEEDBACK_HITS, _FEEDBACK_TERMS, _FEEDBACK_SHARE = 5, 30, 0.3
_NEIGHBOURS, _NEIGHBOUR_SHARE = 5, 0.3
_COLUMNS_AT_ONCE = 1 << 13


class Vectors(NamedTuple):
    """A sparse matrix of the hits' texts: the hit `rows[i]` has `terms[i]`, `counts[i]` times."""

    rows: I64
    terms: Array
    counts: F64
    idf: F64
    bm25: F64


def vectors(reader: Reader, numbers: I64) -> Vectors:
    entries, bm25 = reader.entries(numbers), scoring.scoring(reader, None)
    entries = entries.where(reader.df(entries.terms) > 0)
    rows, counts = np.repeat(np.arange(len(numbers)), np.diff(entries.starts)), entries.counts.astype(float)
    idf, lengths = bm25.weights.of(reader, entries.terms), np.bincount(rows, counts)[rows]
    saturated = counts / (counts + scoring.SATURATED_AT + bm25.per_token[0] * lengths)
    return Vectors(rows, entries.terms, counts, idf, idf * saturated)


def reranked(scores: F64, texts: Vectors) -> tuple[I64, F64]:
    """The new order of some hits, best first, and their scores in it, which span what the old ones did."""
    if len(scores) < 3 or scores[0] == scores[-1] or not len(texts.rows):
        return np.arange(len(scores)), scores
    texts = texts._replace(terms=np.unique(texts.terms, return_inverse=True)[1])
    new = scores / scores[0]
    new += _FEEDBACK_SHARE * (_feedback(new, texts) - new)
    new += _NEIGHBOUR_SHARE * (_of_neighbours(new, texts) - new)
    new = new.round(12)  # Sums in another order must not break a tie.
    order = np.argsort(-new, kind="stable")
    return order, np.interp(new[order], (new.min(), new.max()), (scores[-1], scores[0]))


def _feedback(scores: F64, texts: Vectors) -> F64:
    """Each hit's BM25 for the terms that weigh most in the top hits, as a share of the highest."""
    rows, terms, counts, idf, bm25 = texts
    shares = counts / np.bincount(rows, counts)[rows]
    weights = np.bincount(terms, (rows < _FEEDBACK_HITS) * scores[rows] * shares * idf).round(12)
    weights *= weights >= np.sort(weights)[-_FEEDBACK_TERMS:][0]
    found = np.bincount(rows, weights[terms] * bm25, len(scores))
    return found / found.max() if found.any() else scores


def _of_neighbours(scores: F64, texts: Vectors) -> F64:
    """The mean score of each hit's nearest, by their cosines with it. One that has none keeps its own."""
    rows, terms, size = texts.rows, texts.terms, len(scores)
    values = (1 + np.log(texts.counts)) * texts.idf
    values /= np.sqrt(np.bincount(rows, values * values))[rows]
    is_shared = np.bincount(terms) > 1
    columns, cosines = np.where(is_shared, is_shared.cumsum() - 1, -1)[terms], np.zeros((size, size))
    for start in range(0, columns.max() + 1, _COLUMNS_AT_ONCE):
        here = (start <= columns) & (columns < start + _COLUMNS_AT_ONCE)
        block = np.zeros((size, columns[here].max() + 1 - start))
        block[rows[here], columns[here] - start] = values[here]
        cosines += block @ block.T
    np.fill_diagonal(cosines, 0)
    nearest = np.argsort(-cosines.round(12), kind="stable")[:, :_NEIGHBOURS]
    near = np.take_along_axis(cosines, nearest, 1)
    totals = near.sum(1)
    return np.divide((near * scores[nearest]).sum(1), totals, out=scores.copy(), where=totals > 0)
