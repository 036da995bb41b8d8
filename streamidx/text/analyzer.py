"""Text to tokens."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamidx.arrays import Array
from streamidx.errors import InputError
from streamidx.text.characters import regex_kind, standard_kind
from streamidx.text.counts import Counts
from streamidx.text.folding import Casefold, Lowercase
from streamidx.text.splitting import Splitter
from streamidx.text.streams import count_stream, tokens_of

_RECIPES: dict[str, Any] = {
    "standard": (Casefold(False), Splitter(standard_kind)),
    "sklearn": (Lowercase(False), Splitter(regex_kind)),
}


@dataclass(frozen=True)
class Analyzer:
    name: str = "standard"

    def __post_init__(self) -> None:
        if self.name not in _RECIPES:
            raise InputError(f"unknown analyzer {self.name!r}")

    @classmethod
    def of(cls, analyzer: "str | Analyzer") -> "Analyzer":
        return analyzer if isinstance(analyzer, Analyzer) else cls(analyzer)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name}

    @classmethod
    def from_dict(cls, settings: dict[str, Any]) -> "Analyzer":
        return cls(**settings)

    def fingerprint(self) -> dict[str, str]:
        return {"unicode": unicodedata.unidata_version}

    def __call__(self, text: str) -> list[str]:
        return tokens_of(self.stream([text]))

    def stream(self, texts: Sequence[str]) -> Array:
        fold, split = _RECIPES[self.name]
        return split(fold(texts), 2)

    def count(self, texts: Sequence[str]) -> Counts:
        return count_stream(self.stream(texts), len(texts))
