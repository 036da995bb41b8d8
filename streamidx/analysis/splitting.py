"""Where tokens begin and end: folded text in, a token stream out."""

import unicodedata
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from streamidx.analysis.characters import (
    CODE_POINTS,
    LETTER,
    MARK,
    UNKNOWN,
    UNSPACED,
    WHOLE,
    copy_bytes,
    read_character,
    regex_kind,
    unknown_characters,
)
from streamidx.analysis.counts import NOT_A_TERM, TEXT_END, TOKEN_END
from streamidx.arrays import U8, Array
from streamidx.jit import INDEX, Kernel, inlined


class LengthRule(NamedTuple):
    """Which words are too short to be terms: those whose characters weigh less than `least`."""

    weights: U8  # of each ASCII letter; any other character weighs `unit`
    unit: int
    least: int
    keep: bool  # Whether such a word stays, behind NOT_A_TERM.

    @classmethod
    def of(cls, min_length: int, stop_letters: Collection[str] = (), keep: bool = False) -> "LengthRule":
        """An ASCII letter that is a stop word weighs half, so that it is too short only when alone."""
        unit = 2 if min_length == 1 else 1
        weights = np.full(0x80, unit, np.uint8)
        weights[list(map(ord, stop_letters))] = 1
        return cls(weights, unit, unit * min_length, keep)


EVERY_WORD = LengthRule.of(1)


class Splitter:
    """Gives each run of letters as a word. An unspaced ABC gives A, AB, B, BC, C."""

    def __init__(self, kind_of: Callable[[str], int]) -> None:
        self._kind_of = kind_of
        self._kinds = np.zeros(CODE_POINTS, np.uint8)
        self._kinds[:0x80] = [regex_kind(chr(code)) for code in range(0x80)]

    def __call__(self, text: bytes, rule: LengthRule) -> Array:
        """`text` is UTF-8, with TEXT_END after each text."""
        out = np.empty(4 * len(text), np.uint8)
        while (size := _split(2 * len(text), text, self._kinds, *rule, out)) < 0:
            for character in unknown_characters(text, self._kinds):
                self._kinds[ord(character)] = self._kind_of(character)
        return out[:size]

    def versions(self) -> dict[str, str]:
        """What the splitting depends on."""
        return {"unicode": unicodedata.unidata_version}

    def kind(self, word: str) -> int:
        """The kind of the first character of a word that this splitter gave."""
        return self._kinds.data[ord(word[0])]

    def is_short(self, word: str, min_length: int) -> bool:
        """Whether splitting with this `min_length` leaves the word out."""
        return len(word) < min_length and self.kind(word) == LETTER

    def places(self, text: str, words: list[str]) -> list[tuple[int, int]]:
        """Where in a folded text its words are, given all of them."""
        places = []
        start = end = 0
        for word in words:
            is_pair = 0 < end - start < len(word) and text.startswith(word, start)
            if is_pair and self.kind(word) == UNSPACED:
                places.append((start, start + len(word)))
            else:
                start = text.index(word, end)
                end = start + len(word)
                places.append((start, end))
        return places


@inlined
def _end_token(out: Array, size: int) -> int:
    out[size] = TOKEN_END
    return size + 1


@inlined
def _mark(out: Array, word: int, size: int) -> int:
    """Put NOT_A_TERM before the word in `out[word:size]`."""
    for at in range(size, word, -1):
        out[at] = out[at - 1]
    out[word] = NOT_A_TERM
    return size + 1


@Kernel
def _split(text: bytes, kinds: Array, weights: U8, unit: int, least: int, keep: bool, out: Array) -> int:
    """The size of the stream written to `out`, or -1 on meeting an unknown character."""
    at = size = 0
    word = length = 0  # Where in `out` the open word starts, and its weight so far.
    previous_start = previous_end = -1  # The last unspaced character.
    kept_below = least if keep else 0
    while at < len(text):
        byte = text[at]
        while byte < 0x80:
            # Arithmetic in place of branches, which would be mispredicted at every word.
            letter = -(kinds[byte] == LETTER)
            if ((length & ~letter) - 1 & INDEX) + 1 < kept_below:
                size, length = _mark(out, word, size), least
            out[size & INDEX] = byte | ~letter & TOKEN_END
            size = word + (size + 1 - word & (letter | -(length >= least)))
            word += size - word & ~letter
            length = length + weights[byte] & letter
            at += 1
            byte = text[at & INDEX]

        code, end = read_character(text, at)
        kind = kinds[code]
        if kind == UNKNOWN:
            return -1
        if kind == LETTER or kind == WHOLE or (kind == MARK and length):  # noqa: SIM109
            size = copy_bytes(text, at, end, out, size)
            length += least if kind == WHOLE else unit
            at = end
            continue

        if 0 < length < kept_below:
            size, length = _mark(out, word, size), least
        size = _end_token(out, size) if length >= least else word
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
        elif byte == TEXT_END:
            out[size] = TEXT_END
            size += 1
        at, word, length = end, size, 0
    return size
