"""What anydoc leaves out of an office file: its title and author, headers, footers and comments."""

import io
import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree

from streamidx.ingest.readers import decoding
from streamidx.ingest.readers.content import damaged, needs_password

ZIP, COMPOUND_FILE = b"PK\3\4", b"\xd0\xcf\x11\xe0"

_PROPERTY_PARTS = re.compile(r"docProps/core\.xml|meta\.xml|.*\.opf")
_MARGIN_PARTS = re.compile(
    r"word/(header|footer|comments)\d*\.xml|ppt/comments/[^/]*\.xml|(word|ppt)/diagrams/data\d*\.xml"
)
_ODF_COMMENT = re.compile(rb"<office:annotation[ >].*?</office:annotation>", re.DOTALL)
_BREAKS = frozenset(("br", "cr", "tab", "ptab", "s", "line-break"))
_UNSEEN = frozenset(("instrText", "delText", "Fallback", "posOffset", "align", "binary-data"))
_RTF_MARGIN = re.compile(rb"(?<!\\)\{\s*(?:\\(?:header|footer)[lrf]?|\\\*\\annotation)(?![a-z])")
# In a binary Word file a field is \x13, its code, \x14, its result, and \x15.
_FIELD_CODE = re.compile("\x13[^\x13-\x15]*|[\x14\x15\x1f]")


class Margins(NamedTuple):
    title: str | None = None
    author: str | None = None
    paragraphs: Sequence[str] = ()


def separate(data: bytes) -> tuple[bytes, Margins]:
    """The file as anydoc should have it, and what it will not find there."""
    if data.startswith(ZIP):
        return _from_package(data)
    if data.startswith(COMPOUND_FILE):
        return data, _from_compound_file(data)
    if data.startswith(b"{\\rtf"):
        # As footnotes, they are read like the rest.
        margins = Margins(_rtf_property(data, b"title"), _rtf_property(data, b"author"))
        return _RTF_MARGIN.sub(rb"{\\footnote", data), margins
    return data, Margins()


def open_package(data: bytes) -> zipfile.ZipFile:
    package = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in package.infolist()) > decoding.MAX_FILE_BYTES:
        raise decoding.too_large()
    names = package.namelist()
    locked = any(member.flag_bits & 1 for member in package.infolist())
    if locked or (
        "META-INF/manifest.xml" in names and b"encryption-data" in package.read("META-INF/manifest.xml")
    ):
        raise needs_password()
    return package


def _from_package(data: bytes) -> tuple[bytes, Margins]:
    package = open_package(data)
    names = package.namelist()
    properties: dict[str, str | None] = {}
    for name in filter(_PROPERTY_PARTS.fullmatch, names):
        for node in _parsed(package, name).iter():
            properties.setdefault(_tag(node), node.text)
    roots = [_parsed(package, name) for name in filter(_MARGIN_PARTS.fullmatch, names)]
    if "styles.xml" in names:
        roots += [
            node
            for node in _parsed(package, "styles.xml").iter()
            if _tag(node).startswith(("header", "footer"))
        ]
    if "content.xml" in names and _ODF_COMMENT.search(body := package.read("content.xml")):
        # anydoc would run a comment, its author and its date into the word before them.
        roots += _parsed(package, "content.xml").iterfind(".//{*}annotation")
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as edited:
            for name in names:
                edited.writestr(
                    name, _ODF_COMMENT.sub(b"", body) if name == "content.xml" else package.read(name)
                )
        data = copy.getvalue()
    paragraphs = [
        "".join(_texts(node)) for root in roots for node in root.iter() if _tag(node) in ("p", "h", "text")
    ]
    author = properties.get("initial-creator") or properties.get("creator")
    return data, Margins(properties.get("title"), author, paragraphs)


def _parsed(package: zipfile.ZipFile, name: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(package.read(name))
    except ElementTree.ParseError as error:
        raise damaged(f"{name}: {error}") from None


def _tag(node: ElementTree.Element) -> str:
    """Without its namespace, which differs between the Strict and the Transitional standard."""
    return node.tag.rpartition("}")[2]


def _texts(paragraph: ElementTree.Element) -> Iterator[str]:
    yield _unindented(paragraph.text)
    for node in paragraph:
        if (tag := _tag(node)) in _BREAKS or tag == "p":
            yield " "
        elif tag not in _UNSEEN:
            yield from _texts(node)
        yield _unindented(node.tail)


def _unindented(text: str | None) -> str:
    return "" if not text or (text.isspace() and "\n" in text) else text


def _rtf_property(data: bytes, name: bytes) -> str | None:
    import anydoc

    # Of two, the second is the one in Unicode.
    if not (values := re.findall(rb"\{\\%b( [^{}]+)\}" % name, data)):
        return None
    code_page = b"".join(re.findall(rb"\\ansicpg\d+", data[:200]))
    blocks = anydoc.to_document(rb"{\rtf1\ansi%b%b}" % (code_page, values[-1]), "rtf").blocks
    return "".join(inline.text or "" for block in blocks for inline in block.content or ())


def _from_compound_file(data: bytes) -> Margins:
    import olefile

    try:
        with olefile.OleFileIO(io.BytesIO(data)) as file:
            encrypted = file.exists("EncryptedPackage")
            summary = (
                file.getproperties("\5SummaryInformation") if file.exists("\5SummaryInformation") else {}
            )
            streams = {
                n: file.openstream(n).read() for n in ("WordDocument", "0Table", "1Table") if file.exists(n)
            }
    except OSError as error:
        raise damaged(error) from None
    if encrypted:
        raise needs_password()
    title, author = (_summary_text(summary.get(key), summary.get(1) or 1252) for key in (2, 4))
    # anydoc names the cause if the file is too old, encrypted or damaged.
    with suppress(KeyError, IndexError, struct.error):
        return Margins(title, author, _word_margins(streams))
    return Margins(title, author)


def _summary_text(value: object, code_page: int) -> str | None:
    with suppress(LookupError):
        if isinstance(value, bytes):
            return value.decode(f"cp{code_page & 0xFFFF}", "replace")
    return value if isinstance(value, str) else None


def _word_margins(streams: dict[str, bytes]) -> list[str]:
    """The stories after the body and the footnotes. [MS-DOC] 2.4.1, "Retrieving Text", has the steps."""
    word = streams["WordDocument"]
    table = streams["1Table" if word[11] & 2 else "0Table"]
    body, footnotes, headers, _, comments, endnotes = struct.unpack_from("<6I", word, 0x4C)
    (at,) = struct.unpack_from("<I", word, 0x1A2)
    while table[at] == 1:
        at += 3 + struct.unpack_from("<H", table, at + 1)[0]
    count = (struct.unpack_from("<I", table, at + 1)[0] - 4) // 12
    starts = struct.unpack_from(f"<{count + 1}I", table, at + 5)
    pieces = []
    for number in range(count):
        (offset,) = struct.unpack_from("<I", table, at + 5 + 4 * (count + 1) + 8 * number + 2)
        length = starts[number + 1] - starts[number]
        if offset & 1 << 30:
            offset = (offset ^ 1 << 30) // 2
            pieces.append(word[offset : offset + length].decode("cp1252", "replace").encode("utf-16-le"))
        else:
            pieces.append(word[offset : offset + 2 * length])
    rest, notes = b"".join(pieces)[2 * (body + footnotes) :], 2 * (headers + comments)
    text = (rest[:notes] + rest[notes + 2 * endnotes :]).decode("utf-16-le", "replace")
    return re.split("[\0-\x08\x0a-\x1d]", _FIELD_CODE.sub("", text).replace("\x1e", "-"))
