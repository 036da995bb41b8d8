"""Weights as users read them: vectors, keywords, matrices, and the reasons for a score."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamidx.analysis.counts import Counts, Terms
from streamidx.arrays import I64, Array
from streamidx.checks import checked_text, checked_texts, whole_number
from streamidx.errors import InputError
from streamidx.records import Explanation, TermShare
from streamidx.scoring.weighting import Weighting, weigh
from streamidx.search import scoring
from streamidx.search.options import Options
from streamidx.segments.reader import Reader
from streamidx.segments.rows import Entries, concatenated

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class Matrix(NamedTuple):
    X: "csr_matrix"
    ids: list[str]
    terms: list[str]


def df(reader: Reader, term: str) -> int:
    return max(0, int(reader.df(reader.term_ids(Terms.of([checked_text("the term", term)])))[0]))


def idf(reader: Reader, term: str, weighting: Weighting | None) -> float:
    ids = reader.term_ids(Terms.of([checked_text("the term", term)]))
    return float(scoring.weights(reader, reader.chosen(weighting)).of(reader, ids)[0])


def counts(reader: Reader, id: str | int) -> dict[str, int]:
    row = _row_entries(reader, id)
    return dict(sorted(zip(reader.terms(row.terms), row.counts.tolist(), strict=True)))


def vector(reader: Reader, id: str | int, weighting: Weighting | None) -> dict[str, float]:
    row = _row_entries(reader, id)
    return _named(reader.terms(row.terms), values(reader, row, reader.chosen(weighting)))


def keywords(
    reader: Reader, id: str | int | None, text: str | None, k: int, weighting: Weighting | None
) -> list[tuple[str, float]]:
    if (id is None) == (text is None):
        raise InputError("keywords takes either an id or text=")
    k, weighting = whole_number("k", k), reader.damped(weighting)
    if id is None:
        counted = reader.analyzer.count([checked_text("text", text)])
        weights = values(reader, _known_entries(reader, counted), weighting)
        best = _heaviest(weights, k)
        names = counted.terms.take(counted.numbers[best]).strings()
    else:
        row = _row_entries(reader, id)
        weights = values(reader, row, weighting)
        best = _heaviest(weights, k)
        names = reader.terms(row.terms[best])
    return sorted(_named(names, weights[best]).items(), key=lambda pair: -pair[1])[:k]


def explain(reader: Reader, query: str, id: str | int, options: Options) -> Explanation:
    row = _row_entries(reader, id)
    asked = _known_entries(reader, reader.analyzer.count([checked_text("the query", query)]))
    weighting = None if options.scoring == "bm25" else reader.chosen(options.weighting)
    idf = scoring.weights(reader, weighting).of(reader, asked.terms)
    if weighting is None:
        in_query, bm25, length = asked.counts * idf, scoring.scoring(reader, None), int(row.counts.sum())
        in_row = np.array([scoring.term_score(bm25, count, 0, length) for count in row.counts.tolist()])
    else:
        unit = replace(weighting, norm="l2")
        in_query, in_row = values(reader, asked, unit), values(reader, row, unit)
    shared, in_asked, in_document = np.intersect1d(asked.terms, row.terms, return_indices=True)
    parts = in_query[in_asked] * in_row[in_document]
    shares = _shares(reader, shared, row.counts[in_document], idf[in_asked], parts)
    return Explanation(sum((share.contribution for share in shares), 0.0), shares)


def compare(
    reader: Reader, id: str | int, other: str | int, k: int = 10, weighting: Weighting | None = None
) -> Explanation:
    """Two documents' cosine, and the k terms that add most to it, with their counts in the first."""
    row, other_row, weighting = (
        _row_entries(reader, id),
        _row_entries(reader, other),
        reader.chosen(weighting),
    )
    shared, here, there = np.intersect1d(row.terms, other_row.terms, return_indices=True)
    unit = replace(weighting, norm="l2")
    parts = values(reader, row, unit)[here] * values(reader, other_row, unit)[there]
    best = _heaviest(parts, k)
    idf = scoring.weights(reader, weighting).of(reader, shared[best])
    shares = _shares(reader, shared[best], row.counts[here[best]], idf, parts[best])
    return Explanation(float(parts.sum()), shares[:k])


