"""Each term's df and anchor, by id: arrays as of the last *fold*, and a log of the changes since.

A token that is no term of a text, such as a stop word or a word of a field, has its df negated. An anchor is
a lower bound on the term's weight; see norms.py.
"""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import I32, I64, U16
from streamidx.kernels import INDEX, inlined, kernel
from streamidx.kernels.primitives import prefetch
from streamidx.segments.cache import Pages, fetch
from streamidx.segments.layout import size_of, start_of

# The arrays of a fold. FREE has the ids that no term has, of which commits take the last.
DF, ANCHORS, FREE = range(3)
TYPES = (np.int32, np.uint16, np.uint32)
# A change is three int32: an id, and its new df and anchor.
CHANGE = 3
# What `df_of` gives on a miss.
UNKNOWN = -(1 << 31)
# The table that each commit copies holds no more changes than this.
_MOST_RECENT = 2048


class Changes(NamedTuple):
    """A hash table of changes, with linear probing. An empty one has one slot."""

    slots: I64  # id + 1 << 32 | df as 32 bits, or 0
    anchors: U16
    size: int


_NO_CHANGES = Changes(np.zeros(1, np.int64), np.zeros(1, np.uint16), 0)


class Frequencies(NamedTuple):
    """Never changed once made, so snapshots share the larger table."""

    folded: I64  # a layout
    older: Changes = _NO_CHANGES
    recent: Changes = _NO_CHANGES

    def after(self, log: I32) -> "Frequencies":
        """These, with more of the log applied."""
        if self.recent.size + len(log) // CHANGE <= _MOST_RECENT:
            return Frequencies(self.folded, self.older, _changed(self.recent, _NO_CHANGES, log))
        return Frequencies(self.folded, _changed(self.older, self.recent, log))

    def apply_to(self, df: I32, anchors: U16) -> None:
        """Bring copies of the fold's arrays up to date."""
        _apply(self.older, df, anchors)
        _apply(self.recent, df, anchors)


def _changed(table: Changes, newer: Changes, log: I32) -> Changes:
    most = table.size + newer.size + len(log) // CHANGE
    if 3 * most <= 2 * len(table.slots):
        result, table = Changes(table.slots.copy(), table.anchors.copy(), table.size), _NO_CHANGES
    else:
        slots = 1 << (3 * most // 2).bit_length()
        result = Changes(np.zeros(slots, np.int64), np.zeros(slots, np.uint16), 0)
    return Changes(result.slots, result.anchors, _put_all(result, table, newer, log))


@inlined
def _home(table: Changes, term: int) -> int:
    return term * 0x9E3779B1 >> 11 & len(table.slots) - 1 & INDEX


@inlined
def _slot(table: Changes, term: int) -> int:
    mask, slot = len(table.slots) - 1, _home(table, term)
    while table.slots[slot] and table.slots[slot] >> 32 != term + 1:
        slot = slot + 1 & mask & INDEX
    return slot


@inlined
def _df_in(entry: int) -> int:
    return (entry & 0xFFFFFFFF ^ 1 << 31) - (1 << 31)


@inlined
def _put(table: Changes, entry: int, anchor: int) -> int:
    slot = _slot(table, (entry >> 32) - 1)
    is_new = int(table.slots[slot] == 0)
    table.slots[slot], table.anchors[slot] = entry, anchor
    return is_new


@kernel
def _put_all(table: Changes, older: Changes, newer: Changes, log: I32) -> int:
    size = table.size
    for source in (older, newer):
        for slot in range(len(source.slots)):
            if source.slots[slot]:
                size += _put(table, source.slots[slot], source.anchors[slot])
    for at in range(0, len(log) - CHANGE + 1, CHANGE):
        entry = (log[at] & 0x3FFFFFFF) + 1 << 32 | log[at + 1] & 0xFFFFFFFF
        size += _put(table, entry, log[at + 2] & 0xFFFF)
    return size


@kernel
def add(df: I32, by: I32) -> tuple[int, int]:
    """Gives how many more are then above 0, and other than 0."""
    positive = used = 0
    for i in range(len(df)):
        old, df[i] = df[i], df[i] + by[i]
        positive += int(df[i] > 0) - int(old > 0)
        used += int(df[i] != 0) - int(old != 0)
    return positive, used


@kernel
def _apply(table: Changes, df: I32, anchors: U16) -> None:
    for slot in range(len(table.slots)):
        term = (table.slots[slot] >> 32) - 1
        if 0 <= term < len(df):
            df[term], anchors[term] = _df_in(table.slots[slot]), table.anchors[slot]


@inlined
def df_of(pages: Pages, frequencies: Frequencies, term: int) -> int:
    folded, older, recent = frequencies
    entry = recent.slots[_slot(recent, term)] if recent.size else 0
    if older.size and not entry:
        entry = older.slots[_slot(older, term)]
    if entry:
        return _df_in(entry)
    if term < 0 or 4 * term >= size_of(folded, DF):
        return 0
    at = fetch(pages, start_of(folded, DF) + 4 * term, 4)
    return int(pages.i32[at >> 2 & INDEX]) if at >= 0 else UNKNOWN


@inlined
def prefetch_df(pages: Pages, frequencies: Frequencies, term: int) -> None:
    folded, older, _ = frequencies
    prefetch(older.slots, _home(older, term))
    if 4 * term < size_of(folded, DF):
        prefetch(pages.u8, fetch(pages, start_of(folded, DF) + 4 * term, 4))


@inlined
def _anchor_of(pages: Pages, frequencies: Frequencies, term: int) -> int:
    folded, older, recent = frequencies
    for table in (recent, older):
        slot = _slot(table, term)
        if table.slots[slot]:
            return int(table.anchors[slot])
    if 2 * term >= size_of(folded, ANCHORS):
        return 0
    at = fetch(pages, start_of(folded, ANCHORS) + 2 * term, 2)
    return int(pages.u16[at >> 1 & INDEX]) if at >= 0 else 0


@kernel
def look_up(pages: Pages, frequencies: Frequencies, terms: I64, df: I32, anchors: U16) -> int:
    """A negative id has a df of 0. `anchors` may be empty."""
    for i in range(len(terms)):
        df[i] = df_of(pages, frequencies, terms[i]) if terms[i] >= 0 else 0
    for i in range(len(anchors)):
        anchors[i] = _anchor_of(pages, frequencies, terms[i])
    return 0
