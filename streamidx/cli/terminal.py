"""Text for a person to read. Whatever came from a document is shown, never obeyed by the terminal."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

# Controls, the marks that reorder text, line separators, and halves of surrogate pairs.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BLANKS = re.compile("[ \t\r\n]+")
_WIDEST_COLUMN = 48


def printable(text: str, keep: str = "") -> str:
    """The text with each unsafe character, other than those in `keep`, spelt as in JSON."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else f"\\u{ord(found[0]):04x}", text)


def one_line(text: str) -> str:
    return printable(_BLANKS.sub(" ", text))


def shortened(text: str | None, size: int) -> str:
    """How a text begins, on one line."""
    return one_line(text[:size]) + " ..." * (len(text) > size) if text else ""


def say(line: str = "") -> None:
    """Print a line that is already safe."""
    encoding = sys.stdout.encoding
    sys.stdout.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")


def notice(message: str) -> None:
    """Print any text as one line on standard error."""
    print(one_line(message), file=sys.stderr, flush=True)


def width(text: str) -> int:
    """Columns on a terminal: two for a Chinese character, none for a combining mark."""
    if text.isascii():
        return len(text)
    spacing = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in spacing)


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "" if value is None else one_line(str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Aligned lines, numbers to the right. One very long cell does not widen its column."""
    body = list(rows)
    lines = [[cell(value) for value in row] for row in ([header] if header else []) + body]
    sizes = [min(max(map(width, column)), _WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    numeric = [all(isinstance(v, int | float | None) for v in column) for column in zip(*body, strict=True)]
    for line in lines if body else ():
        gaps = (" " * (size - width(text)) for text, size in zip(line, sizes, strict=True))
        cells = zip(line, gaps, numeric, strict=True)
        yield "  ".join(gap + text if right else text + gap for text, gap, right in cells).rstrip()
