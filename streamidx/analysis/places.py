"""Where in a folded text its tokens lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamidx.analysis.characters import UNSPACED, read_character
from streamidx.analysis.counts import NOT_A_TERM, TEXT_END, TOKEN_END
from streamidx.analysis.streams import prefixed, side_by_side
from streamidx.arrays import I64, U8
from streamidx.kernels import INDEX, inlined, kernel

_SPACE, _PLUS = b" +"


class Placed(NamedTuple):
    """The stream of one text. Token i comes from characters `starts[i]:ends[i]` of the folded text."""

    stream: U8
    starts: I64
    ends: I64
    length: int  # of the folded text

    def prefixed(self, prefix: str) -> "Placed":
        return self._replace(stream=prefixed(self.stream, prefix))

    @classmethod
    def joined(cls, parts: Sequence["Placed"]) -> "Placed":
        streams, starts, ends, lengths = zip(*parts, strict=True)
        return cls(side_by_side(streams), np.concatenate(starts), np.concatenate(ends), lengths[0])


def placed(text: bytes, words: U8, kinds: U8) -> Placed:
    """`words` must hold every word of the text. They may be marked, or joined with spaces."""
    starts, ends = np.empty(len(words) // 2, np.int64), np.empty(len(words) // 2, np.int64)
    count, length = _place(text, words, kinds, starts, ends)
    return Placed(words, starts[:count], ends[:count], length)


@inlined
def _begins_character(byte: int) -> int:
    return 1 if byte & 0xC0 != 0x80 else 0


@inlined
def _is_at(text: bytes, at: int, words: U8, word: int, size: int) -> bool:
    same = 0
    while same < size and text[at + same & INDEX] == words[word + same & INDEX]:
        same += 1
    return same == size


@kernel
def _place(text: bytes, words: U8, kinds: U8, starts: I64, ends: I64) -> tuple[int, int]:
    """Find each word after the one before. Gives the number of tokens, and of the text's characters."""
    word = count = 0
    start = end = 0  # The bytes of the last word that overlaps no earlier one,
    first = last = 0  # and its characters.
    while words[word] != TEXT_END:
        is_joined = word > 0 and words[word - 1] == _SPACE
        word += 1 if words[word] == NOT_A_TERM else 0
        size = characters = 0
        while words[word + size & INDEX] != TOKEN_END and words[word + size & INDEX] != _SPACE:
            characters += _begins_character(words[word + size & INDEX])
            size += 1
        # A pair of unspaced characters begins with the word before it, and so does count++.
        may_overlap = words[word + size - 1] == _PLUS or kinds[read_character(words, word)[0]] == UNSPACED
        if not (may_overlap and 0 < end - start < size and _is_at(text, start, words, word, size)):
            start, first = end, last
            while not _is_at(text, start, words, word, size):
                first += _begins_character(text[start])
                start += 1
            end, last = start + size, first + characters
        if not is_joined:
            starts[count] = first
            count += 1
        ends[count - 1] = first + characters
        word += size + 1
    for at in range(end, len(text) - 1):
        last += _begins_character(text[at])
    return count, last
