"""One tailed file, known by its content: a name moves on, and an inode is soon used again."""

import io
import math
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import xxhash

from streamidx.ingest import folders
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.sources import compression, lines
from streamidx.ingest.sources.rotations import ListedFile
from streamidx.store.sources import Position

# How long a rotated file must lie still before a last line without an end counts as whole.
QUIET_SECONDS = 3.0
# The same for one that only its name makes a rotation.
_DOUBTFUL_QUIET_SECONDS = 60.0
RETRY_SECONDS = 2.0

_HEAD, _BEFORE = 1024, 4096


class Replaced(Exception):
    """The file no longer holds what was read from it."""


def open_listed(seen: ListedFile) -> Any:
    file = compression.open_file(seen.path)
    if folders.identity(os.fstat(file.fileno()), seen.path) != seen.identity:
        file.close()
        raise FileNotFoundError(seen.path)
    return file


def _edges(file: Any, end: int) -> tuple[bytes, bytes]:
    """The first and the last bytes before `end`."""
    file.seek(0)
    head = file.read(min(end, _HEAD))
    file.seek(max(0, end - _BEFORE))
    return head, file.read(min(end, _BEFORE))


def _fingerprint(head: bytes, before: bytes) -> str:
    return f"{xxhash.xxh3_64_hexdigest(head)} {xxhash.xxh3_64_hexdigest(before)}"


def _has_head(file: Any, position: Position) -> bool:
    file.seek(0)
    return position.fingerprint.startswith(xxhash.xxh3_64_hexdigest(file.read(min(position.bytes, _HEAD))))


def holds(file: Any, position: Position) -> bool:
    """Whether the file begins with what was read up to the position."""
    # The head alone rules out most files, and spares decompressing them.
    return not position.bytes or (
        _has_head(file, position) and _fingerprint(*_edges(file, position.bytes)) == position.fingerprint
    )


def is_start_of(file: Any, seen: ListedFile, other: str) -> bool:
    if compression.is_compressed(seen.path) or not os.path.isfile(other):
        return False
    with open(other, "rb", 0) as longer:
        return _edges(file, seen.size) == _edges(longer, seen.size)


def age_of(seen: ListedFile) -> float:
    return time.time() - seen.modified / 1e9


def retry_time(error: Exception) -> float:
    """The system's faults may pass. Damaged content stays so until the file changes."""
    return time.monotonic() + (RETRY_SECONDS if getattr(error, "errno", None) else math.inf)


