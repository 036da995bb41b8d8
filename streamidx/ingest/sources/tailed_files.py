"""Giving each file in sight its cursor: by inode and content, by content alone, or a new one."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from streamidx.ingest import folders
from streamidx.ingest.folders import Home
from streamidx.ingest.sources import compression, file_cursor, lines, rotations
from streamidx.ingest.sources.file_cursor import FileCursor
from streamidx.ingest.sources.rotations import Identity, ListedFile, Patterns
from streamidx.ingest.sources.source import log
from streamidx.store.sources import Position

# How long a fresh file with the name of a rotation must lie still to be taken for one.
PROBATION_SECONDS = 3.0
# For so long, a file that equals the start of another may be a copy that is under way.
_COPY_SECONDS = 60.0


class TailedFiles:
    """Cursors are attached to the files in sight; a detached one waits for its file to turn up again."""

    def __init__(self, patterns: Patterns, home: Home, positions: Iterable[Position]) -> None:
        self._patterns = patterns
        self._home = home
        self._attached: dict[Identity, FileCursor] = {}
        self._detached = [FileCursor(position, home.path(position.source)) for position in positions]
        # Files that are left alone until they change, or until a time.
        self._ignored: dict[ListedFile, float] = {}
        # Files that wait for a cursor: their size when first seen, and the time.
        self._waiting: dict[Identity, tuple[int, float]] = {}
        # Live paths whose next file must wait, and with it their newer ones.
        self._blocked: set[str] = set()

    def cursors(self) -> list[FileCursor]:
        return [*self._detached, *self._attached.values()]

    def expired(self, retired_before: float) -> list[FileCursor]:
        closed = (cursor for cursor in self._detached if not cursor.file)
        return [cursor for cursor in closed if (cursor.position.retired or time.time()) < retired_before]

    def drop(self, expired: list[FileCursor]) -> None:
        self._detached = [cursor for cursor in self._detached if cursor not in expired]

    def scan(self) -> dict[Identity, ListedFile]:
        cursors = self.cursors()
        return self._patterns.scan({c.live for c in cursors}, {c.position.inode for c in cursors})

    def match(self, listed: dict[Identity, ListedFile]) -> None:
        closed = []
        for identity, cursor in list(self._attached.items()):
            before, seen = cursor.seen, listed.get(identity)
            # Only an open file is sure to keep its inode.
            if before and seen and (cursor.file or seen == before):
                cursor.seen = seen
                if seen.size > before.size:
                    self._note_writer(cursor)
            else:
                closed += [cursor] * (not cursor.file and not cursor.is_rotated)
                self._detach(cursor)
        if self._ignored:
            in_sight = set(listed.values())
            self._ignored = {seen: time for seen, time in self._ignored.items() if seen in in_sight}
        if new := [seen for seen in listed.values() if self._needs_cursor(seen)]:
            self._match_new(new)
        self._waiting = {key: first for key, first in self._waiting.items() if key in listed}
        if lost := [cursor.position.source for cursor in closed if not cursor.seen]:
            log.warning(
                "%d tailed files went while they were not open, such as %s: their last lines may be lost",
                len(lost),
                lost[0],
            )

    def truncated(self, cursor: FileCursor) -> None:
        log.info("%s was truncated or rewritten", cursor.position.source)
        self._detach(cursor)
        cursor.close()
        cursor.retire()

    def _needs_cursor(self, seen: ListedFile) -> bool:
        return seen.identity not in self._attached and self._ignored.get(seen, 0) <= time.monotonic()

    def _match_new(self, new: list[ListedFile]) -> None:
        # Nothing tells one unread file from another once it is closed.
        self._detached = [cursor for cursor in self._detached if cursor.file or cursor.position.bytes]
        self._blocked.clear()
        own = self._home.own_files()
        self._ignored |= {s: float("inf") for s in new if s.identity in own or s.path in self._home.own_paths}
        new.sort(key=lambda seen: (seen.live == seen.path and not seen.base, seen.modified))
        by_inode = defaultdict(list)
        for cursor in self._detached:
            by_inode[cursor.position.inode].append(cursor)
        for seen in new:
            if same_inode := by_inode.get(str(seen.identity[1])):
                self._try(self._resume, seen, same_inode)
        for seen in new:
            # Lines that came after the live file was read show a writer, not a rotation.
            resumed = None if seen.presumed else self._attached.get(seen.identity)
            if resumed and seen.base and seen.size > resumed.position.bytes and self._is_followed(seen.base):
                self._note_writer(resumed)
        for seen in new:
            self._try(self._adopt, seen)
        taken = {cursor.live for cursor in self._attached.values() if not cursor.is_rotated}
        for cursor in self._detached:
            if cursor.live in taken and cursor.position.retired is None:
                if not (cursor.file or cursor.was_live or cursor.live in self._blocked):
                    log.warning(
                        "%s was replaced while the daemon was down, and the old file is not beside it:"
                        " any lines after line %d are lost",
                        cursor.position.source,
                        cursor.position.line,
                    )
                cursor.retire()

    def _try(self, attach: Callable[..., None], seen: ListedFile, *arguments: object) -> None:
        if not self._needs_cursor(seen):
            return
        try:
            with file_cursor.open_listed(seen) as file:
                attach(seen, file, *arguments)
        except FileNotFoundError:
            pass  # It was renamed just now; the next look finds it.
        except compression.READ_ERRORS as error:
            if folders.is_shortage(error):
                raise
            if seen not in self._ignored:
                log.warning("cannot read %s: %s", seen.path, error)
            self._ignored[seen] = file_cursor.retry_time(error)

    def _resume(self, seen: ListedFile, file: Any, same_inode: list[FileCursor]) -> None:
        fitting = [c for c in same_inode if c.seen is None and c.continues_in(seen, file)]
        if fitting:
            cursor = max(fitting, key=lambda cursor: (cursor.position.retired is None, cursor.position.bytes))
            self._attach(cursor, seen, cursor.position)

    def _adopt(self, seen: ListedFile, file: Any) -> None:
        if seen.live is None:
            self._ignored[seen] = float("inf")
            return
        self._waiting.setdefault(seen.identity, (seen.size, time.monotonic()))
        # The live file that this one is or may be a rotation of.
        parent = seen.base or (seen.live if seen.live != seen.path else None)
        if parent and self._may_be_copy(seen, file, parent):
            return
        if parent:
            self._check_for_truncation(parent)
        family = parent and rotations.family(parent)
        related = [
            cursor
            for cursor in self._detached
            if (cursor.live == seen.live or rotations.family(cursor.live) == family) and not cursor.is_linked
        ]
        # A deleted file that is still open may be what this one was compressed from, so it is read first.
        if (parent or seen.live) in self._blocked or (parent and not all(c.is_drained for c in related)):
            self._blocked.add(parent or seen.live)
        elif not self._take_over(seen, file, [cursor for cursor in related if cursor.position.bytes], parent):
            if (live := self._live_path(seen, seen.live)) is None:
                self._blocked.add(parent or seen.live)
                return
            log.info("following %s", self._home.name(seen.path))
            cursor = FileCursor(lines.new_position(self._home.name(live)), live)
            self._attach(cursor, seen, cursor.position)

    def _may_be_copy(self, seen: ListedFile, file: Any, parent: str) -> bool:
        """Whether this is a copy, whole or not, of a file that has yet to be truncated."""
        if seen.base and not seen.presumed:
            # Two writers may well begin with the same lines.
            waited = time.monotonic() - self._waiting[seen.identity][1]
            if waited > _COPY_SECONDS or min(waited, file_cursor.age_of(seen)) > PROBATION_SECONDS:
                return False
        return file_cursor.is_start_of(file, seen, parent)

    def _take_over(self, seen: ListedFile, file: Any, related: list[FileCursor], parent: str | None) -> bool:
        """Whether the file holds what one of these cursors has read, and so is that one's."""
        for cursor in sorted(related, key=lambda cursor: -cursor.position.bytes):
            if cursor.continues_in(seen, file):
                # The rest of the old file may differ from this one, so it is read first.
                if not cursor.has_unread:
                    self._attach(cursor, seen, cursor.position)
                return True
        if parent and os.path.exists(parent):
            inode = str(folders.identity(os.stat(parent), parent)[1])
            for cursor in related:
                if cursor.position.inode == inode and (end := cursor.at_end_of_short_copy(file)):
                    self._attach(cursor, seen, end)
                    return True
        return False

    def _live_path(self, seen: ListedFile, own: str) -> str | None:
        """Whose lines a new file has: its own, or its base's. None while that is not clear."""
        if not seen.base:
            return own
        was_read = any(cursor.live == seen.base for cursor in self.cursors())
        if was_read and os.path.exists(seen.base) and not self._is_followed(seen.base):
            return seen.base  # That has been replaced since, so it has been rotated.
        first_size, first_seen = self._waiting[seen.identity]
        if compression.is_compressed(seen.path):
            return seen.base
        if not seen.presumed or seen.size > first_size:
            return own
        still = max(time.monotonic() - first_seen, file_cursor.age_of(seen))
        return seen.base if still >= PROBATION_SECONDS else None

    def _is_followed(self, path: str) -> bool:
        return any(cursor.seen and cursor.seen.path == path for cursor in self._attached.values())

    def _note_writer(self, cursor: FileCursor) -> None:
        """A file that grows is no rotation, unless it was seen to become one: writers notice that late."""
        seen = cursor.seen
        if seen and seen.base and seen.live == seen.path and cursor.is_rotated and not cursor.was_live:
            log.info("%s is being written, so it is a source of its own", self._home.name(seen.path))
            cursor.live = seen.path
            cursor.position = cursor.position._replace(source=self._home.name(seen.path), retired=None)

    def _check_for_truncation(self, live: str) -> None:
        """A new rotation may be the copy of a file that was truncated since it was last read."""
        for cursor in [cursor for cursor in self._attached.values() if cursor.live == live]:
            try:
                if cursor.has_unread and not cursor.is_compressed:
                    cursor.check()
            except file_cursor.Replaced:
                self.truncated(cursor)

    def _attach(self, cursor: FileCursor, seen: ListedFile, position: Position) -> None:
        if cursor in self._detached:
            self._detached.remove(cursor)
        cursor.attach(seen, position)
        self._attached[seen.identity] = cursor
        self._waiting.pop(seen.identity, None)

    def _detach(self, cursor: FileCursor) -> None:
        if cursor.seen:
            del self._attached[cursor.seen.identity]
            cursor.seen = None
            self._detached.append(cursor)
