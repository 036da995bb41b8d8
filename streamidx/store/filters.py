"""`where` filters as SQL over the documents table. Keys and values are bound, never pasted in."""

import math
import operator
import reprlib
import sqlite3
from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from streamidx.errors import InputError, LimitError
from streamidx.store.documents import json_list, microseconds

MOST_DEPTH = 8
MOST_CONDITIONS = 200
MOST_KEYS = 4

Condition = sa.ColumnElement[bool]
_Test = Callable[[Any], Condition]

_documents = sa.table("documents", *map(sa.column, ("seq", "id", "label", "added", "metadata")))
_COLUMNS = {"_id": _documents.c.id, "_label": _documents.c.label, "_added": _documents.c.added}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_NEGATIONS = {"$ne": "$eq", "$nin": "$in"}
_JOINS: dict[str, Callable[..., Condition]] = {"$and": sa.and_, "$or": sa.or_}
# SQLite's JSON ends a string at NUL, so both sides of a comparison spell it another way.
_NUL = r"\u0000", r"\u0001\u0002"
_OPERATORS = "$eq $ne $gt $gte $lt $lte $in $nin $number"


class Filter:
    """A checked and compiled `where`.

    As in MongoDB: values of different types never compare, a list matches if any item does, and
    `$ne` and `$nin` also match where the field is missing.
    """

    def __init__(self, where: Any) -> None:
        self._conditions = 0
        query = sa.select(_documents.c.seq).where(
            self._parse(where, 1), _documents.c.seq > sa.bindparam("after", 0)
        )
        compiled = query.compile(dialect=sqlite.dialect(paramstyle="named"))
        self._sql, self._parameters = str(compiled), dict(compiled.params)

    def seqs(self, connection: sqlite3.Connection, after: int = 0) -> list[int]:
        """The matching documents that arrived after a seq."""
        try:
            return [seq for (seq,) in connection.execute(self._sql, self._parameters | {"after": after})]
        except sqlite3.OperationalError as error:
            if "parser stack overflow" in str(error) or "tree is too large" in str(error):
                raise LimitError("the filter is nested too deeply for this version of SQLite") from None
            raise

    def _parse(self, where: Any, depth: int) -> Condition:
        if not isinstance(where, Mapping) or not where:
            raise InputError(
                f"a filter must be a mapping with at least one condition, not {reprlib.repr(where)}"
            )
        if depth > MOST_DEPTH:
            raise LimitError(f"the filter is nested over the limit of {MOST_DEPTH} levels")
        conditions = []
        for key, test in where.items():
            if key in _JOINS:
                if not isinstance(test, list | tuple) or not test:
                    raise InputError(f"{key} takes a list of one or more filters")
                conditions.append(_JOINS[key](*(self._parse(part, depth + 1) for part in test)))
            elif not isinstance(key, str) or key.startswith("$"):
                raise InputError(f"unknown filter operator {key!a}: expected a field name, $and or $or")
            else:
                tests = test if isinstance(test, Mapping) and test else {"$eq": test}
                conditions += [self._test(_scalar(key, key), name, value) for name, value in tests.items()]
        return sa.and_(*conditions)

    def _test(self, field: str, name: Any, operand: Any) -> Condition:
        if name in _NEGATIONS:
            return sa.not_(self._test(field, _NEGATIONS[name], operand))
        self._conditions += 1
        if self._conditions > MOST_CONDITIONS:
            raise LimitError(f"the filter is over the limit of {MOST_CONDITIONS} conditions: use $in")
        if name == "$number":
            return _as_number(field, operand)
        if name in _ORDERINGS:
            value = _operand(field, operand)
            if value is None or isinstance(value, bool):
                raise InputError(f"{name} on {field!r} needs a number or a string, not {value!r}")
            if field in _COLUMNS:
                return sa.and_(_COLUMNS[field].is_not(None), _ORDERINGS[name](_COLUMNS[field], value))
            return _any_item(field, lambda item: _is_like(item, value) & _ORDERINGS[name](item.c.atom, value))
        if name == "$eq":
            operand = [operand]
        elif name != "$in":
            raise InputError(f"unknown filter operator {name!a} on {field!r}: choose from {_OPERATORS}")
        elif not isinstance(operand, Collection) or isinstance(operand, str | bytes | Mapping):
            raise InputError(f"$in and $nin on {field!r} take a list")
        return _is_among(field, [_operand(field, value) for value in operand])


