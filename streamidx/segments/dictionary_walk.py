"""Finding the terms that begin like a word, or are a few edits from it, with or without accents.

A run's sorted terms are walked as a trie. Each character adds a row to the table of edit distances, and a
start that can no longer lead to a match is passed over with all its terms (Ukkonen, 1985).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamidx.analysis.accents import unaccented
from streamidx.analysis.characters import copy_bytes, read_character
from streamidx.analysis.counts import TOKEN_END
from streamidx.analysis.streams import TOKEN_END_BYTE, token_end
from streamidx.arrays import I64, U8
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.segments.arrivals import FIELD_MARK
from streamidx.segments.cache import MISSED, Pages, fetch
from streamidx.segments.dictionary import BOUNDS, IDS, TEXT, WIDTH, Dictionary, fetch_term, run_size
from streamidx.segments.frequencies import Frequencies, df_of, prefetch_df
from streamidx.segments.layout import size_of, start_of
from streamidx.segments.reader import Reader
from streamidx.segments.strings import compare

MOST_EDITS = 2
# A row keeps the cells within MOST_EDITS of the diagonal, and one on each side that stays _FAR.
_ROW, _DIAGONAL, _FAR = 2 * MOST_EDITS + 3, MOST_EDITS + 1, 9
_SPACE, _ASCII_END, _NO_CHARACTER = 0x20, 0x80, 0x110000
_CODE_BITS, _UNKNOWN = 21, -1
# Up to three characters that are typed for each one, lowest bits first. No later character has an accent.
_PLAIN = np.where(np.arange(0x2000) < _ASCII_END, np.arange(0x2000), _UNKNOWN)
_AS_THEY_ARE = _PLAIN[:_ASCII_END]
# For this many terms. A walk that finds more is made again.
_USUAL_ROOM, _PREFIX_ROOM = 256, 1 << 18
_AHEAD = 16


class Walked(NamedTuple):
    """For each term that a live document has: the token that it answers, its id, its edits and its df."""

    tokens: I64
    ids: I64
    edits: I64
    df: I64

    def rows(self) -> Iterator[tuple[int, int, int, int]]:
        return zip(*(column.tolist() for column in self), strict=True) if len(self.ids) else iter(())


class _Walk(NamedTuple):
    pages: Pages
    frequencies: Frequencies
    plain: I64
    most: int
    is_prefix: bool
    word: I64  # its characters
    read: I64  # by depth, the characters that led there
    rows: I64
    path: U8  # the start of the last term
    depths: I64  # by its bytes, the depth after a whole character
    found: I64  # how many, the unknown character that stopped the walk, and then Walked's four arrays


def walk(
    reader: Reader, tokens: Sequence[str], edits: int = 0, is_prefix: bool = False, any_accents: bool = True
) -> Walked:
    """The marks at a token's start, such as its field's, are matched exactly. A swap is one edit.

    With `any_accents`, tokens are to have none, and terms are read without theirs. A prefix takes no edits.
    """
    stream = TOKEN_END_BYTE.join([*map(str.encode, tokens), b""])
    snapshot, plain = reader.snapshot, _PLAIN if any_accents else _AS_THEY_ARE
    room = _PREFIX_ROOM if is_prefix else _USUAL_ROOM
    while True:
        scratch, path = (
            np.empty((_ROW + 18) * (len(stream) + 8), np.int64),
            np.empty(16 * len(stream) + 128, np.uint8),
        )
        found = np.empty(2 + 4 * room, np.int64)
        size, unknown = reader.run(
            _walk, snapshot.dictionary, snapshot.frequencies, np.frombuffer(stream, np.uint8), plain, edits,
            is_prefix, scratch, path, found,
        )  # fmt: skip
        if unknown:
            _learn(unknown)
        elif size > room:
            room = size
        else:
            return Walked(*found[2:].reshape(4, room)[:, :size])


def _learn(code: int) -> None:
    """Fill in the block of `_PLAIN` that has a character."""
    for other in range(code & -_ASCII_END, (code | _ASCII_END - 1) + 1):
        typed = plain if len(plain := unaccented(chr(other))) <= 3 else chr(other)
        _PLAIN[other] = sum(ord(letter) << _CODE_BITS * place for place, letter in enumerate(typed))


@kernel
def _walk(
    pages: Pages, dictionary: Dictionary, frequencies: Frequencies, stream: U8, plain: I64, most: int,
    is_prefix: bool, scratch: I64, path: U8, found: I64,
) -> tuple[int, int]:  # fmt: skip
    found[0] = found[1] = start = token = 0
    room = len(stream) + 8
    while start < len(stream):
        end, at, size = token_end(stream, start), start + 2 * int(stream[start] == FIELD_MARK), 0
        while stream[at] < _SPACE:
            at += 1
        marks = copy_bytes(stream, start, at, path, 0)
        while at < end:
            scratch[size], at = read_character(stream, at)
            size += 1
        rows, depths = scratch[2 * room : (2 + _ROW) * room], scratch[(2 + _ROW) * room :]
        walk = _Walk(
            pages,
            frequencies,
            plain,
            most,
            is_prefix,
            scratch[:size],
            scratch[room:],
            rows,
            path,
            depths,
            found,
        )
        for cell in range(_ROW):
            rows[cell] = cell - _DIAGONAL if 0 <= cell - _DIAGONAL <= min(most, size) else _FAR
        for first in range(0, len(dictionary.runs) if size else 0, WIDTH):
            run = dictionary.runs[first : first + WIDTH]
            # A walk with edits touches most pages, which are quicker to load together.
            whole = fetch(pages, start_of(run, TEXT), run[IDS + 1] - start_of(run, TEXT)) if most else -1
            if not most or whole >= 0:
                _walk_run(walk, run, whole, token, marks)
        start, token = end + 1, token + 1
    return found[0], found[1]


@subroutine
def _walk_run(walk: _Walk, run: I64, whole: int, token: int, marks: int) -> None:
    pages, path, depths, size = walk.pages, walk.path, walk.depths, len(walk.word)
    known, depths[marks] = marks, 0
    place = _seek(pages, run, whole, 0, path, _append(path, marks, _next_character(walk, 0, _SPACE)))
    while 0 <= place < run_size(run):
        at, end = _term(pages, run, whole, place)
        same = 0
        while at >= 0 and same < min(known, end - at) and pages.u8[at + same & INDEX] == path[same]:
            same += 1
        if same < marks or at < 0:
            return
        while same > marks and same < known and path[same] & 0xC0 == 0x80:
            same -= 1
        known, depth, code, is_alive = same, depths[same], 0, True
        while is_alive and at + known < end and not (walk.is_prefix and depth >= size):
            code, after = read_character(pages.u8, at + known)
            typed = walk.plain[code] if code < len(walk.plain) else code
            if typed == _UNKNOWN:
                walk.found[1] = code
                return
            is_alive = code > _SPACE and known + 8 < len(path)
            while typed and is_alive and not (walk.is_prefix and depth >= size):
                is_alive = _add_row(walk, depth, typed & (1 << _CODE_BITS) - 1)
                depth, typed = depth + 1, typed >> _CODE_BITS
            if is_alive:
                known = copy_bytes(pages.u8, at + known, after, path, known)
                depths[known] = depth
        if not is_alive or (walk.is_prefix and depth >= size):
            code = _NO_CHARACTER if is_alive else _next_character(walk, depths[known], code)
            first, place = place, _seek(pages, run, whole, place + 1, path, _append(path, known, code))
            if is_alive:
                _keep(walk, run, token, first, place, 0)
        else:
            if abs(size - depth) <= walk.most:
                edits = walk.rows[depth * _ROW + _DIAGONAL + size - depth]
                if edits <= walk.most:
                    _keep(walk, run, token, place, place + 1, edits)
            place += 1


@inlined
def _add_row(walk: _Walk, depth: int, code: int) -> bool:
    """Go one character deeper. False if no term that goes on from here can match."""
    word, rows, above, least = walk.word, walk.rows, depth * _ROW & INDEX, _FAR
    walk.read[depth] = code
    for cell in range(_ROW):
        rows[above + _ROW + cell] = _FAR
    for cell in range(_DIAGONAL - walk.most, _DIAGONAL + walk.most + 1):
        taken, at = depth + 1 + cell - _DIAGONAL, above + cell & INDEX
        if 0 <= taken <= len(word):
            edits = rows[at + 1] + 1
            if taken:
                edits = min(edits, rows[at] + int(word[taken - 1] != code), rows[at + _ROW - 1] + 1)
            if depth and taken > 1 and word[taken - 2] == code and word[taken - 1] == walk.read[depth - 1]:
                edits = min(edits, rows[at - _ROW] + 1)
            rows[at + _ROW], least = edits, min(least, edits)
    return least <= walk.most


@inlined
def _next_character(walk: _Walk, depth: int, code: int) -> int:
    """The first after one that failed that may do better: one of the word's, or one with an accent."""
    if code <= _SPACE and walk.most:
        return _SPACE + 1
    best = max(code + 1, _ASCII_END)
    best = best if best < len(walk.plain) else _NO_CHARACTER
    for other in walk.word[max(0, depth - walk.most) : depth + walk.most + 1]:
        best = other if code < other < best else best
    return best


