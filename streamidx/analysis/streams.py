"""Token streams: each token's UTF-8 followed by TOKEN_END, and each text by TEXT_END."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamidx.analysis.counts import TEXT_END, TOKEN_END, Counts, Terms
from streamidx.analysis.vocabulary import BLOCK, Table, Vocabulary, look_up_block
from streamidx.arrays import I64, U8, U32
from streamidx.errors import InputError
from streamidx.kernels import INDEX, inlined, kernel

TOKEN_END_BYTE = bytes([TOKEN_END])
TEXT_END_BYTE = bytes([TEXT_END])


def stream_of(token_lists: Iterable[Iterable[str]]) -> U8:
    """The stream of some texts that are already split into tokens. The tokens are kept as they are."""
    stream = bytearray()
    for tokens in token_lists:
        try:
            stream += TOKEN_END_BYTE.join([*map(str.encode, tokens), TEXT_END_BYTE])
        except (TypeError, UnicodeEncodeError) as error:
            raise InputError(f"tokens must be strings of valid Unicode: {error}") from None
    return np.frombuffer(stream, np.uint8)


def tokens_of(stream: U8) -> list[str]:
    """The tokens of an analyzer's stream of one text."""
    return stream.tobytes()[:-1].replace(TOKEN_END_BYTE, b"\0").decode().split("\0")[:-1]


def token_lists(stream: U8) -> list[list[str]]:
    """The same for each text of a stream."""
    texts = stream.tobytes().replace(TOKEN_END_BYTE, b"\0").split(TEXT_END_BYTE)[:-1]
    return [text.decode().split("\0")[:-1] for text in texts]


def prefixed(stream: U8, prefix: str) -> U8:
    """The stream with this before each token."""
    start = prefix.encode()
    marked = start + stream.tobytes().replace(TOKEN_END_BYTE, TOKEN_END_BYTE + start)
    marked = marked.replace(TEXT_END_BYTE, TEXT_END_BYTE + start).removesuffix(start)
    return np.frombuffer(marked.replace(start + TEXT_END_BYTE, TEXT_END_BYTE), np.uint8)


def side_by_side(streams: Sequence[U8]) -> U8:
    """One stream from several of the same texts: each text has its tokens from each in turn."""
    if len(streams) == 1:
        return streams[0]
    texts = zip(*(stream.tobytes().split(TEXT_END_BYTE) for stream in streams), strict=True)
    return np.frombuffer(bytearray(TEXT_END_BYTE).join(map(b"".join, texts)), np.uint8)


def parted(stream: U8) -> tuple[U8, U8]:
    """Two streams from one whose tokens may each hold a NUL: what comes before that, and what after."""
    first, second = np.empty(len(stream) + 1, np.uint8), np.empty(len(stream) + 1, np.uint8)
    size, second_size = _part(stream, first, second)
    return first[:size], second[:second_size]


def count_stream(stream: U8) -> Counts:
    """The term counts of a stream's texts."""
    return count_tokens(*numbered(stream))


def numbered(stream: U8) -> tuple[Terms, U32, int]:
    """A stream's distinct terms, and what `number_tokens` gives."""
    size = len(stream)
    # Real text seldom has more terms than this, and the table grows if it does.
    vocabulary = Vocabulary(min(size // 2, 8 * int(size**0.6), 1 << 20), size)
    numbers, texts = number_tokens(stream, vocabulary)
    return vocabulary.terms, numbers, texts


def count_tokens(terms: Terms, tokens: U32, texts: int) -> Counts:
    starts = np.zeros(texts + 1, np.int64)
    numbers, counts = np.empty(len(tokens), np.uint32), np.empty(len(tokens), np.uint32)
    entries = _tally(tokens, np.zeros(terms.size, np.int64), starts, numbers, counts)
    return Counts(terms, starts, numbers[:entries], counts[:entries])


def number_tokens(stream: U8, vocabulary: Vocabulary) -> tuple[U32, int]:
    """Each token's id + 1, with 0 at the end of each text; and how many texts. Adds the new terms."""
    if len(stream) and stream[-1] != TEXT_END:
        raise InputError("a token stream must finish with the end of a text")
    ids, scratch = np.empty(len(stream), np.uint32), np.empty(3 * BLOCK, np.int64)
    at = size = texts = more_terms = 0
    while at < len(stream):
        vocabulary.reserve(more_terms, len(stream) - at)
        at, size, texts, vocabulary.size = _number(
            stream, vocabulary.table, scratch, ids, at, size, texts, vocabulary.size
        )
        more_terms = vocabulary.size + BLOCK
    return ids[:size], texts


@inlined
def token_end(stream: U8, at: int) -> int:
    while stream[at & INDEX] < TEXT_END:
        at += 1
    return at


@kernel
def _part(stream: U8, first: U8, second: U8) -> tuple[int, int]:
    size = second_size = is_after = 0
    for byte in stream:
        # Written to both and kept in one, to spare a branch.
        first[size & INDEX], second[second_size & INDEX] = byte or TOKEN_END, byte
        size += 1 - is_after
        second_size += is_after | int(byte == TEXT_END)
        is_after = int(byte == 0) | is_after & int(byte != TOKEN_END)
    return size, second_size


@kernel
def _number(
    stream: U8, table: Table, scratch: I64, ids: U32, at: int, size: int, texts: int, terms: int
) -> tuple[int, int, int, int]:
    """Go on from `at`, a block of tokens at a time, until the stream ends or the table is full."""
    starts, ends, found = scratch[:BLOCK], scratch[BLOCK : 2 * BLOCK], scratch[2 * BLOCK :]
    while at < len(stream):
        tokens, end = 0, at  # The search for token ends has no branch to mispredict.
        while tokens < BLOCK and stream[end & INDEX] != TEXT_END:
            ends[tokens & INDEX] = end
            tokens += 1 if stream[end & INDEX] == TOKEN_END else 0
            end += 1
        if terms + tokens >= len(table.bounds):
            break
        for i in range(tokens):
            starts[i] = at
            at = ends[i] + 1
        terms = look_up_block(table, terms, stream, starts, ends, True, found[:tokens])
        for term in found[:tokens]:
            ids[size & INDEX] = term + 1
            size += 1
        at = end
        if tokens < BLOCK:
            ids[size] = 0
            at, size, texts = at + 1, size + 1, texts + 1
    return at, size, texts, terms


@kernel
def _tally(tokens: U32, latest: I64, starts: I64, ids: U32, counts: U32) -> int:
    """Fill `ids` with each text's distinct terms. `latest` holds each term's newest entry + 1."""
    entries = row = row_start = 0
    for number in tokens:
        if number:
            term = number - 1
            # Written ahead whether or not the term is new to the text, to spare a branch.
            ids[entries] = term
            counts[entries] = 0
            is_new = latest[term] <= row_start
            entries += is_new
            latest[term] = max(latest[term], entries * is_new)
            counts[latest[term] - 1] += 1
        else:
            row += 1
            starts[row] = row_start = entries
    return entries
