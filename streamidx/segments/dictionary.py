"""The term dictionary: sorted runs of terms, each with the id that it has throughout the file.

A commit's new terms make a run, and runs of like size are merged. No term is in two runs.
"""

from typing import NamedTuple

import numpy as np

from streamidx.analysis.counts import TEXT_END, TOKEN_END, Terms
from streamidx.arrays import I64, U8, U32
from streamidx.kernels import INDEX, inlined, kernel
from streamidx.segments import strings
from streamidx.segments.cache import Pages, fetch, fetch_piece, fetch_u32
from streamidx.segments.layout import size_of, start_of

# What `look_up` gives besides ids.
ABSENT, END_OF_TEXT, PENDING = -1, -2, -3
_MASK = (1 << 62) - 1
# A token in a block is its place in the stream, its hash, its start and end, and two numbers read ahead.
_TOKEN = 6
BLOCK = 64 * _TOKEN


class Run(NamedTuple):
    """Terms in sorted order. The last two are hash tables, with linear probing, of a term's place + 1.

    The bits of a slot above that hold more bits of the hash, so that a wrong term is seldom read.
    """

    text: U8  # each term's UTF-8, followed by TOKEN_END
    bounds: U32
    ids: U32
    by_text: U32
    by_id: U32

    @property
    def terms(self) -> Terms:
        return strings.split(self.text, self.bounds)


TYPES = (np.uint8, np.uint32, np.uint32, np.uint32, np.uint32)
TEXT, BOUNDS, IDS, BY_TEXT, BY_ID = range(5)
WIDTH = len(TYPES) + 1


class Dictionary(NamedTuple):
    runs: I64  # their layouts, the oldest first
    seed: int  # random for each index, so that nobody can prepare terms that collide


