"""What a search takes besides its query, checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from streamidx.checks import check_choice, whole_number
from streamidx.errors import InputError
from streamidx.records import DEFAULT_FIELDS, HIT_FIELDS
from streamidx.scoring.weighting import Weighting

_NONE = ()
_INCLUDABLE = frozenset(("id", "score", *HIT_FIELDS))
# Thresholds allow this much, so that rounding never shuts out a score that equals one.
TOLERANCE = 1e-9


@dataclass(slots=True)
class Options:
    k: int = 10
    offset: int = 0
    where: Any = None
    require: Any = ()
    exclude: Any = ()
    min_score: float = 0.0
    scoring: str = "cosine"
    weighting: Weighting | None = None
    include: Any = DEFAULT_FIELDS

    def __post_init__(self) -> None:
        if not (type(self.k) is type(self.offset) is int and self.k >= 0 <= self.offset):
            self.k, self.offset = whole_number("k", self.k), whole_number("offset", self.offset)
        if not isinstance(self.min_score, float | Real) or self.min_score != self.min_score:
            raise InputError(f"min_score must be a number, not {self.min_score!r}")
        if self.scoring not in ("cosine", "bm25"):
            raise InputError(f"unknown scoring {self.scoring!r}: choose 'cosine' or 'bm25'")
        if self.scoring == "bm25" and self.weighting is not None:
            raise InputError("weighting applies to cosine scoring; BM25 has its own formula")
        if self.require is not _NONE or self.exclude is not _NONE:
            self.require = _strings("require", self.require)
            self.exclude = _strings("exclude", self.exclude)
        if self.include is not _NONE and self.include is not DEFAULT_FIELDS:
            self.include = _strings("include", self.include)
            if unknown := set(self.include) - _INCLUDABLE:
                choices = ", ".join(sorted(HIT_FIELDS))
                raise InputError(f"unknown include {min(unknown)!r}: choose from {choices}")
        if isinstance(self.where, dict) and not self.where:
            self.where = None

    @classmethod
    def named(cls, k: int, given: dict[str, Any]) -> "Options":
        for name in given:
            check_choice("option", name, cls.__match_args__[1:])
        return cls(k, **given)


def _strings(name: str, given: Any) -> tuple[str, ...]:
    if isinstance(given, str):
        return (given,)
    phrases = tuple(given) if isinstance(given, Iterable) else () if given is None else (given,)
    if not all(isinstance(phrase, str) for phrase in phrases):
        raise InputError(f"{name} takes a string or a list of strings")
    return phrases
