"""Small files of each format, and a reader of them that stays in this process."""

import io
import struct
import zipfile
from pathlib import Path

from streamidx import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import one_by_one
from streamidx.ingest.readers.files import Input, file_rows

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
STRICT_WORD = "http://purl.oclc.org/ooxml/wordprocessingml/main"
_OPEN_DOCUMENT = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "style", "table", "manifest")
)
_DUBLIN_CORE = 'xmlns:dc="http://purl.org/dc/elements/1.1/"'


def read(name, content=None, **options):
    """The file's rows, and its messages."""
    if content is not None:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    found = list(one_by_one(file_rows(Input(name, str(Path(name).absolute())), ReadOptions(**options))))
    rows = [row for _, row in found if not isinstance(row, InputError)]
    return rows, [f"{place}: {row}" for place, row in found if isinstance(row, InputError)]


def document(name, content=None, **options):
    """The text and metadata of a file that is one document, and gives no message."""
    ((text, _, metadata, _),), messages = read(name, content, **options)
    assert not messages
    assert metadata.pop("filename") == Path(name).name
    return text, metadata


def zipped(parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def docx(body, namespace=WORD, **parts):
    """`parts` are the contents of header1.xml, footnotes.xml and so on."""
    spaces = f'xmlns:w="{namespace}" xmlns:v="urn:schemas-microsoft-com:vml"'
    files = {f"word/{name}.xml": f"<w:{name} {spaces}>{xml}</w:{name}>" for name, xml in parts.items()}
    return zipped(files | {"word/document.xml": f"<w:document {spaces}><w:body>{body}</w:body></w:document>"})


def open_document(kind, body, title="", header=""):
    def part(root, xml):
        return f"<office:{root} {_OPEN_DOCUMENT} {_DUBLIN_CORE}>{xml}</office:{root}>"

    page = f"<style:master-page><style:header><text:p>{header}</text:p></style:header></style:master-page>"
    return zipped(
        {
            "mimetype": f"application/vnd.oasis.opendocument.{kind}",
            "META-INF/manifest.xml": f"<manifest:manifest {_OPEN_DOCUMENT}/>",
            "meta.xml": part("document-meta", f"<office:meta><dc:title>{title}</dc:title></office:meta>"),
            "styles.xml": part("document-styles", f"<office:master-styles>{page}</office:master-styles>"),
            "content.xml": part(
                "document-content", f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
            ),
        }
    )


def epub(title, body):
    return zipped(
        {
            "mimetype": "application/epub+zip",
            "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container">'
            '<rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
            "book.opf": f'<package xmlns="http://www.idpf.org/2007/opf" {_DUBLIN_CORE}>'
            f"<metadata><dc:title>{title}</dc:title></metadata>"
            '<manifest><item id="a" href="a.xhtml" media-type="application/xhtml+xml"/></manifest>'
            '<spine><itemref idref="a"/></spine></package>',
            "a.xhtml": f'<html xmlns="http://www.w3.org/1999/xhtml"><body>{body}</body></html>',
        }
    )


def pdf(*pages, annotation="", title=""):
    """Each page is the operators between BT and ET. The annotation is on the first, and in the form."""
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{'/AcroForm<</Fields[4 0 R]>>' * ('Widget' in annotation)}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        f"<</Title({title})>>",
        f"<</Type/Annot/Rect[9 9 99 29]{annotation}>>",
    ]
    for number, operators in enumerate(pages):
        stream = f"BT /F 12 Tf 14 TL 72 720 Td {operators} ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {6 + 2 * number} 0 R"
            "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
            f"{'/Annots[4 0 R]' * bool(annotation and not number)}>>",
            f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        ]
    data, table = "%PDF-1.4\n", ""
    for number, body in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer<</Size {len(objects) + 1}/Root 1 0 R/Info 3 0 R>>\nstartxref\n{len(data)}\n%%EOF"
    return f"{data}xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{table}{trailer}".encode()


def compound_file(streams):
    """The container of .doc and .xls, [MS-CFB], with up to three streams of 4,096 bytes."""
    none, end = 0xFFFFFFFF, 0xFFFFFFFE

    def entry(name, kind, right, child, start, size):
        name = (name + "\0").encode("utf-16-le")
        return struct.pack("<64sHBB3I36xIQ", name, len(name), kind, 1, none, right, child, start, size)

    names = sorted(streams, key=lambda name: (len(name), name.upper()))
    chains, directory = [0xFFFFFFFD, end], entry("Root Entry", 5, none, 1, end, 0)
    for number, name in enumerate(names, 1):
        directory += entry(name, 2, number + 1 if number < len(names) else none, none, len(chains), 4096)
        chains += [*range(len(chains) + 1, len(chains) + 8), end]
    directory += struct.pack("<68x3I48x", none, none, none) * (3 - len(names))
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10I", 0x3E, 3, 0xFFFE, 9, 6, 0, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    table = struct.pack(f"<{len(chains)}I", *chains)
    contents = b"".join(streams[name].ljust(4096, b"\0") for name in names)
    return header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + directory + contents


def doc(body, header):
    """A binary Word file, [MS-DOC], whose text is one piece."""
    text = f"{body}\r{header}\r"
    pieces = struct.pack("<BI2IHIH", 2, 16, 0, len(text), 0, 2048, 0)
    word = bytearray(2048)
    struct.pack_into("<HH6xH", word, 0, 0xA5EC, 0xC1, 0x1200)
    struct.pack_into("<H28xH", word, 0x20, 14, 22)
    struct.pack_into("<3I", word, 0x4C, len(body) + 1, 0, len(header) + 1)
    struct.pack_into("<H", word, 0x98, 93)
    struct.pack_into("<2I", word, 0x1A2, 0, len(pieces))
    return compound_file({"WordDocument": bytes(word) + text.encode("utf-16-le"), "1Table": pieces})


def xls(rows):
    """A binary workbook, [MS-XLS], of one sheet of strings."""

    def record(kind, data=b""):
        return struct.pack("<HH", kind, len(data)) + data

    def start(kind):
        return record(0x809, struct.pack("<HH12x", 0x600, kind))

    book = start(5) + record(0x85, struct.pack("<IHBB", 37, 0, 1, 0) + b"S") + record(0x0A)
    cells = (
        record(0x204, struct.pack("<4HB", row, column, 0, len(cell), 1) + cell.encode("utf-16-le"))
        for row, cells in enumerate(rows)
        for column, cell in enumerate(cells)
    )
    return compound_file({"Workbook": book + start(0x10) + b"".join(cells) + record(0x0A)})
