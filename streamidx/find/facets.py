"""How many matches have each value of a field."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from streamidx.search import matched_values
from streamidx.search.collectors import Matches
from streamidx.search.operands import ID
from streamidx.segments import values
from streamidx.segments.reader import Reader

MOST_VALUES = 100
_TEXTS = (values.TEXT, values.LABEL, ID)


def counts(reader: Reader, matches: Matches, name: str, most: int | None) -> list[tuple[bytes, int]]:
    """Keys behind their type's byte, commonest first, and equal counts in the order of the keys."""
    found = matched_values.counted(reader, matches, name)
    places = np.argsort(-found.counts, kind="stable")[:most]
    return list(zip(found.keys_at(places), found.counts[places].tolist(), strict=True))


@lru_cache(1024)
def _value_of(key: bytes) -> Any:
    """Decoding a number or a time takes longer than counting it."""
    return values.value_of(key[0], key[1:])


def by_value(counted: Iterable[tuple[bytes, int]]) -> dict[Any, int]:
    found: dict[Any, int] = {}
    for key, count in counted:
        value = key[1:].decode() if key[0] in _TEXTS else _value_of(key)
        # To a dict, True and 1 are one key.
        found[value] = found.get(value, 0) + count
    return found
