"""N-grams of a token stream, in scikit-learn's order."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamidx.analysis.characters import copy_bytes
from streamidx.analysis.counts import TEXT_END, TOKEN_END
from streamidx.analysis.streams import token_end
from streamidx.arrays import I64, U8
from streamidx.kernels import inlined, kernel

_SPACE = ord(" ")


class NGrams(NamedTuple):
    """One way to make n-grams. Its functions take the least and the greatest n last."""

    stream: Callable[[U8, int, int], U8]
    # Given some terms' lengths, the first and the last term that each of their n-grams comes from.
    sources: Callable[[I64, int, int], tuple[I64, I64]]
    # The n-gram that is one whole term, as a format string.
    whole: str


def _word_stream(stream: U8, low: int, high: int) -> U8:
    if high == 1:
        return stream
    out = np.empty(len(stream) * sum(range(low, high + 1)), np.uint8)
    return out[: _join_words(stream, low, high, out)]


def _word_sources(lengths: I64, low: int, high: int) -> tuple[I64, I64]:
    firsts = {n: np.arange(len(lengths) - n + 1) for n in range(low, high + 1)}
    return np.concatenate([*firsts.values()]), np.concatenate([first + n - 1 for n, first in firsts.items()])


def _character_stream(stream: U8, low: int, high: int) -> U8:
    padded_size = len(stream) + int(np.count_nonzero(stream == TOKEN_END))
    out = np.empty(padded_size * sum(range(low + 1, high + 2)), np.uint8)
    return out[: _cut_words(stream, low, high, out)]


def _character_sources(lengths: I64, low: int, high: int) -> tuple[I64, I64]:
    padded = lengths + 2
    ngrams = sum(np.maximum(0, padded - n + 1) for n in range(low, high + 1))
    sources = np.repeat(np.arange(len(lengths)), np.maximum(1, ngrams))
    return sources, sources


WORD_NGRAMS = NGrams(_word_stream, _word_sources, "{}")
CHARACTER_NGRAMS = NGrams(_character_stream, _character_sources, " {} ")


@kernel
def _join_words(stream: U8, low: int, high: int, out: U8) -> int:
    size = text = 0
    while text < len(stream):
        end = text
        for n in range(low, high + 1):
            start = end = text
            words = 0
            while stream[end] != TEXT_END:
                end = token_end(stream, end) + 1
                words += 1
                if words >= n:
                    for byte in stream[start:end]:
                        out[size] = _SPACE if byte == TOKEN_END else byte
                        size += 1
                    out[size - 1] = TOKEN_END
                    start = token_end(stream, start) + 1
        out[size] = TEXT_END
        size += 1
        text = end + 1
    return size


@inlined
def _next_character(stream: U8, at: int) -> int:
    at += 1
    while at < len(stream) and stream[at] & 0xC0 == 0x80:
        at += 1
    return at


@kernel
def _cut_words(stream: U8, low: int, high: int, out: U8) -> int:
    """Each word is padded with spaces, which take the places `word - 1` and `word_end`."""
    size = word = 0
    while word < len(stream):
        word_end = token_end(stream, word)
        if stream[word_end] == TEXT_END:
            out[size] = TEXT_END
            size += 1
        else:
            for n in range(low, high + 1):
                start = end = word - 1
                for _ in range(n):
                    end = min(_next_character(stream, end), word_end + 1)
                while True:
                    if start < word:
                        out[size] = _SPACE
                        size += 1
                    size = copy_bytes(stream, max(start, word), min(end, word_end), out, size)
                    if end > word_end:
                        break
                    out[size] = TOKEN_END
                    size += 1
                    start, end = _next_character(stream, start), _next_character(stream, end)
                out[size] = _SPACE
                out[size + 1] = TOKEN_END
                size += 2
                if start < word:
                    break  # That was the whole word, which counts once.
        word = word_end + 1
    return size
