"""From a `where` filter to a query tree over the metadata columns.

As in MongoDB: values of different types never compare, a list matches if any item does, and `$ne` and `$nin`
also match where the field is missing.
"""

import reprlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamidx.errors import InputError, LimitError
from streamidx.search import fields
from streamidx.search.operands import BUILT_IN, ID, Equals, equals, scalar
from streamidx.search.tree import And, Listed, Not, Or, Query, Values
from streamidx.segments import values
from streamidx.segments.reader import Reader
from streamidx.segments.values import AFTER_ALL, DAY, INSTANT, NUMBER, NUMERAL, SEVERAL, TEXT, field_key
from streamidx.store import documents

MOST_DEPTH = 8
MOST_CONDITIONS = 200
ORDERINGS = ("$gt", "$gte", "$lt", "$lte")

_NEGATIONS = {"$ne": "$eq", "$nin": "$in"}
_OPERATORS = "$eq $ne $gt $gte $lt $lte $in $nin $number"
# Past this, one pass over a field's values is quicker than a search for each.
_MOST_SEARCHES = 500

# For each type, the key from which and the key up to which values pass.
_Range = dict[int, tuple[bytes, bytes]]


def parse(where: Any, reader: Reader) -> Query:
    """The tree holds for the reader's snapshot only."""
    return _Parser(reader).all_of(where, 1)


def operators(tests: Any) -> Iterable[tuple[Any, Any]]:
    """The operators and operands of what a filter says about one field."""
    # The plain types come first, as the test for a Mapping is slow.
    is_mapping = not isinstance(tests, (str, int)) and isinstance(tests, (dict, Mapping))
    return tests.items() if is_mapping and tests else (("$eq", tests),)


