"""The text of a PDF by PDFium, with the values of its form and its notes."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.readers.content import Content, damaged, needs_password
from streamidx.wording import first_few

# PDFium puts this in place of a hyphen that ends a line, and of the line break.
_LINE_END_HYPHEN = "\ufffe"
_BROKEN_WORD = re.compile(rf"\b\w+(?:{_LINE_END_HYPHEN}\w+)+")
_WORD = re.compile(r"\w+")
_DIGIT_AFTER_WORD = re.compile(r"[0-9](?<=[^\W\d]{3}.)")
_OCR = "if it is a scan, run it through OCR first"


def read_pdf(file: IO[bytes], options: ReadOptions) -> Content:
    import pypdfium2

    try:
        with closing(pypdfium2.PdfDocument(decoding.whole_file(file))) as pdf:
            return _content(pdf)
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
        raise (needs_password() if locked else damaged(error)) from None


def _content(pdf: Any) -> Content:
    from pypdfium2 import raw

    pdf.init_forms()
    pages, scanned = Content(), []
    for number in range(1, len(pdf) + 1):
        with closing(pdf[number - 1]) as page:
            text = "\n".join([_page_text(page), *_annotations(pdf, page)])
            if not text.strip() and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                scanned.append(number)
        pages.add(text, page=number)
    if not (text := pages.text):
        raise InputError(f"the PDF has no text; {_OCR}")
    content = Content(title=_property(pdf, b"Title"), author=_property(pdf, b"Author"))
    mender = _Hyphens(text)
    ends = [section.start for section in pages.sections[1:]] + [len(text)]
    for section, end in zip(pages.sections, ends, strict=True):
        content.add(mender.mended(text[section.start : end]), page=section.page)
    if scanned:
        content.notices.append(f"a picture and no text on page {first_few(scanned, 20)}; {_OCR}")
    return content


def _page_text(page: Any) -> str:
    from pypdfium2 import raw

    with closing(page.get_textpage()) as layer:

        def set_off(digit: re.Match[str]) -> str:
            """A footnote's mark is smaller than the word that it follows."""
            index = raw.FPDFText_GetCharIndexFromTextIndex(layer, digit.start())
            before, size = (raw.FPDFText_GetFontSize(layer, at) for at in (index - 1, index))
            return " " * (size < 0.9 * before) + digit[0]

        text = _DIGIT_AFTER_WORD.sub(set_off, layer.get_text_range(errors="replace"))
    return text.replace("\r\n", "\n").replace("\xad", "")


def _annotations(pdf: Any, page: Any) -> Iterator[str]:
    """What is filled in or noted on a page."""
    from pypdfium2 import raw

    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, number)
        kind = raw.FPDFAnnot_GetSubtype(note)
        if kind == raw.FPDF_ANNOT_WIDGET and pdf.formenv:
            field = raw.FPDFAnnot_GetFormFieldType(pdf.formenv, note)
            if field in (
                raw.FPDF_FORMFIELD_TEXTFIELD,
                raw.FPDF_FORMFIELD_COMBOBOX,
                raw.FPDF_FORMFIELD_LISTBOX,
            ):
                yield _string(raw.FPDFAnnot_GetFormFieldValue, pdf.formenv, note)
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            key = b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents"
            yield _string(raw.FPDFAnnot_GetStringValue, note, key)
        raw.FPDFPage_CloseAnnot(note)


def _property(pdf: Any, key: bytes) -> str:
    from pypdfium2 import raw

    return _string(raw.FPDF_GetMetaText, pdf, key)


def _string(getter: Any, *arguments: Any) -> str:
    """PDFium's way with strings: ask for the size, then for UTF-16 with a NUL at its end."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace").replace("\r", "\n")


class _Hyphens:
    """Joins words broken at a line's end, unless the document shows that the hyphen is their own."""

    def __init__(self, text: str) -> None:
        tokens = set(text.lower().split()) if _LINE_END_HYPHEN in text else ()
        whole = [word for word in tokens if _LINE_END_HYPHEN not in word]
        self._compounds = {word.strip(".,;:()") for word in whole}
        self._words = set(_WORD.findall(" ".join(whole)))

    def mended(self, page: str) -> str:
        if _LINE_END_HYPHEN not in page:
            return page
        words = (
            _BROKEN_WORD.sub(self._whole, word) if _LINE_END_HYPHEN in word else word
            for word in page.split(" ")
        )
        return " ".join(words).replace(_LINE_END_HYPHEN, "-")

    def _whole(self, broken: re.Match[str]) -> str:
        parts = broken[0].split(_LINE_END_HYPHEN)
        joined, hyphenated = "".join(parts), "-".join(parts)
        is_compound = (
            hyphenated.lower() in self._compounds
            or not joined.isalpha()
            or (parts[0][-1].islower() and parts[1][0].isupper())
            or all(len(part) > 2 and part.lower() in self._words for part in parts)
        )
        return hyphenated if is_compound and joined.lower() not in self._words else joined
