"""Text out of bytes, never more of it at once than one record may take."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

import webencodings

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions, encoding_named
from streamidx.records import MAX_METADATA_BYTES, MAX_TEXT_BYTES

BLOCK = 1 << 20
# Room for the longest document with every character escaped by a backslash.
MAX_RECORD = 2 * (MAX_TEXT_BYTES + MAX_METADATA_BYTES)
# For a file that a library takes whole, and for all that such a file expands to.
MAX_FILE_BYTES = 1 << 30

# A byte that cannot be decoded becomes a lone surrogate, so that the record holding it can be named.
MARK_ERRORS = "streamidx-mark"


def _mark(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(MARK_ERRORS, _mark)


def decode(data: bytes, options: ReadOptions, declared: str | None = None, errors: str = "strict") -> str:
    """By the byte order mark, else by what the file has `declared`, else by the options."""
    encoding = encoding_named(declared or "") or encoding_named(options.encoding)
    try:
        return webencodings.decode(data, encoding, errors)[0].replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeError:
        if declared and encoding_named(declared):
            raise InputError(f"not {declared.upper()} text, which it says that it is") from None
        raise wrong_encoding(options) from None


def text_stream(file: io.BufferedReader, options: ReadOptions, newline: str | None = None) -> IO[str]:
    """`decode` as a stream, in which bytes that do not decode are marked."""
    start = file.peek(3)[:3]
    _, encoding = webencodings.decode(start, encoding_named(options.encoding), "ignore")
    mark = "\ufeff".encode(encoding.codec_info.name, "ignore")
    file.read(len(mark) * start.startswith(mark))
    return io.TextIOWrapper(file, encoding.codec_info.name, MARK_ERRORS, newline)


def without_colours(text: str) -> str:
    """A terminal's codes would run into the word after them."""
    return re.sub(r"\x1b\[[0-9;]*[mK]", "", text) if "\x1b" in text else text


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


def too_large() -> LimitError:
    return LimitError(f"the file is, or expands, past the limit of {MAX_FILE_BYTES >> 30} GB")


def read_at_most(file: IO[bytes], limit: int) -> bytes:
    # `file.read(limit)` would set aside that much memory for any file.
    buffer = io.BytesIO()
    while buffer.tell() < limit and buffer.write(file.read(min(BLOCK, limit - buffer.tell()))):
        pass
    return buffer.getvalue()


def whole_file(file: IO[bytes]) -> bytes:
    if len(data := read_at_most(file, MAX_FILE_BYTES)) == MAX_FILE_BYTES:
        raise too_large()
    return data


def whole_record(file: IO[bytes]) -> bytes:
    if len(data := read_at_most(file, MAX_RECORD)) == MAX_RECORD:
        raise too_long("the file")
    return data


def whole_text(file: IO[bytes], options: ReadOptions) -> str:
    return decode(whole_record(file), options)


def line_blocks(stream: IO[str]) -> Iterator[tuple[int, list[str]]]:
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
        yield number, lines
        number += len(lines)
