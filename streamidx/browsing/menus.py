"""Which metadata fields are worth offering as facets and as orders, going by a sample of the documents."""

from collections import defaultdict
from typing import Any

from streamidx.segments import values
from streamidx.segments.reader import Reader
from streamidx.store import documents

SAMPLE = 400
MOST_FACETS = 4
MOST_ORDERS = 8
_LONGEST_VALUE = 60
_NAMES = ("title", "subject", "name", "filename")
# Where a passage lies in its document.
_OFFSETS = ("start", "end", "page")


def menus(reader: Reader) -> dict[str, list[str]]:
    """The fields that most documents have come first."""
    held: dict[str, list[Any]] = defaultdict(list)
    for metadata in documents.sample_metadata(reader.connection, SAMPLE):
        for name, value in metadata.items():
            held[name] += [item for item in (value if type(value) is list else [value]) if item is not None]
    # `sort` would take a leading minus for a direction.
    names = [name for name in held if held[name] and name[:1] not in ("", "-") and name not in _OFFSETS]
    names.sort(key=lambda name: (-min(len(held[name]), SAMPLE), name))
    return {
        "facets": [name for name in names if name not in _NAMES and _is_category(held[name])][:MOST_FACETS],
        "sorts": [name for name in names if name in _NAMES or all(map(_is_ordinal, held[name]))][
            :MOST_ORDERS
        ],
    }


def _is_category(held: list[Any]) -> bool:
    """Short values that recur."""
    if any(isinstance(value, dict | list) or len(str(value)) > _LONGEST_VALUE for value in held):
        return False
    return 1 < len(set(held)) <= max(len(held) // 2, min(len(held) - 1, 10))


def _is_ordinal(value: Any) -> bool:
    return type(value) in (int, float) or (type(value) is str and values.text_key(value)[0] != values.TEXT)
