"""Files that are one document each: plain text, HTML, PDF, Word and e-mail."""

import logging
import re
from collections.abc import Iterable
from typing import IO, Any

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.records import MAX_TEXT_BYTES

# A text and its metadata.
Content = tuple[str, dict[str, Any]]

MAX_UNZIPPED_BYTES = 1 << 30

_UNSEEN = ["script", "style", "template", "noscript", "svg"]
# These do not end a word: "<b>H</b>ello" is one.
_INLINE = frozenset((
    "a", "abbr", "b", "bdi", "bdo", "cite", "code", "data", "del", "dfn", "em", "font", "i", "ins", "kbd",
    "mark", "q", "s", "samp", "small", "span", "strong", "sub", "sup", "time", "tt", "u", "var", "wbr",
    "-comment",
))  # fmt: skip
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_BREAKS = {f"{_WORD}p": "\n", f"{_WORD}br": "\n", f"{_WORD}tab": "\t", f"{_WORD}noBreakHyphen": "-"}
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"


def read_text(file: IO[bytes], options: ReadOptions) -> Content:
    return decoding.whole_text(file, options), {}


def read_html(file: IO[bytes], options: ReadOptions) -> Content:
    return _from_html(decoding.whole_text(file, options, decoding.MAX_RECORD))


def _from_html(html: str) -> Content:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(html)
    page.strip_tags(_UNSEEN)
    pieces = []
    # None marks the end of a block.
    stack = [page.root]
    while stack:
        node = stack.pop()
        if node is None:
            pieces.append("\n")
        elif node.is_text_node:
            pieces.append(re.sub(r"\s+", " ", node.text_content or ""))
        else:
            block = [] if node.tag in _INLINE else [None]
            stack += [*block, *reversed(list(node.iter(include_text=True))), *block]
    lines = (line.strip() for line in "".join(pieces).split("\n"))
    title = page.css_first("title")
    return "\n".join(filter(None, lines)), _filled(title=title and title.text())


def read_pdf(file: IO[bytes], options: ReadOptions) -> Content:
    import pypdf

    # It logs each flaw that it mends.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pdf = pypdf.PdfReader(file)
    if pdf.is_encrypted and not pdf.decrypt(""):
        raise InputError("the PDF needs a password")
    text = joined((page.extract_text() for page in pdf.pages), "\n\n")
    if not text:
        raise InputError("the PDF has no text; if it is a scan, run it through OCR first")
    # A font's faulty table of characters can yield half of a surrogate pair.
    text = text.encode(errors="replace").decode()
    return text, _filled(
        title=pdf.metadata and pdf.metadata.title, author=pdf.metadata and pdf.metadata.author
    )


def read_word(file: IO[bytes], options: ReadOptions) -> Content:
    import docx

    check_unzipped_size(file)
    document = docx.Document(file)
    body = document.element.body
    # A text box is stored twice, the second time for old versions of Word.
    for copy in list(body.iter(_FALLBACK)):
        copy.clear()
    # Unlike `paragraphs`, a walk over the elements reaches tables, text boxes and tracked insertions.
    pieces = (_WORD_BREAKS.get(node.tag) or node.text or "" for node in body.iter(f"{_WORD}t", *_WORD_BREAKS))
    properties = document.core_properties
    return joined(pieces, ""), _filled(title=properties.title, author=properties.author)


def read_email(file: IO[bytes], options: ReadOptions) -> Content:
    """The subject and the body. A message declares its own encoding; attachments are left out."""
    import email.policy

    raw = file.read(decoding.MAX_RECORD)
    if len(raw) == decoding.MAX_RECORD:
        raise decoding.too_long("the message")
    message = email.message_from_bytes(raw, policy=email.policy.default)
    text = ""
    if (body := message.get_body(("plain", "html"))) is not None:
        payload: Any = body.get_payload(decode=True)
        declared = body.get_content_charset()
        # Mail programs label GBK as its subset GB2312.
        codec = {None: options.codec, "us-ascii": options.codec, "gb2312": "gb18030"}.get(declared, declared)
        text = payload.decode(codec, decoding.MARK_ERRORS).replace("\r\n", "\n")
        if decoding.is_misdecoded(text):
            raise decoding.wrong_encoding(options)
        if body.get_content_subtype() == "html":
            text, _ = _from_html(text)
    sent = getattr(message["date"], "datetime", None)
    headers = _filled(
        **{name: message[name] for name in ("subject", "from", "to")}, date=sent and sent.isoformat()
    )
    return joined([headers.get("subject", ""), text], "\n\n"), headers


def check_unzipped_size(file: IO[bytes]) -> None:
    import zipfile

    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise LimitError(f"the file expands past the limit of {MAX_UNZIPPED_BYTES >> 30} GB")


def joined(pieces: Iterable[str], gap: str) -> str:
    kept, size = [], 0
    for piece in pieces:
        if (size := size + len(piece)) > MAX_TEXT_BYTES:
            raise decoding.too_long("its text")
        kept.append(piece)
    return gap.join(kept).strip()


def _filled(**fields: Any) -> dict[str, Any]:
    return {name: text for name, value in fields.items() if value and (text := " ".join(str(value).split()))}
