"""A second look at the best hits: feedback from the top ones (Rocchio, 1971), then each score is drawn
towards those of the hits most like it (Diaz, 2005)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.arrays import F64, I64, Array
from streamidx.scoring.weighting import BM25_B, BM25_K1
from streamidx.search import scoring
from streamidx.segments import arrivals
from streamidx.segments.reader import Reader

DEPTH = 100
_FEEDBACK_HITS, _FEEDBACK_TERMS, _FEEDBACK_SHARE = 5, 30, 0.3
_NEIGHBOURS, _MOST_SIMILARITY = 5, 0.5
_MOST_FIELD_WEIGHT = 2
_COLUMNS_AT_ONCE = 1 << 13


class Vectors(NamedTuple):
    """A sparse matrix of the hits' words: the hit `rows[i]` has `terms[i]`, `counts[i]` times."""

    rows: I64
    terms: Array
    counts: F64
    idf: F64


def vectors(reader: Reader, numbers: I64, weights: Sequence[float]) -> Vectors:
    """A word of a field counts as that word in the text. `weights` are by section."""
    entries, bm25 = reader.entries(numbers), scoring.scoring(reader, None)
    ids, places = np.unique(entries.terms, return_inverse=True)
    words, df = np.array(reader.terms(ids), object), reader.df(ids)
    others = np.flatnonzero(df < 0)
    sections, times = arrivals.sections(Terms.of(words[others].tolist())), np.ones(len(ids))
    times[others] = np.minimum(np.append(weights, 0), _MOST_FIELD_WEIGHT)[sections]
    words[others] = [word[len(arrivals.field_prefix(1)) :] for word in words[others]]
    df[others] = np.maximum(-df[others], reader.df(reader.term_ids(Terms.of(words[others].tolist()))))
    rows = np.repeat(np.arange(len(numbers)), np.diff(entries.starts))
    counts = times[places] * entries.counts.astype(float)
    kept = places[counts > 0]
    return Vectors(rows[counts > 0], words[kept], counts[counts > 0], bm25.weights.curve(df)[kept])


def _summed(texts: Vectors) -> Vectors:
    """With numbers for terms, and one entry for each term of each hit."""
    numbers: dict[str, int] = {}
    terms = np.array([numbers.setdefault(word, len(numbers)) for word in texts.terms.tolist()])
    idf = np.full(len(numbers), np.inf)
    np.minimum.at(idf, terms, texts.idf)
    cells, places = np.unique(texts.rows * len(numbers) + terms, return_inverse=True)
    rows, terms = np.divmod(cells, len(numbers))
    return Vectors(rows, terms, np.bincount(places, texts.counts).astype(float), idf[terms])


def reranked(scores: F64, texts: Vectors) -> tuple[I64, F64]:
    """The new order of some hits, best first, and their scores in it, which span what the old ones did."""
    if len(scores) < 3 or scores[0] == scores[-1] or not len(texts.rows):
        return np.arange(len(scores)), scores
    texts = _summed(texts)
    new = scores / scores[0]
    new += _FEEDBACK_SHARE * (_feedback(new, texts) - new)
    new += _neighbour_smoothing(new, texts)
    new = new.round(12)  # Sums in another order must not break a tie.
    order = np.argsort(-new, kind="stable")
    return order, np.interp(new[order], (new.min(), new.max()), (scores[-1], scores[0]))


def _feedback(scores: F64, texts: Vectors) -> F64:
    """Each hit's BM25 for the terms that weigh most in the top hits, as a share of the highest."""
    rows, terms, counts, idf = texts
    lengths = np.bincount(rows, counts)
    shares = counts / lengths[rows]
    bm25 = idf * counts / (counts + scoring.SATURATED_AT + BM25_K1 * BM25_B * lengths[rows] / lengths.mean())
    # A hit far ahead of the others has most of the say.
    weights = np.bincount(terms, (rows < _FEEDBACK_HITS) * scores[rows] ** 4 * shares * idf).round(12)
    weights *= weights >= np.sort(weights)[-_FEEDBACK_TERMS:][0]
    found = np.bincount(rows, weights[terms] * bm25, len(scores))
    return found / found.max() if found.any() else scores


def _neighbour_smoothing(scores: F64, texts: Vectors) -> F64:
    """Each hit moves towards the score of each of its nearest by their cosine, over their number."""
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
    similarities = np.minimum(np.take_along_axis(cosines, nearest, 1), _MOST_SIMILARITY)
    return (similarities * (scores[nearest] - scores[:, None])).mean(1)
