"""Numbers and lists in messages."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def first_few(names: Sequence[object], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(str, names[:most])) + more
