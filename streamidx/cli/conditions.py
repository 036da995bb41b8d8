"""From conditions as typed, such as year>=2020, to the filters that Index takes.

A shell has no types, and the same 2020 is a number in one file and a string in another. So `=` finds
either. `<` and `>` compare a number with numbers, also those stored as text, a time or an age with times,
and a word with text. Quotes keep a value from being a number or an age.
"""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import click
import orjson

from streamidx.cli.terminal import notice
from streamidx.errors import InputError
from streamidx.ingest.readers import integers
from streamidx.times import age_or_moment, ago, duration, moment

if TYPE_CHECKING:
    from streamidx.protocol import AnyIndex

Filter = dict[str, Any]

_CONDITION = re.compile(r"""("[^"]+"|'[^']+'|[^=<>]+?)\s*(!=|==|=|>=|<=|>|<)\s*+(?![=<>])(.*)""", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# Digits that name something and count nothing: a postcode or a telephone number.
_CODE = re.compile(r"0\d|\+")
# An amount or a date in another spelling, whose order as text is not its order. Months and clock times are.
_QUANTITY = re.compile(r"(?!(?:\d{4}-\d\d|\d\d:\d\d(?::\d\d)?)$)\W{0,3}\d")
_ANOTHER_CONDITION = re.compile(r"(?:[\s,;|]|&&).*[=<>]", re.DOTALL)
_SEVERAL_VALUES = re.compile(r"[,|]|\s(?:and|or)\s", re.IGNORECASE)
_FIELD_WORD = re.compile(r"(?<![\w/])([^\W\d][\w-]{0,60}):[^\s/:]")
_ORDERINGS = {">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}
_WORDS = {"true": True, "false": False, "null": None, "": None}
_NAMES = ("_id", "_label")


def parse_conditions(conditions: Sequence[str]) -> Filter | None:
    """The filter that passes what passes them all."""
    return _joined("$and", [_parse(condition.strip()) for condition in conditions]) if conditions else None


where_option = click.option(
    "--where",
    metavar="CONDITION",
    multiple=True,
    callback=lambda context, option, conditions: parse_conditions(conditions),
    help="Only documents that pass, such as 'year>=2020' (= != > >= < <=), or a JSON filter. Repeatable.",
)


def review_where(index: "AnyIndex", where: Filter | None, deleting: bool = False) -> None:
    """Point out conditions that do not fit the documents. Every command with --where calls this."""
    for remark in () if where is None else index.review_filter(where, deleting=deleting):
        notice(remark)


def review_fields(index: "AnyIndex", names: Iterable[str | None]) -> None:
    """Point out the fields that no document has."""
    for name in sorted(filter(None, set(names) - {"_id", "_added", "_label"})):
        review_where(index, {name: None})


def review_queries(index: "AnyIndex", queries: Iterable[str]) -> None:
    """Point out field:word where the documents have that field, but `find` does not search it."""
    for name in sorted(set(_FIELD_WORD.findall("\n".join(queries))) - index.fields.keys()):
        if not index.review_filter({name: None}) and len(index):
            notice(f"{name} is not a searched field: use --where, or 'streamidx reindex --field'.")


def _parse(condition: str) -> Filter:
    if condition.startswith("{"):
        try:
            return integers.loads(condition)
        except orjson.JSONDecodeError as error:
            raise InputError(f"--where is not valid JSON: {error}") from None
    parts = _CONDITION.fullmatch(condition)
    if not parts:
        raise InputError(
            f"--where takes a field, one of = != > >= < <=, and a value, not {condition[:80]!r};"
            " put it in quotes for the shell, as in 'year>=2020'"
        )
    field, sign, value = _unquoted(parts[1]), parts[2], parts[3]
    _check_single(sign, value)
    if field == "_added":
        return _added(sign, _unquoted(value))
    if sign in _ORDERINGS:
        return {field: _ordering(field, _ORDERINGS[sign], value)}
    join, test = ("$and", "$nin") if sign == "!=" else ("$or", "$in")
    # A file's `id` and `label` columns become the document's own, unless other columns were chosen.
    fields = [field, f"_{field}"] if f"_{field}" in _NAMES else [field]
    if not value or value.lower() == "null":
        join = "$or" if sign == "!=" else "$and"
    return _joined(join, [{name: {test: _readings(name, value)}} for name in fields])


def _added(sign: str, value: str) -> Filter:
    """Times of arrival are shown as local, so they are read as local, and a date is a local day."""
    start = age_or_moment(value) if value[:1].isdigit() else moment(value)
    if isinstance(start, timedelta):
        if sign not in _ORDERINGS:
            raise InputError(f"an age takes < or >, as in '_added<{value}'")
        start = ago(start)
    end = start + timedelta(microseconds=1)
    with suppress(ValueError, OverflowError):
        end = moment(str(date.fromisoformat(value) + timedelta(days=1)))
    if sign == "!=":
        return {"$or": [{"_added": {"$lt": start}}, {"_added": {"$gte": end}}]}
    tests = {"<": {"$lt": start}, "<=": {"$lt": end}, ">": {"$gte": end}, ">=": {"$gte": start}}
    return {"_added": tests.get(sign, {"$gte": start, "$lt": end})}


def _check_single(sign: str, value: str) -> None:
    """Taken as one value, "2019 and year!=2020" would differ from every year, and delete them all."""
    is_quoted = _unquoted(value) != value and value[0] not in value[1:-1]
    start = value[:1000]
    if not is_quoted and (
        _ANOTHER_CONDITION.search(start) or (sign == "!=" and _SEVERAL_VALUES.search(start))
    ):
        raise InputError(
            f"--where takes one condition, and {value[:80]!r} looks like more: repeat --where,"
            " use a JSON filter for $or and $in, or quote the value if it is all one"
        )


def _readings(field: str, value: str) -> list[Any]:
    """Every stored value that is spelt this way."""
    text = _unquoted(value)
    if text != value:
        return [text]
    if value.lower() in _WORDS:
        meaning = _WORDS[value.lower()]
        return [value, value.lower()] if field in _NAMES and meaning is not None else [value, meaning]
    number = None if field in _NAMES or _CODE.match(value) else _spelt_number(value)
    # As a float, a long code would equal its neighbours.
    is_long_code = isinstance(number, float) and value.lstrip("-").isdecimal()
    return [value] if number is None or is_long_code else [value, number]


def _ordering(field: str, operator: str, value: str) -> Filter:
    if not value:
        raise InputError(f"--where has nothing to compare {field!r} with")
    number = _spelt_number(value)
    if number is None:
        return {operator: _unquoted(value) if field in _NAMES else _bound(value)}
    if field in _NAMES:
        raise InputError(
            f'{field} is text, where 10 comes before 9; to compare it so, write "{value}" in quotes'
        )
    return {"$number": {operator: number}}


def _bound(value: str) -> str | datetime:
    if (text := _unquoted(value)) != value:
        return text
    with suppress(InputError):
        return ago(duration(value))
    if _QUANTITY.match(value) and not _is_time(value):
        raise InputError(
            f"--where cannot order by {value[:80]!r}: give a plain number, a time such as 2026-01-31T09:00Z"
            " or an age such as 7d, or put it in quotes to compare it as text"
        )
    return value


def _is_time(text: str) -> bool:
    from streamidx.segments import values

    return values.text_key(text.encode(errors="replace").decode())[0] != values.TEXT


def _spelt_number(text: str) -> float | None:
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        return None
    is_whole = len(text) <= 20 and text.lstrip("+-").isdecimal()
    return int(text) if is_whole and -(2**63) <= int(text) < 2**63 else number


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _joined(operator: str, filters: list[Filter]) -> Filter:
    return filters[0] if len(filters) == 1 else {operator: filters}
