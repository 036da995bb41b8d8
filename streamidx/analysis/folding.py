"""Making spellings alike before splitting: case, width, ligatures, accents."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import groupby, repeat

import numpy as np

from streamidx.analysis.characters import (
    ACCENTS,
    CODE_POINTS,
    copy_bytes,
    is_within,
    read_character,
    unknown_characters,
)
from streamidx.analysis.counts import TEXT_END
from streamidx.analysis.streams import TEXT_END_BYTE
from streamidx.arrays import I64, U8
from streamidx.kernels import INDEX, kernel

# Unicode's Default_Ignorable_Code_Point, which unicodedata lacks.
_IGNORABLE = (
    (0x00AD, 0x00AD), (0x034F, 0x034F), (0x061C, 0x061C), (0x115F, 0x1160), (0x17B4, 0x17B5),
    (0x180B, 0x180F), (0x200B, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F), (0x3164, 0x3164),
    (0xFE00, 0xFE0F), (0xFEFF, 0xFEFF), (0xFFA0, 0xFFA0), (0xFFF0, 0xFFF8), (0x1BCA0, 0x1BCA3),
    (0x1D173, 0x1D17A), (0xE0000, 0xE0FFF),
)  # fmt: skip

# Later raised letters are more often spelling, as in kʷ and 1ˢᵗ.
_FOOTNOTE_LETTERS = "ᵃᵇᶜᵈᵉᶠᵍ"
_LOOKALIKES = {"\N{MUSIC SHARP SIGN}": "#", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}

# A character's entry is 0 until it is first met. Then it is _KEPT, or its replacement's size << 2 | _CHANGES;
# either may have _JOINS.
_CHANGES = 1
_JOINS = 2
_KEPT = 0xFC
_MAX_REPLACEMENT = 36
_UNKNOWN_CHARACTER = -1
_NO_ROOM = -2


class Folding(ABC):
    def __init__(self, strip_accents: bool) -> None:
        self._strip_accents = strip_accents

    @abstractmethod
    def __call__(self, texts: Sequence[str]) -> bytes:
        """The folded texts as UTF-8, each followed by TEXT_END."""

    def unfolded(self, text: str, starts: I64, ends: I64) -> tuple[I64, I64]:
        """Where in `text` some spans of the folded text come from."""
        origins = None if text.isascii() else self._origins(text)
        return (starts, ends) if origins is None else (origins[0][starts], origins[1][ends - 1])

    @abstractmethod
    def _origins(self, text: str) -> tuple[I64, I64] | None:
        """Where each folded character's source starts and ends; None if every character keeps its place."""

    def string(self, text: str) -> str:
        return self([text])[:-1].decode(errors="surrogatepass")


class Lowercase(Folding):
    """What scikit-learn does."""

    def __call__(self, texts: Sequence[str]) -> bytes:
        return _joined(list(map(self.string, texts)))

    def _origins(self, text: str) -> tuple[I64, I64] | None:
        if not self._strip_accents and len(text.lower()) == len(text):
            return None
        sizes = {character: len(self.string(character)) for character in set(text)}
        starts = np.repeat(np.arange(len(text)), np.fromiter(map(sizes.get, text), np.int64, len(text)))
        return starts, starts + 1

    def string(self, text: str) -> str:
        text = str.lower(text)
        if self._strip_accents and not text.isascii():
            return text.translate({ord(c): _without_combining(c) for c in set(text)})
        return text


