"""The value that a cell of text spells, so that filters can compare it."""

import re
import unicodedata
from typing import Any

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


def is_ambiguous(value: str, separator: str) -> bool:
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
        return _TRUTHS.get(value.lower(), value)
    whole, group, fraction, exponent = number.groups()
    if fraction and _THREE_DIGITS_AFTER.fullmatch(value):
        if is_ambiguous(value, separator):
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
