"""The values in a filter: checking them, and the keys of the stored values that equal each."""

import math
import reprlib
from datetime import datetime
from typing import Any

import numpy as np

from streamidx.errors import InputError
from streamidx.segments import values
from streamidx.segments.values import ADDED, CONSTANT, DAY, DAY_MICROSECONDS, INSTANT, LABEL, NUMBER, TEXT
from streamidx.times import iso_text

# Ids are not in the columns, but are compared as if they were.
ID = ord("#")
BUILT_IN = {"_id": ID, "_label": LABEL, "_added": ADDED}

# For each type that a value compares with: the type, the first key that equals the value, and the key after.
Equals = tuple[tuple[int, bytes, bytes], ...]

_CONSTANTS = {None: bytes([values.NULL]), False: bytes([values.FALSE]), True: bytes([values.TRUE])}


def scalar(field: str, value: Any) -> Any:
    """The value as metadata would store it."""
    if isinstance(value, str):
        if value.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in value):
            return value
    elif isinstance(value, int):
        if -(2**63) <= value < 2**63:
            return value if isinstance(value, bool) else int(value)
    elif isinstance(value, float):
        if math.isfinite(value):
            return float(value)
    elif value is None:
        return None
    elif (time := iso_text(value)) is not None:
        return time
    elif isinstance(value, np.datetime64):
        if not np.isnat(value):
            return str(value)
    elif isinstance(value, np.generic) and not isinstance(value, np.timedelta64):
        # A float32 is stored by its shortest decimal.
        return scalar(field, float(str(value)) if isinstance(value, np.floating) else value.item())
    raise InputError(
        f"the filter on {field!a} takes Unicode strings, finite 64-bit numbers, dates, datetimes, booleans"
        f" or None, not this {type(value).__name__}"
        + ("; use $in for a list" if isinstance(value, list) else "")
    )


def equals(field: str, operand: Any) -> Equals:
    if field in BUILT_IN:
        return _added_at(operand) if field == "_added" else _named(field, operand)
    value = scalar(field, operand)
    if isinstance(value, str):
        type, key = values.text_key(value)
        if type != TEXT:
            return _during(type, key)
    elif value is None or isinstance(value, bool):
        type, key = CONSTANT, _CONSTANTS[value]
    else:
        type, key = NUMBER, values.number_key(value)
    return ((type, key, key + b"\0"),)


def _during(type: int, key: bytes) -> Equals:
    """An instant equals the day that it falls on."""
    microseconds = values.microseconds_of(key)
    if type == DAY:
        return (INSTANT, key, values.time_key(microseconds + DAY_MICROSECONDS)), (DAY, key, key + b"\0")
    day = values.time_key(microseconds - microseconds % DAY_MICROSECONDS)
    return (INSTANT, key, key + b"\0"), (DAY, day, day + b"\0")


def _named(field: str, operand: Any) -> Equals:
    value = scalar(field, operand)
    if value is None:
        return ()
    if not isinstance(operand, str) and type(value) is not int:
        raise InputError(f"{field} is a string, and cannot be compared with {operand!r}")
    key = (value if isinstance(value, str) else str(value)).encode()
    return ((BUILT_IN[field], key, key + b"\0"),)


def _added_at(operand: Any) -> Equals:
    text = scalar("_added", operand)
    type, key = values.text_key(text) if isinstance(text, str) else (TEXT, b"")
    # datetime.now() is local, and taken as UTC it would be hours off the clock that stamps the documents.
    if type == TEXT or (isinstance(operand, datetime) and operand.utcoffset() is None):
        raise InputError(
            "_added takes a date, or a time with its zone such as '2026-01-31T00:00Z',"
            f" not {reprlib.repr(operand)}"
        )
    _, low, high = _during(type, key)[0]
    return ((ADDED, low, high),)
