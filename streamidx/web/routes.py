"""The calls on the index. Each is declared once: its request model, its reply model and its summary."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar, get_type_hints

from streamidx.errors import unknown_id
from streamidx.index import Index
from streamidx.records import Document, Explanation, Hit
from streamidx.web import parameters, replies

Answer = TypeVar("Answer", bound=Callable[..., Any])


class Route(NamedTuple):
    """`answer(index, params)` runs on a thread of its own, or inside a shared commit if it `writes`."""

    method: str
    path: str
    operation: str
    answer: Callable[..., Any]
    takes: type[parameters.Parameters] | None
    changes: type[parameters.Parameters] | None
    gives: type
    writes: bool


ROUTES: list[Route] = []
_BY_ID = "/documents/{id:any_text}"


def route(
    path: str, gives: type, method: str | None = None, writes: bool = False
) -> Callable[[Answer], Answer]:
    """Serve a function, by default by GET and by POST.

    The type of its `params` is the request model, and that of its `changes` the model of a PATCH's body.
    """
    ways = [(method, path, "")] if method else [("GET", path, ""), ("POST", path, "_by_post")]
    if method and path == _BY_ID:
        # Clients rewrite a path such as /documents/.., so an id may also be given in the query string.
        ways.append((method, "/documents", "_by_query"))

    def declare(answer: Answer) -> Answer:
        takes, changes = map(get_type_hints(answer).get, ("params", "changes"))
        for verb, address, suffix in ways:
            ROUTES.append(
                Route(verb, address, answer.__name__ + suffix, answer, takes, changes, gives, writes)
            )
        return answer

    return declare


@route("/search", replies.Hits)
def search(index: Index, params: parameters.Search) -> Any:
    """The best documents for a query"""
    return _hits(index.search(**params.keywords()), params)


@route("/find", replies.Results)
def find(index: Index, params: parameters.Find) -> Any:
    """A search box: query syntax, typos, a total, sorting and facets"""
    return index.find(**params.keywords()).to_dict(params.include)


@route("/search-many", replies.HitLists, "POST")
def search_many(index: Index, params: parameters.SearchMany) -> Any:
    """The best documents for each of several queries, on one snapshot"""
    return {"results": [_hits(hits, params) for hits in index.search_many(**params.keywords())]}


@route("/similar", replies.Hits)
def similar(index: Index, params: parameters.Similar) -> Any:
    """The documents most like one, without it"""
    return _hits(index.similar(**params.keywords()), params)


@route("/duplicates", replies.Pairs)
def duplicates(index: Index, params: parameters.Duplicates) -> Any:
    """Every pair of documents whose cosine reaches a threshold, best first"""
    pairs = index.duplicates(**params.keywords(), max_pairs=parameters.MAX_PAIRS)
    return {"pairs": [{"a": a, "b": b, "score": score} for a, b, score in pairs]}


@route("/duplicate-groups", replies.Groups)
def duplicate_groups(index: Index, params: parameters.Duplicates) -> Any:
    """Groups of documents in which every two reach a threshold, largest first"""
    return {"groups": index.duplicate_groups(**params.keywords())}


@route("/match", replies.HitLists)
def match(index: Index, params: parameters.Match) -> Any:
    """The closest documents to each text, whose unknown words lower its scores"""
    return {"results": [_hits(hits, params) for hits in index.match(**params.keywords())]}


@route("/keywords", replies.KeywordList)
def keywords(index: Index, params: parameters.Keywords) -> Any:
    """The heaviest terms of a document or a text"""
    return {"keywords": _terms(index.keywords(**params.keywords()))}


@route("/explain", Explanation)
def explain(index: Index, params: parameters.Explain) -> Any:
    """A document's score for a query, term by term"""
    return index.explain(**params.keywords())


@route("/compare", Explanation)
def compare(index: Index, params: parameters.Compare) -> Any:
    """The cosine of two documents, and the k shared terms that add most to it"""
    return index.compare(**params.keywords())


@route("/excerpt", replies.Excerpt)
def excerpt(index: Index, params: parameters.Excerpt) -> Any:
    """A stretch of a document, with what `find` would mark in it"""
    return index.excerpt(**params.keywords())


@route("/classify", replies.Classification)
def classify(index: Index, params: parameters.Classify) -> Any:
    """The label that suits a text"""
    result = index.classify(**params.keywords())
    return result.to_dict() | {"terms": _terms(result.terms)}


@route("/class-terms", replies.TermList)
def class_terms(index: Index, params: parameters.ClassTerms) -> Any:
    """The terms that best mark a class"""
    return {"terms": _terms(index.class_terms(**params.keywords()))}


@route("/trending", replies.Trends)
def trending(index: Index, params: parameters.Trending) -> Any:
    """The terms that mark some documents off from the rest"""
    return {"terms": [{"term": term, "score": score} for term, score in index.trending(**params.keywords())]}


@route(_BY_ID, replies.Document, "GET")
def get(index: Index, params: parameters.Named) -> Document:
    """The document with an id"""
    if (found := index.get(params.id)) is None:
        raise unknown_id(params.id)
    return found


@route(_BY_ID, replies.Updated, "PATCH", writes=True)
def update(index: Index, params: parameters.Named, changes: parameters.Changes) -> Any:
    """Merge a document's metadata or relabel it; all else stays"""
    index.update(params.id, **changes.model_dump(exclude_unset=True))
    return {"updated": 1}


@route(_BY_ID, replies.Deleted, "DELETE", writes=True)
def delete(index: Index, params: parameters.Named) -> Any:
    """Delete a document; an unknown id counts 0"""
    return {"deleted": index.delete(params.id)}


@route("/delete", replies.Deleted, "POST", writes=True)
def delete_many(index: Index, params: parameters.Delete) -> Any:
    """Delete documents by their ids or by a filter, all or none"""
    return {"deleted": index.delete_where(params.where) if params.where else index.delete(*params.ids or ())}


@route("/rejects", replies.Rejects, "GET")
def rejects(index: Index, params: parameters.Page) -> Any:
    """The records that could not be indexed, oldest first"""
    return {"rejects": list(index.sources.rejects(params.k, params.offset))}


@route("/stats", replies.Stats, "GET")
def stats(index: Index) -> Any:
    """Figures about the index"""
    return index.stats()


@route("/latest", replies.Latest, "GET")
def latest(index: Index) -> Any:
    """When the newest document arrived; a filter on `_added` then tells later ones apart"""
    return {"added": index.last_added()}


@route("/fields", replies.Fields, "GET")
def fields(index: Index) -> Any:
    """The metadata fields that suit `facets` and `sort`, going by a sample of the documents"""
    return index.suggest_fields()


@route("/labels", replies.Labels, "GET")
def labels(index: Index) -> Any:
    """Documents by label"""
    return {"labels": index.labels()}


def _hits(hits: list[Hit], params: parameters.Ranked) -> dict[str, Any]:
    fields = [params.include] if isinstance(params.include, str) else params.include
    return {"hits": [hit.to_dict(fields) for hit in hits]}


def _terms(pairs: Iterable[tuple[str, float]]) -> list[dict[str, Any]]:
    return [{"term": term, "weight": weight} for term, weight in pairs]
