"""A word as someone without the keys for its accents would type it."""

import re
import unicodedata

from streamidx.analysis.characters import ACCENTS, is_within

# Quranic signs and the vowel points of Syriac.
_MORE_POINTS = ((0x610, 0x61A), (0x6D6, 0x6ED), (0x730, 0x74A), (0x898, 0x8FF))

# Letters whose Unicode names do not tell what is typed for them.
_TYPED = {
    "æ": "ae", "œ": "oe", "ð": "d", "þ": "th", "ŋ": "n", "ə": "e", "ǝ": "e", "ĸ": "k", "ʒ": "z",
    "ё": "е", "ѐ": "е", "ѝ": "и", "ґ": "г",
    "\N{ARABIC LETTER ALEF WASLA}": "\N{ARABIC LETTER ALEF}", "\N{ARABIC TATWEEL}": "",
    "\N{HEBREW LIGATURE YIDDISH DOUBLE VAV}": "וו", "\N{HEBREW LIGATURE YIDDISH VAV YOD}": "וי",
    "\N{HEBREW LIGATURE YIDDISH DOUBLE YOD}": "יי",
    # The ʻokina of Hawaiʻi, and its kin in transliterated Arabic and Russian.
    "ʻ": "", "ʼ": "", "ʾ": "", "ʿ": "", "ʹ": "", "ʺ": "",
}  # fmt: skip
_LATIN_VARIANT = re.compile(
    r"LATIN SMALL LETTER (?:DOTLESS |BARRED |OPEN |AFRICAN )?([A-Z])(?: WITH .*| BAR)?"
)


class _Plain(dict[int, str]):
    """A table for str.translate that learns each character when it first meets it."""

    def __missing__(self, code: int) -> str:
        plain = self[code] = _plain(chr(code))
        return plain


_PLAIN = _Plain()


def unaccented(word: str) -> str:
    """The word in folded case, without accents, strokes, ligatures or vowel points.

    Marks that are spelling stay: those of Indic scripts, Thai and kana, and that of the Cyrillic й.
    """
    if word.isascii():
        return word.lower()
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())
    return folded.translate(_PLAIN)


def _plain(character: str) -> str:
    if character in _TYPED:
        return _TYPED[character]
    if _is_accent(character):
        return ""
    name = unicodedata.name(character, "")
    parts = unicodedata.normalize("NFD", character)
    if len(parts) > 1 and all(map(_is_accent, parts[1:])) and not name.startswith("CYRILLIC"):
        return _plain(parts[0])
    variant = _LATIN_VARIANT.fullmatch(name)
    return variant[1].lower() if variant else character


def _is_accent(character: str) -> bool:
    return bool(unicodedata.combining(character)) and (
        is_within(character, ACCENTS) or is_within(character, _MORE_POINTS)
    )
