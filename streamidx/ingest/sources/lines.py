"""Lines that arrive over time, in a tailed file or on standard input."""

import os
from collections.abc import Callable
from functools import cache

import orjson

from streamidx.errors import InputError
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.readers.fields import Rows
from streamidx.ingest.readers.files import rows_of_stream
from streamidx.ingest.readers.formats import LINE_PARSERS, format_of_name
from streamidx.store.sources import Position

BLOCK = 4 << 20
# Bytes alone do not bound a batch's memory, as a line may be a single letter.
_MOST_LINES = 50_000


def check_options(options: ReadOptions) -> None:
    if options.format not in (None, *LINE_PARSERS):
        raise InputError(f"--tail, --stdin and --kafka read jsonl or lines, not {options.format}")
    if b"\n".decode(options.codec, "ignore") != "\n":
        raise InputError(
            f"--tail, --stdin and --kafka cannot read {options.encoding}: use --watch, or convert it"
        )


def new_position(source: str) -> Position:
    return Position(os.urandom(5).hex(), source, "0")


def read_block(read: Callable[[int], bytes]) -> bytes:
    """A block, or as many as it takes to reach the end of a line, of the data, or of the limit."""
    blocks = [read(BLOCK)]
    while len(blocks[-1]) == BLOCK and b"\n" not in blocks[-1] and len(blocks) * BLOCK <= decoding.MAX_RECORD:
        blocks.append(read(BLOCK))
    return b"".join(blocks)


def take_lines(data: bytes, at: Position, options: ReadOptions, final: bool) -> tuple[SourceBatch, Position]:
    """The whole lines at the start of `data`, which begins at `at`, and the position after them.

    If the data is `final`, its last line needs no end.
    """
    batch = SourceBatch(at.source)
    first = at.line + 1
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
        batch.original = lambda _: data
        batch.bad.append((first, str(decoding.too_long("the line"))))
        return batch, at._replace(bytes=at.bytes + len(data), skipping=True)
    if final and not end:
        end = len(data)
    if not end:
        return batch, at
    raw_lines = cache(lambda: data.split(b"\n"))
    batch.original = lambda number: raw_lines()[number - first]
    text = str(memoryview(data)[:end], options.codec, decoding.MARK_ERRORS)
    lines = text.split("\n", _MOST_LINES)
    if len(lines) > _MOST_LINES:
        end = len(data) - len(data.split(b"\n", _MOST_LINES)[-1])
    if text.endswith("\n"):
        lines.pop()
    rows, format = stream_rows(lines, first, at.source, at.format, options)
    batch.fill(rows)
    return batch, at._replace(bytes=at.bytes + end, line=at.line + len(lines), format=format)


def stream_rows(
    lines: list[str], first: int, source: str, state: str | None, options: ReadOptions
) -> tuple[Rows, str | None]:
    """The rows of a stream's next lines, and the `state` to give with the lines after them.

    That is the stream's format and, after a space, the order of day and month in each column that showed it.
    """
    format, _, saved = (state or "").partition(" ")
    if not (format := options.format or format):
        if not (start := next(filter(None, (line.strip("\ufeff").strip() for line in lines)), None)):
            return iter(()), None
        format = "jsonl" if format_of_name(source) in ("jsonl", "json") or start[0] == "{" else "lines"
    orders = orjson.loads(saved or "{}")
    rows = list(rows_of_stream(LINE_PARSERS[format](lines, first, options), source, options, orders))
    return iter(rows), f"{format} {orjson.dumps(orders).decode()}" if orders else format


def name_rows(batch: SourceBatch, position: Position) -> None:
    batch.name_rows(lambda line: f"{position.id}-{line}")
