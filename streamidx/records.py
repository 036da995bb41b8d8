"""The values that go into an index and come out of it, and the limits on them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

MAX_TEXT_BYTES = 64 << 20
MAX_METADATA_BYTES = 1 << 20
MAX_METADATA_DEPTH = 32
MAX_ID_BYTES = 4096
# Of near-duplicates, by default. So many take about a gigabyte.
MAX_PAIRS = 10_000_000

# The id of a passage is its document's, this, and its number from 1.
PASSAGE_MARK = "#passage-"

# The ways to classify, and to weigh a class's terms. The first of each is the default.
METHODS = ("blend", "naive_bayes", "complement", "knn", "centroid")
SCHEMES = ("di", "tfidf", "ctfidf")

# What a Hit may have besides its id and score, in its order, and what a search includes by default.
HIT_FIELDS = ("text", "metadata", "label", "snippet")
DEFAULT_FIELDS = ("text", "metadata", "label")


@dataclass(slots=True)
class Document:
    """A text with its id, metadata and label. The index sets `added`; `text` is None if it stores none."""

    id: str | None = None
    text: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    added: datetime | None = None


class Snippet(NamedTuple):
    """A passage that begins at `start` in the document; each match is `text[begin:end]`."""

    text: str
    matches: list[tuple[int, int]]
    start: int


@dataclass(slots=True)
class Hit:
    """A search result. Fields left out of `include` are None."""

    id: str
    score: float
    text: str | None = None
    metadata: dict[str, Any] | None = None
    label: str | None = None
    snippet: Snippet | None = None

    def to_dict(self, fields: Iterable[str] = DEFAULT_FIELDS) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("id", "score", *fields)}


class Match(NamedTuple):
    """An arrival that the standing query `name` matches. `follow(after=cursor)` resumes just after it."""

    name: str
    hit: Hit
    cursor: int

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "hit": self.hit.to_dict(), "cursor": self.cursor}


@dataclass(slots=True)
class TermShare:
    """What one query term adds to a document's score; `tf` is its count in the document."""

    term: str
    tf: int
    df: int
    idf: float
    contribution: float


@dataclass(slots=True)
class Explanation:
    """A score, and the terms whose contributions sum to it, largest first."""

    score: float
    terms: list[TermShare]


@dataclass(slots=True)
class Tally:
    """What a write did with the documents it was given."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
