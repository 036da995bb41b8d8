"""Word, PowerPoint, OpenDocument, RTF and EPUB, by anydoc.

Only its `to_document` is called. That has no way to the network, unlike its conversions to Markdown.
"""

import re
from typing import IO, Any

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, office_margins
from streamidx.ingest.readers.content import Content, damaged, needs_password

# A run of its own that is a number straight after a word is a raised mark, as in treaty³.
_MARK = re.compile(r"[0-9]{1,3}(?:[,–-] ?[0-9]{1,3})*")


def read_office(file: IO[bytes], options: ReadOptions) -> Content:
    import anydoc

    data, margins = office_margins.separate(decoding.whole_file(file))
    try:
        document = anydoc.to_document(data)
    except anydoc.EncryptedError:
        raise needs_password() from None
    except anydoc.ResourceLimitError as error:
        raise LimitError(f"the file is past a limit on expansion or nesting: {error}") from None
    except anydoc.ConvertError as error:
        raise damaged(str(error).removesuffix(": name the format explicitly")) from None
    content = Content(title=margins.title, author=margins.author)
    _add_blocks(content, document.blocks)
    content.describe(title=content.sections and content.sections[0].heading)
    for note in document.notes:
        _add_blocks(content, note.blocks)
    # The same header may stand in every section.
    known = set(content.text.split("\n")) if margins.paragraphs else ()
    for paragraph in dict.fromkeys(map(str.strip, margins.paragraphs)):
        if paragraph not in known:
            content.add(paragraph)
    if not content.text:
        raise InputError("the document has no text; if it holds pictures of text, run them through OCR first")
    return content


def _add_blocks(content: Content, blocks: list[Any]) -> None:
    for block in blocks:
        kind = block.kind
        if kind in ("paragraph", "heading"):
            text = _inline_text(block.content)
            content.add(text, heading=text if kind == "heading" else None)
        elif kind == "list":
            for item in block.list.items:
                _add_blocks(content, item.blocks)
        elif kind == "table":
            for row in block.table.grid:
                content.add("\t".join(_cell_text(cell) for slot in row if (cell := slot.cell)))
        elif kind == "block_quote":
            _add_blocks(content, block.blocks)
        else:
            content.add(block.text or "")


def _cell_text(cell: Any) -> str:
    content = Content()
    _add_blocks(content, cell.blocks)
    return content.text.replace("\n\n", "\n")


def _inline_text(inlines: list[Any]) -> str:
    pieces = [""]
    for inline in inlines:
        kind = inline.kind
        if kind in ("text", "link"):
            text = inline.text if kind == "text" else _inline_text(inline.content)
            if text[:1].isdigit() and _MARK.fullmatch(text) and pieces[-1][-2:].isalpha():
                text = f" {text}" if pieces[-1][-1].islower() else text
            pieces.append(text or pieces.pop())
        elif kind == "line_break":
            pieces.append("\n")
        elif kind == "math":
            pieces.append(f" {inline.text} ")
    return "".join(pieces)
