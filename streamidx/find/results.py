"""What `find` gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import orjson

from streamidx.records import DEFAULT_FIELDS, HIT_FIELDS, Hit


@dataclass(slots=True)
class Results:
    """A page of hits, and what is known of all the matches and of the query."""

    hits: list[Hit]
    total: int | None
    facets: dict[str, dict[Any, int]] = field(default_factory=dict)
    corrections: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    relaxed: bool = False

    def to_dict(self, include: Iterable[str] = DEFAULT_FIELDS) -> dict[str, Any]:
        """As JSON data. Each hit has its id, its score and the fields in `include`."""
        names = ["id", "score", *(name for name in HIT_FIELDS if name in include)]
        hits = [{name: getattr(hit, name) for name in names} for hit in self.hits]
        for hit in hits:
            if hit.get("snippet"):
                hit["snippet"] = hit["snippet"]._asdict()
        return {
            "hits": hits,
            "total": self.total,
            "facets": {name: _with_text_keys(counts) for name, counts in self.facets.items()},
            "corrections": self.corrections,
            "ignored": self.ignored,
            "relaxed": self.relaxed,
        }


def _with_text_keys(counts: dict[Any, int]) -> dict[str, int]:
    """JSON's keys are text, so the number 1 and the text "1" are counted together."""
    spelt: dict[str, int] = {}
    for value, count in counts.items():
        key = value if isinstance(value, str) else orjson.dumps(value).decode()
        spelt[key] = spelt.get(key, 0) + count
    return dict(sorted(spelt.items(), key=lambda item: -item[1]))
