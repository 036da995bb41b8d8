"""A growing hash table from terms to dense ids, which kernels can search."""

import os
from typing import NamedTuple

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.arrays import I64, U8, Array, with_room
from streamidx.kernels import INDEX, inlined, kernel, subroutine

# A term of up to this many bytes has a key of its own, so finding it never reads the term's bytes.
_SHORT = 7
_LONG = 1 << 62
_MASK = _LONG - 1
_MAX_LOAD = 0.75
# Slots are fetched for this many terms at a time, so that their cache misses overlap.
BLOCK = 128
# Secret, so that nobody can prepare terms that collide. Odd, so that multiplying by it loses nothing.
_SEED = int.from_bytes(os.urandom(8)) & _MASK | 1


class Table(NamedTuple):
    """Open addressing with linear probing. Term i is `data[bounds[i]:bounds[i + 1]]`."""

    slots: I64  # pairs, a power of two of them: a key, then its id + 1, or 0 in a free slot
    bounds: I64
    data: U8
    seed: int  # An argument, since compiling would freeze a global.


class Vocabulary:
    """Terms numbered in order of appearance.

    One thread at a time may add terms. A `table` fetched earlier stays safe to search meanwhile.
    """

    def __init__(self, terms: int = 0, term_bytes: int = 0) -> None:
        """Starts with room for this many terms, of this many bytes in all."""
        self.size = 0
        self.table = _empty_table(terms, np.empty(term_bytes, np.uint8))

    def __len__(self) -> int:
        return self.size

    @property
    def terms(self) -> Terms:
        bounds = self.table.bounds
        return Terms(self.table.data, bounds[: self.size], bounds[1 : self.size + 1])

    def intern(self, terms: Terms) -> Array:
        """The terms' ids as uint32, adding those that are new."""
        self.reserve(terms.size, int((terms.ends - terms.starts).sum()))
        return self._look_up(terms, add=True).astype(np.uint32)

    def find(self, terms: Terms) -> Array:
        """The terms' ids as int64, with -1 for those that are absent."""
        return self._look_up(terms, add=False)

    def reserve(self, terms: int, term_bytes: int) -> None:
        """Make room for this many more terms, of this many bytes in all."""
        old = self.table
        data = with_room(old.data, int(old.bounds[self.size]) + term_bytes)
        if self.size + terms >= len(old.bounds):
            table = _empty_table(self.size + terms, data)._replace(seed=old.seed)
            table.bounds[: self.size + 1] = old.bounds[: self.size + 1]
            if self.size:
                _move_slots(old.slots, table.slots)
            self.table = table
        elif data is not old.data:
            # The old table must never name a term that lies beyond its own data.
            self.table = old._replace(slots=old.slots.copy(), data=data)

    def _look_up(self, terms: Terms, add: bool) -> Array:
        ids = np.empty(terms.size, np.int64)
        data = np.ascontiguousarray(terms.data, np.uint8)
        starts, ends = (
            np.ascontiguousarray(terms.starts, np.int64),
            np.ascontiguousarray(terms.ends, np.int64),
        )
        size = _look_up(self.table, self.size, data, starts, ends, add, ids)
        if add:
            self.size = size
        return ids


def _empty_table(terms: int, data: U8) -> Table:
    slots = max(16, 1 << int(terms / _MAX_LOAD).bit_length())
    return Table(np.zeros(2 * slots, np.int64), np.zeros(int(slots * _MAX_LOAD) + 1, np.int64), data, _SEED)


@inlined
def _mix(value: int, seed: int) -> int:
    """One-to-one on 62 bits."""
    value = value * seed & _MASK
    value = (value ^ value >> 31) * 0x1E3779B97F4A7C15 & _MASK
    return value ^ value >> 31


