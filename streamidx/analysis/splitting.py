"""Where tokens begin and end: folded text in, a token stream out."""

import unicodedata
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from streamidx.analysis.characters import (
    CODE_POINTS,
    LETTER,
    MARK,
    SIGN,
    UNKNOWN,
    UNSPACED,
    WHOLE,
    copy_bytes,
    read_character,
    unknown_characters,
)
from streamidx.analysis.counts import NOT_A_TERM, TEXT_END, TOKEN_END
from streamidx.analysis.places import Placed, placed
from streamidx.arrays import U8
from streamidx.kernels import INDEX, inlined, kernel

# The weight of a byte that the loop over plain ASCII leaves to the general one.
_NOT_PLAIN = 0xFF
_PLUS, _SHARP, _APOSTROPHE, _A, _Z = b"+#'az"


class WordRule(NamedTuple):
    """A word is too short to be a term if its characters weigh less than `least`."""

    weights: U8  # by byte: 0 for a separator
    unit: int  # what an ordinary character weighs
    least: int
    keep: bool  # Whether a short word stays, behind NOT_A_TERM.
    clitics: int  # A bit for each of a to z that keeps its apostrophe, as in it's.


class Splitter:
    """Gives each run of letters as a word. An unspaced ABC gives A, AB, B, BC, C."""

    def __init__(self, kind_of: Callable[[str], int]) -> None:
        self._kind_of = kind_of
        self._kinds = np.zeros(CODE_POINTS, np.uint8)
        self._kinds[:0x80] = [kind_of(chr(code)) for code in range(0x80)]

    def __call__(self, text: bytes, rule: WordRule) -> U8:
        """`text` is UTF-8, with TEXT_END after each text."""
        out = np.empty(4 * len(text), np.uint8)
        while (size := _split(text, self._kinds, *rule, out)) < 0:
            for character in unknown_characters(text, self._kinds):
                self._kinds[ord(character)] = self._kind_of(character)
        return out[:size]

    def rule(
        self, min_length: int, stop_letters: Collection[str] = (), clitics: Collection[str] = ()
    ) -> WordRule:
        """An ASCII letter that is a stop word weighs half, so that it is too short only when alone."""
        unit = 2 if min_length == 1 else 1
        kinds, weights = self._kinds[:0x80], np.full(0x100, _NOT_PLAIN, np.uint8)
        weights[:0x80] = np.where(kinds == SIGN, _NOT_PLAIN, unit * (kinds == LETTER))
        weights[[ord(letter) for letter in stop_letters if self.kind(letter) == LETTER]] = 1
        if clitics:
            weights[_APOSTROPHE] = _NOT_PLAIN
        return WordRule(weights, unit, unit * min_length, False, sum(1 << ord(c) - _A for c in clitics))

    def versions(self) -> dict[str, str]:
        """What the splitting depends on."""
        return {"unicode": unicodedata.unidata_version}

    def kind(self, word: str) -> int:
        """The kind of the first character of a word that this splitter gave."""
        return self._kinds.data[ord(word[0])]

    def is_short(self, word: str, min_length: int) -> bool:
        """Whether splitting with this `min_length` leaves the word out."""
        return len(word) < min_length and self.kind(word) == LETTER

    def placed(self, text: bytes, words: U8) -> Placed:
        """Where in one folded text its words are, given all of them."""
        return placed(text, words, self._kinds)


@inlined
def _end_token(out: U8, size: int) -> int:
    out[size] = TOKEN_END
    return size + 1


@inlined
def _end_word(out: U8, word: int, size: int, weight: int, least: int, keep: bool) -> int:
    """Close, drop or mark the word in `out[word:size]`, and give the new size."""
    if weight >= least:
        return _end_token(out, size)
    if not (keep and weight):
        return word
    for at in range(size, word, -1):
        out[at] = out[at - 1]
    out[word] = NOT_A_TERM
    return _end_token(out, size + 1)


@inlined
def _signs(text: bytes, at: int, word_size: int) -> int:
    """How many bytes at `at` belong to the word that ends there: ++ after any, # after a single letter."""
    if not word_size or not _A <= text[at - 1] <= _Z:
        return 0
    if text[at] == _SHARP:
        return 1 if word_size == 1 else 0
    return 2 if text[at + 1] == _PLUS else 0


@inlined
def _is_clitic(text: bytes, at: int, kinds: U8, clitics: int) -> int:
    """1 if a listed letter stands alone at `at`, else 0; or -1 if that hangs on an unknown character."""
    if not (_A <= text[at] <= _Z and clitics >> text[at] - _A & 1):
        return 0
    code, _ = read_character(text, at + 1)
    if kinds[code] == UNKNOWN:
        return -1
    return 0 if kinds[code] == LETTER or kinds[code] == MARK else 1


@kernel
def _split(
    text: bytes, kinds: U8, weights: U8, unit: int, least: int, keep: bool, clitics: int, out: U8
) -> int:
    """The size of the stream written to `out`, or -1 on meeting an unknown character."""
    at = size = 0
    word = weight = 0  # Where in `out` the open word starts, and its weight so far.
    previous_start = previous_end = -1  # The last unspaced character.
    marked_below = least - 1 if keep else 0
    while at < len(text):
        byte = text[at]
        while weights[byte] != _NOT_PLAIN:
            # Arithmetic in place of branches, which would be mispredicted at every word.
            more = weights[byte] & 0xFF
            letter = -(more > 0)
            if (weight & ~letter) - 1 & INDEX < marked_below:
                break  # Marking the word here would halve the speed of this loop.
            out[size & INDEX] = byte | ~letter & TOKEN_END
            size = word + (size + 1 - word & (letter | -(weight >= least)))
            word += size - word & ~letter
            weight = weight + more & letter
            at += 1
            byte = text[at & INDEX]

        code, end = read_character(text, at)
        kind = kinds[code]
        if kind == UNKNOWN:
            return -1
        if kind == LETTER or kind == WHOLE or (kind == MARK and weight):  # noqa: SIM109
            size = copy_bytes(text, at, end, out, size)
            weight += least if kind == WHOLE else unit
            at = end
            continue

        if kind == SIGN and _signs(text, at, size - word):
            start, end = at - (size - word), at + _signs(text, at, size - word)
            if size - word > 1:
                # Both count and count++, since the signs may be an operator.
                word = _end_word(out, word, size, weight, least, keep)
            size = copy_bytes(text, start, end, out, word)
            weight += unit * (end - at)
        size = _end_word(out, word, size, weight, least, keep)
        if kind == UNSPACED:
            code, after = read_character(text, end)
            while kinds[code] == MARK:
                end = after
                code, after = read_character(text, end)
            if kinds[code] == UNKNOWN:
                return -1
            if previous_end == at:
                size = _end_token(out, copy_bytes(text, previous_start, end, out, size))
            size = _end_token(out, copy_bytes(text, at, end, out, size))
            previous_start, previous_end = at, end
        elif byte == _APOSTROPHE and weight:
            found = _is_clitic(text, end, kinds, clitics)
            if found < 0:
                return -1
            if found:
                end += 1
                size = _end_token(out, copy_bytes(text, at, end, out, size))
        elif byte == TEXT_END:
            out[size] = TEXT_END
            size += 1
        at, word, weight = end, size, 0
    return size
