"""The page cache. A kernel asks it for bytes with `fetch`, which notes what is missing; Python loads that.

Pages are only ever added, so kernels read without a lock. A full cache is replaced by an empty one, and
lives on for as long as some read still uses it.
"""

import sqlite3
import threading
from bisect import bisect, insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, starmap
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from streamidx.arrays import I32, I64, U8, U16, U32
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.store import pages as stored
from streamidx.store.pages import PAGE

# `misses` begins with the number of misses, of those that are noted, and of their pages. A note is a first
# page and the one after its last. The rest is a hash table that keeps most repeats from being noted.
MISSED, NOTED, NOTED_PAGES, FIRST_NOTE = range(4)
MOST_NOTES = 2048
_REPEATS = FIRST_NOTE + 2 * MOST_NOTES
# Kernels read a little past what they fetch, and a malformed list may name any of 65,536 documents.
_OVERRUN = 1 << 18
_WORD = 8
# A place has 31 bits, which makes 16 GB.
_MOST_WORDS = (1 << 31) - 1
_first = attrgetter("first")


class Pages(NamedTuple):
    """One cache as one thread's kernels see it. The four arrays of items are views of the same bytes."""

    slots: I64  # a hash table of pairs: a page's number, then its place << 32 | the length readable from it
    u8: U8
    u16: U16
    u32: U32
    i32: I32
    misses: I64


@inlined
def _slot(slots: I64, page: int) -> int:
    mask = len(slots) - 1
    slot = 2 * page & mask & INDEX
    while slots[slot] != page and slots[slot]:
        # Pages come in long runs of numbers, which a step of one would have to walk.
        slot = slot + ((page & 0xFFFF) * 162012 | 2) & mask & INDEX
    return slot


@inlined
def fetch(pages: Pages, address: int, size: int) -> int:
    """Where in `pages.u8` the `size` bytes at an address lie, or -1 if they must be loaded first.

    The place is as well aligned as the address, up to 8 bytes: shift it to index a wider view.
    """
    page = (address & INDEX) // PAGE
    within = address - page * PAGE
    slot = _slot(pages.slots, page)
    # A free slot may be taken for another page at any moment, so its key is read before its entry.
    entry = pages.slots[slot + 1] if pages.slots[slot] == page else 0
    if (size >= 0) & (within >= 0) & (within + size <= (entry & 0xFFFFFFFF) * _WORD):
        return (entry >> 32) * _WORD + within
    return _miss(pages.misses, address, size) if size else 0


@subroutine
def _miss(misses: I64, address: int, size: int) -> int:
    first = address // PAGE
    end = (address + size - 1) // PAGE + 1 if size > 0 else -1
    key, slot, at = (
        first + (end - first << 44),
        _REPEATS + (first & MOST_NOTES - 1),
        FIRST_NOTE + 2 * misses[NOTED],
    )
    misses[MISSED] += 1
    if at < _REPEATS < len(misses) and (misses[slot] != key or at == FIRST_NOTE):
        misses[at], misses[at + 1], misses[slot] = first, end, key
        misses[NOTED] += 1
        misses[NOTED_PAGES] += end - first
    return -1


@inlined
def fetch_u32(pages: Pages, start: int, item: int) -> int:
    """An item of the uint32 array that begins at the address `start`, or -1."""
    at = fetch(pages, start + 4 * item, 4)
    return int(pages.u32[at >> 2 & INDEX]) if at >= 0 else -1


@inlined
def fetch_piece(pages: Pages, bounds: int, data: int, item: int) -> tuple[int, int]:
    """The place and size of `data[bounds[item]:bounds[item + 1]]`, given the two arrays' addresses."""
    at = fetch(pages, bounds + 4 * item, 8)
    if at < 0:
        return -1, 0
    start = int(pages.u32[at >> 2 & INDEX]) & INDEX
    size = int(pages.u32[(at >> 2 & INDEX) + 1]) - start
    return fetch(pages, data + start, size), size


@inlined
def can_look_ahead(pages: Pages) -> bool:
    """Whether a kernel that has to stop should go on asking for what it will need next."""
    return pages.misses[NOTED] < MOST_NOTES and 16 * PAGE * pages.misses[NOTED_PAGES] < len(pages.u8)


def no_misses() -> I64:
    return np.zeros(_REPEATS + MOST_NOTES, np.int64)


def take_misses(misses: I64) -> list[tuple[int, int]]:
    """The noted runs of pages, sorted. `misses` is left clear."""
    noted = misses[FIRST_NOTE : FIRST_NOTE + 2 * misses[NOTED]].tolist()
    misses[:FIRST_NOTE] = misses[_REPEATS:] = 0
    return sorted(zip(noted[::2], noted[1::2], strict=True))


@dataclass(slots=True)
class Room:
    """Where a run of pages lies in the cache, in one piece, and which of them are there yet."""

    first: int
    place: int
    size: int  # less once a short page has been read
    is_loaded: bytearray

    def gaps(self, span: range) -> Iterator[range]:
        """The runs of some pages that are not loaded."""
        end, stop = span.start - self.first, span.stop - self.first
        while (start := self.is_loaded.find(0, end, stop)) >= 0:
            end = stop if (found := self.is_loaded.find(1, start, stop)) < 0 else found
            yield range(self.first + start, self.first + end)

    def extent_around(self, span: range) -> tuple[int, int, int]:
        """What `publish` takes for some loaded pages and all those that join them."""
        start = self.is_loaded.rfind(0, 0, span.start - self.first) + 1
        end = self.is_loaded.find(0, span.stop - self.first)
        size = self.size if end < 0 else min(self.size, end * PAGE)
        return self.first + start, self.place + start * PAGE, size - start * PAGE


class PageCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity = min(capacity // _WORD, _MOST_WORDS) * _WORD
        self._bytes = np.empty(capacity + _OVERRUN, np.uint8)
        self._most_pages = max(2 * capacity // PAGE, 2 * MOST_NOTES)
        self._slots = np.zeros(4 << self._most_pages.bit_length(), np.int64)
        self._views = (
            self._bytes,
            self._bytes.view(np.uint16),
            self._bytes.view(np.uint32),
            self._bytes.view(np.int32),
        )
        self._used = self._pages = 0
        self._rooms: list[Room] = []  # those that are set aside, in order
        self._lock = threading.Lock()
        self._unnoted = self.pages(np.zeros(FIRST_NOTE, np.int64))

    def pages(self, misses: I64) -> Pages:
        return Pages(self._slots, *self._views, misses)

    @property
    def free(self) -> int:
        return self.capacity - self._used

    def view(self, start: int, end: int) -> U8 | None:
        """The bytes between two addresses, if they are here."""
        at = _place(self._unnoted, start, end - start)
        return self._bytes[at : at + end - start] if at >= 0 else None

    def reserve(self, pages: int, size: int) -> int | None:
        """The place of room for some pages of `size` bytes in all, or None if there is none."""
        with self._lock:
            place = self._used
            if place + size > self.capacity or self._pages + pages > self._most_pages:
                return None
            self._used, self._pages = place + size, self._pages + pages
        return place

    def fill(self, place: int, pieces: Iterable[bytes | memoryview]) -> int:
        """Copy bytes into reserved room, and give the place after them."""
        memory = self._bytes.data
        for data in pieces:
            start, place = place, place + len(data)
            memory[start:place] = data
        return place

    def publish(self, extents: Sequence[int]) -> None:
        """Let kernels find filled room. Each extent is three numbers: a page, its place, and a size."""
        with self._lock:
            _publish(self._slots, np.array(extents, np.int64))

    def keep(self, files: Iterable[tuple[int, bytes | memoryview]]) -> None:
        """Take in committed bytes, each from its first page on, as far as there is room."""
        extents: list[int] = []
        for first, data in files:
            place = self.reserve(len(data) // PAGE + 1, len(data))
            if place is not None:
                extents += first, place, self.fill(place, [data]) - place
        self.publish(extents)

    def set_aside(self, span: range) -> Room | None:
        """Room for whole arrays. Whatever is loaded of them from now on goes there, and so only once."""
        room = self._room_of(span)
        if room is None and (place := self.reserve(len(span), len(span) * PAGE)) is not None:
            room = Room(span.start, place, len(span) * PAGE, bytearray(len(span)))
            insort(self._rooms, room, key=_first)
        return room

    def load(self, connection: sqlite3.Connection, spans: Sequence[range]) -> bool:
        """Load sorted runs of pages, each to lie in one piece. False if they do not fit."""
        rooms = list(map(self._room_of, spans)) if self._rooms else [None] * len(spans)
        loose = [span for span, room in zip(spans, rooms, strict=True) if room is None]
        numbers = [*chain(*loose)]
        if (place := self.reserve(len(numbers), len(numbers) * PAGE)) is None:
            return False
        extents, rows = list[int](), stored.read(connection, numbers)
        for span in loose:
            extents += span.start, place, self.fill(place, islice(rows, len(span))) - place
            place += len(span) * PAGE
        housed = [(room, span) for span, room in zip(spans, rooms, strict=True) if room]
        gaps = [(room, gap) for room, span in housed for gap in room.gaps(span)]
        rows = stored.read(connection, [number for _, gap in gaps for number in gap])
        for room, gap in gaps:
            start, stop = gap.start - room.first, gap.stop - room.first
            size = self.fill(room.place + start * PAGE, islice(rows, len(gap))) - room.place
            room.size = min(room.size, size) if size < stop * PAGE else room.size
            room.is_loaded[start:stop] = b"\1" * len(gap)
        self.publish([*extents, *chain(*starmap(Room.extent_around, housed))])
        return True

    def _room_of(self, span: range) -> Room | None:
        room = self._rooms[bisect(self._rooms, span.start, key=_first) - 1] if self._rooms else None
        return (
            room
            if room and room.first <= span.start < span.stop <= room.first + len(room.is_loaded)
            else None
        )


@kernel
def _place(pages: Pages, address: int, size: int) -> int:
    return fetch(pages, address, size)


@kernel
def _publish(slots: I64, extents: I64) -> None:
    """A page that is here twice leads to the copy from which more can be read, so no fetch is undone."""
    for i in range(0, len(extents), 3):
        page, place, size = extents[i], extents[i + 1], extents[i + 2]
        while size > 0:
            slot = _slot(slots, page)
            if size // _WORD > slots[slot + 1] & 0xFFFFFFFF:
                slots[slot + 1] = place // _WORD << 32 | size // _WORD
                slots[slot] = page
            page, place, size = page + 1, place + PAGE, size - PAGE
