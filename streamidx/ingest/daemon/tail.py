"""Following growing files through rotation, truncation and restarts, each line exactly once."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.daemon import file_cursor, streams
from streamidx.ingest.daemon.file_cursor import FileCursor
from streamidx.ingest.daemon.rotations import Patterns, Sighting
from streamidx.ingest.daemon.sink import Sink, log
from streamidx.ingest.folders import Home
from streamidx.ingest.loading import consult
from streamidx.ingest.numbering import NUMBERED, Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.segments.writer import Transaction
from streamidx.store import sources

POLL_SECONDS = 0.04
# An open file can be read to its end after it is deleted or moved away. Windows would refuse those.
_MOST_OPEN = 0 if os.name == "nt" else 100
_LINGER_SECONDS = 30
_RETIRED_SECONDS = 7 * 24 * 3600


class Tailer:
    """Cursors are attached to the files in sight; a loose one waits for its file to turn up elsewhere."""

    def __init__(self, sink: Sink, patterns: Patterns, options: ReadOptions) -> None:
        self._sink = sink
        self._patterns = patterns
        self._options = options
        self._home = Home(sink.index.database.path)
        self._attached: dict[tuple[int, int], FileCursor] = {}
        self._loose = [FileCursor(position) for position in consult(sink.index, sources.positions)]
        self._passed_over: set[Sighting] = set()
        # Sources whose next file must wait, and with it their newer ones.
        self._held_up: set[str] = set()
        self._added_before: dict[str, Earlier] = {}
        self._survey_seconds = 0.0
        self._remember()

    def run(self) -> None:
        try:
            while not self._sink.stop.is_set():
                if not self.step():
                    # Thousands of files are polled less often, to keep an idle daemon idle.
                    self._sink.stop.wait(min(max(POLL_SECONDS, 30 * self._survey_seconds), 1))
        finally:
            self.close()

    def close(self) -> None:
        for cursor in self._cursors():
            cursor.close()

    def step(self) -> bool:
        """Look once, and commit what is new. True if there may be more."""
        start = time.thread_time()
        sightings = self._patterns.survey(self._lives, self._inodes)
        self._survey_seconds = time.thread_time() - start
        self._match(sightings)
        batches: list[SourceBatch] = []
        behind: set[str] = set()
        size = 0
        for cursor in sorted((cursor for cursor in self._cursors() if cursor.has_news), key=_reading_order):
            if size >= streams.BLOCK:
                break
            # A source's older file is read to its end before the newer one.
            if cursor.position.source not in behind:
                batches.append(self._read(cursor))
                size += len(batches[-1].lines or b"")
                if cursor.has_news:
                    behind.add(cursor.position.source)
                if len(batches) > _MOST_OPEN:
                    break
        self._commit([batch for batch in batches if batch.documents or batch.bad])
        self._close_idle()
        return bool(behind) or size >= streams.BLOCK or len(batches) > _MOST_OPEN

    def _cursors(self) -> list[FileCursor]:
        return [*self._loose, *self._attached.values()]

    def _remember(self) -> None:
        self._lives = {self._home.path(cursor.position.source) for cursor in self._cursors()}
        self._inodes = {cursor.position.inode for cursor in self._cursors()}

    def _read(self, cursor: FileCursor) -> SourceBatch:
        source = cursor.position.source
        try:
            batch = cursor.read(self._options)
        except file_cursor.Replaced:
            self._truncated(cursor)
            return SourceBatch(source)
        except file_cursor.READ_ERRORS as error:
            if not isinstance(error, FileNotFoundError):
                log.warning("cannot read %s: %s", cursor.seen.path if cursor.seen else source, error)
            cursor.give_up()
            return SourceBatch(source)
        if None in batch.documents.ids:
            # What `add` has already read from this file gives way to the same lines tailed.
            if source not in self._added_before:
                self._added_before[source] = consult(
                    self._sink.index, partial(Earlier, source=source, marks=NUMBERED)
                )
            batch.supersedes = list(self._added_before[source].claim(batch.documents).values())
            streams.name_rows(batch, cursor.position)
        return batch

    def _commit(self, batches: list[SourceBatch]) -> None:
        moved = [
            cursor for cursor in self._cursors() if cursor.position != cursor.saved and cursor.position.bytes
        ]
        long_ago = time.time() - _RETIRED_SECONDS
        lapsed = [t for t in self._loose if not t.file and (t.position.retired or time.time()) < long_ago]
        if not (batches or moved or lapsed):
            return

        def note(transaction: Transaction, _: object) -> None:
            sources.save_positions(transaction.connection, [cursor.position for cursor in moved])
            sources.drop_positions(transaction.connection, [cursor.position.id for cursor in lapsed])

        self._sink.send(batches, note)
        for cursor in moved:
            cursor.saved = cursor.position
        self._loose = [cursor for cursor in self._loose if cursor not in lapsed]

    def _close_idle(self) -> None:
        open_cursors = sorted(
            (cursor for cursor in self._cursors() if cursor.file), key=lambda cursor: -cursor.active
        )
        for rank, cursor in enumerate(open_cursors):
            lingered = cursor.seen is None and time.monotonic() > cursor.active + _LINGER_SECONDS
            if (rank >= _MOST_OPEN or lingered) and (cursor.seen or not cursor.has_news):
                cursor.close()

    def _detach(self, cursor: FileCursor) -> None:
        if cursor.seen:
            del self._attached[cursor.seen.identity]
            cursor.seen = None
            self._loose.append(cursor)

    def _truncated(self, cursor: FileCursor) -> None:
        log.info("%s was truncated or rewritten", cursor.position.source)
        self._detach(cursor)
        cursor.close()
        cursor.retire()

    def _match(self, sightings: dict[tuple[int, int], Sighting]) -> None:
        """Give each file in sight its cursor: by inode and content, by content alone, or a new one."""
        for identity, cursor in list(self._attached.items()):
            seen = sightings.get(identity)
            # Only an open file is sure to keep its inode.
            if seen and (cursor.file or seen == cursor.seen):
                cursor.seen = seen
            else:
                self._detach(cursor)
        self._passed_over &= set(sightings.values())
        new = [
            s for s in sightings.values() if s.identity not in self._attached and s not in self._passed_over
        ]
        if not new:
            return
        # Nothing tells one unread file from another once it is closed.
        self._loose = [cursor for cursor in self._loose if cursor.file or cursor.position.bytes]
        self._held_up.clear()
        own = self._home.own_files()
        self._passed_over.update(
            seen for seen in new if seen.identity in own or seen.path in self._home.own_paths
        )
        new.sort(key=lambda seen: (not seen.rotated, seen.modified))
        by_inode = _grouped(self._loose)
        for attach in (
            lambda seen, file: self._resume(seen, file, by_inode[str(seen.identity[1])]),
            self._adopt,
        ):
            for seen in new:
                if seen.identity not in self._attached and seen not in self._passed_over:
                    self._try(attach, seen)
        taken = {
            cursor.position.source
            for cursor in self._attached.values()
            if cursor.seen and not cursor.seen.rotated
        }
        for cursor in self._loose:
            if cursor.position.source in taken:
                cursor.retire()
        self._remember()

    def _try(self, attach: Any, seen: Sighting) -> None:
        try:
            with file_cursor.open_sighting(seen) as file:
                attach(seen, file)
        except FileNotFoundError:
            pass  # It was renamed just now; the next look finds it.
        except file_cursor.READ_ERRORS as error:
            log.warning("cannot read %s: %s", seen.path, error)
            self._passed_over.add(seen)

    def _resume(self, seen: Sighting, file: Any, same_inode: list[FileCursor]) -> None:
        fitting = [
            t
            for t in same_inode
            if t.seen is None and _may_continue(t, seen) and file_cursor.holds(file, t.position)
        ]
        if fitting:
            cursor = max(fitting, key=lambda cursor: (cursor.position.retired is None, cursor.position.bytes))
            self._attach(cursor, seen, cursor.position)

    def _adopt(self, seen: Sighting, file: Any) -> None:
        if seen.live is None:
            self._passed_over.add(seen)
            return
        if file_cursor.is_copy_of_live(file, seen):
            return
        source = self._home.name(seen.live)
        if seen.rotated:
            self._check_source(source)
        kin = [cursor for cursor in self._loose if cursor.position.source == source and not cursor.is_linked]
        # A deleted file that is still open may be what this one was compressed from, so it is read first.
        if source in self._held_up or (seen.rotated and not all(cursor.is_drained for cursor in kin)):
            self._held_up.add(source)
            return
        kin = [cursor for cursor in kin if cursor.position.bytes]
        for cursor in sorted(kin, key=lambda cursor: -cursor.position.bytes):
            if _may_continue(cursor, seen) and file_cursor.holds(file, cursor.position):
                # The rest of the old file may differ from this one, so it is read first.
                if not cursor.has_news:
                    self._attach(cursor, seen, cursor.position)
                return
        live_inode = str(os.stat(seen.live).st_ino) if seen.rotated and os.path.exists(seen.live) else None
        for cursor in kin:
            if cursor.position.inode == live_inode and (
                end := file_cursor.at_end_of_short_copy(file, cursor.position)
            ):
                self._attach(cursor, seen, end)
                return
        log.info("following %s", self._home.name(seen.path))
        cursor = FileCursor(streams.new_position(source))
        self._attach(cursor, seen, cursor.position)

    def _check_source(self, source: str) -> None:
        """A new rotation may be the copy of a file that was truncated since it was last read."""
        for cursor in [cursor for cursor in self._attached.values() if cursor.position.source == source]:
            try:
                if cursor.has_news and not cursor.is_compressed:
                    cursor.check()
            except file_cursor.Replaced:
                self._truncated(cursor)

    def _attach(self, cursor: FileCursor, seen: Sighting, position: sources.Position) -> None:
        if cursor in self._loose:
            self._loose.remove(cursor)
        cursor.attach(seen, position)
        self._attached[seen.identity] = cursor


def _may_continue(cursor: FileCursor, seen: Sighting) -> bool:
    # An open file that has come back under its name is itself, whatever stood there meanwhile.
    return seen.rotated or cursor.position.retired is None or cursor.is_linked


def _grouped(loose: Iterable[FileCursor]) -> dict[str, list[FileCursor]]:
    by_inode = defaultdict(list)
    for cursor in loose:
        by_inode[cursor.position.inode].append(cursor)
    return by_inode


def _reading_order(cursor: FileCursor) -> tuple[int, int]:
    """Files out of sight, rotations from the oldest, then live files from the one that is least behind."""
    seen = cursor.seen
    return (
        (0, 0)
        if seen is None
        else (1, seen.modified)
        if seen.rotated
        else (2, seen.size - cursor.position.bytes)
    )