class FileCursor:
    """A position, and the file that it belongs to while that is in sight (`seen`) or still open.

    `live` is the path of its source, and `was_live` whether this process has seen the file there.
    """

    def __init__(self, position: Position, live: str) -> None:
        self.position = position
        self.saved = position
        self.live = live
        self.was_live = False
        self.seen: ListedFile | None = None
        self.file: Any = None
        self.active = time.monotonic()
        self._edges = b"", b""
        self._is_checked = False
        self._ahead = b""
        self._read_to: object = None
        self._retry_at: float | None = None
        # The next block is parsed while the last one commits: what `take_lines` was given, and its result.
        self._parsing: tuple[object, Future[tuple[SourceBatch, Position]]] | None = None
        self._unended = False

    def continues_in(self, seen: ListedFile, file: Any) -> bool:
        # An open file that has come back under its name is itself, whatever stood there meanwhile.
        may = self._is_rotation(seen) or self.position.retired is None or self.is_linked
        return may and holds(file, self.position)

    def at_end_of_short_copy(self, file: Any) -> Position | None:
        """Lines written between a copy and the truncation may have been read, and are not in the copy."""
        if not _has_head(file, self.position) or (end := file.seek(0, os.SEEK_END)) >= self.position.bytes:
            return None
        return self.position._replace(bytes=end, fingerprint=_fingerprint(*_edges(file, end)))

    def attach(self, seen: ListedFile, position: Position) -> None:
        self.close()
        self.seen, self._read_to, self.active = seen, None, time.monotonic()
        self.was_live |= seen.path == self.live
        retired = position.retired if self.is_rotated else None
        self.position = position._replace(inode=str(seen.identity[1]), retired=retired)

    def retire(self) -> None:
        """From now on the position can belong only to a rotation, however like it the live file may be."""
        if self.position.retired is None:
            self.position = self.position._replace(retired=int(time.time()))

    def open(self) -> None:
        if self.file is None and self.seen:
            self.file, self._is_checked = open_listed(self.seen), False

    def close(self) -> None:
        if self.file:
            self.file.close()
            self.file, self._ahead, self._parsing = None, b"", None

    def give_up(self, error: Exception) -> None:
        """Leave the file alone until it changes, or the fault may have passed."""
        self._read_to, self._unended, self._retry_at = self._state(), False, retry_time(error)
        self.close()

    @property
    def has_failed(self) -> bool:
        return self._retry_at is not None

    @property
    def is_rotated(self) -> bool:
        return self.seen is not None and self._is_rotation(self.seen)

    def _is_rotation(self, seen: ListedFile) -> bool:
        return seen.path != seen.live or (seen.base is not None and seen.path != self.live)

    @property
    def is_compressed(self) -> bool:
        return self.file is not None and not isinstance(self.file, io.FileIO)

    @property
    def is_linked(self) -> bool:
        """Whether its open file still has a name somewhere."""
        return bool(self.file and os.fstat(self.file.fileno()).st_nlink)

    @property
    def has_unread(self) -> bool:
        if (state := self._state()) is None:
            return False
        is_due = self._retry_at is not None and time.monotonic() >= self._retry_at
        return state != self._read_to or is_due or (self._unended and self._is_finished())

    @property
    def is_drained(self) -> bool:
        return not self.file or not (self.has_unread or self._unended)

    def _state(self) -> object:
        return self.seen or (os.fstat(self.file.fileno()).st_size if self.file else None)

    def _is_finished(self) -> bool:
        seen, quiet = self.seen, time.monotonic() - self.active
        if seen and seen.base and not self.was_live and max(quiet, age_of(seen)) < _DOUBTFUL_QUIET_SECONDS:
            return False
        return (seen is None or self.is_rotated) and quiet > QUIET_SECONDS

    def check(self) -> None:
        """Raise Replaced if the file was truncated or written anew."""
        self.open()
        self._edges, self._is_checked = _edges(self.file, self.position.bytes), True
        if self.position.bytes and _fingerprint(*self._edges) != self.position.fingerprint:
            raise Replaced

    def read(self, options: ReadOptions) -> SourceBatch:
        """The next lines. The position moves past them, and must commit with them."""
        state, before = self._state(), self.position
        if state != self._read_to:
            self.active = time.monotonic()
        if self.file is None or not self._is_checked:
            self.check()
        compressed = self.is_compressed
        if compressed:
            # A step back would decompress from the start again, so what is read ahead is kept.
            data = self._ahead if b"\n" in self._ahead else self._ahead + lines.read_block(self.file.read)
        else:
            self.file.seek(before.bytes)
            data = lines.read_block(self.file.read)
            # Checked after the read, so that a truncation cannot come between the two unnoticed.
            self.check()
        final = compressed or self._is_finished()
        parsing, self._parsing, block = self._parsing, None, (data, before, options, final)
        batch, after = parsing[1].result() if parsing and parsing[0] == block else lines.take_lines(*block)
        taken = after.bytes - before.bytes
        if taken:
            head, last = self._edges
            self._edges = (
                (head + data[: min(taken, _HEAD)])[:_HEAD],
                (last + data[max(0, taken - _BEFORE) : taken])[-_BEFORE:],
            )
            self.position = after._replace(fingerprint=_fingerprint(*self._edges))
        more = taken and (len(data) >= lines.BLOCK or compressed or data.find(b"\n", taken) >= 0)
        self._read_to, self._unended, self._retry_at = None if more else state, taken < len(data), None
        if compressed and more:
            self._ahead = data[taken:]
        elif compressed:
            self.close()
        elif more:
            # The position has moved, so the batch must get out; the next read will meet the same fault.
            with suppress(OSError):
                self.file.seek(self.position.bytes)
                block = lines.read_block(self.file.read), self.position, options, final
                thread = ThreadPoolExecutor(1, "streamidx-parse")
                self._parsing = block, thread.submit(lines.take_lines, *block)
                thread.shutdown(wait=False)
        return batch
