"""Metadata values as keys: byte strings whose order is the order of the values.

A field is a type's byte followed by a name, so values of different types never meet. Text is its own key.
"""

from decimal import Decimal
from typing import Any

import numpy as np

from streamidx.arrays import U8
from streamidx.kernels import INDEX, inlined, kernel, subroutine

# A NUMERAL is text that spells a number, and is in TEXT too. A time is in DAY or INSTANT alone.
# SEVERAL has one key, the empty one, for the documents that may have more than one value under the name.
ADDED, CONSTANT, DAY, INSTANT, LABEL, SEVERAL, NUMBER, NUMERAL, TEXT = b"acdilmnst"
# The keys of CONSTANT. NESTED is an object or an empty or inner list, which only shows that a field is there.
NULL, FALSE, TRUE, NESTED = range(4)
AFTER_ALL = b"\xff"
# No key is longer than its text by more than this.
KEY_GROWTH = 8

DAY_MICROSECONDS = 86_400_000_000
_TIME_BIAS = 1 << 62
# A number begins with two bytes for its sign and exponent. Its digits follow, two to a byte.
_ZERO, _EXPONENT_BIAS = 0x8000, 0x2000
_DIGIT_0, _PLUS, _COMMA, _MINUS, _POINT, _COLON, _SPACE, _E, _T, _Z, _U, _C = b"0+,-.: etzuc"
_LOWER_CASE = 0x20

Text = U8 | bytes


def field_key(type: int, name: str = "") -> bytes:
    return b"%c%b" % (type, name.encode())


def number_key(number: float) -> bytes:
    """The key of a number's shortest decimal, which is how JSON stores it."""
    text = repr(number).encode()
    key = np.empty(len(text) + KEY_GROWTH, np.uint8)
    return key[: _number_key(text, key)].tobytes()


def is_numeral(text: bytes) -> bool:
    return _number_key(text, np.empty(len(text) + KEY_GROWTH, np.uint8)) >= 0


def text_key(text: str) -> tuple[int, bytes]:
    """The type of a string, which is TEXT, DAY or INSTANT, and its key."""
    encoded = text.encode()
    if text[:4].isdigit():
        key = np.empty(len(encoded) + KEY_GROWTH, np.uint8)
        type, end = _time_key(encoded, key)
        if type != TEXT:
            return type, key[:end].tobytes()
    return TEXT, encoded


def time_key(microseconds: int) -> bytes:
    return (microseconds + _TIME_BIAS).to_bytes(8)


def microseconds_of(key: bytes) -> int:
    return int.from_bytes(key[:8]) - _TIME_BIAS


def value_of(type: int, key: bytes) -> Any:
    """The JSON value of a key. A time is spelt in UTC, a whole number is an int, and NESTED is []."""
    if type in (TEXT, LABEL):
        return key.decode()
    if type == CONSTANT:
        return (None, False, True, [])[key[0]]
    if type in (NUMBER, NUMERAL):
        return _number_of(key)
    spelt = str(np.datetime64(microseconds_of(key), "us"))
    if type == DAY:
        return spelt.partition("T")[0]
    return (spelt + key[8:].decode()).removesuffix(".000000") + "Z"


def _number_of(key: bytes) -> float:
    head, pairs = int.from_bytes(key[:2]) - _ZERO, key[2:]
    if head < 0:
        pairs = bytes(99 - pair for pair in pairs[:-1])
    digits = "".join(f"{pair:02}" for pair in pairs)
    number = Decimal(f"{'-' * (head < 0)}0.{digits}e{abs(head) - _EXPONENT_BIAS}")
    return int(number) if -(2**63) <= number < 2**64 and number == int(number) else float(number)


@kernel
def _number_key(text: bytes, key: U8) -> int:
    return put_number(text, 0, len(text), key, 0)


@kernel
def _time_key(text: bytes, key: U8) -> tuple[int, int]:
    return put_time(text, 0, len(text), key, 0)


@inlined
def _byte(text: Text, at: int, end: int) -> int:
    return int(text[at & INDEX]) if at < end else 0


@inlined
def _is_digit(byte: int) -> bool:
    return _DIGIT_0 <= byte <= _DIGIT_0 + 9


@inlined
def _after_digits(text: Text, at: int, end: int) -> int:
    while _is_digit(_byte(text, at, end)):
        at += 1
    return at


@inlined
def _sign(byte: int) -> int:
    return int(byte == _PLUS) - int(byte == _MINUS)


@inlined
def _is_space(byte: int) -> bool:
    return byte == _SPACE or 9 <= byte <= 13