def _as_number(field: str, tests: Any) -> Condition:
    """Orderings that also hold for text which spells a number, such as "2020"."""
    if field in _COLUMNS or not isinstance(tests, Mapping) or not tests or tests.keys() - _ORDERINGS.keys():
        raise InputError(f"$number on {field!r} needs a metadata field, and $gt, $gte, $lt or $lte inside")
    bounds = {name: _scalar(field, bound) for name, bound in tests.items()}
    if any(type(bound) not in (int, float) for bound in bounds.values()):
        raise InputError(f"$number on {field!r} compares with numbers only")

    def passes(item: Any) -> Condition:
        number = sa.cast(item.c.atom, sa.Numeric)
        # A cast reads "2020-06" as 2020, but SQLite finds it equal only to text that is wholly a number.
        is_number = ~_is_boolean(item) & item.c.atom.is_not(None) & (number == item.c.atom)
        return sa.and_(is_number, *(_ORDERINGS[name](number, bound) for name, bound in bounds.items()))

    return _any_item(field, passes)


def _is_among(field: str, values: list[Any]) -> Condition:
    plain = [value for value in values if value is not None and not isinstance(value, bool)]
    listed = sa.select(sa.func.json_each(json_list(plain)).table_valued("atom").c.atom)
    if field in _COLUMNS:
        column = _COLUMNS[field]
        found: Condition = column.is_not(None) & column.in_(listed)
        return found | column.is_(None) if None in values else found
    # SQLite reads true as 1, so true, false and null are told by their type.
    types = {orjson.dumps(value).decode() for value in values if value is None or isinstance(value, bool)}
    found = _any_item(
        field,
        lambda item: sa.or_(item.c.atom.in_(listed) & ~_is_boolean(item), *(item.c.type == t for t in types)),
    )
    return found | ~_any_member(field, lambda member: sa.true()) if None in values else found


def _any_item(field: str, test: _Test) -> Condition:
    """Whether the field's value passes, or an item of it if it is a list."""

    def passes(member: Any) -> Condition:
        item = _members(member.c.value)
        in_list = sa.exists().select_from(item).where(test(item)).correlate_except(item)
        return sa.case((member.c.type == "array", in_list), else_=test(member))

    return _any_member(field, passes)


def _any_member(field: str, test: _Test) -> Condition:
    """A field with dots is a key as it stands, or a path through nested objects."""
    metadata, path = sa.func.replace(_documents.c.metadata, *_NUL), field.split(".")
    if len(path) > MOST_KEYS:
        path = [field]
    return sa.or_(*(_at_path(metadata, keys, test) for keys in {(field,), tuple(path)}))


def _at_path(json: Any, keys: tuple[str, ...], test: _Test) -> Condition:
    member = _members(json)
    inner = sa.case((member.c.type == "object", member.c.value))
    passes = _at_path(inner, keys[1:], test) if keys[1:] else test(member)
    return sa.exists().select_from(member).where(member.c.key == keys[0], passes).correlate_except(member)


def _members(json: Any) -> Any:
    return sa.func.json_each(json).table_valued("key", "value", "atom", "type")


def _is_boolean(item: Any) -> Condition:
    return (item.c.type == "true") | (item.c.type == "false")


def _is_like(item: Any, value: str | float) -> Condition:
    return (
        item.c.type == "text"
        if isinstance(value, str)
        else (item.c.type == "integer") | (item.c.type == "real")
    )


def _operand(field: str, value: Any) -> Any:
    if field == "_added":
        return _moment(value)
    checked = _scalar(field, value)
    if field not in _COLUMNS or value is None:
        return checked
    if isinstance(value, str):
        # No id or label has a NUL.
        return checked if "\0" in value else str(value)
    value = checked
    if type(value) is not int:
        raise InputError(f"{field} is a string, and cannot be compared with {value!r}")
    return str(value)


def _moment(value: Any) -> int:
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(moment, datetime) and moment.utcoffset() is not None:
            return microseconds(moment)
    except ValueError:
        pass
    raise InputError(
        f"_added takes a time with its zone, such as '2026-01-31T00:00Z', not {reprlib.repr(value)}"
    )


def _scalar(field: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        # As it is stored: a float32 by its shortest decimal.
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    if isinstance(value, str):
        fits = value.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in value)
    elif isinstance(value, int):
        fits = -(2**63) <= value < 2**63
    else:
        fits = value is None or (isinstance(value, float) and math.isfinite(value))
    if not fits:
        raise InputError(
            f"the filter on {field!a} takes Unicode strings, finite 64-bit numbers, booleans or None,"
            f" not this {type(value).__name__}" + ("; use $in for a list" if isinstance(value, list) else "")
        )
    return orjson.loads(orjson.dumps(value).decode().replace(*_NUL)) if isinstance(value, str) else value
