"""Replacing a stream's words by a rule written in Python, asking it once for each distinct word."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from streamidx.analysis.characters import copy_bytes
from streamidx.analysis.counts import TEXT_END, TOKEN_END
from streamidx.analysis.streams import TEXT_END_BYTE, TOKEN_END_BYTE, number_tokens, stream_of
from streamidx.analysis.vocabulary import Vocabulary
from streamidx.arrays import I64, U8, U32, with_room
from streamidx.kernels import INDEX, kernel

# Gives a token for each word, or "" to leave the word out.
Rule = Callable[[list[str]], list[str]]

_SHORT_STREAM = 400
_OVERRUN = 8
_WORDS_CACHED = 20_000
# A stream of ever-new words must not fill the memory.
_BYTES_REMEMBERED = 4_000_000


class Rewriter:
    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._replacement = lru_cache(_WORDS_CACHED)(self._replacement_of)
        # A thread takes one out while it works, so there is no lock, and an interrupted one is dropped.
        self._idle: list[_Lexicon] = []

    def __call__(self, stream: U8) -> U8:
        if len(stream) < _SHORT_STREAM:
            words = stream.tobytes().replace(TEXT_END_BYTE, TEXT_END_BYTE + TOKEN_END_BYTE)
            rewritten = bytearray().join(map(self._replacement, words.split(TOKEN_END_BYTE)))
            return np.frombuffer(rewritten, np.uint8)
        try:
            lexicon = self._idle.pop()
        except IndexError:
            lexicon = _Lexicon(self._rule)
        stream = lexicon.rewrite(stream)
        if lexicon.word_bytes < _BYTES_REMEMBERED:
            self._idle.append(lexicon)
        return stream

    def _replacement_of(self, word: bytes) -> bytes:
        if word in (b"", TEXT_END_BYTE):
            return word
        [token] = self._rule([word.decode()])
        return token.encode() + TOKEN_END_BYTE if token else b""


class _Lexicon:
    """Words met so far. Replacement 0 is the end of a text; replacement i + 1 is that of word i."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._words = Vocabulary()
        self._data = np.full(1 + _OVERRUN, TEXT_END, np.uint8)
        self._starts, self._sizes = np.zeros(1, np.int64), np.ones(1, np.int64)
        self._used = 1

    @property
    def word_bytes(self) -> int:
        return int(self._words.table.bounds[len(self._words)])

    def rewrite(self, stream: U8) -> U8:
        known = len(self._words)
        ids, _ = number_tokens(stream, self._words)
        if len(self._words) > known:
            self._learn(known)
        out = np.empty(self._sizes.take(ids).sum() + _OVERRUN, np.uint8)
        _expand(ids, self._data, self._starts, self._sizes, out)
        return out[:-_OVERRUN]

    def _learn(self, known: int) -> None:
        data, starts, ends = self._words.terms
        starts, ends = starts[known:], ends[known:]
        words = (
            np.insert(data[starts[0] : ends[-1]], starts[1:] - starts[0], 0).tobytes().decode().split("\0")
        )
        tokens = stream_of([self._rule(words)])[:-1]
        ends = np.flatnonzero(tokens == TOKEN_END) + 1
        sizes = np.diff(ends, prepend=0)

        new = slice(known + 1, len(self._words) + 1)
        self._starts, self._sizes = with_room(self._starts, new.stop), with_room(self._sizes, new.stop)
        self._starts[new] = self._used + ends - sizes
        self._sizes[new] = np.where(sizes > 1, sizes, 0)
        self._data = with_room(self._data, self._used + len(tokens) + _OVERRUN)
        self._data[self._used : self._used + len(tokens)] = tokens
        self._used += len(tokens)


@kernel
def _expand(ids: U32, data: U8, starts: I64, sizes: I64, out: U8) -> None:
    size = 0
    for number in ids:
        start, length = starts[number], sizes[number]
        # Copying too much, to be overwritten, is quicker than a loop whose end cannot be predicted.
        for i in range(_OVERRUN):
            out[(size & INDEX) + i] = data[(start & INDEX) + i]
        copy_bytes(data, start + _OVERRUN, start + length, out, size + _OVERRUN)
        size += length
