"""Following growing files through rotation, truncation and restarts, each line exactly once."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from streamidx import open_files
from streamidx.errors import StorageError
from streamidx.index import Index
from streamidx.ingest import folders
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.loading import home_of
from streamidx.ingest.numbering import NUMBERED, Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.files import with_folder_label
from streamidx.ingest.sources import compression, file_cursor, lines
from streamidx.ingest.sources.file_cursor import FileCursor
from streamidx.ingest.sources.rotations import Patterns
from streamidx.ingest.sources.source import Deliveries, Delivery, Source, log
from streamidx.ingest.sources.tailed_files import TailedFiles
from streamidx.sources import Sources

POLL_SECONDS = 0.04
_LINGER_SECONDS = 30
_RETIRED_SECONDS = 7 * 24 * 3600
_FILES_PER_COMMIT = 1000


def most_open() -> int:
    """An open file can be read to its end after it is deleted or moved away. Windows would refuse those."""
    limit = 0 if os.name == "nt" else open_files.limit()
    # The rest is for the index, the server and the other sources.
    return max(0, limit - max(64, limit // 4))


class Tail(Source):
    def __init__(self, index: Index, patterns: Patterns, options: ReadOptions) -> None:
        self.name = ", ".join(patterns.given)
        self._index = index
        self._options = options
        self._files = TailedFiles(patterns, home_of(index), index.sources.positions())
        self._added_before: dict[str, Earlier] = {}
        self._most_open = most_open()
        self._open = 0
        self._warned = False
        self._pause = 0.0

    def wait(self, stop: threading.Event) -> None:
        stop.wait(self._pause)

    def read(self) -> Deliveries:
        start = time.thread_time()
        listed = self._files.scan()
        # Thousands of files are polled less often, to keep an idle daemon idle.
        pause = min(max(POLL_SECONDS, 30 * (time.thread_time() - start)), 1)
        self._files.match(listed)
        waiting = sorted((c for c in self._files.cursors() if c.has_unread), key=_reading_order)
        self._hold_open(waiting)
        batches: list[SourceBatch] = []
        behind: set[str] = set()
        size, fault = 0, None
        for cursor in waiting:
            if size >= lines.BLOCK or len(batches) >= _FILES_PER_COMMIT:
                pause = 0
                break
            # A source's older file is read to its end before the newer one.
            if cursor.live not in behind:
                size -= cursor.position.bytes
                try:
                    batches += self._read(cursor)
                except (OSError, StorageError) as error:
                    # The other cursors have moved, so their lines must commit first.
                    fault = error
                    break
                size += cursor.position.bytes
                if cursor.has_unread:
                    behind.add(cursor.live)
        self._pause = 0 if behind else pause
        yield from self._deliver([batch for batch in batches if batch.documents or batch.bad])
        self._close_idle()
        if fault:
            raise fault

    def close(self) -> Sequence[Delivery]:
        for cursor in self._files.cursors():
            cursor.close()
        return ()

    def _hold_open(self, waiting: list[FileCursor]) -> None:
        """Before its turn comes, a file may be deleted."""
        self._open = sum(bool(cursor.file) for cursor in self._files.cursors()) if waiting else 0
        for cursor in waiting:
            if not cursor.file and self._open < self._most_open:
                # Its read will meet the same fault.
                with suppress(*compression.READ_ERRORS):
                    cursor.open()
                    self._open += 1

    def _read(self, cursor: FileCursor) -> list[SourceBatch]:
        source, was_open = cursor.position.source, bool(cursor.file)
        if source not in self._added_before:
            self._added_before[source] = Earlier(self._index, source, NUMBERED)
        try:
            batch = cursor.read(with_folder_label(cursor.live, self._options))
        except file_cursor.Replaced:
            self._files.truncated(cursor)
            return []
        except compression.READ_ERRORS as error:
            if folders.is_shortage(error):
                raise
            if not (isinstance(error, FileNotFoundError) or cursor.has_failed):
                log.warning("cannot read %s: %s", cursor.seen.path if cursor.seen else source, error)
            cursor.give_up(error)
            return []
        if not was_open and self._open > self._most_open + 8:
            cursor.close()
        self._open += bool(cursor.file) and not was_open
        # What `add` has already read from this file gives way to the same lines tailed.
        batch.supersedes = list(self._added_before[source].claim(batch.documents).values())
        lines.name_rows(batch, cursor.position)
        return [batch]

    def _deliver(self, batches: list[SourceBatch]) -> Deliveries:
        moved = [c for c in self._files.cursors() if c.position != c.saved and c.position.bytes]
        expired = self._files.expired(time.time() - _RETIRED_SECONDS)

        def save(sources: Sources) -> None:
            sources.save_positions([c.position for c in moved], dropped=[c.position.id for c in expired])

        if batches or moved or expired:
            yield Delivery(batches, save)
            for cursor in moved:
                cursor.saved = cursor.position
            self._files.drop(expired)

    def _close_idle(self) -> None:
        cursors = self._files.cursors()
        if not self._warned and len(cursors) > self._most_open:
            live = sum(cursor.seen is not None and not cursor.is_rotated for cursor in cursors)
            if live > self._most_open:
                self._warned = True
                log.warning(
                    "the system lets %s of %s tailed files stay open (see ulimit -n); lines written to"
                    " another just before it is deleted can be lost",
                    f"{self._most_open:,}",
                    f"{live:,}",
                )
        held = sorted((c for c in cursors if c.file), key=lambda c: (c.is_rotated, -c.active))
        for rank, cursor in enumerate(held):
            lingered = cursor.seen is None and time.monotonic() > cursor.active + _LINGER_SECONDS
            if (rank >= self._most_open or lingered) and (cursor.seen or cursor.is_drained):
                cursor.close()


def _reading_order(cursor: FileCursor) -> tuple[int, int]:
    """Files out of sight, rotations from the oldest, then live files from the one that is least behind."""
    if (seen := cursor.seen) is None:
        return 0, 0
    return (1, seen.modified) if cursor.is_rotated else (2, seen.size - cursor.position.bytes)
