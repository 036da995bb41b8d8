"""Weights as users read them: vectors, keywords, matrices, and the reasons for a score."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamidx.analysis.counts import Counts, Terms
from streamidx.arrays import Array
from streamidx.checks import checked_text, checked_texts, whole_number
from streamidx.engine.exact import term_part
from streamidx.segments.reader import Reader
from streamidx.engine.replica import Entries
from streamidx.errors import InputError
from streamidx.search.options import Options
from streamidx.records import Explanation, TermShare
from streamidx.scoring.weighting import Weighting, weigh

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class Matrix(NamedTuple):
    X: "csr_matrix"
    ids: list[str]
    terms: list[str]


def term_ids(reader: Reader, terms: Sequence[str]) -> Array:
    return reader.replica.vocabulary.find(Terms.of(terms))


def term_strings(reader: Reader, terms: Array) -> list[str]:
    return reader.replica.vocabulary.terms.take(terms).strings()


def df(reader: Reader, term: str) -> int:
    with reader.snapshot(sql=False):
        (id,) = term_ids(reader, [checked_text("the term", term)])
        return int(reader.replica.df[id]) if id >= 0 else 0


def idf(reader: Reader, term: str, weighting: Weighting | None) -> float:
    with reader.snapshot(sql=False):
        ids = term_ids(reader, [checked_text("the term", term)])
        return float(reader.weights(reader.chosen(weighting)).of(ids)[0])


def counts(reader: Reader, id: str | int) -> dict[str, int]:
    with reader.snapshot():
        row = _row_entries(reader, id)
        return dict(sorted(zip(term_strings(reader, row.terms), row.counts.tolist(), strict=True)))


def vector(reader: Reader, id: str | int, weighting: Weighting | None) -> dict[str, float]:
    with reader.snapshot():
        return _named(reader, _row_entries(reader, id), reader.chosen(weighting))


def keywords(
    reader: Reader, id: str | int | None, text: str | None, k: int, weighting: Weighting | None
) -> list[tuple[str, float]]:
    if (id is None) == (text is None):
        raise InputError("keywords takes either an id or text=")
    with reader.snapshot():
        entries = (
            _text_entries(reader, checked_text("text", text)) if id is None else _row_entries(reader, id)
        )
        weights = _named(reader, entries, reader.chosen(weighting))
    return sorted(weights.items(), key=lambda pair: -pair[1])[: whole_number("k", k)]


def explain(reader: Reader, query: str, id: str | int, options: Options) -> Explanation:
    with reader.snapshot():
        row, asked = _row_entries(reader, id), _text_entries(reader, checked_text("the query", query))
        weighting = None if options.scoring == "bm25" else reader.chosen(options.weighting)
        scorer = reader.scorer(weighting)
        idf = scorer.weights.of(asked.terms)
        if weighting is None:
            in_query = asked.counts * idf
            length = int(row.counts.sum())
            in_row = np.array([term_part(scorer.formula, count, length) for count in row.counts.tolist()])
        else:
            unit = replace(weighting, norm="l2")
            in_query, in_row = values(reader, asked, unit), values(reader, row, unit)
        _, in_asked, in_document = np.intersect1d(asked.terms, row.terms, return_indices=True)
        shared = asked.terms[in_asked]
        columns = (
            row.counts[in_document],
            reader.replica.df[shared],
            idf[in_asked],
            in_query[in_asked] * in_row[in_document],
        )
        shares = list(map(TermShare, term_strings(reader, shared), *(column.tolist() for column in columns)))
    shares.sort(key=lambda share: (-share.contribution, share.term))
    return Explanation(sum((share.contribution for share in shares), 0.0), shares)


def matrix(reader: Reader, weighting: Weighting | None) -> Matrix:
    with reader.snapshot(sql=False):
        weighting, rows = reader.chosen(weighting), reader.replica.live_rows()
        ids, terms = sorted_vocabulary(reader, weighting)
        return Matrix(
            _csr(reader, reader.replica.read(rows), ids, weighting), reader.replica.ids(rows), terms
        )


def transform(
    reader: Reader, texts: Iterable[str], terms: Iterable[str] | None, weighting: Weighting | None
) -> "csr_matrix":
    counted = reader.analyzer.count(checked_texts("texts", texts))
    names = None if terms is None else checked_texts("terms", terms)
    if names is not None and len(set(names)) < len(names):
        raise InputError("terms has a term twice")
    with reader.snapshot(sql=False):
        weighting = reader.chosen(weighting)
        columns = _sorted_ids(reader, weighting) if names is None else term_ids(reader, names)
        return _csr(reader, _known_entries(reader, counted), columns, weighting)


def sorted_vocabulary(reader: Reader, weighting: Weighting) -> tuple[Array, list[str]]:
    """The ids and strings of the terms within the df limits, in scikit-learn's order."""
    ids = _sorted_ids(reader, weighting)
    return ids, term_strings(reader, ids)


def _sorted_ids(reader: Reader, weighting: Weighting) -> Array:
    replica = reader.replica
    # Terms keep their ids, so the order holds until a new one arrives.
    terms = replica.vocabulary.terms
    ids = reader.derived("sorted terms", terms.size, lambda: sorted_order(terms))
    return ids[weighting.admits(replica.documents, replica.df[ids])]


def sorted_order(terms: Terms) -> Array:
    """The numbers of the terms, in scikit-learn's order of columns."""
    strings = terms.strings()
    return np.array(sorted(range(len(strings)), key=strings.__getitem__), np.int64)


def _known_entries(reader: Reader, counted: Counts) -> Entries:
    """Counted texts in the replica's term ids, -1 for a term that it has never seen."""
    return Entries(
        counted.starts, reader.replica.vocabulary.find(counted.terms)[counted.numbers], counted.counts
    )


def values(reader: Reader, entries: Entries, weighting: Weighting) -> Array:
    """The vector entry for each count."""
    return weigh(weighting, entries.starts, entries.counts, reader.weights(weighting).of(entries.terms))


def _row_entries(reader: Reader, id: str | int) -> Entries:
    return reader.replica.read(np.array([reader.row_of(id)]))


def _text_entries(reader: Reader, text: str) -> Entries:
    return _known_entries(reader, reader.analyzer.count([text]))


def _named(reader: Reader, entries: Entries, weighting: Weighting) -> dict[str, float]:
    weights = values(reader, entries, weighting)
    kept = np.flatnonzero(weights)
    return dict(sorted(zip(term_strings(reader, entries.terms[kept]), weights[kept].tolist(), strict=True)))


def _csr(reader: Reader, entries: Entries, columns: Array, weighting: Weighting) -> "csr_matrix":
    """Vectors over the given term ids alone, as if the vocabulary had no others."""
    # One spare place at the end takes the id -1.
    column_of = np.full(len(reader.replica.vocabulary) + 1, -1, np.int32)
    column_of[columns] = np.arange(len(columns))
    column_of[-1] = -1
    indices = column_of[entries.terms]
    data = values(
        reader, entries._replace(terms=np.where(indices < 0, np.int64(-1), entries.terms)), weighting
    )
    return sparse_rows(entries.starts, indices, data, len(columns))


def sparse_rows(starts: Array, indices: Array, data: Array, width: int) -> "csr_matrix":
    """Canonical CSR, which takes over the arrays. An entry of 0 is dropped, whatever its index."""
    from scipy.sparse import csr_matrix

    result = csr_matrix((data, indices, starts), shape=(len(starts) - 1, width))
    result.eliminate_zeros()
    result.sort_indices()
    return result