class Casefold(Folding):
    """Unicode's NFKC_Casefold: replace each character, then compose."""

    def __init__(self, strip_accents: bool) -> None:
        super().__init__(strip_accents)
        # Each character has its own place, so threads that learn it at once write the same bytes.
        self._entries = np.zeros(CODE_POINTS, np.uint8)
        self._entries[:0x80] = _KEPT
        self._replacements = np.empty(_MAX_REPLACEMENT * CODE_POINTS, np.uint8)
        self._regular: set[str] = set()  # Characters met so far that fold to one, whatever is beside them.

    def __call__(self, texts: Sequence[str]) -> bytes:
        text = _joined(texts).lower()
        if all(map(str.isascii, texts)):
            return text
        out = np.empty(len(text) + len(text) // 4 + _MAX_REPLACEMENT, np.uint8)
        while True:
            size, joins = _replace(text, self._entries, self._replacements, out)
            if size == _UNKNOWN_CHARACTER:
                self._learn(text)
            elif size == _NO_ROOM:
                out = np.empty(4 * len(out), np.uint8)
            else:
                break
        text = out[:size].tobytes()
        return TEXT_END_BYTE.join(map(_composed_utf8, text.split(TEXT_END_BYTE))) if joins else text

    def _origins(self, text: str) -> tuple[I64, I64] | None:
        folded = {character: self._character(character) for character in set(text) - self._regular}
        irregular = {c for c, piece in folded.items() if len(piece) != 1 or _joins(piece)}
        self._regular.update(folded.keys() - irregular)
        if not irregular:
            return None
        starts = np.arange(len(text))
        ends, sizes = starts + 1, np.ones(len(text), np.int64)
        # A cluster is a character with those that may compose with it. Its head stands for all of it.
        clusters: dict[int, list[str]] = {}
        head = last = -1
        for at in [at for at, character in enumerate(text) if character in irregular]:
            if last != at - 1:
                head = at - 1
                clusters[head] = [self._character(text[head])]
            piece, last = folded[text[at]], at
            if at and _continues(clusters[head], piece):
                clusters[head].append(piece)
                sizes[at] = 0
                if not is_within(text[at], _IGNORABLE):
                    ends[head] = at + 1
            else:
                head = at
                clusters[head] = [piece]
        for head, pieces in clusters.items():
            sizes[head] = len(_composed("".join(pieces)))
        return np.repeat(starts, sizes), np.repeat(ends, sizes)

    def _character(self, character: str) -> str:
        if character.isascii():
            return character.lower()
        if is_within(character, _IGNORABLE):
            return ""
        folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", character).casefold())
        if self._strip_accents:
            folded = "".join(c for c in folded if not (unicodedata.combining(c) and is_within(c, ACCENTS)))
        return _composed(folded)

    def _learn(self, text: bytes) -> None:
        for character in unknown_characters(text, self._entries):
            folded, code = self._character(character), ord(character)
            entry = _KEPT
            if folded != character:
                data, start = folded.encode(), _MAX_REPLACEMENT * code
                self._replacements.data[start : start + len(data)] = data
                entry = len(data) << 2 | _CHANGES
            self._entries[code] = entry | _JOINS * _joins(folded)


class CasefoldApart(Casefold):
    """Keeps symbols that fold to letters or digits from becoming part of the word beside them."""

    def _character(self, character: str) -> str:
        if character.isascii():
            return character.lower()
        category, form = unicodedata.category(character), unicodedata.decomposition(character)
        if character in _FOOTNOTE_LETTERS or (form.startswith("<super>") and category[0] != "L"):
            return " "  # ™ and ¹
        folded = _LOOKALIKES.get(character) or super()._character(character)
        if category == "No":  # ① and ½, but not the ₂ of CO₂
            is_apart = not form.startswith("<sub>") if form else "CIRCLED" in unicodedata.name(character, "")
        else:  # № and ₨
            is_apart = bool(form) and category in ("So", "Sc") and "\u20a0" <= character <= "\u214f"
        return f" {folded} " if is_apart else folded


def _joined(texts: Sequence[str]) -> bytes:
    if len(texts) == 1:
        return str.encode(texts[0], "utf-8", "surrogatepass") + TEXT_END_BYTE
    return TEXT_END_BYTE.join([*map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass")), b""])


def _without_combining(character: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", character) if not unicodedata.combining(c))


def _is_mark(folded: str) -> bool:
    return bool(folded) and unicodedata.category(folded[0])[0] == "M"


def _joins(folded: str) -> bool:
    """Whether it may compose with what comes before: a mark, or a Hangul vowel or final consonant."""
    return _is_mark(folded) or "\u1160" <= folded[:1] <= "\u11ff"


def _continues(cluster: list[str], folded: str) -> bool:
    if not folded or _is_mark(folded):
        return True
    before = _composed("".join(cluster))[-1:]
    return _composed(before + folded) != before + folded


def _composed(text: str) -> str:
    text = text.replace("i\u0307", "i")  # İ folds to an i with a second dot.
    if unicodedata.is_normalized("NFC", text):
        return text
    # normalize() takes quadratic time to order a long run of marks.
    return unicodedata.normalize("NFC", re.sub(r"[^\w\x00-\u02ff]{32,}", _marks_in_order, text))


def _marks_in_order(run: re.Match[str]) -> str:
    groups = groupby(run[0], lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)


def _composed_utf8(text: bytes) -> bytes:
    if text.isascii():
        return text
    return _composed(text.decode(errors="surrogatepass")).encode(errors="surrogatepass")


@kernel
def _replace(text: bytes, entries: U8, replacements: U8, out: U8) -> tuple[int, int]:
    """The size written to `out`, or why it stopped; and whether any character may compose."""
    at = size = flags = 0
    while at < len(text):
        while text[at & INDEX] < 0x80:
            out[size & INDEX] = text[at & INDEX]
            size += 1
            at += 1
        if text[at] == TEXT_END:
            out[size] = TEXT_END
            size += 1
            at += 1
            continue
        code, end = read_character(text, at)
        entry = entries[code]
        if not entry:
            return _UNKNOWN_CHARACTER, 0
        if entry & _CHANGES:
            start, length = _MAX_REPLACEMENT * code, entry >> 2
            if size + length + len(text) - end > len(out):
                return _NO_ROOM, 0
            size = copy_bytes(replacements, start, start + length, out, size)
        else:
            size = copy_bytes(text, at, end, out, size)
        flags |= entry
        at = end
    return size, flags & _JOINS