def _shares(reader: Reader, terms: Array, tf: Array, idf: Array, parts: Array) -> list[TermShare]:
    columns = (column.tolist() for column in (tf, reader.df(terms), idf, parts))
    shares = map(TermShare, reader.terms(terms), *columns)
    return sorted(shares, key=lambda share: (-share.contribution, share.term))


def matrix(reader: Reader, weighting: Weighting | None) -> Matrix:
    weighting, parts = reader.chosen(weighting), list(term_counts(reader))
    columns, terms = sorted_vocabulary(reader, weighting)
    ids = [id for numbers, _ in parts for id in reader.ids(numbers)]
    return Matrix(
        _csr(reader, concatenated([entries for _, entries in parts]), columns, weighting), ids, terms
    )


def transform(
    reader: Reader, texts: Iterable[str], terms: Iterable[str] | None, weighting: Weighting | None
) -> "csr_matrix":
    counted, weighting = reader.analyzer.count(checked_texts("texts", texts)), reader.chosen(weighting)
    names = None if terms is None else checked_texts("terms", terms)
    if names is not None and len(set(names)) < len(names):
        raise InputError("terms has a term twice")
    columns = _sorted_ids(reader, weighting)[0] if names is None else reader.term_ids(Terms.of(names))
    return _csr(reader, _known_entries(reader, counted), columns, weighting)


def term_counts(reader: Reader) -> Iterator[tuple[I64, Entries]]:
    """The numbers of the live documents and the terms of their texts, a segment at a time."""
    df = reader.all_df()
    for numbers, entries in reader.scan():
        yield numbers, entries.where(df[entries.terms] > 0)


def sorted_vocabulary(reader: Reader, weighting: Weighting) -> tuple[I64, list[str]]:
    """The ids and strings of the terms within the df limits, in scikit-learn's order."""
    ids, terms = _sorted_ids(reader, weighting)
    return ids, terms.strings()


def _sorted_ids(reader: Reader, weighting: Weighting) -> tuple[I64, Terms]:
    ids, terms = reader.sorted_terms()
    kept = np.flatnonzero(weighting.admits(reader.snapshot.statistics.documents, reader.all_df()[ids]))
    return ids[kept], terms.take(kept)


def _known_entries(reader: Reader, counted: Counts) -> Entries:
    """Counted texts in the index's term ids, -1 for a term that it lacks."""
    return Entries(counted.starts, reader.term_ids(counted.terms)[counted.numbers], counted.counts)  # type: ignore[arg-type]


def values(reader: Reader, entries: Entries, weighting: Weighting) -> Array:
    """The vector entry for each count."""
    return weigh(
        weighting,
        entries.starts,
        entries.counts,
        scoring.weights(reader, weighting).of(reader, entries.terms),
    )


def _row_entries(reader: Reader, id: str | int) -> Entries:
    entries = reader.entries(np.array([reader.number_of(id)]))
    return entries.where(reader.df(entries.terms) > 0)


def _heaviest(weights: Array, k: int) -> I64:
    """The places of the k highest weights that are not 0, and of any that tie with the last."""
    kept = np.flatnonzero(weights)
    return kept[weights[kept] >= np.partition(weights[kept], -k)[-k]] if 0 < k < len(kept) else kept


def _named(terms: list[str], weights: Array) -> dict[str, float]:
    return dict(sorted(pair for pair in zip(terms, weights.tolist(), strict=True) if pair[1]))


def _csr(reader: Reader, entries: Entries, columns: Array, weighting: Weighting) -> "csr_matrix":
    """Vectors over the given term ids alone, as if the vocabulary had no others."""
    # One spare place at the end takes the id -1.
    column_of = np.full(len(reader.all_df()) + 1, -1, np.int32)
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
