"""The page cache that all of a handle's reads share: how large it is, and what it loads ahead."""

import sqlite3
import threading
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
_AHEAD_PAGES = (64, 1024)


class SharedCache:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self._current: tuple[int, PageCache] | None = None
        self._slow_reads = 0
        self._loading_ahead = threading.Lock()
        self._ahead: tuple[PageCache, range, int, int] | None = None  # the pages, their place, those done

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
            self._ahead = None
        return current[1]

    def catch_up(self, connection: sqlite3.Connection, previous: Snapshot, snapshot: Snapshot) -> None:
        """Load in one query what another handle has committed, if that is little."""
        first, end = previous.manifest.next_page, snapshot.manifest.next_page
        if 0 < end - first <= _MOST_CAUGHT_UP:
            self.of(snapshot).keep(pages.read_all(connection, first, end))

    def clear(self) -> None:
        self._current = self._ahead = None

    def load_ahead(self, connection: sqlite3.Connection, snapshot: Snapshot, loaded: int) -> None:
        """After a read that loaded some pages, go on for about as long, if the whole index can fit."""
        self._slow_reads += 1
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
        """Each array is loaded in one piece, over as many reads as that takes."""
        owner, absent = snapshot.memo.get("absent", (None, []))
        if owner is None or owner() is not cache:
            # Last first. What was begun under an earlier snapshot is finished before all else.
            begun, absent = self._ahead and self._ahead[1], snapshot.extents()[::-1]
            absent.sort(key=lambda extent: pages.spanned(*extent) == begun)
            snapshot.remember("absent", (ref(cache), absent))
        while absent and count > 0:
            span = pages.spanned(*absent[-1])
            ahead = self._ahead
            if ahead is None or ahead[:2] != (cache, span):
                is_wanted = (
                    cache.view(*absent[-1]) is None and len(span) * PAGE < cache.free - cache.capacity // 8
                )
                place = cache.reserve(len(span), len(span) * PAGE) if is_wanted else None
                if place is None:
                    absent.pop()
                    continue
                ahead = cache, span, place, 0
            _, _, place, done = ahead
            some, end = span[done : done + count], place + done * PAGE
            for data in pages.read(connection, some):
                end = cache.fill(end, data)
            count -= len(some)
            if some.stop < span.stop:
                self._ahead = cache, span, place, done + len(some)
            else:
                # Cleared first, so that an interrupt leaves no array begun that has nothing left to load.
                self._ahead = None
                cache.publish((span.start, place, end - place))
                absent.pop()