class _Parser:
    __slots__ = ("_conditions", "_reader")

    def __init__(self, reader: Reader) -> None:
        self._reader, self._conditions = reader, 0

    def all_of(self, where: Any, depth: int) -> Query:
        if plain := self._plain(where, depth):
            return plain
        parts: list[Query] = []
        ranges: dict[tuple[Any, ...], _Range] = {}
        self._gather(where, depth, parts, ranges)
        for key, limits in ranges.items():
            parts.append(self._within(key[0], limits))
        return parts[0] if len(parts) == 1 else And(tuple(parts))

    def _plain(self, where: Any, depth: int) -> Query | None:
        """A short cut for the commonest filter: one metadata field that equals a string or an integer."""
        if type(where) is not dict or len(where) != 1 or depth > MOST_DEPTH:
            return None
        ((field, value),) = where.items()
        if (
            type(field) is not str
            or not field.isascii()
            or field[:1] in "$_"
            or type(value) not in (str, int)
        ):
            return None
        if len(keys := equals(field, value)) > 1 or self._conditions == MOST_CONDITIONS:
            return None
        self._conditions += 1
        stored_as, low, high = keys[0]
        return Values(field_key(stored_as, field), low, high)

    def _gather(
        self, where: Any, depth: int, parts: list[Query], ranges: dict[tuple[Any, ...], _Range]
    ) -> None:
        if not isinstance(where, (dict, Mapping)) or not where:
            raise InputError(
                f"a filter must be a mapping with at least one condition, not {reprlib.repr(where)}"
            )
        if depth > MOST_DEPTH:
            raise LimitError(f"the filter is nested over the limit of {MOST_DEPTH} levels")
        for field, tests in where.items():
            if field in ("$and", "$or"):
                if not isinstance(tests, list | tuple) or not tests:
                    raise InputError(f"{field} takes a list of one or more filters")
                if field == "$or":
                    parts.append(_any([self.all_of(part, depth + 1) for part in tests]))
                    continue
                for part in tests:
                    self._gather(part, depth + 1, parts, ranges)
                continue
            if not isinstance(field, str) or field.startswith("$"):
                raise InputError(f"unknown filter operator {field!a}: expected a field name, $and or $or")
            scalar(field, field)
            for name, operand in operators(tests):
                self._conditions += 1
                if self._conditions > MOST_CONDITIONS:
                    raise LimitError(f"the filter is over the limit of {MOST_CONDITIONS} conditions: use $in")
                if name not in ORDERINGS and name != "$number":
                    parts.append(self._equality(field, name, operand))
                    continue
                limits, may_narrow = self._ordering(field, name, operand)
                if may_narrow:
                    key = (field, *limits)
                    ranges[key] = _overlap(ranges[key], limits) if key in ranges else limits
                else:
                    parts.append(self._within(field, limits))

    def _equality(self, field: str, name: Any, operand: Any) -> Query:
        if name in _NEGATIONS:
            return Not(self._equality(field, _NEGATIONS[name], operand))
        if name == "$eq":
            operand = (operand,)
        elif name != "$in":
            raise InputError(f"unknown filter operator {name!a} on {field!r}: choose from {_OPERATORS}")
        elif not isinstance(operand, Collection) or isinstance(operand, str | bytes | Mapping):
            raise InputError(f"$in and $nin on {field!r} take a list")
        keys = [key for value in operand for key in equals(field, value)]
        if field == "_id":
            # No id has a NUL, at which SQLite's JSON would cut the string short.
            return Listed(self._reader.numbers_of(list({id.decode() for _, id, _ in keys if 0 not in id})))
        stored = "" if field in BUILT_IN else field
        found: list[Query]
        if len(keys) > _MOST_SEARCHES:
            found = [Listed(fields.documents_in(self._reader, stored, keys))]
        else:
            found = [Values(field_key(type, stored), low, high) for type, low, high in keys]
        if any(value is None for value in operand):
            types = (BUILT_IN[field],) if field in BUILT_IN else fields.types_of(self._reader, field)
            present = [field_key(type, stored) for type in types if type not in (NUMERAL, SEVERAL)]
            found.append(Not(_any([Values(key, b"", AFTER_ALL) for key in present])))
        return _any(found)

    def _ordering(self, field: str, name: str, operand: Any) -> tuple[_Range, bool]:
        """What passes, and whether each document has one value, so that two bounds make one range."""
        limits = _as_number(field, operand) if name == "$number" else _beyond(field, name, operand)
        if field in BUILT_IN:
            return limits, True
        types = fields.types_of(self._reader, field)
        has_times = INSTANT in types or DAY in types
        if has_times and INSTANT not in limits:
            bound = next(iter(operand.values())) if name == "$number" else operand
            held = fields.example(self._reader, field, bytes((INSTANT, DAY)))
            raise InputError(
                f"{field!r} holds times such as {held}, which cannot be compared with {reprlib.repr(bound)}:"
                " give a date or time such as 2026-01-31 or 2026-01-31T09:00Z"
            )
        if INSTANT in limits and not has_times and (TEXT in types or NUMBER in types):
            held = fields.example(self._reader, field, bytes((TEXT, NUMBER)))
            raise InputError(
                f"{field!r} holds values such as {held} and no ISO 8601 time,"
                " so it cannot be compared with a time or an age"
            )
        return {type: keys for type, keys in limits.items() if type in types}, SEVERAL not in types

    def _within(self, field: str, limits: _Range) -> Query:
        if ID in limits:
            seqs = documents.seqs_of_ids_between(self._reader.connection, *limits[ID])
            return Listed(self._reader.numbers_at(np.sort(np.array(seqs, np.int64))))
        stored = "" if field in BUILT_IN else field
        return _any([Values(field_key(type, stored), low, high) for type, (low, high) in limits.items()])


def _beyond(field: str, name: str, operand: Any) -> _Range:
    equal: Equals = equals(field, operand)
    if not equal or equal[0][0] == values.CONSTANT:
        raise InputError(f"{name} on {field!r} needs a number, a string or a time, not {operand!r}")
    if name in ("$gt", "$gte"):
        return {type: (high if name == "$gt" else low, AFTER_ALL) for type, low, high in equal}
    return {type: (b"", low if name == "$lt" else high) for type, low, high in equal}


def _as_number(field: str, tests: Any) -> _Range:
    """Orderings that also hold for text which spells a number, such as "2020"."""
    if field in BUILT_IN or not isinstance(tests, Mapping) or not tests or tests.keys() - ORDERINGS:
        raise InputError(f"$number on {field!r} needs a metadata field, and $gt, $gte, $lt or $lte inside")
    limits: _Range = {NUMBER: (b"", AFTER_ALL)}
    for name, bound in tests.items():
        if type(scalar(field, bound)) not in (int, float):
            raise InputError(f"$number on {field!r} compares with numbers only")
        limits = _overlap(limits, _beyond(field, name, bound))
    return limits | {NUMERAL: limits[NUMBER]}


def _overlap(one: _Range, other: _Range) -> _Range:
    return {type: (max(low, other[type][0]), min(high, other[type][1])) for type, (low, high) in one.items()}


def _any(parts: Sequence[Query]) -> Query:
    return parts[0] if len(parts) == 1 else Or(tuple(parts))
