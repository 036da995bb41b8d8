"""The next snapshot while a write transaction makes it: its manifest, and the pages that it adds and drops."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamidx.arrays import I64, Array
from streamidx.segments import layout
from streamidx.segments.dictionary import Dictionary
from streamidx.segments.frequencies import Frequencies
from streamidx.segments.reader import Reader
from streamidx.segments.snapshot import Snapshot
from streamidx.store import pages


class Draft:
    """`reader` follows every change. Nobody else sees its snapshot before `finished`."""

    def __init__(self, reader: Reader) -> None:
        old = reader.snapshot
        self.reader, self.settings, self.manifest = reader, old.settings, replace(old.manifest)
        self._snapshot = reader.snapshot = old.followed_by(
            self.manifest, old.segments.copy(), old.frequencies
        )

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
        addresses, data = layout.pack(arrays, self.manifest.next_page)
        self.manifest.next_page = pages.write(self.reader.connection, self.manifest.next_page, data)
        return addresses

    def drop(self, start: int, end: int) -> None:
        """Delete the arrays between two addresses."""
        if end > start:
            pages.delete(self.reader.connection, pages.spanned(int(start), int(end)))

    def finished(self) -> Snapshot:
        return self._snapshot.followed_by(self.manifest, self.segments, self.frequencies)
