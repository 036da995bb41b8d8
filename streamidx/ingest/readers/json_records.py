"""Records from JSON Lines, JSON and plain lines."""

import json
import re
from collections.abc import Callable
from typing import IO, Any

import orjson

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, integers
from streamidx.ingest.readers.fields import Records, Run

LineParser = Callable[[list[str], int, ReadOptions], Records]

_RUN = 256
_GAP = re.compile(r"[\s,\ufeff]*")
# An error this near the end of the text in hand may only mean that a token is cut short.
_LONGEST_TOKEN = 64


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
    try:
        return integers.loads(line)
    except orjson.JSONDecodeError as error:
        if _is_garbled(line):
            return decoding.wrong_encoding(options)
        near = line[error.pos : error.pos + 20]
        return InputError(
            f"not valid JSON: {error.msg} at column {error.pos + 1}" + f" ({near!r})" * bool(near)
        )


def plain_lines(lines: list[str], first: int, options: ReadOptions) -> Records:
    for number, line in enumerate(lines, first):
        if line and not line.isspace():
            yield number, decoding.wrong_encoding(options) if _is_garbled(line) else line.rstrip("\r")


def _is_garbled(line: str) -> bool:
    # UTF-16 decodes as UTF-8 without an error, but with a NUL beside each Latin letter.
    return "\0" in line or decoding.is_misdecoded(line)


def read_lines(parse: LineParser, file: IO[bytes], options: ReadOptions) -> Records:
    for first, lines in decoding.line_blocks(decoding.text_stream(file, options), options):
        yield from parse(lines, first, options)


def read_json(file: IO[bytes], options: ReadOptions) -> Records:
    """The items of an array, or one object after another, without holding more than one in memory."""
    window = _Window(decoding.text_stream(file, options), options)
    in_array = False
    while char := window.next_char():
        if char == ("]" if in_array else "["):
            in_array = not in_array
            window.advance(window.at + 1)
        else:
            yield window.line, window.value()
    if in_array:
        raise InputError(f"not valid JSON: the array is not closed at line {window.line}")


class _Window:
    """The part of a JSON text that is being parsed."""

    def __init__(self, stream: IO[str], options: ReadOptions) -> None:
        self._stream = stream
        self._options = options
        self._decode = json.JSONDecoder(parse_int=integers.exact).raw_decode
        self._text = ""
        self.at = 0
        self.line = 1

    def advance(self, to: int) -> None:
        self.line += self._text.count("\n", self.at, to)
        self.at = to

    def next_char(self) -> str:
        while True:
            if gap := _GAP.match(self._text, self.at):
                self.advance(gap.end())
            if self.at < len(self._text) or not self._grow():
                return self._text[self.at : self.at + 1]

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self.at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if cut and self._grow():
                    continue
                self.advance(error.pos)
                raise InputError(
                    f"not valid JSON at line {self.line}: {error.msg.removesuffix(' at')}"
                ) from None
            except RecursionError:
                raise InputError(f"line {self.line} has too deep a nesting") from None
            self.advance(end)
            return value

    def _grow(self) -> bool:
        rest = self._text[self.at :]
        if len(rest) >= decoding.MAX_RECORD:
            raise decoding.too_long(f"the item at line {self.line}")
        # Doubling keeps the repeated attempts at one long item linear.
        block = self._stream.read(min(max(decoding.BLOCK, len(rest)), decoding.MAX_RECORD - len(rest)))
        if decoding.is_misdecoded(block):
            raise decoding.wrong_encoding(self._options)
        if block:
            self._text, self.at = rest + block, 0
        return bool(block)
