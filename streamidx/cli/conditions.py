"""From conditions as typed, such as year>=2020, to the filters that Index takes.

A shell has no types, and the same 2020 is a number in one file and a string in another. So `=` finds
either. `<` and `>` compare a number with numbers and anything else with text. Quotes make a value text.
"""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

import orjson

from streamidx.cli.terminal import notice
from streamidx.errors import InputError

if TYPE_CHECKING:
    from streamidx.index import Index

Filter = dict[str, Any]

_CONDITION = re.compile(r"""("[^"]+"|'[^']+'|[^=<>]+?)\s*(!=|==|=|>=|<=|>|<)\s*+(?![=<>])(.*)""", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# Digits that name something and count nothing: a postcode or a telephone number.
_CODE = re.compile(r"0\d|\+")
_ORDERINGS = {">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}
_WORDS = {"true": True, "false": False, "null": None, "": None}
_NAMES = ("_id", "_label")
_SAMPLE = 1000


def parse_conditions(conditions: Sequence[str]) -> Filter:
    """The filter that passes what passes them all."""
    return _joined("$and", [_parse(condition.strip()) for condition in conditions])


def moment(text: str) -> datetime:
    """An ISO date or time, which is local unless it names a zone."""
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a time such as 2026-01-31 or 2026-01-31T09:00Z") from None


def explain_no_match(index: "Index", where: Filter) -> None:
    """Point out a misspelt field, or numbers that are stored as text, going by the first documents."""
    sample = [document.metadata for document in islice(index.documents(), _SAMPLE)]
    fields = sorted({field for metadata in sample for field in metadata})
    whose = f"the first {_SAMPLE:,} documents" if len(sample) == _SAMPLE else "the documents"
    for field, test in dict(_tests(where)).items():
        if not sample or field in (*_NAMES, "_added") or f"_{field}" in _NAMES:
            continue
        values = [metadata[field] for metadata in sample if field in metadata]
        bounds = [test.get(name) for name in _ORDERINGS.values()] if isinstance(test, dict) else []
        if not values:
            notice(
                f"None of {whose} has a field {field!r}. Their fields: {', '.join(fields[:30]) or 'none'}."
            )
        elif any(isinstance(b, int | float) for b in bounds) and all(isinstance(v, str) for v in values):
            notice(f"{field!r} holds text such as {values[0][:40]!r}: quote the value to compare as text.")


def _tests(where: Filter) -> Iterator[tuple[str, Any]]:
    for key, test in where.items():
        yield from (pair for part in test for pair in _tests(part)) if key.startswith("$") else [(key, test)]


def _parse(condition: str) -> Filter:
    if condition.startswith("{"):
        try:
            return orjson.loads(condition)
        except orjson.JSONDecodeError as error:
            raise InputError(f"--where is not valid JSON: {error}") from None
    parts = _CONDITION.fullmatch(condition)
    if not parts:
        raise InputError(
            f"--where takes a field, one of = != > >= < <=, and a value, not {condition[:80]!r};"
            " put it in quotes for the shell, as in 'year>=2020'"
        )
    field, sign, value = _unquoted(parts[1]), parts[2], parts[3]
    if field == "_added":
        return {field: {_ORDERINGS.get(sign, "$ne" if sign == "!=" else "$eq"): moment(_unquoted(value))}}
    if sign in _ORDERINGS:
        return _joined("$or", [{field: {_ORDERINGS[sign]: bound}} for bound in _bounds(field, value)])
    join, test = ("$and", "$nin") if sign == "!=" else ("$or", "$in")
    # A file's `id` and `label` columns become the document's own, unless other columns were chosen.
    fields = [field, f"_{field}"] if f"_{field}" in _NAMES else [field]
    if not value or value.lower() == "null":
        join = "$or" if sign == "!=" else "$and"
    return _joined(join, [{name: {test: _readings(name, value)}} for name in fields])


def _readings(field: str, value: str) -> list[Any]:
    """Every stored value that is spelt this way."""
    text = _unquoted(value)
    if text != value:
        return [text]
    if value.lower() in _WORDS:
        meaning = _WORDS[value.lower()]
        return [value, value.lower()] if field in _NAMES and meaning is not None else [value, meaning]
    number = None if field in _NAMES or _CODE.match(value) else _number(value)
    return [value] if number is None else [value, number]


def _bounds(field: str, value: str) -> list[Any]:
    if not value:
        raise InputError(f"--where has nothing to compare {field!r} with")
    number = _number(value)
    if number is None:
        return [_unquoted(value)]
    if field in _NAMES:
        raise InputError(
            f'{field} is text, where 10 comes before 9; to compare it so, write "{value}" in quotes'
        )
    # Of a column of postcodes, 02134 is stored as text and 90210 as a number.
    return [number, value] if value.startswith("0") and _CODE.match(value) else [number]


def _number(text: str) -> float | None:
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        return None
    is_whole = len(text) <= 20 and text.lstrip("+-").isdecimal()
    return int(text) if is_whole and -(2**63) <= int(text) < 2**63 else number


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _joined(operator: str, filters: list[Filter]) -> Filter:
    return filters[0] if len(filters) == 1 else {operator: filters}
