"""From one file to its rows of text, id, metadata and label."""

import gzip
import io
import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import orjson
import xxhash

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, formats, mail, passages
from streamidx.ingest.readers.content import Content
from streamidx.ingest.readers.date_columns import DateColumns
from streamidx.ingest.readers.faults import explain
from streamidx.ingest.readers.fields import (
    Fields,
    NoTextField,
    Notice,
    Passages,
    Place,
    Records,
    Rows,
    Skipped,
    clean_label,
    report_repeated_ids,
)
from streamidx.ingest.readers.formats import FORMATS, format_of_name, maildir_of

STDIN = "-"
STDIN_NAME = "standard input"


class Input(NamedTuple):
    """One file, query or stream. `name` identifies it in the index and in messages."""

    name: str
    location: str
    size: int = 0
    query: str | None = None
    scanned: bool = False


def named_format(input: Input, options: ReadOptions) -> str | None:
    return options.format or ("email" if maildir_of(input.location) else format_of_name(input.location))


def format_of_content(input: Input, options: ReadOptions) -> str | None:
    """The format of a file whose name does not tell, or None if reading it will give an error."""
    with suppress(Exception), open(input.location, "rb") as file:
        return formats.format_of(formats.unzipped(file), None, options)
    return None


def with_folder_label(path: str, options: ReadOptions) -> ReadOptions:
    """The options for one file: with --label-from-folder, its folder's name is the default label."""
    if not options.label_from_folder:
        return options
    folder = os.path.basename(maildir_of(path) or os.path.dirname(path))
    return replace(options, default_label=clean_label(folder) or options.default_label)


def file_rows(
    input: Input,
    options: ReadOptions,
    on_bytes: Callable[[int], object] | None = None,
    part: Any = None,
    date_orders: dict[str, str] | None = None,
) -> Rows:
    """A row that is spoilt comes as an error in its place; a fault that ends the file has the place None.

    `part` is read in place of the file, with the `date_orders` that its other parts have shown.
    """
    name = None
    try:
        stream = part or (sys.stdin.buffer if input.location == STDIN else None)
        with nullcontext(stream) if stream else open(input.location, "rb") as raw:
            file = formats.unzipped(io.BufferedReader(_Counted(raw, input.location, on_bytes), 1 << 16))
            name = _format(input, file, options)
            for place, row in _rows(input, file, name, options, date_orders):
                needs_hint = input.scanned and type(row) is NoTextField
                yield place, _with_hint(row, input, options) if needs_hint else row
    except NoTextField as error:
        yield None, _with_hint(error, input, options)
    except Exception as error:
        yield None, explain(error, name and FORMATS[name].extra)


def _with_hint(error: Any, input: Input, options: ReadOptions) -> InputError:
    can_be_whole = input.name != STDIN_NAME and not options.keep_fields
    return InputError(f"{error}, or give --whole-files") if can_be_whole else error


def _format(input: Input, file: io.BufferedReader, options: ReadOptions) -> str:
    named = named_format(input, options)
    if input.scanned and not named and not file.peek(1):
        raise Skipped("empty")
    # A Maildir's messages are written in tmp/, and then moved.
    if input.scanned and os.path.dirname(path := input.location).endswith("tmp") and maildir_of(path):
        raise Skipped("temporary")
    try:
        return formats.format_of(file, named, options, piped=input.name == STDIN_NAME)
    except Skipped:
        if input.scanned:
            raise
        raise InputError("a binary file of no known format") from None


def _rows(
    input: Input, file: Any, name: str, options: ReadOptions, date_orders: dict[str, str] | None
) -> Rows:
    format, is_file = FORMATS[name], input.name != STDIN_NAME
    options = with_folder_label(input.location, options) if is_file else options
    if format.binary and (isinstance(file.raw, gzip.GzipFile) or not file.seekable()):
        file = io.BytesIO(decoding.whole_file(file))
    if format.records and not options.whole_files:
        yield from rows_of(format.records(file, options), input.name, options, date_orders)
    elif name == "mbox":
        yield from _messages(input, file, options)
    else:
        content = format.content(file, options)
        if is_file and not maildir_of(input.location):
            content.metadata["filename"] = input.name.rpartition("/")[2]
        yield from _document(None, content, input, "", options)


def _messages(input: Input, file: Any, options: ReadOptions) -> Rows:
    """A message is known by its content, as its place changes when an earlier one is deleted."""
    copies: Counter[str] = Counter()
    for number, data in enumerate(mail.split_mailbox(file), 1):
        try:
            content = FORMATS["mbox"].content(io.BytesIO(data), options)
        except Exception as error:
            yield f"message {number}", explain(error)
            continue
        digest = xxhash.xxh3_64_hexdigest(orjson.dumps([content.text, content.metadata]))
        copies[digest] += 1
        suffix = f"#{digest}" + f"-{copies[digest]}" * (copies[digest] > 1)
        yield from _document(f"message {number}", content, input, suffix, options)


def _document(place: Place, content: Content, input: Input, suffix: str, options: ReadOptions) -> Rows:
    id = None if input.name == STDIN_NAME else options.id_prefix + input.name + suffix
    row = (content.text, id, content.metadata, clean_label(options.default_label))
    yield from ((place, Notice(notice)) for notice in content.notices)
    if options.passages:
        yield place, passages.cut(row, content.sections, options.passages, input.name)
    else:
        # Uncut, it still takes the place of any passages that it had.
        yield place, Passages(id, [row])


def rows_of(
    records: Records, name: str, options: ReadOptions, date_orders: dict[str, str] | None = None
) -> Rows:
    """The rows of all the records of the source `name`."""
    fields = Fields(options)
    yield from _finished(report_repeated_ids(fields.rows(records)), name, options, date_orders)
    if options.label is not None and fields.lacks_label:
        raise InputError(f"no record has the field {options.label!r} that --label names")


def rows_of_stream(records: Records, name: str, options: ReadOptions, date_orders: dict[str, str]) -> Rows:
    """The rows of a stream's next records, among which an id may well recur."""
    return _finished(Fields(options).rows(records), name, options, date_orders)


def _finished(rows: Rows, name: str, options: ReadOptions, date_orders: dict[str, str] | None) -> Rows:
    if options.keep_fields:
        return rows
    rows = DateColumns(options.date_format, date_orders).rewrite(rows)
    return passages.cut_rows(rows, options.passages, name) if options.passages else rows


class _Counted(io.RawIOBase):
    """A file that reports how far it has been read, and whose reads are whole even on a pipe."""

    def __init__(self, file: Any, name: str, on_bytes: Callable[[int], object] | None) -> None:
        self.name = name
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
