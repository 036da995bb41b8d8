"""The page cache that all of a handle's reads share: how large it is, and what it loads ahead."""

import sqlite3
import threading
from collections.abc import Iterable
from weakref import ref

from streamidx.segments.cache import PageCache
from streamidx.segments.snapshot import Snapshot
from streamidx.store import pages
from streamidx.store.pages import PAGE

DEFAULT_MB = 512
# Pages that merges have replaced stay until the cache is full, so it is no larger than the index needs.
_SMALLEST = 16 << 20
_ROOM_PER_BYTE = 3
# A handle is busy, and loads ahead, once this many of its reads have had to load pages.
_BUSY = 4
_MOST_CAUGHT_UP = 128  # pages
_AHEAD_PAGES = (128, 256)
# Scattered loads make the system provide all of a room's memory at once, which takes time.
_SET_ASIDE_AT_ONCE = 16 << 20


class SharedCache:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._current: tuple[int, PageCache] | None = None
        self._slow_reads = 0
        self.is_loading_ahead = False
        self._loading_ahead = threading.Lock()

    def of(self, snapshot: Snapshot) -> PageCache:
        """A rebuilt index numbers its pages anew."""
        current = self._current
        if current is None or current[0] != snapshot.state.rebuilt:
            return self.renew(None, snapshot)
        return current[1]

    def renew(self, full: PageCache | None, snapshot: Snapshot) -> PageCache:
        """A cache to use in place of a full one."""
        current = self._current
        if current is None or current[1] is full or current[0] != snapshot.state.rebuilt:
            capacity = min(self.most_bytes, max(_SMALLEST, _ROOM_PER_BYTE * snapshot.size))
            current = self._current = snapshot.state.rebuilt, PageCache(capacity)
        return current[1]

    def keep(self, snapshot: Snapshot, files: Iterable[tuple[int, bytes]]) -> None:
        """Take in a commit's arrays. A cache that is mostly of replaced pages passes on the others."""
        cache = self.of(snapshot)
        if cache.free < cache.capacity // 8 and _ROOM_PER_BYTE * snapshot.size <= self.most_bytes:
            views = [(start // PAGE, cache.view(start, end + 7 & -8)) for start, end in snapshot.extents()]
            cache = self.renew(cache, snapshot)
            cache.keep((first, view.data) for first, view in views if view is not None)
        cache.keep(files)

    def catch_up(self, connection: sqlite3.Connection, previous: Snapshot, snapshot: Snapshot) -> None:
        """Load in one query what another handle has committed, if that is little."""
        first, end = previous.manifest.next_page, snapshot.manifest.next_page
        if 0 < end - first <= _MOST_CAUGHT_UP:
            self.keep(snapshot, pages.read_all(connection, first, end))

    def clear(self) -> None:
        self._current = None

    def load_ahead(self, connection: sqlite3.Connection, snapshot: Snapshot, loaded: int) -> None:
        """After a read that loaded some pages, load more; and so after each read, if the whole index fits."""
        self._slow_reads, self.is_loading_ahead = self._slow_reads + 1, False
        if self._slow_reads < _BUSY or 4 * snapshot.size > 3 * self.most_bytes:
            return
        # An interrupt may leave this taken, which only ends the loading ahead.
        if not self._loading_ahead.acquire(blocking=False):
            return
        try:
            cache = self.of(snapshot)
            if cache.capacity < min(self.most_bytes, 3 * snapshot.size // 2):
                cache = self.renew(cache, snapshot)
            self._load_some(
                connection, snapshot, cache, min(max(2 * loaded, _AHEAD_PAGES[0]), _AHEAD_PAGES[1])
            )
        finally:
            self._loading_ahead.release()

    def _load_some(
        self, connection: sqlite3.Connection, snapshot: Snapshot, cache: PageCache, count: int
    ) -> None:
        owner, absent, rooms = snapshot.memo.get("absent", (None, [], []))
        if owner is None or owner() is not cache:
            absent = [pages.spanned(*extent) for extent in snapshot.extents() if cache.view(*extent) is None]
            snapshot.remember("absent", (ref(cache), absent, rooms := []))
        # An eighth stays free for what is written next.
        least_free, enough = cache.capacity // 8, cache.free - _SET_ASIDE_AT_ONCE
        while absent and cache.free > enough:
            span = absent.pop(0)
            if len(span) * PAGE < cache.free - least_free and (room := cache.set_aside(span)):
                rooms.append(room)
        while rooms and count > 0:
            room = rooms[0]
            if (start := room.is_loaded.find(0)) < 0:
                rooms.pop(0)
                continue
            span = range(room.first + start, room.first + min(start + count, len(room.is_loaded)))
            cache.load(connection, [span])
            count -= len(span)
        self.is_loading_ahead = bool(absent or rooms)
