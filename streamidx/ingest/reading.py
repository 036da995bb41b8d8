"""From paths, URLs and standard input to rows of text, id, metadata and label."""

import codecs
import gzip
import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import orjson
import xxhash

from streamidx.segments.batch import Batch
from streamidx.errors import InputError, missing_extra
from streamidx.ingest import databases, folders
from streamidx.ingest.folders import Home, OnProblem
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.readers.date_columns import DateColumns
from streamidx.ingest.readers.fields import (
    Fields,
    NoTextField,
    Notice,
    Place,
    Records,
    Rows,
    Skipped,
    clean_label,
    one_by_one,
)
from streamidx.ingest.readers.formats import FORMATS, LINE_PARSERS, Format, format_of_name, format_of_stream
from streamidx.records import Document

STDIN = "-"
STDIN_NAME = "standard input"

_GZIP = b"\x1f\x8b"
_HEAD = 8192
_CONTROL = re.compile("[\0-\x06\x10-\x19]")
_OBJECTS = re.compile(r'\s*(\{|\[\s*\{\s*")')


class Input(NamedTuple):
    """One file, query or stream. `name` identifies it in the index and in messages."""

    name: str
    location: str
    size: int = 0
    query: str | None = None
    scanned: bool = False


def where(name: str, place: Place) -> str:
    return name if place is None else f"{name}, {spelt(place)}"


def spelt(place: Place) -> str | None:
    return f"line {place}" if isinstance(place, int) else place


def find_inputs(
    arguments: Iterable[str | os.PathLike[str]], home: Home, on_problem: OnProblem, query: str | None = None
) -> list[Input]:
    """Each input once, with folders opened up. An argument that names nothing is an error."""
    found: list[Input] = []
    for argument in [os.fspath(argument) for argument in arguments]:
        if argument == STDIN:
            found.append(Input(STDIN_NAME, STDIN))
        elif databases.is_url(argument):
            name = databases.public_url(argument)
            if argument.startswith(("http:", "https:")):
                raise InputError("web addresses are not fetched: download the file, or pipe it to -")
            if query is None:
                raise InputError(f"{name}: say which rows to read with --query 'SELECT ...'")
            # Two queries of one database are two sources: their tables may both count from 1.
            mark = xxhash.xxh32_hexdigest(os.fsencode(" ".join(query.split())))
            found.append(Input(f"{name} query {mark}", argument, query=query))
        elif os.path.isdir(argument):
            files = folders.scan(
                folders.absolute(argument), home, lambda p, error: on_problem(home.name(p), error)
            )
            found += [Input(home.name(path), path, status.st_size, scanned=True) for path, status in files]
        else:
            found.append(_named_file(argument, home))
    if query is not None and not any(input.query for input in found):
        raise InputError("--query needs a database URL among the inputs")
    return list({(input.name, input.location): input for input in found}.values())


def _named_file(argument: str, home: Home) -> Input:
    try:
        status = os.stat(argument)
    except OSError as error:
        raise InputError(f"{argument}: {error.strerror}") from None
    if folders.identity(status) in home.own_files():
        raise InputError(f"{argument} is the index itself")
    if not os.path.isfile(argument) or argument.startswith(("/dev/stdin", "/dev/fd/")):
        # A pipe, as from <(...), has a name that the next pipe will have too.
        return Input(STDIN_NAME, argument)
    path = folders.absolute(argument)
    return Input(home.name(path), path, status.st_size)


def read_rows(input: Input, options: ReadOptions, on_bytes: Callable[[int], object] | None = None) -> Rows:
    """A row that is spoilt comes as an error in its place; a fault that ends the input has the place None."""
    try:
        if input.query is not None:
            yield from _rows_of(databases.read_query(input.location, input.query, options), options)
            return
        with ExitStack() as stack:
            raw = (
                sys.stdin.buffer
                if input.location == STDIN
                else stack.enter_context(open(input.location, "rb"))
            )
            yield from _file_rows(input, io.BufferedReader(_Counted(raw, on_bytes), 1 << 16), options)
    except NoTextField as error:
        yield None, InputError(f"{error}, or give --whole-files") if input.scanned else error
    except InputError as error:
        yield None, error
    except OSError as error:
        yield None, InputError(error.strerror or f"the file is damaged: {error}")
    except UnicodeError:
        yield None, decoding.wrong_encoding(options)
    except Exception as error:
        # Each library has errors of its own for a damaged file, and none of them may stop the other files.
        yield None, InputError(f"the file is damaged, or is not what its name says: {str(error)[:200]}")


