"""Making spellings alike before splitting: case, width, ligatures, accents."""

import threading
import unicodedata
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from streamidx.arrays import Array, with_room
from streamidx.jit import Kernel
from streamidx.text.characters import CODE_POINTS, copy_bytes, read_character, unknown_characters
from streamidx.text.counts import TEXT_END
from streamidx.text.streams import TEXT_END_BYTE

# Unicode's Default_Ignorable_Code_Point, which unicodedata lacks.
_IGNORABLE = (
    (0x00AD, 0x00AD), (0x034F, 0x034F), (0x061C, 0x061C), (0x115F, 0x1160), (0x17B4, 0x17B5),
    (0x180B, 0x180F), (0x200B, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F), (0x3164, 0x3164),
    (0xFE00, 0xFE0F), (0xFEFF, 0xFEFF), (0xFFA0, 0xFFA0), (0xFFF0, 0xFFF8), (0x1BCA0, 0x1BCA3),
    (0x1D173, 0x1D17A), (0xE0000, 0xE0FFF),
)  # fmt: skip

# A table entry: where the replacement starts << 8 | its size << 2 | _JOINS | _KNOWN.
_KNOWN = 1
_JOINS = 2
_UNKNOWN_CHARACTER = -1
_NO_ROOM = -2
_MAX_REPLACEMENT = 63


class Folding(Protocol):
    def __call__(self, texts: Sequence[str]) -> bytes:
        """The folded texts as UTF-8, each followed by TEXT_END."""

    def character(self, character: str) -> str:
        """What one character folds to, before its neighbours have their say."""


def _joined(texts: Sequence[str]) -> bytes:
    if len(texts) == 1:
        return texts[0].encode("utf-8", "surrogatepass") + TEXT_END_BYTE
    return TEXT_END_BYTE.join([*[text.encode("utf-8", "surrogatepass") for text in texts], b""])


class Lowercase:
    """What scikit-learn does."""

    def __init__(self, strip_accents: bool) -> None:
        self._strip_accents = strip_accents

    def __call__(self, texts: Sequence[str]) -> bytes:
        return _joined([self.character(text) for text in texts])

    def character(self, character: str) -> str:
        text = character.lower()
        if self._strip_accents and not text.isascii():
            return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        return text


class Casefold:
    """Unicode's NFKC_Casefold: replace each character, then compose."""

    def __init__(self, strip_accents: bool) -> None:
        self._strip_accents = strip_accents
        self._entries = np.zeros(CODE_POINTS, np.int32)
        self._entries[:0x80] = _KNOWN
        self._replacements = np.zeros(5 * CODE_POINTS, np.uint8)
        self._size = 0

    def __call__(self, texts: Sequence[str]) -> bytes:
        text = _joined(texts).lower()
        if all(map(str.isascii, texts)):
            return text
        out = np.empty(len(text) + len(text) // 4 + _MAX_REPLACEMENT, np.uint8)
        while True:
            size, joins = _replace(2 * len(text), text, self._entries, self._replacements, out)
            if size == _UNKNOWN_CHARACTER:
                self._learn(text)
            elif size == _NO_ROOM:
                out = np.empty(4 * len(out), np.uint8)
            else:
                break
        text = out[:size].tobytes()
        return TEXT_END_BYTE.join(map(_composed, text.split(TEXT_END_BYTE))) if joins else text

    def character(self, character: str) -> str:
        if character == "İ":
            return "i"
        folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", character).casefold())
        return "".join(c for c in folded if not any(a <= ord(c) <= b for a, b in _IGNORABLE))

    def _learn(self, text: bytes) -> None:
        for character in unknown_characters(text, self._entries):
            folded = self.character(character)
            data = folded.encode(errors="surrogatepass")
            joins = any(unicodedata.category(c)[0] == "M" or "\u1160" <= c <= "\u11ff" for c in folded[:1])
            start, self._size = self._size, self._size + len(data)
            self._replacements.data[start : self._size] = data
            self._entries[ord(character)] = start << 8 | len(data) << 2 | _JOINS * joins | _KNOWN


def _composed(text: bytes) -> bytes:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.decode(errors="surrogatepass")).encode(errors="surrogatepass")


@Kernel
def _replace(text: bytes, entries: Array, replacements: Array, out: Array) -> tuple[int, int]:
    at = size = flags = 0
    while at < len(text):
        byte = text[at]
        if byte < 0x80 or byte == TEXT_END:
            out[size] = byte
            size += 1
            at += 1
            continue
        code, at = read_character(text, at)
        entry = entries[code]
        if not entry:
            return _UNKNOWN_CHARACTER, 0
        start, length = entry >> 8, entry >> 2 & _MAX_REPLACEMENT
        if size + length + len(text) - at > len(out):
            return _NO_ROOM, 0
        size = copy_bytes(replacements, start, start + length, out, size)
        flags |= entry
    return size, flags & _JOINS
