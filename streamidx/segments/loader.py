"""Running kernels over the page cache, and loading from one SQLite snapshot whatever they miss."""

import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Self, TypeVar

import numpy as np

from streamidx import deadlines
from streamidx.arrays import U8, U32, Array
from streamidx.errors import damaged
from streamidx.kernels import kernel
from streamidx.segments import dictionary, layout
from streamidx.segments.cache import MISSED, PageCache, Pages, fetch, no_misses, take_misses
from streamidx.segments.shared_cache import SharedCache
from streamidx.segments.snapshot import Snapshot
from streamidx.store.pages import PAGE
from streamidx.threads import map_on_threads

Borrowed = TypeVar("Borrowed")
Result = TypeVar("Result")

# A longer read of whole arrays passes the cache by, so that a pass over the index does not empty it.
_MOST_CACHED = 1 << 20
_UNSHARED = nullcontext()


class Workspace:
    """The memory that one thread's kernels work in. One that a failure may have left untidy is dropped."""

    def __init__(self) -> None:
        self.misses = no_misses()
        self.missed = self.misses.data
        self.block = np.empty(dictionary.BLOCK, np.int64)
        self.kept: dict[type, Any] = {}
        self._tally = np.zeros(1, np.uint32)

    def tally(self, ids: int) -> U32:
        """Zeros, one for each id and more, which their user must leave zero."""
        if len(self._tally) <= ids:
            self._tally = np.zeros(ids + ids // 4 + 1024, np.uint32)
        return self._tally


class _SpareWorkspaces(list[Workspace]):
    """For the threads that help a read."""


class Loader:
    """For one thread. Pages from `uncommitted` on may be rolled back, and stay out of the shared cache."""

    __slots__ = (
        *("_cache", "_connection_lock", "_is_private", "_shared", "borrowed", "connection"),
        *("loaded", "pages", "snapshot", "uncommitted", "workspace", "before_loading"),
    )

    def __init__(
        self, connection: sqlite3.Connection, snapshot: Snapshot, shared: SharedCache, workspace: Workspace
    ) -> None:
        self.connection, self.snapshot, self.workspace, self._shared = connection, snapshot, workspace, shared
        self._cache = shared.of(snapshot)
        self.pages = self._cache.pages(workspace.misses)
        self._is_private = False
        self.loaded = 0  # pages
        self.borrowed: dict[type, Any] = {}
        self.uncommitted = snapshot.manifest.next_page
        self.before_loading: Callable[[], None] | None = (
            None  # stores any uncommitted pages that are held back
        )
        self._connection_lock: Any = _UNSHARED

    def on_threads(self, job: Callable[[Self, int], Result], jobs: int, threads: int) -> list[Result]:
        """`job(reader, number)` for each number. Each thread has its own reader, and must use no SQL."""
        if min(jobs, threads) <= 1:
            return map_on_threads(lambda _, number: job(self, number), jobs, 1)
        spare, helpers = self.borrow(_SpareWorkspaces), min(jobs, threads) - 1
        spare += [Workspace() for _ in range(helpers - len(spare))]
        readers = [self, *map(self._beside, spare[:helpers])]
        results = map_on_threads(lambda worker, number: job(readers[worker], number), jobs, threads)
        self.loaded = sum(reader.loaded for reader in readers)
        return results

    def _beside(self, workspace: Workspace) -> Self:
        if self._connection_lock is _UNSHARED:
            self._connection_lock = threading.Lock()
        other = type(self)(self.connection, self.snapshot, self._shared, workspace)
        other._connection_lock, other.uncommitted = self._connection_lock, self.uncommitted
        return other

    def borrow(self, kind: type[Borrowed]) -> Borrowed:
        """An object that is this read's alone, and that a later one gets back if this one ends well."""
        if kind not in self.borrowed:
            try:
                self.borrowed[kind] = self.snapshot.lasting.setdefault(kind, []).pop()
            except IndexError:
                self.borrowed[kind] = kind()
        return self.borrowed[kind]

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function(pages, *arguments)` until it misses nothing.

        One that picks up where it stopped should return something that changes as it gets on.
        """
        result = function(self.pages, *arguments)
        missed = self.workspace.missed
        last: Any = None
        # A kernel that starts over each time may go round several results.
        out_of_room_at: set[Any] = set()
        while missed[MISSED]:
            wanted = take_misses(self.workspace.misses)
            deadlines.check()
            spans = self._spans(wanted)
            if (wanted, self._cache) == last:
                raise damaged(f"an array on page {spans[0].start} is cut short")
            while not self._load(spans):
                self._make_room(sum(map(len, spans)) * PAGE, is_stuck=result in out_of_room_at)
                out_of_room_at.add(result)
            last, result = (wanted, self._cache), function(self.pages, *arguments)
        return result

    def bytes_between(self, start: int, end: int) -> U8:
        """Not to be changed, nor kept: it may be part of the cache."""
        data = self._cache.view(start, end)
        if data is not None:
            return data
        if end - start > _MOST_CACHED or end > self.uncommitted * PAGE:
            deadlines.check()
            if self.before_loading and end > self.uncommitted * PAGE:
                self.before_loading()
            with self._connection_lock:
                return layout.read(self.connection, start, end)
        at = self.run(_fetch, start, end - start)
        return self.pages.u8[at : at + end - start]

    def arrays(self, addresses: Sequence[int] | Array, types: Sequence[type]) -> list[Array]:
        """The first arrays of a layout, one for each type."""
        some = addresses[: len(types) + 1]
        bounds = some.tolist() if isinstance(some, np.ndarray) else some
        return layout.unpack(self.bytes_between(bounds[0] + 7 & -8, bounds[-1]), bounds, types)

    def _spans(self, wanted: list[tuple[int, int]]) -> list[range]:
        """The runs of pages to load. Those that overlap are joined."""
        spans: list[range] = []
        for first, end in wanted:
            if not 0 < first < end <= self.snapshot.manifest.next_page:
                raise damaged(f"an array points outside the index, to page {first}")
            if not spans or first >= spans[-1].stop:
                spans.append(range(first, end))
            elif end > spans[-1].stop:
                spans[-1] = range(spans[-1].start, end)
        return spans

    def _load(self, spans: list[range]) -> bool:
        if self.before_loading:
            self.before_loading()
        if spans[-1].stop > self.uncommitted and not self._is_private:
            self._shared, self._is_private = SharedCache(self._shared.most_bytes), True
            self._use(self._shared.of(self.snapshot))
        with self._connection_lock:
            fitted = self._cache.load(self.connection, spans)
        self.loaded += fitted * sum(map(len, spans))
        return fitted

    def _make_room(self, size: int, is_stuck: bool) -> None:
        """A step that needs more than the cache holds gets a larger one, which ends with this read."""
        cache = self._shared.renew(self._cache, self.snapshot)
        if is_stuck or size > cache.capacity:
            cache = PageCache(2 * max(size, self._cache.capacity if is_stuck else 0))
        self._use(cache)

    def _use(self, cache: PageCache) -> None:
        self._cache, self.pages = cache, cache.pages(self.workspace.misses)


@kernel
def _fetch(pages: Pages, address: int, size: int) -> int:
    return fetch(pages, address, size)
