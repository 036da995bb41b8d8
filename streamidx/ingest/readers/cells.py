"""The value that a cell of text spells, so that filters can compare it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from streamidx.ingest.readers import tables
from streamidx.ingest.readers.fields import Notice

_LONGEST = 24
# A float holds no more, and a longer run of digits is a code.
_MOST_DIGITS = 15
_TRUTHS = {"true": True, "false": False}
# With a leading zero or a plus sign it is a code or a telephone number, and 12e5 is part of a hash.
_NUMBER = re.compile(
    r"""(?P<whole> -? (?: 0 | [1-9][0-9]*
        | [1-9][0-9]{0,2} (?P<group>[,.'\xa0\u202f]) [0-9]{3} (?:(?P=group)[0-9]{3})* ))
    (?: (?!(?P=group)) [.,] (?P<fraction>[0-9]+) )?
    (?P<exponent> [eE][-+][0-9]{1,2} )?""",
    re.VERBOSE,
)
_THREE_DIGITS_AFTER = re.compile(r"-?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_WIDE = re.compile("[－．，０-９]+")
_DECIMAL_COMMA = re.compile(r"-?[0-9.]*[0-9],(?:[0-9]{1,2}|[0-9]{4,})")
# With a minus sign, or as accountants write it.
_NEGATIVE = re.compile(r"[−–]([0-9][0-9.,' ]*)|\(([0-9][0-9.,']*)\)|([0-9][0-9.,']*)-")


class CellReader:
    """Gives the cells of one table their types, and reports the first that may be a number or not."""

    def __init__(self, separator: str, top: Iterable[tables.Cells]) -> None:
        has_decimal_comma = any(type(c) is str and _DECIMAL_COMMA.fullmatch(c) for row in top for c in row)
        self._separator = ";" if has_decimal_comma and separator != "," else separator
        self._doubtful: str | None = None

    def __call__(self, cell: Any) -> Any:
        if type(cell) is not str:
            return tables.json_value(cell)
        value = typed(cell, self._separator)
        if type(value) is str and not self._doubtful and len(value) <= _LONGEST and self._doubt(value):
            self._doubtful = value
        return value

    def _doubt(self, value: str) -> str | None:
        if _is_ambiguous(value, self._separator):
            return "thousands"
        return "a negative number" if _NEGATIVE.fullmatch(value) else None

    def reporting(self, records: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        for number, record in records:
            found = self._doubtful and type(record) is dict and self._doubtful in record.values()
            yield number, record
            if found and (value := self._doubtful):
                yield number, Notice(f"{value} may be {self._doubt(value)} or not, so such cells stay text")
                yield from records


def _is_ambiguous(value: str, separator: str) -> bool:
    """Whether 1,234 or 1.234 may be a thousand as well as one. Semicolons suggest a decimal comma."""
    found = _THREE_DIGITS_AFTER.fullmatch(value)
    return found is not None and (separator != "," if found[1] == "," else separator == ";")


def typed(cell: str | None, separator: str = "") -> Any:
    """A number or a truth value if the cell plainly is one, None if it is empty, else its text."""
    if not cell or not (value := cell.strip()):
        return None
    if len(value) > _LONGEST:
        return value
    number = _NUMBER.fullmatch(unicodedata.normalize("NFKC", value) if _WIDE.fullmatch(value) else value)
    if number is None:
        if negative := _NEGATIVE.fullmatch(value):
            digits = negative[negative.lastindex or 0]
            # (12) may be a note's number, and 2020- a span of years.
            if (negative[1] or not digits.isdigit()) and type(amount := typed(digits, separator)) is not str:
                return -amount
        return _TRUTHS.get(value.lower(), value)
    whole, group, fraction, exponent = number.groups()
    if fraction and _THREE_DIGITS_AFTER.fullmatch(value):
        if _is_ambiguous(value, separator):
            return value
        if "," in value:
            return int(value.replace(",", ""))
    if group == "." and not fraction and (separator != ";" or value.count(".") == 3):
        # It may be an address, such as 10.100.200.123.
        return value
    digits = whole.replace(group, "") if group else whole
    if len(digits.lstrip("-")) > _MOST_DIGITS:
        return value
    return float(f"{digits}.{fraction or 0}{exponent or ''}") if fraction or exponent else int(digits)
