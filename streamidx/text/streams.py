"""Token streams: each token's UTF-8 followed by TOKEN_END, and each text by TEXT_END."""

from collections.abc import Iterable

import numpy as np

from streamidx.arrays import Array
from streamidx.errors import InputError
from streamidx.jit import Kernel
from streamidx.text.counts import TEXT_END, TOKEN_END, Counts
from streamidx.text.vocabulary import Table, Vocabulary, add_term, find_slot, term_key

TOKEN_END_BYTE = bytes([TOKEN_END])
TEXT_END_BYTE = bytes([TEXT_END])


def stream_of(token_lists: Iterable[Iterable[str]]) -> Array:
    """The stream of some texts that are already split into tokens. The tokens are kept as they are."""
    stream = bytearray()
    for tokens in token_lists:
        try:
            stream += TOKEN_END_BYTE.join([*map(str.encode, tokens), TEXT_END_BYTE])
        except (TypeError, UnicodeEncodeError) as error:
            raise InputError(f"tokens must be strings of valid Unicode: {error}") from None
    return np.frombuffer(stream, np.uint8)


def tokens_of(stream: Array) -> list[str]:
    """The tokens of an analyzer's stream of one text."""
    return stream.tobytes()[:-1].replace(TOKEN_END_BYTE, b"\0").decode().split("\0")[:-1]


def count_stream(stream: Array, texts: int) -> Counts:
    """The term counts of a stream that holds this many texts."""
    size = len(stream)
    # Real text seldom has more terms than this. Room that is never written costs no memory.
    vocabulary = Vocabulary(min(size // 2, 8 * int(size**0.6), 1 << 20), size)
    starts = np.zeros(texts + 1, np.int64)
    numbers, counts, latest = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.uint32)
    at = row = entries = 0
    while True:
        at, row, entries, vocabulary.size = _count(
            4 * (size - at), stream, vocabulary.table, starts, numbers, counts, latest,
            at, row, entries, vocabulary.size,
        )  # fmt: skip
        if at == size:
            return Counts(vocabulary.terms, starts, numbers[:entries], counts[:entries])
        vocabulary.reserve(vocabulary.size + 1, 0)


@Kernel
def _count(
    stream: Array, table: Table, starts: Array, numbers: Array, counts: Array, latest: Array,
    at: int, row: int, entries: int, terms: int,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Count from `at` until the stream ends or the table is full. `latest` holds each term's newest entry."""
    while at < len(stream):
        if stream[at] == TEXT_END:
            at += 1
            row += 1
            starts[row] = entries
            continue
        end = at
        while stream[end] != TOKEN_END:
            end += 1
        key = term_key(table.seed, stream, at, end)
        slot = find_slot(table, key, stream, at, end)
        term = table.slots[slot] - 1
        if term >= 0 and latest[term] >= starts[row]:
            counts[latest[term]] += 1
        else:
            if term < 0:
                if terms + 1 == len(table.bounds):
                    break
                add_term(table, slot, key, terms, stream, at, end)
                term = terms
                terms += 1
            latest[term] = entries
            numbers[entries] = term
            counts[entries] = 1
            entries += 1
        at = end + 1
    return at, row, entries, terms
