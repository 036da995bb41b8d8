"""What an index remembers about itself, and what a caller may ask of that on opening it."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

from streamidx.analysis.analyzer import Analyzer
from streamidx.errors import CorruptionError, InputError, no_text
from streamidx.scoring.weighting import Weighting, checked_weighting
from streamidx.store import schema

# The metadata that `find` searches in a new index, with weights beside the text's 1.
DEFAULT_FIELDS = {"title": 3.0, "subject": 3.0, "name": 3.0, "filename": 2.0, "from": 1.0, "sender": 1.0}
MOST_FIELDS = 64
# Searches bound their scores in float32, which a weight must not overflow.
MOST_WEIGHT = 10**6


@dataclass(frozen=True)
class Settings:
    analyzer: Analyzer
    weighting: Weighting
    store_text: bool
    fields: dict[str, float] = field(default_factory=dict)

    @classmethod
    def load(cls, connection: sqlite3.Connection, name: str) -> "Settings":
        return cls.from_dict(schema.load_settings(connection, name), name)

    @classmethod
    def from_dict(cls, saved: dict[str, Any], name: str) -> "Settings":
        try:
            parts: dict[str, Any] = {
                "analyzer": Analyzer.from_dict(saved["analyzer"]),
                "weighting": Weighting(**saved["weighting"]),
            }
            return cls(**saved | parts)
        except (KeyError, TypeError, InputError) as error:
            raise CorruptionError(f"{name} is damaged: its settings cannot be read ({error})") from None

    def to_dict(self) -> dict[str, Any]:
        plain = {"store_text": self.store_text, "fields": self.fields}
        return {"analyzer": self.analyzer.to_dict(), "weighting": self.weighting.to_dict()} | plain

    def save(self, connection: sqlite3.Connection) -> None:
        schema.save_settings(connection, self.to_dict())

    def need_text(self, purpose: str) -> None:
        if not self.store_text:
            raise no_text(purpose)

    @cached_property
    def tokeniser(self) -> str:
        """The versions of what cuts texts into terms in this process."""
        return ", ".join(f"{part} {number}" for part, number in sorted(self.analyzer.fingerprint().items()))


def checked_fields(name: str, fields: Any) -> dict[str, float]:
    if not isinstance(fields, Mapping) or len(fields) > MOST_FIELDS:
        raise InputError(
            f"{name} must map up to {MOST_FIELDS} metadata fields to their weights, as {{'title': 3}}"
        )
    for key, weight in fields.items():
        if not isinstance(key, str) or not key or not key.isprintable():
            raise InputError(f"{name}: {key!r} is not the name of a field")
        if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 <= float(weight) <= MOST_WEIGHT:
            raise InputError(
                f"{name}: the weight of {key!r} must be a number from 0 to {MOST_WEIGHT:,}, not {weight!r}"
            )
    return {key: float(weight) for key, weight in fields.items()}


class OpenOptions:
    """The settings that a caller gave on opening; None leaves one to the file."""

    def __init__(
        self,
        analyzer: Analyzer | str | None,
        weighting: Weighting | None,
        store_text: bool | None,
        fields: Mapping[str, float] | None = None,
    ) -> None:
        self.weighting = None if weighting is None else checked_weighting(weighting)
        self.fields = None if fields is None else checked_fields("fields", fields)
        if store_text not in (None, True, False):
            raise InputError(f"store_text must be True or False, not {store_text!r}")
        self.analyzer = None if analyzer is None else Analyzer.of(analyzer)
        self.store_text = store_text

    def for_new_file(self) -> Settings:
        fields = DEFAULT_FIELDS if self.fields is None else self.fields
        store_text = self.store_text is None or bool(self.store_text)
        return Settings(self.analyzer or Analyzer(), self.weighting or Weighting(), store_text, fields)

    def for_format_1(self, saved: Settings, name: str) -> Settings:
        """That format had no fields, so they are chosen as for a new file."""
        settings = replace(saved, fields=DEFAULT_FIELDS if self.fields is None else self.fields)
        self.check(settings, name)
        return settings

    def check(self, saved: Settings, name: str) -> None:
        """Stored counts suit any weighting, so another one serves that handle alone."""
        analyzer, store_text = saved.analyzer, saved.store_text
        if self.analyzer and not self.analyzer.stands_for(analyzer):
            raise InputError(
                f"{name} was created with {analyzer!r} and cannot be opened with {self.analyzer!r}:"
                " leave the analyzer out, or change it with `reindex`"
            )
        if self.store_text not in (None, store_text):
            raise InputError(f"{name} was created with store_text={store_text}, which cannot be changed")
        if self.fields not in (None, saved.fields):
            raise InputError(
                f"{name} searches the fields {saved.fields}, not {self.fields}:"
                " leave the fields out, or change them with `reindex`"
            )
