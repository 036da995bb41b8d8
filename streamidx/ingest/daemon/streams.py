"""Lines that arrive over time, in a tailed file or on standard input."""

import os
import select
from collections.abc import Callable

from streamidx.errors import InputError
from streamidx.ingest.daemon.outlet import Outlet
from streamidx.ingest.numbering import TAILED, stem
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.parcels import MAX_KEPT_BYTES, Parcel
from streamidx.ingest.readers import decoding
from streamidx.ingest.readers.formats import LINE_PARSERS
from streamidx.ingest.reading import STDIN_NAME, stream_rows
from streamidx.store.sources import Position

BLOCK = 4 << 20
# Bytes alone do not bound a parcel's memory, as a line may be a single letter.
_MOST_LINES = 50_000


def check_options(options: ReadOptions) -> None:
    if options.format not in (None, *LINE_PARSERS):
        raise InputError(f"--tail and --stdin read jsonl or lines, not {options.format}")
    if b"\n".decode(options.codec, "ignore") != "\n":
        raise InputError(f"--tail and --stdin cannot read {options.encoding}: use --watch, or convert it")


def new_position(source: str, inode: int = 0) -> Position:
    return Position(os.urandom(5).hex(), source, str(inode))


def read_block(read: Callable[[int], bytes]) -> bytes:
    """A block, or as many as it takes to reach the end of a line, of the data, or of the limit."""
    blocks = [read(BLOCK)]
    while len(blocks[-1]) == BLOCK and b"\n" not in blocks[-1] and len(blocks) * BLOCK <= decoding.MAX_RECORD:
        blocks.append(read(BLOCK))
    return b"".join(blocks)


def take_lines(data: bytes, at: Position, options: ReadOptions, *, final: bool) -> tuple[Parcel, Position]:
    """The whole lines at the start of `data`, which begins at `at`, and the position after them.

    If the data is `final`, its last line needs no end.
    """
    parcel = Parcel(at.source, first_line=at.line + 1)
    if at.skipping:
        end = data.find(b"\n") + 1
        return parcel, at._replace(
            bytes=at.bytes + (end or len(data)), line=at.line + bool(end), skipping=not end
        )
    # Truncating a file under a writer that does not append leaves a run of NULs.
    if data.startswith(b"\0"):
        return parcel, at._replace(bytes=at.bytes + len(data) - len(data.lstrip(b"\0")))
    end = data.rfind(b"\n") + 1
    if not end and len(data) > decoding.MAX_RECORD:
        parcel.lines = data[:MAX_KEPT_BYTES]
        parcel.bad.append((parcel.first_line, str(decoding.too_long("the line"))))
        return parcel, at._replace(bytes=at.bytes + len(data), skipping=True)
    if final and not end:
        end = len(data)
    if not end:
        return parcel, at
    parcel.lines = data
    text = str(memoryview(data)[:end], options.codec, decoding.MARK_ERRORS)
    lines = text.split("\n", _MOST_LINES)
    if len(lines) > _MOST_LINES:
        end = len(data) - len(data.split(b"\n", _MOST_LINES)[-1])
    if text.endswith("\n"):
        lines.pop()
    rows, format = stream_rows(lines, parcel.first_line, at.source, at.format, options)
    parcel.fill(rows)
    return parcel, at._replace(bytes=at.bytes + end, line=at.line + len(lines), format=format)


def name_rows(parcel: Parcel, position: Position) -> None:
    """Give rows without ids theirs now, so that repeating a commit cannot double them."""
    if None in (ids := parcel.batch.ids):
        prefix = f"{stem(parcel.source)}{TAILED}{position.id}-"
        parcel.batch.ids = [id or f"{prefix}{line}" for id, line in zip(ids, parcel.places, strict=True)]


def follow_pipe(descriptor: int, outlet: Outlet, options: ReadOptions) -> None:
    """Commit lines as they come, until the pipe ends or the daemon stops."""
    position, pending, ended = new_position(STDIN_NAME), bytearray(), False
    while not (ended or outlet.stop.is_set()):
        arrived = bytearray()
        while not ended and len(arrived) < BLOCK and _is_readable(descriptor, 0 if arrived else 0.2):
            arrived += (chunk := os.read(descriptor, BLOCK))
            ended = not chunk
        pending += arrived
        if not (ended or b"\n" in arrived or len(pending) > decoding.MAX_RECORD):
            continue
        while pending:
            parcel, after = take_lines(bytes(pending), position, options, final=ended)
            if after == position:
                break
            del pending[: after.bytes - position.bytes]
            position = after
            name_rows(parcel, position)
            outlet.send([parcel])
    if pending.strip() and not position.skipping:
        line = position.line + 1
        cut = [(line, "the daemon stopped before the line's end")]
        outlet.send([Parcel(STDIN_NAME, bad=list(cut), lines=bytes(pending), first_line=line)])


def _is_readable(descriptor: int, timeout: float) -> bool:
    if os.name == "nt":
        # Windows cannot poll a pipe: there, each read waits for data and is committed alone.
        return timeout > 0
    return bool(select.select([descriptor], [], [], timeout)[0])
