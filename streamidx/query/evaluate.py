"""How well an index ranks documents that people have judged."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from streamidx.checks import whole_number
from streamidx.errors import InputError
from streamidx.protocol import AnyIndex
from streamidx.records import Hit
from streamidx.segments.batch import checked_name

NDCG_RANKS = 10
DEPTH = 100


@dataclass(frozen=True)
class RetrievalQuality:
    """Means over `queries` queries: nDCG of the best ten hits, and MAP and recall of the best `k`."""

    ndcg: float
    map: float
    recall: float
    queries: int
    k: int


def evaluate_retrieval(
    index: AnyIndex,
    queries: Mapping[Any, str],
    judgements: Mapping[Any, Mapping[Any, float]],
    *,
    k: int = DEPTH,
    **search_options: Any,
) -> RetrievalQuality:
    """Search for each query, and compare the hits with `judgements[query id][document id]`.

    A grade above 0 means relevant, and is the gain in nDCG. A query with no relevant document is left out.
    With `scoring="find"` the queries go to `find`, and so do the other options.
    """
    if not isinstance(queries, Mapping) or not isinstance(judgements, Mapping):
        raise InputError("queries and judgements must be mappings from a query's id")
    k = whole_number("k", k)
    relevant = {checked_name("a query's id", id): _relevant(id, grades) for id, grades in judgements.items()}
    judged = [
        (text, grades)
        for id, text in queries.items()
        if (grades := relevant.get(checked_name("a query's id", id)))
    ]
    if not judged:
        raise InputError(
            f"no query has a relevant document: the queries' ids begin {list(queries)[:3]},"
            f" and the judgements' {list(judgements)[:3]}"
        )
    options = search_options | {"include": ()}
    rankings = _rankings(index, [text for text, _ in judged], max(k, NDCG_RANKS), options)
    measures = [_measures(hits, grades, k) for hits, (_, grades) in zip(rankings, judged, strict=True)]
    ndcg, precision, recall = (math.fsum(column) / len(judged) for column in zip(*measures, strict=True))
    return RetrievalQuality(ndcg, precision, recall, len(judged), k)


def mismatches(
    index: AnyIndex, queries: Mapping[str, str], judgements: Mapping[str, Mapping[str, float]]
) -> Iterator[str]:
    """A sentence on each kind of id that does not line up, which would pass for poor ranking."""
    relevant = {query: _relevant(query, grades) for query, grades in judgements.items()}
    wanted = list(dict.fromkeys(id for query in queries for id in relevant.get(query, ())))
    absent = [id for id in wanted if id not in index]
    if len(absent) == len(wanted):
        raise InputError(
            f"the index has none of the relevant documents, such as {absent[0]!r}:"
            " were they added with their ids (see --id)?"
        )
    for ids, remark in (
        (absent, "Relevant documents that are not in the index, counted as missed"),
        (
            [query for query in queries if not relevant.get(query)],
            "Queries with no relevant document, left out",
        ),
        ([query for query in judgements if query not in queries], "Judged queries with no text, left out"),
    ):
        if ids:
            yield f"{remark}: {len(ids):,}, such as {ids[0]!r}."


def _rankings(index: AnyIndex, texts: list[str], k: int, options: dict[str, Any]) -> list[list[Hit]]:
    if options.get("scoring") != "find":
        return index.search_many(texts, k, **options)
    if options.pop("weighting", None) is not None:
        raise InputError("weighting applies to cosine scoring; find has its own formula")
    options.update(scoring="bm25", count=False)
    return [index.find(text, k, **options).hits for text in texts]


def _relevant(query: Any, grades: Any) -> dict[str, float]:
    if not isinstance(grades, Mapping) or not all(
        isinstance(grade, Real) and math.isfinite(grade) for grade in grades.values()
    ):
        raise InputError(f"the judgements of query {query!r} must map document ids to numbers")
    return {checked_name("id", id): float(grade) for id, grade in grades.items() if grade > 0}


def _measures(hits: Sequence[Hit], grades: Mapping[str, float], k: int) -> tuple[float, float, float]:
    """One query's nDCG, average precision and recall."""
    gains = [grades.get(hit.id, 0.0) for hit in hits]
    ranks = [rank for rank, gain in enumerate(gains[:k], 1) if gain]
    return (
        _dcg(gains) / _dcg(sorted(grades.values(), reverse=True)),
        sum(found / rank for found, rank in enumerate(ranks, 1)) / len(grades),
        len(ranks) / len(grades),
    )


def _dcg(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains[:NDCG_RANKS], 1))
