"""The calls that read the index. Each is served at its own path, by GET and by POST."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from pydantic import BaseModel

from streamidx.errors import unknown_id
from streamidx.index import Index
from streamidx.records import DEFAULT_FIELDS, Document, Hit
from streamidx.web import parameters, replies


class Verb(NamedTuple):
    path: str
    summary: str
    takes: type[parameters.Parameters]
    gives: type[BaseModel]
    answer: Callable[[Index, dict[str, Any]], Any]


def document(index: Index, id: str | int) -> Document:
    found = index.get(id)
    if found is None:
        raise unknown_id(id)
    return found


def _hits(hits: list[Hit], given: dict[str, Any]) -> dict[str, Any]:
    include = given.get("include", DEFAULT_FIELDS)
    fields = ["id", "score", *([include] if isinstance(include, str) else dict.fromkeys(include))]
    return {"hits": [{name: getattr(hit, name) for name in fields} for hit in hits]}


def _terms(pairs: Iterable[tuple[str, float]]) -> list[dict[str, Any]]:
    return [{"term": term, "weight": weight} for term, weight in pairs]


def _classify(index: Index, given: dict[str, Any]) -> dict[str, Any]:
    result = index.classify(**given)
    return result.to_dict() | {"terms": _terms(result.terms)}


VERBS = [
    Verb(
        "/search",
        "The best documents for a query",
        parameters.Search,
        replies.Hits,
        lambda index, given: _hits(index.search(**given), given),
    ),
    Verb(
        "/similar",
        "The documents most like one, without it",
        parameters.Similar,
        replies.Hits,
        lambda index, given: _hits(index.similar(**given), given),
    ),
    Verb(
        "/keywords",
        "The heaviest terms of a document or a text",
        parameters.Keywords,
        replies.KeywordList,
        lambda index, given: {"keywords": _terms(index.keywords(**given))},
    ),
    Verb(
        "/explain",
        "A document's score for a query, term by term",
        parameters.Explain,
        replies.Explanation,
        lambda index, given: index.explain(**given),
    ),
    Verb("/classify", "The label that suits a text", parameters.Classify, replies.Classification, _classify),
    Verb(
        "/class-terms",
        "The terms that best mark a class",
        parameters.ClassTerms,
        replies.TermList,
        lambda index, given: {"terms": _terms(index.class_terms(**given))},
    ),
]
