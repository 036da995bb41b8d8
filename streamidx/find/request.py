"""What `find` takes, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from streamidx.checks import check_choice, checked_text, checked_texts
from streamidx.errors import InputError, LimitError
from streamidx.records import DEFAULT_FIELDS
from streamidx.search.options import Options
from streamidx.segments.settings import checked_fields

WORDS = ("auto", "all", "any")
MOST_NAMES = 32


@dataclass(slots=True)
class Request:
    query: str = ""
    k: int = 10
    offset: int = 0
    where: Any = None
    words: str = "auto"
    prefix: bool = False
    typos: bool = True
    sort: Any = None
    facets: Any = ()
    distinct: str | None = None
    count: bool = True
    rerank: bool = False
    scoring: str = "bm25"
    weights: Mapping[str, float] | None = None
    include: Any = DEFAULT_FIELDS

    def __post_init__(self) -> None:
        checked_text("the query", self.query)
        shared = Options(self.k, self.offset, self.where, scoring=self.scoring, include=self.include)
        self.k, self.offset, self.where, self.include = shared.k, shared.offset, shared.where, shared.include
        check_choice("words", self.words, WORDS)
        for name in ("prefix", "typos", "count", "rerank"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        self.sort, self.facets = _names("sort", self.sort), _names("facets", self.facets)
        if self.distinct is not None:
            _names("distinct", checked_text("distinct", self.distinct))
        if self.weights is not None:
            self.weights = checked_fields("weights", self.weights)

    @classmethod
    def named(cls, query: str, k: int, given: dict[str, Any]) -> "Request":
        for name in given:
            check_choice("option", name, cls.__match_args__[2:])
        return cls(query, k, **given)

    def field_weights(self, saved: dict[str, float]) -> dict[str, float]:
        """The index's fields, in its order, with the weights of this request."""
        if not self.weights:
            return saved
        if unknown := self.weights.keys() - saved.keys():
            raise InputError(
                f"weights: the index does not search {min(unknown)!r}, only {', '.join(saved) or 'the text'};"
                " add a field with `reindex`"
            )
        return saved | dict(self.weights)


def _names(option: str, given: Any) -> tuple[str, ...]:
    if given is None or (type(given) is tuple and not given):
        return ()
    names = tuple(dict.fromkeys([given] if isinstance(given, str) else checked_texts(option, given)))
    if len(names) > MOST_NAMES:
        raise LimitError(f"{option} is over the limit of {MOST_NAMES} fields")
    for name in names:
        if not name.removeprefix("-") or name.encode(errors="replace").decode() != name:
            raise InputError(f"{option}: {name!a} is not the name of a field")
    return names