def merge(runs: list[Run], terms: Terms, ids: U32, seed: int) -> Run:
    """One run of those runs' terms and of some more."""
    terms, ids = joined([*((run.terms, run.ids) for run in runs), (terms, ids)])
    order, slots = strings.sorted_order(terms), np.zeros((2, 4 * terms.size // 3 + 2), np.uint32)
    run = Run(*strings.joined(terms.take(order), TOKEN_END), ids[order], slots[0], slots[1])
    _hash_run(run, seed)
    return run


def joined(lists: list[tuple[Terms, U32]]) -> tuple[Terms, U32]:
    if len(lists) == 1:
        return lists[0]
    parts, starts, ends, before = [terms for terms, _ in lists], [], [], 0
    for part in parts:
        starts.append(part.starts + before)
        ends.append(part.ends + before)
        before += len(part.data)
    everything = Terms(np.concatenate([part.data for part in parts]), *map(np.concatenate, (starts, ends)))
    return everything, np.concatenate([ids for _, ids in lists])


@inlined
def run_size(run: I64) -> int:
    return size_of(run, IDS) >> 2


@inlined
def _mixed(value: int) -> int:
    value = (value ^ value >> 31) * 0x1E3779B97F4A7C15 & _MASK
    return value ^ value >> 29


@inlined
def _hash_text(seed: int, data: U8, at: int) -> tuple[int, int]:
    """The hash of the token that starts at `at`, and its end."""
    value = seed
    while data[at & INDEX] < TEXT_END:
        value = (value ^ value >> 40 ^ int(data[at & INDEX])) * 0x100000001B3 & _MASK
        at += 1
    return _mixed(value), at


@inlined
def _place_mask(terms: int) -> int:
    mask = terms | terms >> 1
    mask |= mask >> 2
    mask |= mask >> 4
    mask |= mask >> 8
    return mask | mask >> 16


@inlined
def _home(hashed: int, slots: int) -> int:
    return (hashed >> 32) * slots >> 30


@inlined
def _insert(slots: U32, hashed: int, mask: int, place: int) -> None:
    slot = _home(hashed, len(slots))
    while slots[slot & INDEX]:
        slot = slot + 1 if slot + 1 < len(slots) else 0
    slots[slot & INDEX] = hashed & 0xFFFFFFFF & ~mask | place + 1


@kernel
def _hash_run(run: Run, seed: int) -> None:
    mask = _place_mask(len(run.ids))
    for place in range(len(run.ids)):
        _insert(run.by_text, _hash_text(seed, run.text, int(run.bounds[place]))[0], mask, place)
        _insert(run.by_id, _mixed(seed ^ int(run.ids[place])), mask, place)


@inlined
def _probe(pages: Pages, run: I64, table: int, hashed: int, probes: int) -> tuple[int, int]:
    """The next place whose slot suits the hash, or ABSENT or PENDING; and the slots read so far."""
    slots, mask = size_of(run, table) >> 2, _place_mask(run_size(run))
    home = _home(hashed, slots)
    while probes < slots:
        slot = home + probes
        entry = fetch_u32(pages, start_of(run, table), slot if slot < slots else slot - slots)
        probes += 1
        if entry <= 0:
            return PENDING if entry else ABSENT, probes
        if not (entry ^ hashed) & 0xFFFFFFFF & ~mask:
            return (entry & mask) - 1, probes
    return ABSENT, probes


@inlined
def fetch_term(pages: Pages, run: I64, place: int) -> tuple[int, int]:
    """Where a term's bytes start and end in `pages.u8`. The start is -1 on a miss."""
    at, size = fetch_piece(pages, start_of(run, BOUNDS), start_of(run, TEXT), place)
    return at, at + size - 1


@inlined
def _find(pages: Pages, run: I64, hashed: int, data: U8, start: int, end: int) -> int:
    place, probes = _probe(pages, run, BY_TEXT, hashed, 0)
    while place >= 0:
        at, term_end = fetch_term(pages, run, place)
        term = fetch_u32(pages, start_of(run, IDS), place)
        if at < 0 or term < 0:
            return PENDING
        if not strings.compare(pages.u8, at, term_end, data, start, end):
            return term
        place, probes = _probe(pages, run, BY_TEXT, hashed, probes)
    return place


@kernel
def look_up(pages: Pages, dictionary: Dictionary, stream: U8, ids: I64, block: I64) -> int:
    """For each token and each end of a text in a stream, replace PENDING in `ids`. Counts those settled.

    `block` is room for the tokens that are looked up together, so that their cache misses overlap.
    """
    start = item = settled = 0
    while start < len(stream):
        first, size = item, 0
        while start < len(stream) and size < len(block):
            hashed, end = _hash_text(dictionary.seed, stream, start)
            if ids[item] == PENDING:
                ids[item] = END_OF_TEXT if stream[end] == TEXT_END else ABSENT
                block[size], block[size + 1], block[size + 2], block[size + 3] = item, hashed, start, end
                size += _TOKEN * (ids[item] == ABSENT)
            start, item = end + 1, item + 1
        for run in range(0, len(dictionary.runs), WIDTH):
            size = _look_up_in(pages, dictionary.runs[run : run + WIDTH], stream, ids, block[:size])
        for done in range(first, item):
            settled += ids[done] != PENDING
    return settled


@inlined
def _look_up_in(pages: Pages, run: I64, stream: U8, ids: I64, block: I64) -> int:
    """Leave in the block the tokens that a run lacks, and give its size. The first loops only read ahead."""
    slots, mask, kept = size_of(run, BY_TEXT) >> 2, _place_mask(run_size(run)), 0
    for i in range(0, len(block), _TOKEN):
        block[i + 4] = fetch_u32(pages, start_of(run, BY_TEXT), _home(block[i + 1], slots))
    for i in range(0, len(block), _TOKEN):
        entry, block[i + 4] = block[i + 4], -1
        if entry > 0 and not (entry ^ block[i + 1]) & 0xFFFFFFFF & ~mask:
            block[i + 4] = fetch_u32(pages, start_of(run, IDS), (entry & mask) - 1)
            block[i + 5] = fetch_u32(pages, start_of(run, BOUNDS), (entry & mask) - 1)
    for i in range(0, len(block), _TOKEN):
        if block[i + 4] >= 0 and block[i + 5] >= 0:
            block[i + 4] = pages.u8[max(fetch(pages, start_of(run, TEXT) + block[i + 5], 1), 0)]
    for i in range(0, len(block), _TOKEN):
        found = ids[block[i]] = _find(pages, run, block[i + 1], stream, block[i + 2], block[i + 3])
        for part in range(4):
            block[kept + part] = block[i + part]
        kept += _TOKEN * (found == ABSENT)
    return kept


@inlined
def _place_of(pages: Pages, run: I64, hashed: int, term: int) -> int:
    place, probes = _probe(pages, run, BY_ID, hashed, 0)
    while place >= 0:
        found = fetch_u32(pages, start_of(run, IDS), place)
        if found < 0 or found == term:
            return PENDING if found < 0 else place
        place, probes = _probe(pages, run, BY_ID, hashed, probes)
    return place


@kernel
def find_spellings(pages: Pages, dictionary: Dictionary, ids: I64, starts: I64, ends: I64) -> int:
    """Where in `pages.u8` the terms with these ids are spelt. Counts those that are in no run."""
    unknown = 0
    for i in range(len(ids)):
        hashed, place = _mixed(dictionary.seed ^ ids[i]), ABSENT
        for at in range(0, len(dictionary.runs), WIDTH):
            run = dictionary.runs[at : at + WIDTH]
            place = _place_of(pages, run, hashed, ids[i])
            if place >= 0:
                starts[i], ends[i] = fetch_term(pages, run, place)
            if place != ABSENT:
                break
        unknown += place == ABSENT
    return unknown
