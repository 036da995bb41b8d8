"""The formats that can be read. Adding one takes a reader and a line in FORMATS."""

import gzip
import io
import mimetypes
import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import (
    csv_records,
    decoding,
    json_records,
    mail,
    office,
    parquet,
    pdf,
    texts,
    web_pages,
    workbooks,
)
from streamidx.ingest.readers.content import Content
from streamidx.ingest.readers.faults import explain
from streamidx.ingest.readers.fields import Records, Skipped
from streamidx.ingest.readers.json_records import LineParser

_GZIP = b"\x1f\x8b"
_HEAD = 8192
_ARRAY = re.compile(r'\[\s*(\{\s*"|"|\]\s*$|$)')


class Format(NamedTuple):
    """`content` reads a file as one document, and `records`, if a format has them, as many.

    An `isolated` format is read in a process of its own, as its library may hang or crash. One that is
    `binary` has no encoding of the whole file.
    """

    suffixes: str
    content: Callable[[Any, ReadOptions], Content] = texts.read_text
    records: Callable[[Any, ReadOptions], Records] | None = None
    isolated: bool = False
    binary: bool = False
    extra: str | None = None


def _read_attachment(name: str, media_type: str, data: bytes, options: ReadOptions) -> Content:
    name = name if format_of_name(name) else name + (mimetypes.guess_extension(media_type) or "")
    format = None
    try:
        file = unzipped(io.BufferedReader(io.BytesIO(data)))
        format = FORMATS[format_of(file, format_of_name(name), options)]
        return (texts.read_text if format.content is _read_mail else format.content)(file, options)
    except Exception as error:
        raise explain(error, format and format.extra) from None


_read_mail = partial(mail.read_mail, _read_attachment)
_read_json_lines = partial(json_records.read_lines, json_records.json_runs)
_by_library = partial(Format, isolated=True, binary=True)

# The formats that can be followed as they grow.
LINE_PARSERS: dict[str, LineParser] = {"jsonl": json_records.json_runs, "lines": json_records.plain_lines}

FORMATS = {
    "jsonl": Format(".jsonl .ndjson", partial(json_records.read_whole, _read_json_lines), _read_json_lines),
    "lines": Format("", records=partial(json_records.read_lines, json_records.plain_lines)),
    "json": Format(".json", partial(json_records.read_whole, json_records.read_json), json_records.read_json),
    "csv": Format(".csv", records=partial(csv_records.read_csv, ",;\t|")),
    "tsv": Format(".tsv .tab", records=partial(csv_records.read_csv, "\t,;|")),
    "excel": _by_library(
        ".xlsx .xlsm .xlsb .xls .xltx .ods",
        workbooks.read_whole_workbook,
        workbooks.read_workbook,
        extra="excel",
    ),
    "parquet": _by_library(".parquet", parquet.read_whole_parquet, parquet.read_parquet, extra="parquet"),
    "text": Format(".txt"),
    "markdown": Format(".md .markdown .rst", texts.read_markdown),
    "notebook": Format(".ipynb", texts.read_notebook),
    "html": Format(".html .htm .xhtml", web_pages.read_html, isolated=True),
    "pdf": _by_library(".pdf", pdf.read_pdf, extra="pdf"),
    "word": _by_library(".docx .docm .dotx .doc .odt .ott .rtf", office.read_office, extra="word"),
    "slides": _by_library(".pptx .pptm .ppsx .potx .ppt .pps .odp", office.read_office, extra="word"),
    "epub": _by_library(".epub", office.read_office, extra="word"),
    "email": Format(".eml .mht .mhtml", _read_mail, isolated=True),
    "mbox": Format(".mbox .mbx", _read_mail, isolated=True),
}

_BY_SUFFIX = {suffix: name for name, format in FORMATS.items() for suffix in format.suffixes.split()}


def format_of_name(path: str) -> str | None:
    return _BY_SUFFIX.get(os.path.splitext(path.lower().removesuffix(".gz"))[1])


def maildir_of(path: str) -> str | None:
    """The Maildir that a file is a message of."""
    maildir, folder = os.path.split(os.path.dirname(path))
    if folder not in ("cur", "new", "tmp") or (
        not os.path.basename(path)[:1].isdigit() and ":2," not in path
    ):
        return None
    is_maildir = all(os.path.isdir(os.path.join(maildir, name)) for name in ("cur", "new"))
    return maildir if is_maildir or ":2," in path else None


def format_of_stream(start: str) -> str:
    """What a stream with no telling name holds, going by how it starts."""
    start = start.lstrip("\ufeff").lstrip()
    if start.startswith("{"):
        line, end, _ = start.partition("\n")
        return "json" if end and line.rstrip().endswith(("{", "[", ",")) else "jsonl"
    return "json" if _ARRAY.match(start) else "lines"


def unzipped(file: io.BufferedReader) -> io.BufferedReader:
    if not file.peek(2).startswith(_GZIP):
        return file
    return io.BufferedReader(gzip.GzipFile(fileobj=file), 1 << 16)


def format_of(
    file: io.BufferedReader, named: str | None, options: ReadOptions, *, piped: bool = False
) -> str:
    """The format to read a file as. `named` is the one that its name or the user gave, if any."""
    if named and FORMATS[named].binary:
        return named
    head = file.peek(_HEAD)[:_HEAD]
    start = decoding.decode(head, options, errors="ignore")
    if named is None:
        if head.startswith(b"%PDF-"):
            return "pdf"
        if "\0" in start:
            raise Skipped("binary")
        return "mbox" if mail.is_separator(head) else format_of_stream(start) if piped else "text"
    # UTF-16 without a byte order mark may decode as UTF-8.
    if start[:16].count("\0") > 1:
        raise decoding.wrong_encoding(options)
    # Either is often saved under the other's suffix.
    if named in ("json", "jsonl") and re.match(r'\s*(\{|\[\s*\{\s*")', start):
        return format_of_stream(start)
    return named