def _file_rows(input: Input, file: Any, options: ReadOptions) -> Rows:
    if file.peek(2).startswith(_GZIP):
        file = io.BufferedReader(gzip.GzipFile(fileobj=file), 1 << 16)
    format = _format(input, file.peek(_HEAD)[:_HEAD], options)
    if format.binary and not file.seekable():
        file = io.BytesIO(file.read())
    folder = None
    if options.label_from_folder and input.name != STDIN_NAME:
        folder = clean_label(os.path.basename(os.path.dirname(input.location)))
    try:
        if format.records and not options.whole_files:
            yield from _rows_of(format.records(file, options), options, folder)
        else:
            text, metadata = format.content(file, options)
            id = None if input.name == STDIN_NAME else options.id_prefix + input.name
            yield None, (text, id, metadata, folder or clean_label(options.default_label))
    except ImportError:
        if format.extra is None:
            raise
        raise InputError(str(missing_extra("reading this format", format.extra))) from None


def _format(input: Input, head: bytes, options: ReadOptions) -> Format:
    start = head.decode(options.codec, "ignore")
    name = options.format or format_of_name(input.location)
    if name is None:
        if _CONTROL.search(start) and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            if input.location.lower().endswith((".xls", ".doc", ".ods", ".odt")):
                raise InputError("this format is not read: save it as .xlsx or .docx")
            raise Skipped("binary") if input.scanned else InputError("a binary file of no known format")
        if input.scanned and not head:
            raise Skipped("empty")
        name = format_of_stream(start) if input.name == STDIN_NAME else "text"
    # Either is often saved under the other's suffix.
    elif name in ("json", "jsonl") and _OBJECTS.match(start):
        name = format_of_stream(start)
    # UTF-16 without a byte order mark may decode as UTF-8.
    if not FORMATS[name].binary and start[:16].count("\0") > 1:
        raise decoding.wrong_encoding(options)
    return FORMATS[name]


def _rows_of(records: Records, options: ReadOptions, default_label: str | None = None) -> Rows:
    fields = Fields(options, default_label)
    yield from DateColumns(options.date_format).rewrite(fields.rows(records))
    if options.label is not None and fields.lacks_label:
        raise InputError(f"no record has the field {options.label!r} that --label names")


def stream_rows(
    lines: list[str], first: int, source: str, learnt: str | None, options: ReadOptions
) -> tuple[Rows, str | None]:
    """The rows of a stream's next lines, and what to give as `learnt` with the lines after them.

    That is the stream's format and, after a space, the order of day and month in each column that showed it.
    """
    format, _, saved = (learnt or "").partition(" ")
    start = next(filter(None, (line.strip("\ufeff").strip() for line in lines)), None)
    if not (format := options.format or format):
        if start is None:
            return iter(()), None
        format = "jsonl" if format_of_name(source) in ("jsonl", "json") or start[0] == "{" else "lines"
    orders = orjson.loads(saved or "{}")
    rows = Fields(options).rows(LINE_PARSERS[format](lines, first, options))
    rows = iter(list(DateColumns(options.date_format, orders).rewrite(rows)))
    return rows, f"{format} {orjson.dumps(orders).decode()}" if orders else format


class _Counted(io.RawIOBase):
    """A file that reports how far it has been read, and whose reads are whole even on a pipe."""

    def __init__(self, file: Any, on_bytes: Callable[[int], object] | None) -> None:
        self._file = file
        self._on_bytes = on_bytes

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        if self._on_bytes:
            self._on_bytes(count)
        return count


def read_documents(
    paths: Iterable[str | os.PathLike[str]], options: ReadOptions | None = None, index_path: str | None = None
) -> Iterator[Document]:
    """The documents in files and folders, lazily. A bad row raises an InputError that names its place.

    Rows without ids have the id None. Give `index_path` if this process has an index open.
    """

    def refuse(name: str, error: InputError) -> None:
        if isinstance(error, Notice):
            warnings.warn(f"{name}: {error}", stacklevel=3)
        elif not isinstance(error, Skipped):
            raise type(error)(f"{name}: {error}") from None

    for input in find_inputs(paths, Home(index_path), refuse):
        for place, row in one_by_one(read_rows(input, options or ReadOptions())):
            try:
                if isinstance(row, InputError):
                    raise row
                checked = Batch()
                checked.append(*row)
            except InputError as error:
                refuse(where(input.name, place), error)
            else:
                yield Document(checked.ids[0], row[0], row[2] or {}, checked.labels[0])
