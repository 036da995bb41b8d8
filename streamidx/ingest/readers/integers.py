"""Integers too long for 64 bits. They are codes, and become text, where a float would lose their digits."""

import json
import re
from typing import Any

import orjson

_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_RUN = b"0" * 19
_LONG_INTEGER = re.compile(rb"[:\[,]\s*-?(?:9[0-9]{18}|[0-9]{20})")


def exact(number: int | str) -> int | str:
    """The integer if filters can compare it, and otherwise its digits."""
    digits = str(number)
    return int(digits) if len(digits) <= 20 and -(2**63) <= int(digits) < 2**63 else digits


def may_have_long(data: bytes) -> bool:
    """False for JSON that orjson reads exactly. The first test is many times faster than the second."""
    return _LONG_RUN in data.translate(_DIGITS_TO_ZEROS) and _LONG_INTEGER.search(data) is not None


def loads(source: str | bytes) -> Any:
    """`orjson.loads`, with its errors, but with long integers as text."""
    value = orjson.loads(source)
    if not may_have_long(source.encode() if isinstance(source, str) else source):
        return value
    try:
        return json.loads(source, parse_int=exact)
    except RecursionError:
        # Far past the limit on nesting, for which it will be refused.
        return value
