"""E-mail: every part that a mail program shows, and the attachments."""

import email
import email.errors
import email.header
import email.utils
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.message import Message
from typing import IO, Any

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions, encoding_named
from streamidx.ingest.readers import decoding, web_pages
from streamidx.ingest.readers.content import Content, one_line

# Takes an attachment's name, media type and bytes.
ReadAttachment = Callable[[str, str, bytes, ReadOptions], Content]

MAX_DEPTH = 30
# The line before each message of an mbox file.
is_separator = re.compile(rb"From \S* .{0,60}\d\d:\d\d|From - ?\r?$").match

_LONGEST_HEADER = 8000
_WORDLESS = re.compile(r"(image|audio|video)/|application/(x-)?(pgp|pkcs7)-(signature|keys)")
_WORD = re.compile(r"\w+")
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


def split_mailbox(file: IO[bytes]) -> Iterator[bytes]:
    message = io.BytesIO()
    while True:
        line = file.readline(decoding.BLOCK)
        if not line or is_separator(line):
            if (data := message.getvalue()).strip():
                yield _ESCAPED_FROM.sub(rb"\1", data)
            if not line:
                return
            message = io.BytesIO()
        elif message.write(line) and message.tell() >= decoding.MAX_RECORD:
            raise decoding.too_long("a message")


def read_mail(read_attachment: ReadAttachment, file: IO[bytes], options: ReadOptions) -> Content:
    return _Reader(read_attachment, options).message(_parsed(decoding.whole_record(file)), 0)


def _parsed(data: bytes) -> Message:
    try:
        return email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip())
    except RecursionError:
        raise _too_deep() from None


def _too_deep() -> LimitError:
    return LimitError(f"the message's parts are nested past the limit of {MAX_DEPTH} levels")


class _Reader:
    def __init__(self, read_attachment: ReadAttachment, options: ReadOptions) -> None:
        self._read_attachment = read_attachment
        self._options = options
        self._attachments: list[str] = []

    def message(self, message: Message, depth: int) -> Content:
        """A forwarded message has its sender in its text, as the metadata is the outer message's."""
        content = Content(**self._headers(message))
        content.add(content.metadata.get("subject", ""))
        if depth:
            content.add(" ".join(content.metadata.get(key, "") for key in ("sender", "from")), "\n")
        content.extend(self._part(message, depth))
        content.describe(attachments=self._attachments)
        return content

    def _headers(self, message: Message) -> dict[str, Any]:
        charset = next(filter(None, message.get_charsets()), None) if not message.is_multipart() else None
        raw: dict[str, list[str]] = {}
        for name, value in message.raw_items():
            raw.setdefault(name.lower(), []).append(" ".join(value.split()))
        headers: dict[str, Any] = {"subject": self._header(raw.get("subject", [""])[0], charset)}
        for key, names_key in (
            ("from", "sender"),
            ("to", "recipients"),
            ("cc", "recipients"),
            ("bcc", "recipients"),
        ):
            for value in raw.get(key, ()):
                people = [person for person in email.utils.getaddresses([value]) if any(person)]
                for name, address in people if "@" in value and people else [(value, "")]:
                    for field, text in ((key, address.lower()), (names_key, name)):
                        if text := self._header(text, charset):
                            headers.setdefault(field, []).append(text)
        headers |= {key: ", ".join(headers[key]) for key in ("from", "sender") if key in headers}
        with suppress(KeyError, ValueError, OverflowError):
            headers["date"] = email.utils.parsedate_to_datetime(raw["date"][0]).isoformat()
        return headers

    def _header(self, value: str, charset: str | None = None) -> str:
        """Bytes outside encoded words are taken to be in the body's `charset`."""
        data = value[:_LONGEST_HEADER].encode(errors="surrogateescape")
        words: list[tuple[Any, str | None]] = [(data, None)]
        if b"=?" in data:
            with suppress(email.errors.HeaderParseError):
                words = email.header.decode_header(data.decode("latin-1"))
        texts = (
            decoding.decode(
                word.encode("latin-1") if isinstance(word, str) else word,
                self._options,
                _declared(label.partition("*")[0] if label else charset if charset != "utf-16" else None),
                "replace",
            )
            for word, label in words
        )
        return one_line("".join(texts))

    def _part(self, part: Message, depth: int) -> Content:
        if depth > MAX_DEPTH:
            raise _too_deep()
        content, kind = Content(), part.get_content_type()
        children: Any = part.get_payload() if part.is_multipart() else None
        if children is None:
            return self._leaf(part, depth)
        for child in children:
            if kind == "multipart/alternative":
                _add_unseen(content, self._part(child, depth + 1))
            elif kind.startswith("message/") and not child.keys() and part["content-transfer-encoding"]:
                # The parser does not expect a forwarded message to be in base64, but some are.
                child["content-transfer-encoding"] = part["content-transfer-encoding"]
                content.extend(self.message(_parsed(child.get_payload(decode=True) or b""), depth + 1))
            else:
                content.extend(
                    (self.message if kind.startswith("message/") else self._part)(child, depth + 1)
                )
        return content

    def _leaf(self, part: Message, depth: int) -> Content:
        kind, name = part.get_content_type(), self._header(part.get_filename() or "")
        data: Any = part.get_payload(decode=True) or b""
        if not name and kind.startswith(("text/", "multipart/")) and "rtf" not in kind:
            return self._body(part, data)
        content = Content()
        if name:
            self._attachments.append(name)
        if _WORDLESS.match(kind) or not data:
            return content
        try:
            if name.lower().endswith(".eml"):
                attached = self.message(_parsed(data), depth + 1)
            else:
                charset = _declared(part.get_content_charset())
                options = (
                    ReadOptions(encoding=charset) if charset and encoding_named(charset) else self._options
                )
                attached = self._read_attachment(name, kind, data, options)
            content.extend(attached, name or None)
        except InputError as error:
            content.notices.append(f"the attachment {name or kind!r} is left out: {error}")
        return content

    def _body(self, part: Message, data: bytes) -> Content:
        charset, is_html = _declared(part.get_content_charset()), part.get_content_subtype() == "html"
        charset = charset or (web_pages.declared_encoding(data) if is_html else None)
        text = decoding.decode(data, self._options, charset, "replace")
        if str(part.get_param("delsp")).lower() == "yes":
            text = text.replace(" \n", "")
        content = web_pages.from_html(text) if is_html else Content(text)
        try:
            decoding.decode(data, self._options, charset)
        except InputError as error:
            content.notices.append(f"some characters are lost, as a part is {error}")
        return content


def _declared(charset: str | None) -> str | None:
    """Programs say ASCII when they do not know."""
    return None if charset in ("us-ascii", "ascii") else charset


def _add_unseen(content: Content, alternative: Content) -> None:
    """Alternatives should say the same, but the plain one is often empty or a stub."""
    if not (text := content.text):
        content.extend(alternative)
        return
    seen = set(_WORD.findall(text.lower()))
    for line in alternative.text.split("\n"):
        if not seen.issuperset(_WORD.findall(line.lower())):
            content.add(line, "\n")
    content.notices += alternative.notices
