"""Lines that arrive over time, in a tailed file or on standard input."""

import os
import select
from collections.abc import Callable
from itertools import groupby

from streamidx.errors import InputError
from streamidx.ingest.batches import MAX_KEPT_BYTES, SourceBatch
from streamidx.ingest.daemon.sink import Sink
from streamidx.ingest.numbering import TAILED, stem
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.readers.fields import Place
from streamidx.ingest.readers.files import STDIN_NAME, stream_rows
from streamidx.ingest.readers.formats import LINE_PARSERS
from streamidx.ingest.readers.passages import ID_MARK
from streamidx.store.sources import Position

BLOCK = 4 << 20
# Bytes alone do not bound a batch's memory, as a line may be a single letter.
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


def take_lines(
    data: bytes, at: Position, options: ReadOptions, *, final: bool
) -> tuple[SourceBatch, Position]:
    """The whole lines at the start of `data`, which begins at `at`, and the position after them.

    If the data is `final`, its last line needs no end.
    """
    batch = SourceBatch(at.source, first_line=at.line + 1)
    if at.skipping:
        end = data.find(b"\n") + 1
        return batch, at._replace(
            bytes=at.bytes + (end or len(data)), line=at.line + bool(end), skipping=not end
        )
    # Truncating a file under a writer that does not append leaves a run of NULs.
    if data.startswith(b"\0"):
        return batch, at._replace(bytes=at.bytes + len(data) - len(data.lstrip(b"\0")))
    end = data.rfind(b"\n") + 1
    if not end and len(data) > decoding.MAX_RECORD:
        batch.lines = data[:MAX_KEPT_BYTES]
        batch.bad.append((batch.first_line, str(decoding.too_long("the line"))))
        return batch, at._replace(bytes=at.bytes + len(data), skipping=True)
    if final and not end:
        end = len(data)
    if not end:
        return batch, at
    batch.lines = data
    text = str(memoryview(data)[:end], options.codec, decoding.MARK_ERRORS)
    lines = text.split("\n", _MOST_LINES)
    if len(lines) > _MOST_LINES:
        end = len(data) - len(data.split(b"\n", _MOST_LINES)[-1])
    if text.endswith("\n"):
        lines.pop()
    rows, format = stream_rows(lines, batch.first_line, at.source, at.format, options)
    batch.fill(rows)
    return batch, at._replace(bytes=at.bytes + end, line=at.line + len(lines), format=format)


def name_rows(batch: SourceBatch, position: Position) -> None:
    """Give rows without ids theirs now, so that repeating a commit cannot double them."""
    if None in (ids := batch.documents.ids):
        prefix = f"{stem(batch.source)}{TAILED}{position.id}-"
        batch.documents.ids = [
            id or f"{prefix}{line}" for id, line in zip(ids, _numbered(batch.places), strict=True)
        ]


def _numbered(places: list[Place]) -> list[Place]:
    """The passages of one line are told apart."""
    if len(set(places)) == len(places):
        return places
    return [
        f"{line}{ID_MARK}{n}" if n > 1 else line
        for line, same in groupby(places)
        for n, _ in enumerate(same, 1)
    ]


def follow_pipe(descriptor: int, sink: Sink, options: ReadOptions) -> None:
    """Commit lines as they come, until the pipe ends or the daemon stops."""
    position, pending, ended = new_position(STDIN_NAME), bytearray(), False
    while not (ended or sink.stop.is_set()):
        arrived = bytearray()
        while not ended and len(arrived) < BLOCK and _is_readable(descriptor, 0 if arrived else 0.2):
            arrived += (chunk := os.read(descriptor, BLOCK))
            ended = not chunk
        pending += arrived
        if not (ended or b"\n" in arrived or len(pending) > decoding.MAX_RECORD):
            continue
        while pending:
            batch, after = take_lines(bytes(pending), position, options, final=ended)
            if after == position:
                break
            del pending[: after.bytes - position.bytes]
            position = after
            name_rows(batch, position)
            sink.send([batch])
    if pending.strip() and not position.skipping:
        line = position.line + 1
        cut = [(line, "the daemon stopped before the line's end")]
        sink.send([SourceBatch(STDIN_NAME, bad=list(cut), lines=bytes(pending), first_line=line)])


def _is_readable(descriptor: int, timeout: float) -> bool:
    if os.name == "nt":
        # Windows cannot poll a pipe: there, each read waits for data and is committed alone.
        return timeout > 0
    return bool(select.select([descriptor], [], [], timeout)[0])