@subroutine
def put_number(text: Text, at: int, end: int, key: U8, out: int) -> int:
    """Write at `out` the key of the decimal in `text[at:end]`. Returns its end, or -1 if it is no number."""
    while _is_space(_byte(text, at, end)):
        at += 1
    sign = _sign(_byte(text, at, end))
    first = at + abs(sign)
    point = last = _after_digits(text, first, end)
    if _byte(text, point, end) == _POINT:
        last = _after_digits(text, point + 1, end)
    if last - first == int(last > point):
        return -1
    at, exponent = last, 0
    if _byte(text, at, end) | _LOWER_CASE == _E:
        exponent_sign = _sign(_byte(text, at + 1, end))
        start = at + 1 + abs(exponent_sign)
        at = _after_digits(text, start, end)
        if at == start:
            return -1
        for i in range(start, at):
            exponent = min(10 * exponent + int(text[i]) - _DIGIT_0, 1 << 40)
        exponent *= exponent_sign | 1
    while _is_space(_byte(text, at, end)):
        at += 1
    if at < end:
        return -1
    while first < last and text[first & INDEX] <= _DIGIT_0:
        first += 1
    while first < last and text[last - 1 & INDEX] <= _DIGIT_0:
        last -= 1
    exponent += point - first + int(first > point)
    # Only text can spell an exponent past these, and every bound is a float, far inside them.
    exponent = max(1 - _EXPONENT_BIAS, min(exponent, _EXPONENT_BIAS))
    head = _ZERO + (sign | 1) * (exponent + _EXPONENT_BIAS) * int(first < last)
    key[out], key[out + 1] = head >> 8, head & 0xFF
    out += 2
    while first < last:
        first += int(first == point)
        second = first + 1 + int(first + 1 == point)
        pair = 10 * (int(text[first & INDEX]) - _DIGIT_0) + max(_byte(text, second, last) - _DIGIT_0, 0)
        key[out & INDEX] = 99 - pair if sign < 0 else pair
        first, out = second + 1, out + 1
    if head < _ZERO:
        key[out] = 0xFF  # -1 comes after -1.5
        out += 1
    return out


@inlined
def put_microseconds(microseconds: int, key: U8, out: int) -> int:
    for i in range(8):
        key[out + i & INDEX] = microseconds + _TIME_BIAS >> 56 - 8 * i & 0xFF
    return out + 8


@inlined
def _two_digits(text: Text, at: int, end: int) -> int:
    """Their value, or one so negative that a year made with it is negative too."""
    tens, ones = _byte(text, at, end), _byte(text, at + 1, end)
    return 10 * (tens - _DIGIT_0) + ones - _DIGIT_0 if _is_digit(tens) and _is_digit(ones) else -10_000


@inlined
def _days_before(year: int, month: int) -> int:
    """From 1970 to the first of a month, even the 13th. Years begin in March here, so leap days are last."""
    year, month = (year, month - 3) if month > 2 else (year - 1, month + 9)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_468


@subroutine
def _clock(text: Text, at: int, end: int) -> tuple[int, int, int]:
    """Reads hh, hh:mm or hh:mm:ss, with or without colons. Gives the seconds, the parts read and the end."""
    seconds = _two_digits(text, at, end)
    if not 0 <= seconds < 24:
        return 0, 0, at
    at, parts = at + 2, 1
    colon = int(_byte(text, at, end) == _COLON)
    for _ in range(2):
        part = _two_digits(text, at + colon, end)
        seconds *= 60
        # The 60th second is a leap second.
        if 0 <= part < 59 + parts and colon == int(_byte(text, at, end) == _COLON):
            seconds, at, parts = seconds + part, at + colon + 2, parts + 1
    return seconds, parts, at


@subroutine
def _zone(text: Text, at: int, end: int) -> tuple[int, bool]:
    """The seconds east of UTC, and whether the text is a zone or nothing."""
    if at == end:
        return 0, True
    at += int(text[at] == _SPACE)
    first = _byte(text, at, end)
    if _sign(first):
        seconds, parts, at = _clock(text, at + 1, end)
        return _sign(first) * seconds, parts > 0 and at == end
    if at + 3 == end and first | _LOWER_CASE == _U:
        return 0, text[at + 1] | _LOWER_CASE == _T and text[at + 2] | _LOWER_CASE == _C
    return 0, at + 1 == end and first | _LOWER_CASE == _Z


@subroutine
def put_time(text: Text, at: int, end: int, key: U8, out: int) -> tuple[int, int]:
    """Write at `out` the key of an ISO 8601 time. Returns DAY or INSTANT and the key's end, or else TEXT."""
    year = 100 * _two_digits(text, at, end) + _two_digits(text, at + 2, end)
    dash = int(_byte(text, at + 4, end) == _MINUS)
    month, day = _two_digits(text, at + 4 + dash, end), _two_digits(text, at + 6 + 2 * dash, end)
    if year < 1 or not 1 <= month <= 12 or day < 1 or (dash and text[at + 7] != _MINUS):
        return TEXT, out
    days = _days_before(year, month) + day - 1
    if days >= _days_before(year, month + 1):
        return TEXT, out
    at += 8 + 2 * dash
    # Without dashes or a T, it is more likely a number or a code.
    if at == end and dash:
        return DAY, put_microseconds(days * DAY_MICROSECONDS, key, out)
    has_t, has_space = _byte(text, at, end) | _LOWER_CASE == _T, _byte(text, at, end) == _SPACE
    has_colon = _byte(text, at + 3, end) == _COLON
    seconds, parts, at = _clock(text, at + 1, end)
    if not parts or not (has_t or (has_space and dash and has_colon)):
        return TEXT, out
    fraction, mark = at, _byte(text, at, end)
    if parts == 3 and mark in (_POINT, _COMMA) and _is_digit(_byte(text, at + 1, end)):
        fraction, at = at + 1, _after_digits(text, at + 1, end)
    east, is_zone = _zone(text, at, end)
    if not is_zone:
        return TEXT, out
    microseconds = days * 86_400 + seconds - east
    for i in range(fraction, fraction + 6):
        microseconds = 10 * microseconds + max(_byte(text, i, at) - _DIGIT_0, 0)
    out = put_microseconds(microseconds, key, out)
    # Digits past the microsecond follow as they are.
    while at > fraction + 6 and text[at - 1] == _DIGIT_0:
        at -= 1
    for i in range(fraction + 6, at):
        key[out] = text[i]
        out += 1
    return INSTANT, out
