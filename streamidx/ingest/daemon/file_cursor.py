"""One tailed file, known by its content: a name moves on, and an inode is soon used again."""

import gzip
import os
import time
import zlib
from contextlib import suppress
from typing import Any

import xxhash

from streamidx.ingest import folders
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.daemon import streams
from streamidx.ingest.daemon.parse_ahead import ParseAhead
from streamidx.ingest.daemon.rotations import Sighting
from streamidx.ingest.options import ReadOptions
from streamidx.store.sources import Position

READ_ERRORS = (OSError, EOFError, zlib.error)
# How long a rotated file must lie still before a last line without an end counts as whole.
QUIET_SECONDS = 3.0

_HEAD, _BEFORE = 1024, 4096


class Replaced(Exception):
    """The file no longer holds what was read from it."""


def open_sighting(seen: Sighting) -> Any:
    # Unbuffered, or a read after a truncation could return the old bytes.
    file: Any = gzip.GzipFile(seen.path) if seen.path.endswith(".gz") else open(seen.path, "rb", 0)  # noqa: SIM115
    if folders.identity(os.fstat(file.fileno())) != seen.identity:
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


def at_end_of_short_copy(file: Any, position: Position) -> Position | None:
    """Lines written between a copy and the truncation may have been read, and are not in the copy."""
    if not _has_head(file, position) or (end := file.seek(0, os.SEEK_END)) >= position.bytes:
        return None
    return position._replace(bytes=end, fingerprint=_fingerprint(*_edges(file, end)))


def is_copy_of_live(file: Any, seen: Sighting) -> bool:
    """Whether this is a copy, whole or not, of a file that has yet to be truncated."""
    if seen.live is None or not seen.rotated or seen.path.endswith(".gz") or not os.path.isfile(seen.live):
        return False
    with open(seen.live, "rb", 0) as live:
        return _edges(file, seen.size) == _edges(live, seen.size)


class FileCursor:
    """A position, and the file that it belongs to while that is in sight (`seen`) or still open."""

    def __init__(self, position: Position) -> None:
        self.position = position
        self.saved = position
        self.seen: Sighting | None = None
        self.file: Any = None
        self.active = time.monotonic()
        self._edges = b"", b""
        self._ahead = b""
        self._read_to: object = None
        self._parser = ParseAhead()
        self._unended = False

    def attach(self, seen: Sighting, position: Position) -> None:
        self.close()
        self.seen, self._read_to, self.active = seen, None, time.monotonic()
        retired = position.retired if seen.rotated else None
        self.position = position._replace(inode=str(seen.identity[1]), retired=retired)

    def retire(self) -> None:
        """From now on the position can belong only to a rotation, however like it the live file may be."""
        if self.position.retired is None:
            self.position = self.position._replace(retired=int(time.time()))

    def close(self) -> None:
        if self.file:
            self.file.close()
            self.file, self._ahead, self._parser = None, b"", ParseAhead()

    def give_up(self) -> None:
        """Leave the file alone until it changes."""
        self._read_to, self._unended = self._state(), False
        self.close()

    @property
    def is_compressed(self) -> bool:
        return isinstance(self.file, gzip.GzipFile)

    @property
    def is_linked(self) -> bool:
        """Whether its open file still has a name somewhere."""
        return bool(self.file and os.fstat(self.file.fileno()).st_nlink)

    @property
    def has_news(self) -> bool:
        state = self._state()
        return state is not None and (state != self._read_to or (self._unended and self._is_finished()))

    @property
    def is_drained(self) -> bool:
        return not self.file or not (self.has_news or self._unended)

    def _state(self) -> object:
        return self.seen or (os.fstat(self.file.fileno()).st_size if self.file else None)

    def _is_finished(self) -> bool:
        gone = self.seen is None or self.seen.rotated
        return gone and time.monotonic() > self.active + QUIET_SECONDS

    def check(self) -> None:
        """Raise Replaced if the file was truncated or written anew."""
        if self.file is None and self.seen:
            self.file = open_sighting(self.seen)
        self._edges = _edges(self.file, self.position.bytes)
        if self.position.bytes and _fingerprint(*self._edges) != self.position.fingerprint:
            raise Replaced

    def read(self, options: ReadOptions) -> SourceBatch:
        """The next lines. The position moves past them, and must commit with them."""
        state, before = self._state(), self.position
        if state != self._read_to:
            self.active = time.monotonic()
        if self.file is None:
            self.check()
        compressed = self.is_compressed
        if compressed:
            # A step back would decompress from the start again, so what is read ahead is kept.
            data = self._ahead if b"\n" in self._ahead else self._ahead + streams.read_block(self.file.read)
        else:
            self.file.seek(before.bytes)
            data = streams.read_block(self.file.read)
            # Checked after the read, so that a truncation cannot come between the two unnoticed.
            self.check()
        final = compressed or self._is_finished()
        batch, after = self._parser.take_lines(data, before, options, final)
        taken = after.bytes - before.bytes
        if taken:
            head, last = self._edges
            self._edges = (
                (head + data[: min(taken, _HEAD)])[:_HEAD],
                (last + data[max(0, taken - _BEFORE) : taken])[-_BEFORE:],
            )
            self.position = after._replace(fingerprint=_fingerprint(*self._edges))
        more = taken and (len(data) >= streams.BLOCK or compressed or data.find(b"\n", taken) >= 0)
        self._read_to, self._unended = None if more else state, taken < len(data)
        if compressed and more:
            self._ahead = data[taken:]
        elif compressed:
            self.close()
        elif more:
            # The position has moved, so the batch must get out; the next read will meet the same fault.
            with suppress(OSError):
                self.file.seek(self.position.bytes)
                self._parser.start(streams.read_block(self.file.read), self.position, options, final)
        return batch
