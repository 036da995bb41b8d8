"""Noticing a filter that does not fit the documents, which is most likely a slip of the keyboard."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from streamidx.errors import InputError
from streamidx.search import collectors, fields, filters
from streamidx.search.operands import BUILT_IN, equals
from streamidx.segments import values
from streamidx.segments.reader import Reader
from streamidx.segments.readers import Readers
from streamidx.segments.values import CONSTANT, DAY, INSTANT, NUMBER, NUMERAL, TEXT, field_key

_DIGIT = re.compile(r"\d")
_GUESS = " Did you mean"
_MOST_NAMES = 30
_MOST_TEXTS = 10_000


class Fit(IntEnum):
    """How a condition fits its field. Over several shards, the highest holds."""

    NO_DOCUMENTS = 0
    NO_FIELD = 1
    OTHER_TYPE = 2
    NO_VALUE = 3
    OTHER_CASE = 4
    WHOLLY = 5
    PARTLY = 6


class Finding(NamedTuple):
    fit: Fit
    passes_all: bool = False  # only because it does not fit
    cause: str = ""
    hint: str = ""


def findings(readers: Readers, where: Any) -> list[Finding]:
    """One for each condition on metadata."""
    with readers.open() as reader:
        filters.parse(where, reader)
        conditions = list(_conditions(where))
        # The command line looks for an id or a label in both places.
        skipped = {*BUILT_IN, *(field[1:] for field, _, _ in conditions if field in ("_id", "_label"))}
        return [_finding(reader, *condition) for condition in conditions if condition[0] not in skipped]


def remarks(by_shard: Sequence[list[Finding]], deleting: bool) -> list[str]:
    # A shard that has a close name knows better than one that has none.
    worst = [
        max(alike, key=lambda f: (f.fit, f.hint.startswith(_GUESS))) for alike in zip(*by_shard, strict=True)
    ]
    for finding in worst:
        if deleting and finding.passes_all:
            raise InputError(
                f"{finding.cause}, so all would pass that test: nothing was deleted.{finding.hint}"
            )
    return list(dict.fromkeys(f"{f.cause[0].upper()}{f.cause[1:]}.{f.hint}" for f in worst if f.cause))


def _conditions(where: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    for field, tests in where.items():
        if field in ("$and", "$or"):
            for part in tests:
                yield from _conditions(part)
        else:
            yield from ((field, *test) for test in filters.operators(tests))


def _finding(reader: Reader, field: str, operator: str, operand: Any) -> Finding:
    if not reader.snapshot.manifest.documents:
        return Finding(Fit.NO_DOCUMENTS)
    operands = list(operand) if operator in ("$in", "$nin") else [operand]
    has_none = any(value is None for value in operands)
    passes_all = has_none != (operator in ("$ne", "$nin"))
    types = fields.types_of(reader, field)
    if not types:
        return Finding(Fit.NO_FIELD, passes_all, f"no document has a field {field!r}", _hint(reader, field))
    is_equality = operator != "$number" and operator not in filters.ORDERINGS
    wanted = {NUMBER, NUMERAL} if operator == "$number" else _types(field, operands, is_equality)
    held = set(types)
    if is_equality and held & {INSTANT, DAY} and _are_unknown_dates(reader, field, operands):
        held -= {TEXT, NUMERAL}
    if wanted and not has_none and wanted.isdisjoint(held):
        example = fields.example(reader, field, bytes((INSTANT, DAY, TEXT, NUMBER, CONSTANT)))
        message = f"{field!r} holds values such as {example}, which never compare with {_described(wanted)}"
        return Finding(Fit.OTHER_TYPE, passes_all, message)
    if is_equality and TEXT in wanted and not has_none and not _has_any(reader, field, operands):
        folded = {value.casefold() for value in operands if isinstance(value, str)}
        texts = map(bytes.decode, islice(fields.live_keys(reader, field_key(TEXT, field)), _MOST_TEXTS))
        if text := next((text for text in texts if text.casefold() in folded), None):
            message = f"no document has that {field!r} in that letter case"
            return Finding(Fit.OTHER_CASE, passes_all, message, f"{_GUESS} {text[:60]!r}?")
        return Finding(Fit.NO_VALUE)
    if not is_equality and wanted & {NUMERAL, INSTANT} and TEXT in held:
        numerals = field_key(NUMERAL, field) if NUMERAL in wanted else None
        texts = map(bytes.decode, fields.live_keys(reader, field_key(TEXT, field), numerals))
        if text := next(filter(_DIGIT.search, islice(texts, _MOST_TEXTS)), None):
            message = f"{field!r} also holds text such as {text[:40]!r}, which is not {_described(wanted)}"
            return Finding(Fit.PARTLY, False, message, " It never passes.")
    return Finding(Fit.WHOLLY)


def _are_unknown_dates(reader: Reader, field: str, operands: list[Any]) -> bool:
    """Whether these look like dates in another spelling, and no document has them."""
    return all(_DIGIT.search(str(value)) for value in operands) and not _has_any(reader, field, operands)


def _has_any(reader: Reader, field: str, operands: list[Any]) -> bool:
    return collectors.count(reader, [filters.parse({field: {"$in": operands}}, reader)]) > 0


def _types(field: str, operands: list[Any], is_equality: bool) -> set[int]:
    """Text that spells a number can only equal text that does."""
    return {
        NUMERAL if type == TEXT and is_equality and values.is_numeral(key) else type
        for value in operands
        for type, key, _ in equals(field, value)
    }


def _described(types: set[int]) -> str:
    if NUMBER in types:
        return "a number"
    return "a time" if INSTANT in types else "a boolean" if CONSTANT in types else "this text"


def _hint(reader: Reader, field: str) -> str:
    names = list(fields.names(reader))
    by_folded = {name.casefold(): name for name in names}
    if close := difflib.get_close_matches(field.casefold(), by_folded, 1, 0.75):
        return f"{_GUESS} {by_folded[close[0]]!r}?"
    return f" Their fields: {', '.join(name[:60] for name in names[:_MOST_NAMES]) or 'none'}."
