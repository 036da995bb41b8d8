"""Cutting long documents into passages: at pages and headings, then at paragraphs, sentences and words."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import xxhash

from streamidx.ingest.readers.content import Section, one_line
from streamidx.ingest.readers.decoding import is_misdecoded
from streamidx.ingest.readers.fields import Passages, Row, Rows, one_by_one
from streamidx.records import PASSAGE_MARK

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Chinese and Japanese count a word to a character. Any other run without a space counts one for 30.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}\u3000-\u303f\uff01-\uff0f\uff1a-\uff1f]{{1,30}}")
# The splitter would take a line that was wrapped for a paragraph.
_WRAP = re.compile(r"\n(?<![\n.!?:。！？：]\n)(?!\n)")
_PASSAGES_AT_ONCE = 6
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
        own_id = id if id is None or len(spans) == 1 else f"{id}{PASSAGE_MARK}{number}"
        rows.append(
            (text[start:end], own_id, shared | {k: v for k, v in place.items() if v is not None}, label)
        )
    return Passages(None if id is None else source, rows)


def _spans(text: str, sections: Sequence[Section], words: int) -> Iterator[tuple[int, int, Section]]:
    if not sections or sections[0].start:
        sections = [Section(0), *sections]
    if _after_words(text, 0, words) == len(text):
        yield 0, len(text), sections[0]
        return
    start, ends = 0, [*(section.start for section in sections[1:]), len(text)]
    for section, end in zip(sections, ends, strict=True):
        # A heading with nothing under it goes with the next.
        if end < len(text) and one_line(text[section.start : end].strip("#=-~ \n")) == section.heading:
            continue
        for begin, stop in _split(_WRAP.sub(" ", text[start:end]), words):
            yield start + begin, start + stop, section
        start = end


def _split(text: str, words: int) -> Iterator[tuple[int, int]]:
    """A few passages at a time: the splitter's work is quadratic in a text that has no sentences."""
    start = 0
    while start < len(text):
        end = _after_words(text, start, _PASSAGES_AT_ONCE * words)
        chunks = _splitter(words).chunk_indices(text[start:end])
        if end < len(text) and len(chunks) > 1:
            end = start + chunks.pop()[0]
        yield from ((start + offset, start + offset + len(chunk)) for offset, chunk in chunks)
        start = end


def _after_words(text: str, start: int, count: int) -> int:
    """Where the word after the next `count` begins, or else the text ends."""
    word = next(islice(_WORD.finditer(text, start), count, None), None)
    return word.start() if word else len(text)


@cache
def _splitter(words: int) -> Any:
    from semantic_text_splitter import TextSplitter

    return TextSplitter.from_callback(lambda text: len(_WORD.findall(text)), words)
