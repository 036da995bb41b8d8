"""The next snapshot while a write transaction makes it: its manifest, and the pages it adds and drops."""

from collections.abc import Sequence

import numpy as np

from streamidx.arrays import I64, Array
from streamidx.segments import layout
from streamidx.segments.dictionary import Dictionary
from streamidx.segments.frequencies import Frequencies
from streamidx.segments.reader import Reader
from streamidx.segments.snapshot import Snapshot, Statistics
from streamidx.store import pages
from streamidx.store.pages import PAGE

# Pages are held back, to be stored by one statement, unless an array has this many bytes.
_MOST_HELD = 1 << 20
# A commit hands up to this many bytes of its own to the cache, as the next commit or search will want them.
_MOST_KEPT = 1 << 23


class Draft:
    """`reader` follows every change. Nobody else sees its snapshot before `finished`."""

    def __init__(self, reader: Reader, kept: dict[int, bytes]) -> None:
        old = reader.snapshot
        self.reader, self.settings, self.manifest = reader, old.settings, old.manifest.copy()
        self._snapshot = reader.snapshot = old.followed_by(
            self.manifest, old.segments.copy(), old.frequencies
        )
        self._kept = kept
        self._held: dict[int, bytes] = {}
        self._dropped: list[range] = []
        reader.before_loading = self._store

    @property
    def segments(self) -> I64:
        return self._snapshot.segments

    @property
    def frequencies(self) -> Frequencies:
        return self._snapshot.frequencies

    @frequencies.setter
    def frequencies(self, frequencies: Frequencies) -> None:
        self._snapshot.frequencies = frequencies

    def replace_segments(self, start: int, end: int, records: Sequence[Sequence[int]]) -> None:
        old = self.segments
        new = np.array(records, np.int64).reshape(-1, old.shape[1])
        self._snapshot.segments = np.concatenate([old[:start], new, old[end:]])
        self._snapshot.table = self._snapshot.segments.ravel()

    def replace_dictionary(self, runs: list[list[int]]) -> None:
        self.manifest.dictionary = runs
        self._snapshot.dictionary = Dictionary(np.array(runs, np.int64).ravel(), self.manifest.seed)

    def write(self, arrays: Sequence[Array]) -> list[int]:
        """Store arrays, and give their layout."""
        first = self.manifest.next_page
        addresses, data = layout.pack(arrays, first)
        self.manifest.next_page += -(-len(data) // PAGE)
        if data:
            self._held[first] = data
        if 0 < len(data) <= _MOST_KEPT - sum(map(len, self._kept.values())):
            self._kept[first] = data
        if len(data) > _MOST_HELD:
            self._store()
        return addresses

    def drop(self, start: int, end: int) -> None:
        """Delete the arrays between two addresses, which were written together."""
        span = pages.spanned(int(start), int(end))
        if span:
            self._kept.pop(span.start, None)
            if self._held.pop(span.start, None) is None:
                self._dropped.append(span)

    def finished(self) -> Snapshot:
        self._store()
        self.reader.before_loading = None
        self._snapshot.statistics = Statistics(self.manifest.documents, self.manifest.tokens)
        return self._snapshot

    def _store(self) -> None:
        """Deleting first lets SQLite use the same room again."""
        if self._dropped:
            pages.delete(self.reader.connection, self._dropped)
        if self._held:
            pages.write(self.reader.connection, self._held.items())
        self._held, self._dropped = {}, []
