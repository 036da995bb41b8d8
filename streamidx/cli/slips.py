"""Noticing a --where that does not fit the documents, which is most likely a slip of the keyboard."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from streamidx.cli.conditions import spelt_number
from streamidx.cli.terminal import notice
from streamidx.errors import InputError

if TYPE_CHECKING:
    from streamidx.index import Index

_BUILT_IN = ("_id", "_label", "_added", "id", "label")
_SAMPLE = 1000


def explain_no_match(index: "Index", where: Any) -> None:
    """Point out a misspelt field, or text that is compared with a number, going by the first documents."""
    sample = [document.metadata for document in islice(index.documents(), _SAMPLE)]
    whose = f"the first {_SAMPLE:,} documents" if len(sample) == _SAMPLE else "the documents"
    known = ", ".join(sorted({field for metadata in sample for field in metadata})[:30]) or "none"
    for field, test in dict(_tests(where)).items() if sample else ():
        values = [metadata[field] for metadata in sample if field in metadata]
        if not values:
            notice(f"None of {whose} has a field {field!r}. Their fields: {known}.")
        elif "$number" in test and all(isinstance(v, str) and spelt_number(v) is None for v in values):
            notice(f"{field!r} holds text such as {values[0][:40]!r}: quote the value to compare as text.")


def check_before_deleting(index: "Index", where: Any) -> None:
    """Refuse a test that every document passes only because none has its field, as in yaer!=2020."""
    unseen = {field for field, test in _tests(where) if _passes_if_missing(test)}
    if not unseen or not len(index):
        return
    for document in index.documents():
        if not (unseen := unseen - document.metadata.keys()):
            return
    raise InputError(
        f"no document has a field {min(unseen)!r}, so all would pass that test: nothing was deleted"
    )


def _passes_if_missing(test: dict[str, Any]) -> bool:
    return all(
        name in ("$eq", "$in", "$ne", "$nin")
        and (None in (value if isinstance(value, list) else [value])) == (name in ("$eq", "$in"))
        for name, value in test.items()
    )


def _tests(where: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The tests on metadata. What is malformed is left for the index to refuse."""
    waiting = [where]
    while waiting:
        part = waiting.pop()
        for key, test in part.items() if isinstance(part, dict) else ():
            if key.startswith("$"):
                waiting += test if isinstance(test, list) else []
            elif key not in _BUILT_IN:
                yield key, test if isinstance(test, dict) else {"$eq": test}
