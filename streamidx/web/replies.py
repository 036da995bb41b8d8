"""The shapes of documents and replies, for the OpenAPI description. The tests hold the server to them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from streamidx.web.parameters import Name


class NewDocument(BaseModel):
    """A known id is replaced; a missing one is generated."""

    model_config = ConfigDict(extra="forbid")

    text: str
    id: Name | None = None
    metadata: dict[str, Any] | None = None
    label: Name | None = None
    added: Any = Field(None, description="Ignored, so that a document can be posted as it was read.")


class Document(BaseModel):
    id: str
    text: str | None
    metadata: dict[str, Any]
    label: str | None
    added: datetime


class Added(BaseModel):
    ids: list[str]


class Updated(BaseModel):
    updated: Literal[1]


class Deleted(BaseModel):
    deleted: int


class Snippet(BaseModel):
    """A passage that begins at `start` in the document. All offsets count Unicode code points."""

    text: str
    matches: list[tuple[int, int]] = Field(description="Where each match begins and ends in the passage.")
    start: int


class Excerpt(BaseModel):
    id: str
    metadata: dict[str, Any]
    label: str | None
    added: datetime
    snippet: Snippet | None = Field(description="Null if the index stores no text.")
    at: int = Field(description="The offset that the stretch lies around.")
    length: int = Field(description="Of the whole text.")
    total: int = Field(description="The matches in the whole text.")
    before: int = Field(description="How many of them come before the stretch.")
    previous: int | None = Field(description="Where the last match before the stretch begins.")
    next: int | None = Field(description="Where the first match after it begins.")


class Hit(BaseModel):
    """Fields left out of `include` are absent."""

    id: str
    score: float
    text: str | None = None
    metadata: dict[str, Any] | None = None
    label: str | None = None
    snippet: Snippet | None = None


class Hits(BaseModel):
    hits: list[Hit]


class Results(Hits):
    total: int | None = Field(description="The exact number of matches; null with `count=false`.")
    facets: dict[str, dict[str, int]] = Field(description="For each field, counts by value, commonest first.")
    corrections: dict[str, str] = Field(description="The likeliest word for each that no document has.")
    ignored: list[str] = Field(description="The query's words that had no effect.")
    relaxed: bool = Field(description="True if no document has all the words, so that any would do.")


class HitLists(BaseModel):
    results: list[Hits] = Field(description="In the order of the queries.")


class Pair(BaseModel):
    a: str = Field(description="The id that arrived earlier.")
    b: str
    score: float


class Pairs(BaseModel):
    pairs: list[Pair]


class Groups(BaseModel):
    groups: list[list[str]] = Field(description="Ids, in order of arrival.")


class Unread(BaseModel):
    source: str
    place: str | None
    reason: str


class Sources(BaseModel):
    folders: list[str]
    total: int = Field(description="Of rejects, and of watched files that were skipped for what they hold.")
    unread: list[Unread] = Field(description="The latest 100 of them.")


class Reject(Unread):
    added: datetime
    record: str | None = Field(description="Null if it can be read from its file again.")


class Rejects(BaseModel):
    rejects: list[Reject]


class WeightedTerm(BaseModel):
    term: str
    weight: float


class KeywordList(BaseModel):
    keywords: list[WeightedTerm]


class Classification(BaseModel):
    label: str | None = Field(description="Null if no document has a label, or below `min_score`.")
    guessed: bool = Field(description="True if none of the text's terms had a say.")
    scores: dict[str, float] = Field(description="By label, best first.")
    terms: list[WeightedTerm] = Field(description="Each term's part in the lead over the runner-up.")


class TermList(BaseModel):
    terms: list[WeightedTerm]


class ScoredTerm(BaseModel):
    term: str
    score: float


class Trends(BaseModel):
    terms: list[ScoredTerm]


class Latest(BaseModel):
    added: datetime | None


class Fields(BaseModel):
    facets: list[str]
    sorts: list[str]


class Labels(BaseModel):
    labels: dict[str, int]


class Stats(BaseModel):
    documents: int
    terms: int
    tokens: int
    generation: int = Field(description="Grows with each commit that changes a document.")
    arrivals: int = Field(description="Documents ever added or replaced.")
    segments: int
    bytes: int
    analyzer: str
    weighting: dict[str, Any]
    store_text: bool
    fields: dict[str, float] = Field(description="What `find` searches beside the text, with weights.")


class Health(BaseModel):
    status: Literal["ok"]


class Refusal(BaseModel):
    detail: str = Field(description="The cause, and the place in the request if there is one.")
