"""Checks of the plain arguments that many calls take. Each error names the argument."""

import os
from collections.abc import Collection, Iterable
from numbers import Integral
from typing import Any

from streamidx.errors import InputError


def is_whole(value: Any, least: int, most: int | None = None) -> bool:
    """numpy's integers count, and True and False do not."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        return False
    return least <= int(value) and (most is None or int(value) <= most)


def whole_number(name: str, value: Any, least: int = 0, most: int | None = None) -> int:
    if not is_whole(value, least, most):
        span = f"from {least}" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    # A list, since the value may be one that cannot be hashed.
    if value not in list(choices):
        raise InputError(f"unknown {name} {value!r}: choose from {', '.join(map(repr, choices))}")


def check_timeout(timeout: Any) -> None:
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise InputError(f"timeout must be a number of seconds, not {timeout!r}")


def is_path(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and bool(name := os.fspath(path)) and "\0" not in name


def checked_text(name: str, text: Any) -> str:
    if not isinstance(text, str):
        raise InputError(f"{name} must be a string, not {type(text).__name__}")
    return text


def checked_list(name: str, values: Any, of: str) -> list[Any]:
    """One string is refused, though it could be iterated."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of {of}, not {type(values).__name__}")
    return list(values)


def checked_texts(name: str, texts: Any) -> list[str]:
    each = f"each of {name}"
    return [checked_text(each, text) for text in checked_list(name, texts, "strings")]
