"""Records from JSON Lines, JSON and plain lines."""

import io
import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import IO, Any

import orjson

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, integers, tables
from streamidx.ingest.readers.content import Content, of_lines
from streamidx.ingest.readers.fields import Records, Run, one_by_one

LineParser = Callable[[list[str], int, ReadOptions], Records]

# A JSON file with more characters is streamed, by a parser that does not know NaN.
STREAMED_FROM = 64 << 20

_RUN = 256
_GAP = re.compile(r"[\s,\ufeff]*")
_NOT_A_NUMBER = float("nan")
# Python writes NaN and Infinity, which JSON lacks. Such a field is left out, and such an item is null.
_lenient = json.JSONDecoder(
    parse_int=integers.exact,
    parse_constant=lambda _: _NOT_A_NUMBER,
    object_pairs_hook=lambda pairs: {k: _nulled(v) for k, v in pairs if v is not _NOT_A_NUMBER},
)


def _nulled(value: Any) -> Any:
    return (
        [None if item is _NOT_A_NUMBER else _nulled(item) for item in value] if type(value) is list else value
    )


def json_lines(lines: list[str], first: int, options: ReadOptions) -> Records:
    for number, line in enumerate(lines, first):
        try:
            if line:
                yield number, integers.loads(line)
        except orjson.JSONDecodeError:
            # Files joined by `cat` have byte order marks in the middle.
            if line := line.strip("\ufeff").strip():
                yield number, _parsed_or_error(line, options)


def json_runs(lines: list[str], first: int, options: ReadOptions) -> Records:
    """Like `json_lines`, but many lines at a time where none of them is blank or broken."""
    for start in range(0, len(lines), _RUN):
        some = lines[start : start + _RUN]
        has_long = integers.may_have_long("".join(some).encode(errors="ignore"))
        try:
            records = list(map(integers.loads if has_long else orjson.loads, some))
            yield first + start, Run(first + start, records)
        except orjson.JSONDecodeError:
            yield from json_lines(some, first + start, options)


def _parsed_or_error(line: str, options: ReadOptions) -> Any:
    if _is_garbled(line):
        return decoding.wrong_encoding(options)
    try:
        return _lenient.decode(line) if "NaN" in line or "Infinity" in line else integers.loads(line)
    except json.JSONDecodeError as error:
        near = line[error.pos : error.pos + 20]
        return InputError(
            f"not valid JSON: {error.msg} at column {error.pos + 1}" + f" ({near!r})" * bool(near)
        )
    except RecursionError:
        return InputError("not valid JSON: it is nested too deeply")


def plain_lines(lines: list[str], first: int, options: ReadOptions) -> Records:
    for number, line in enumerate(lines, first):
        if line and not line.isspace():
            text = decoding.without_colours(line.rstrip("\r"))
            yield number, decoding.wrong_encoding(options) if _is_garbled(line) else text


def _is_garbled(line: str) -> bool:
    # UTF-16 decodes as UTF-8 without an error, but with a NUL beside each Latin letter.
    return "\0" in line or decoding.is_misdecoded(line)


def read_lines(parse: LineParser, file: io.BufferedReader, options: ReadOptions) -> Records:
    for first, lines in decoding.line_blocks(decoding.text_stream(file, options)):
        yield from parse(lines, first, options)


def read_json(file: io.BufferedReader, options: ReadOptions) -> Records:
    """The items of an array, or one object after another."""
    stream = _Checked(decoding.text_stream(file, options), options)
    start = stream.text(STREAMED_FROM)
    items = _items(start) if len(start) < STREAMED_FROM else _streamed_items(start, stream)
    for number, item in enumerate(items, 1):
        yield f"item {number}", item


def _items(text: str) -> Iterator[Any]:
    at = 0
    while (gap := _GAP.match(text, at)) and gap.end() < len(text):
        try:
            value, at = _lenient.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            cause = "it ends too soon" if error.pos >= len(text.rstrip()) else error.msg.removesuffix(" at")
            raise InputError(f"not valid JSON at line {error.lineno}: {cause}") from None
        yield from value if type(value) is list else [value]


def _streamed_items(start: str, stream: "_Checked") -> Iterator[Any]:
    import ijson

    stream.unread = start
    try:
        for item in ijson.items(stream, "item" if start.lstrip()[:1] == "[" else "", multiple_values=True):
            stream.since_item = 0
            yield _plain_numbers(item)
    except ijson.JSONError as error:
        raise InputError(f"not valid JSON: {' '.join(str(error).split())[:150]}") from None


def _plain_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain_numbers, value))
    return float(value) if type(value) is Decimal else integers.exact(value) if type(value) is int else value


class _Checked:
    """A text for the streaming parser, which would gather an endless item until memory ran out."""

    def __init__(self, stream: IO[str], options: ReadOptions) -> None:
        self._stream = stream
        self._options = options
        self.unread = ""
        self.since_item = 0

    def text(self, size: int) -> str:
        if decoding.is_misdecoded(text := self._stream.read(size)):
            raise decoding.wrong_encoding(self._options)
        return text

    def read(self, size: int) -> bytes:
        if not size:
            return b""
        if self.since_item >= decoding.MAX_RECORD:
            raise decoding.too_long("an item")
        # The parser starts an unfinished string again with each block, so the blocks grow with it.
        size = max(decoding.BLOCK, self.since_item // 2)
        block, self.unread = self.unread[:size] or self.text(size), self.unread[size:]
        self.since_item += len(block)
        return block.encode()


def read_whole(read: Callable[[Any, ReadOptions], Records], file: IO[bytes], options: ReadOptions) -> Content:
    """All the values as one text."""

    def lines() -> Iterator[str]:
        for place, record in one_by_one(read(file, options)):
            if isinstance(record, InputError):
                raise type(record)(f"line {place}: {record}")
            yield tables.as_line(record)

    return of_lines(lines())
