"""Text out of bytes, never more of it at once than one record may take."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions
from streamidx.records import MAX_METADATA_BYTES, MAX_TEXT_BYTES

BLOCK = 1 << 20
# Room for the longest document with every character escaped by a backslash.
MAX_RECORD = 2 * (MAX_TEXT_BYTES + MAX_METADATA_BYTES)

# A byte that cannot be decoded becomes a lone surrogate, so that the record holding it can be named.
MARK_ERRORS = "streamidx-mark"


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(MARK_ERRORS, _mark)


def text_stream(file: IO[bytes], options: ReadOptions, newline: str | None = None) -> IO[str]:
    return io.TextIOWrapper(file, options.codec, MARK_ERRORS, newline)


def is_misdecoded(text: str) -> bool:
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        return True
    return False


def wrong_encoding(options: ReadOptions, line: int | None = None) -> InputError:
    cause = f"line {line} is " * bool(line) + f"not {options.encoding.upper()} text"
    return InputError(f"{cause}: name the encoding with --encoding (such as gbk, utf-16 or cp1252)")


def too_long(what: str) -> LimitError:
    return LimitError(f"{what} is longer than a document at the limit of {MAX_TEXT_BYTES >> 20} MB")


def whole_text(file: IO[bytes], options: ReadOptions, limit: int = MAX_TEXT_BYTES) -> str:
    stream, blocks = text_stream(file, options), []
    while block := stream.read(BLOCK):
        blocks.append(block)
        if len(blocks) * BLOCK - BLOCK + len(block) > limit:
            raise too_long("the file")
    text = "".join(blocks)
    if is_misdecoded(text):
        raise wrong_encoding(options)
    return text


def line_blocks(stream: IO[str], options: ReadOptions) -> Iterator[tuple[int, list[str]]]:
    """Lists of lines, each with the number of its first."""
    number = 1
    while block := stream.read(BLOCK):
        if not block.endswith("\n"):
            rest = stream.readline(MAX_RECORD)
            if len(rest) == MAX_RECORD:
                if ended := block.split("\n")[:-1]:
                    yield number, ended
                raise too_long(f"line {number + len(ended)}")
            block += rest
        lines = block.removesuffix("\n").split("\n")
        if is_misdecoded(block) and (bad := other_encoding(lines)):
            raise wrong_encoding(options, number + bad[0])
        yield number, lines
        number += len(lines)


def other_encoding(lines: list[str]) -> list[int]:
    """The lines that are not ASCII, if most of them fail to decode: the few that pass are garbled."""
    foreign = [number for number, line in enumerate(lines) if not line.isascii()]
    failures = sum(is_misdecoded(lines[number]) for number in foreign)
    return foreign if failures > 1 and 2 * failures > len(foreign) else []
