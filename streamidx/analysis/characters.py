"""Reading UTF-8 in kernels, and what each character is to the tokeniser."""

import unicodedata
from bisect import bisect

import numpy as np

from streamidx.analysis.counts import TEXT_END
from streamidx.arrays import U8
from streamidx.kernels import INDEX, inlined

CODE_POINTS = 0x110000

# Kinds of character. Tables start as UNKNOWN and learn a character when they first meet it.
UNKNOWN = 0
SEPARATOR = 1
LETTER = 2
WHOLE = 3  # A letter that makes its word long enough, whatever `min_length` is.
MARK = 4  # Belongs to the character before it.
UNSPACED = 5  # A token alone, and with its neighbour.
SIGN = 6  # Ends a name such as C++ or C#, and otherwise separates.

_UNSPACED_BLOCKS = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1100, 0x11FF),  # Hangul jamo
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x19DF),  # Tai Le, New Tai Lue
    (0x1A20, 0x1AAF),  # Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x2E80, 0xA4CF),  # Han, kana, Bopomofo, Yi
    (0xA960, 0xA9FF),  # Hangul jamo, Javanese, Myanmar
    (0xAA60, 0xAADF),  # Myanmar, Tai Viet
    (0xAC00, 0xD7FF),  # Hangul
    (0xF900, 0xFAFF),  # Han
    (0x17000, 0x1B2FF),  # Tangut, Khitan, kana, Nushu
    (0x20000, 0x3FFFF),  # Han
)

# The accents of Latin, Greek and Cyrillic, and the optional vowel points of Hebrew and Arabic.
# The marks of other scripts are part of the spelling.
ACCENTS = (
    (0x300, 0x36F), (0x591, 0x5C7), (0x64B, 0x65F), (0x670, 0x670), (0x1AB0, 0x1AFF), (0x1DC0, 0x1DFF),
)  # fmt: skip


def is_within(character: str, ranges: tuple[tuple[int, int], ...]) -> bool:
    """`ranges` are sorted pairs of a first and a last code point."""
    code = ord(character)
    before = bisect(ranges, (code, CODE_POINTS))
    return before > 0 and code <= ranges[before - 1][1]


def regex_kind(character: str) -> int:
    r"""Letters are what `\w` matches."""
    return LETTER if character.isalnum() or character == "_" else SEPARATOR


def standard_kind(character: str) -> int:
    if character in "+#":
        return SIGN
    return SEPARATOR if character == "_" else first_standard_kind(character)


def first_standard_kind(character: str) -> int:
    """Under version 1 of the rules."""
    category = unicodedata.category(character)
    if category[0] == "M":
        return MARK
    if character.isalnum() and category != "Nd" and is_within(character, _UNSPACED_BLOCKS):
        return UNSPACED
    return regex_kind(character)


def unknown_characters(text: bytes, table: U8) -> list[str]:
    """The distinct characters of some texts that have no entry in the table yet."""
    whole = text.replace(bytes([TEXT_END]), b"").decode(errors="surrogatepass")
    if len(whole) < 1000:
        return [character for character in set(whole) if not table[ord(character)]]
    seen = np.zeros(CODE_POINTS, bool)
    seen[np.frombuffer(whole.encode("utf-32-le", "surrogatepass"), "<u4")] = True
    codes = np.flatnonzero(seen)
    return list(map(chr, codes[table[codes] == UNKNOWN].tolist()))


@inlined
def read_character(text: bytes | U8, at: int) -> tuple[int, int]:
    """The code point at `at` and where it ends. TEXT_END reads as NUL."""
    lead = text[at] & 0xFF
    if lead < 0x80:
        return lead, at + 1
    if lead == TEXT_END:
        return 0, at + 1
    second = text[at + 1] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, at + 2
    third = text[at + 2] & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, at + 3
    return (lead & 0x07) << 18 | second << 12 | third << 6 | text[at + 3] & 0x3F, at + 4


@inlined
def copy_bytes(source: bytes | U8, start: int, end: int, out: U8, size: int) -> int:
    """Append `source[start:end]` to `out[:size]`, and give the new size."""
    for at in range(start, end):
        out[size & INDEX] = source[at & INDEX]
        size += 1
    return size