@inlined
def _packed(data: U8, start: int, size: int) -> int:
    """Up to seven bytes as one number, under a bit that tells how many they are."""
    top = 1 << 8 * size
    if start + 8 <= len(data):
        # Compiles to a single load, with no branch on the size.
        at = start & INDEX
        low = data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24
        high = data[at + 4] << 32 | data[at + 5] << 40 | data[at + 6] << 48 | data[at + 7] << 56
        return (low | high) & top - 1 | top
    for at in range(size):
        top |= data[start + at] << 8 * at
    return top


@inlined
def _key(seed: int, data: U8, start: int, end: int) -> int:
    key = 0
    while end - start > _SHORT:
        key = _mix(key ^ _packed(data, start, _SHORT), seed) | _LONG
        start += _SHORT
    return _mix(key ^ _packed(data, start, end - start), seed) | key & _LONG


@inlined
def _is_term(table: Table, term: int, data: U8, start: int, end: int) -> bool:
    at = table.bounds[term]
    if table.bounds[term + 1] - at != end - start:
        return False
    while start < end:
        size = min(end - start, _SHORT)
        if _packed(table.data, at, size) != _packed(data, start, size):
            return False
        at += size
        start += size
    return True


@inlined
def _slot(table: Table, key: int, data: U8, start: int, end: int) -> int:
    """Where in `table.slots` the term's id + 1 is, or would go."""
    slots = table.slots
    mask = len(slots) - 1 & INDEX
    slot = key & mask | 1
    while slots[slot]:
        if slots[slot - 1] == key and (key < _LONG or _is_term(table, slots[slot] - 1, data, start, end)):
            break
        slot = slot + 2 & mask
    return slot


@inlined
def _add(table: Table, slot: int, key: int, term: int, data: U8, start: int, end: int) -> None:
    """Give the next id, `term`, to a term whose slot is free."""
    slots, bounds, stored, _ = table
    at = bounds[term]
    for byte in data[start:end]:
        stored[at] = byte
        at += 1
    bounds[term + 1] = at
    slots[slot - 1] = key
    slots[slot] = term + 1


@inlined
def find_term(table: Table, data: U8, start: int, end: int) -> int:
    """The id of the term in `data[start:end]`, or -1."""
    key = _key(table.seed, data, start, end)
    term: int = table.slots[_slot(table, key, data, start, end)]
    # Another thread may have just given the free slot to another term.
    return term - 1 if term and _is_term(table, term - 1, data, start, end) else -1


@subroutine
def look_up_block(table: Table, size: int, data: U8, starts: I64, ends: I64, add: bool, ids: I64) -> int:
    """Fill `ids`, given room for as many new terms, and give the vocabulary's new size."""
    slots, seed = table.slots, table.seed
    mask = len(slots) - 1 & INDEX
    for i in range(len(ids)):
        ids[i] = _key(seed, data, starts[i], ends[i])
    # Reads that wait for nothing, so that their cache misses overlap.
    fetched = 0
    for key in ids:
        fetched |= slots[key & mask]
    if fetched < 0:
        return -1  # No slot is negative, but without this test the compiler would drop the reads.
    for i in range(len(ids)):
        key, start, end = ids[i], starts[i], ends[i]
        slot = _slot(table, key, data, start, end)
        if add and not slots[slot]:
            _add(table, slot, key, size, data, start, end)
            size += 1
        ids[i] = slots[slot] - 1
    return size


@kernel
def _look_up(table: Table, size: int, data: U8, starts: I64, ends: I64, add: bool, ids: I64) -> int:
    for a in range(0, len(ids), BLOCK):
        b = a + BLOCK
        size = look_up_block(table, size, data, starts[a:b], ends[a:b], add, ids[a:b])
    return size


@kernel
def _move_slots(old: I64, new: I64) -> None:
    mask = len(new) - 1
    for source in range(1, len(old), 2):
        if old[source]:
            slot = old[source - 1] & mask | 1
            while new[slot]:
                slot = slot + 2 & mask
            new[slot - 1] = old[source - 1]
            new[slot] = old[source]