@inlined
def _append(path: U8, size: int, code: int) -> int:
    """Write a character as UTF-8, or a byte that follows all of them. Gives the new size."""
    if code < _ASCII_END or code == _NO_CHARACTER:
        path[size] = min(code, TOKEN_END)
        return size + 1
    more = 1 + int(code >= 0x800) + int(code >= 0x10000)
    path[size] = (0xF80 >> more | code >> 6 * more) & 0xFF
    for i in range(more):
        path[size + 1 + i] = 0x80 | code >> 6 * (more - 1 - i) & 0x3F
    return size + 1 + more


@inlined
def _term(pages: Pages, run: I64, whole: int, place: int) -> tuple[int, int]:
    """As `fetch_term`. `whole` is where the run's text and bounds lie in one piece, or -1."""
    if whole < 0:
        return fetch_term(pages, run, place)
    at, size = (whole + start_of(run, BOUNDS) - start_of(run, TEXT) >> 2) + place & INDEX, size_of(run, TEXT)
    return whole + min(int(pages.u32[at]) & INDEX, size), whole + min(
        int(pages.u32[at + 1]) & INDEX, size
    ) - 1


@inlined
def _seek(pages: Pages, run: I64, whole: int, low: int, key: U8, size: int) -> int:
    """The first place from `low` on whose term is not before `key[:size]`, or -1. It is likely to be near."""
    high = run_size(run)
    step = 1 if low else high
    while low < high:
        middle = min(low + step - 1, low + high >> 1)
        at, end = _term(pages, run, whole, middle)
        if at < 0:
            return -1
        if compare(pages.u8, at, end, key, 0, size) < 0:
            low, step = middle + 1, min(4 * step, high)
        else:
            high = middle
    return low


@subroutine
def _keep(walk: _Walk, run: I64, token: int, first: int, end: int, edits: int) -> None:
    pages, found = walk.pages, walk.found
    at = fetch(pages, start_of(run, IDS) + 4 * first, 4 * (end - first)) if end > first else -1
    ids, room = pages.u32[at >> 2 : (at >> 2) + (end - first) * int(at >= 0)], (len(found) - 2) // 4
    for i in range(len(ids)):
        prefetch_df(pages, walk.frequencies, int(ids[min(i + _AHEAD, len(ids) - 1)]))
        df, out = df_of(pages, walk.frequencies, int(ids[i])), 2 + found[0]
        if df and not pages.misses[MISSED]:
            found[0] += 1
            if found[0] <= room:
                found[out], found[out + room] = token, ids[i]
                found[out + 2 * room], found[out + 3 * room] = edits, abs(df)
