"""What each route takes, whether from a query string or from a JSON body. Names and defaults are Python's."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    model_validator,
)

from streamidx.errors import InputError, LimitError
from streamidx.records import DEFAULT_FIELDS, METHODS, SCHEMES
from streamidx.scoring import weighting

MAX_DEPTH = 10_000
MAX_QUERIES = 10_000
MAX_HITS = 100_000
MAX_PAIRS = 1_000_000

Name = Annotated[str, Field(min_length=1)] | int
Id = Annotated[Name, Field(description="A document's id. An integer stands for its string.")]
Count = Annotated[int, Field(ge=0, le=MAX_DEPTH)]
DfLimit = Annotated[StrictInt, Field(ge=1)] | Annotated[StrictFloat, Field(ge=0, le=1)]
Query = Annotated[str, Field(description="Plain text; it has no syntax.")]
Texts = Annotated[
    list[str], Field(max_length=MAX_QUERIES, description=f"Times `k + offset`, at most {MAX_HITS:,}.")
]
Scoring = Literal["cosine", "bm25"]
Included = Literal["id", "score", "text", "metadata", "label", "snippet"]
Include = Annotated[
    Included | list[Included], Field(description="The fields of each hit besides `id` and `score`.")
]
DEFAULT_INCLUDE: Any = DEFAULT_FIELDS


def _not_too_deep(where: dict[str, Any]) -> dict[str, Any]:
    try:
        # orjson reads 1,024 levels, which overflow Python's stack, but writes only 255.
        orjson.dumps(where)
    except TypeError:
        raise LimitError("it is nested too deeply") from None
    return where


Where = Annotated[
    dict[str, Any],
    AfterValidator(_not_too_deep),
    Field(description="A filter on metadata, `_id`, `_label` or `_added`.", examples=[{"year": 2020}]),
]


def _one_of(choices: Iterable[str | None], default: str) -> Any:
    """Index checks the value, and its error lists the choices."""
    return Field(default, json_schema_extra={"enum": [*choices]})


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def keywords(self) -> dict[str, Any]:
        """The fields that were given, as keyword arguments, so that the defaults stay those of Index."""
        given = {name: value for name in self.model_fields_set if (value := getattr(self, name)) is not None}
        if "q" in given:
            given["query"] = given.pop("q")
        if "weighting" in given:
            given["weighting"] = weighting.Weighting(**dict(given["weighting"]))
        return given


class Weighting(Parameters):
    """How counts become weights. The df limits are counts if written as 2, and shares if written as 0.5."""

    tf: str = _one_of(weighting.TF, "count")
    idf: str = _one_of(weighting.IDF, "smooth")
    norm: str | None = _one_of(weighting.NORMS, "l2")
    min_df: DfLimit = 1
    max_df: DfLimit = 1.0


class Weighted(Parameters):
    weighting: Weighting | None = Field(None, description="By default, as in Python.")


class Paged(Parameters):
    k: Count = Field(10, description=f"`k + offset` may be at most {MAX_DEPTH:,}.")
    offset: Count = 0
    where: Where | None = None
    include: Include = DEFAULT_INCLUDE

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if self.k + self.offset > MAX_DEPTH:
            raise LimitError(f"k + offset is over the limit of {MAX_DEPTH:,}")
        return self


class Ranked(Paged, Weighted):
    require: str | list[str] = Field([], description="Words or phrases that each hit must have.")
    exclude: str | list[str] = Field([], description="Words or phrases that no hit may have.")
    min_score: float = 0.0
    scoring: Scoring = "cosine"


class Find(Paged):
    q: str = Field("", description='Words, "a phrase", -word, word*, field:word, AND, OR, NOT and brackets.')
    words: Literal["auto", "all", "any"] = Field("auto", description="auto: all, or else any.")
    prefix: bool = Field(False, description="The last word may be unfinished.")
    typos: bool = True
    sort: str | list[str] = Field([], description="Fields, each with - before it for falling order.")
    facets: str | list[str] = Field([], description="Fields, or `_label`, whose values are counted.")
    distinct: str | None = Field(None, description="Only the best hit for each value of this field.")
    count: bool = Field(True, description="Whether to give the total.")
    rerank: bool = False
    scoring: Scoring = "bm25"
    weights: dict[str, Annotated[float, Field(ge=0)]] | None = Field(None, description="By searched field.")


class Search(Ranked):
    q: Query


class Batched(Ranked):
    @model_validator(mode="after")
    def _check_hits(self) -> Self:
        name = "texts" if "texts" in self.model_fields_set else "queries"
        if len(getattr(self, name)) * (self.k + self.offset) > MAX_HITS:
            raise LimitError(f"the {name} times k + offset are over the limit of {MAX_HITS:,}")
        return self


class SearchMany(Batched):
    queries: Texts


class Match(Batched):
    texts: Texts
    k: Count = 1


class Duplicates(Weighted):
    threshold: float = Field(0.8, gt=0, le=1)
    ids: list[Name] | None = Field(None, description="Only the pairs that touch these documents.")
    where: Where | None = None


class Similar(Ranked):
    id: Id


class Explain(Weighted):
    q: Query
    id: Id
    scoring: Scoring | Literal["find"] = "cosine"
    prefix: bool | None = Field(None, description="With `scoring=find`, as in /find.")


class Compare(Weighted):
    id: Id
    other: Id
    k: Count = 10


class Excerpt(Parameters):
    id: Id
    q: str = Field("", description="A query, as `/find` reads it.")
    prefix: bool = False
    at: int | None = Field(None, ge=0, description="The offset in the middle; by default the best passage.")
    size: int = Field(10_000, ge=0, le=1_000_000, description="In code points.")


class Keywords(Weighted):
    """Give either `id` or `text`."""

    id: Id | None = None
    text: str | None = None
    k: Count = 10


class Classify(Weighted):
    text: str
    method: str = _one_of(METHODS, METHODS[0])
    min_score: float = Field(0.0, description="Below it, `label` is null.")


class ClassTerms(Weighted):
    label: Name
    k: Count = 10
    scheme: str = _one_of(SCHEMES, SCHEMES[0])


class Chosen(Parameters):
    q: str = Field("", description="As for /find, with all words and no typos. Empty matches all.")
    where: Where | None = None


class Trending(Chosen):
    k: Count = 10


class Follow(Chosen):
    queries: dict[str, str] | None = Field(None, max_length=MAX_QUERIES, description="Several, by name.")
    after: int | None = Field(None, ge=0, description="A cursor, or 0 for the beginning. By default, now.")

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if {"q", "queries"} <= self.model_fields_set:
            raise InputError("give either queries or query")
        return self


class Named(Parameters):
    id: Id


class Changes(Parameters):
    metadata: dict[str, Any] = Field({}, description="Merged into the document's; null removes a key.")
    label: Name | None = Field(None, description="Null removes the label. If left out, it stays.")


class Delete(Parameters):
    """Give either `ids` or `where`."""

    ids: list[Name] | None = None
    where: Where | None = None

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.ids is None) == (self.where is None) or self.where == {}:
            raise InputError("give either ids, or a where that is not empty")
        return self


class Page(Parameters):
    k: Count = 100
    offset: int = Field(0, ge=0, lt=2**53)
