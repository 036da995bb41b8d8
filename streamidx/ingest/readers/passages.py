"""Cutting long documents into passages: at pages and headings, then at paragraphs, sentences and words."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import xxhash

from streamidx.ingest.readers.content import Section
from streamidx.ingest.readers.decoding import is_misdecoded
from streamidx.ingest.readers.fields import Passages, Row, Rows, one_by_one

# The id of a passage is its document's, this, and its number from 1.
ID_MARK = "#passage-"

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Chinese and Japanese count a word to a character. Any other run without a space counts one for 30.
_words = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]{{1,30}}").findall
# The splitter would take a line that was wrapped for a paragraph.
_WRAP = re.compile(r"\n(?<![\n.!?:。！？：]\n)(?!\n)")
_KEYS = ("source", "start", "end", "page", "heading")


def cut_rows(rows: Rows, words: int, name: str) -> Rows:
    """`name` is that of the rows' file."""
    for place, row in one_by_one(rows):
        yield place, cut(row, (), words, name) if type(row) is tuple else row


def cut(row: Row, sections: Sequence[Section], words: int, name: str) -> Passages | Row:
    text, id, metadata, label = row
    if type(text) is not str or type(id) not in (str, int, type(None)) or is_misdecoded(text):
        return row  # It will be refused, with the reason.
    source = f"{name}#{xxhash.xxh3_64_hexdigest(text.encode())}" if id is None else str(id)
    shared = {f"original_{key}" if key in _KEYS else key: value for key, value in (metadata or {}).items()}
    spans = list(_spans(text, sections, words))
    rows: list[Row] = []
    for number, (start, end, section) in enumerate(spans, 1):
        place = dict(zip(_KEYS, (source, start, end, section.page, section.heading), strict=True))
        own_id = id if id is None or len(spans) == 1 else f"{id}{ID_MARK}{number}"
        rows.append(
            (text[start:end], own_id, shared | {k: v for k, v in place.items() if v is not None}, label)
        )
    return Passages(None if id is None else source, rows)


def _spans(text: str, sections: Sequence[Section], words: int) -> Iterator[tuple[int, int, Section]]:
    if not sections or sections[0].start:
        sections = [Section(0), *sections]
    if len(text) <= words or text.isspace() or _count(text) <= words:
        yield 0, len(text), sections[0]
        return
    start, ends = 0, [*(section.start for section in sections[1:]), len(text)]
    for section, end in zip(sections, ends, strict=True):
        # A heading with nothing under it goes with the next.
        own = text[section.start : end]
        if (
            end < len(text)
            and section.heading
            and _words(own.replace(section.heading, "", 1).strip("#=-~ \n")) == []
        ):
            continue
        for offset, chunk in _splitter(words).chunk_indices(_WRAP.sub(" ", text[start:end])):
            yield start + offset, start + offset + len(chunk), section
        start = end


def _count(text: str) -> int:
    return len(_words(text))


@cache
def _splitter(words: int) -> Any:
    from semantic_text_splitter import TextSplitter

    return TextSplitter.from_callback(_count, words)
