"""From texts and metadata to numbered tokens: the part of indexing that needs no file."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import xxhash

from streamidx.analysis.accents import unaccented
from streamidx.analysis.counts import NOT_A_TERM, Counts, Terms
from streamidx.analysis.streams import count_stream, numbered, prefixed, side_by_side, stream_of
from streamidx.analysis.vocabulary import Vocabulary
from streamidx.arrays import I32, I64, U8, U32, offsets
from streamidx.kernels import INDEX, kernel
from streamidx.segments.columns import Columns
from streamidx.segments.settings import Settings

# A field's tokens begin with this byte, and then one that gives its section.
FIELD_MARK = 0x02
_SECTION_BASE = 0x20
# This begins the token for a field's whole value, which is no term.
VALUE = chr(NOT_A_TERM) + "\x04"
_VALUE_PARTS = re.compile(r"[^\W_]+|[+#]+")


class Tokens(NamedTuple):
    """Some documents' tokens in order: each is the number of one of `terms` + 1, and 0 ends a document."""

    terms: Terms
    numbers: U32


class Arrivals(NamedTuple):
    """Documents that are ready to be made a segment."""

    seqs: I64
    ids: list[str]
    tokens: Tokens
    columns: Columns


def field_prefix(section: int) -> str:
    """Sections count from 1, in the order of the index's fields. The text is section 0."""
    return chr(FIELD_MARK) + chr(_SECTION_BASE + section) if section else ""


def value_token(value: str) -> str:
    """One token for all that differs from a value only in case, accents and punctuation."""
    return VALUE + xxhash.xxh3_64_hexdigest(" ".join(_VALUE_PARTS.findall(unaccented(value))).encode())[:12]


def tokenise(settings: Settings, texts: Sequence[str], metadata: Sequence[str]) -> Tokens:
    """An index without text keeps no positions either, since those would give the text back."""
    analyzer = settings.analyzer
    # An unfinished or mistyped word cannot be stemmed, so it is compared with the spellings.
    if settings.store_text:
        streams = [analyzer.indexed(texts, spellings=True)]
    else:
        streams = [analyzer.stream(texts), *analyzer.spellings(texts)]
    stream = side_by_side(streams + field_streams(settings, metadata))
    return Tokens(*numbered(stream)[:2]) if settings.store_text else unordered(count_stream(stream))


def unordered(counts: Counts) -> Tokens:
    """Each document's terms, each repeated by its count."""
    tokens = np.repeat(counts.numbers.astype(np.uint32) + 1, counts.counts)
    return Tokens(counts.terms, np.insert(tokens, offsets(counts.counts)[counts.starts[1:]], 0))


def field_streams(settings: Settings, metadata: Sequence[str]) -> list[U8]:
    """A stream of the documents for each searched field that some of them have."""
    if not settings.fields or metadata.count("{}") == len(metadata):
        return []
    everything, streams = "".join(metadata), []

    def may_occur(field: str) -> bool:
        return any(orjson.dumps(key).decode() + ":" in everything for key in {field, field.split(".")[-1]})

    likely = {field: section for section, field in enumerate(settings.fields, 1) if may_occur(field)}
    # Only tuples of strings are kept: lists or parsed objects would keep the garbage collector busy.
    parsed = map(orjson.loads, metadata if likely else ())
    values = [field_values(one, field) for one in parsed for field in likely]
    for place, section in enumerate(likely.values()):
        if any(own := values[place :: len(likely)]):
            words = settings.analyzer.indexed(list(map("\n".join, own)), spellings=True)
            wholes = stream_of(map(value_token, one) for one in own)
            streams += [prefixed(part, field_prefix(section)) for part in (words, wholes)]
    return streams


def searched(settings: Settings, metadata: str) -> list[tuple[str, ...]]:
    """All of a document's metadata that its tokens depend on."""
    parsed = orjson.loads(metadata)
    return [field_values(parsed, field) for field in settings.fields]


def with_fields(settings: Settings, old: Iterable[list[str]], metadata: Sequence[str]) -> Tokens:
    """Some documents' tokens, with those of other metadata in place of their fields'."""
    texts = stream_of([token for token in tokens if token[:1] != chr(FIELD_MARK)] for tokens in old)
    return Tokens(*numbered(side_by_side([texts, *field_streams(settings, metadata)]))[:2])


def joined(parts: Sequence[Tokens]) -> Tokens:
    if len(parts) == 1:
        return parts[0]
    vocabulary = Vocabulary(sum(part.terms.size for part in parts))
    numbers, end = np.empty(sum(len(part.numbers) for part in parts), np.uint32), 0
    for terms, own in parts:
        _renumber(own, vocabulary.intern(terms), numbers[end : end + len(own)])
        end += len(own)
    return Tokens(vocabulary.terms, numbers)


def sections(terms: Terms) -> I32:
    """0 for a term of the text, its section for a term of a field, and -1 for any other token."""
    found = np.empty(terms.size, np.int32)
    _find_sections(terms, found)
    return found


def has_field(terms: Terms) -> bool:
    return bool(np.count_nonzero(terms.data[terms.starts] == FIELD_MARK))


def signed_df(numbers: U32, sections: I32) -> I32:
    """How often each term is among some entries, negated for those that are no terms of the text."""
    df = np.zeros(len(sections), np.int32)
    _count_signed(numbers, sections, df)
    return df


def field_values(metadata: Any, field: str) -> tuple[str, ...]:
    """What is searched of a field: its string or number, or those in its list. Dots may lead into objects."""
    value = metadata.get(field)
    if type(value) is str:
        return (value,) if value else ()
    if value is None and "." in field:
        value = metadata
        for key in field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
    items = value if isinstance(value, list) else (value,)
    return tuple(str(item) for item in items if type(item) in (str, int, float) and item != "")


@kernel
def _renumber(numbers: U32, new: U32, out: U32) -> None:
    for i in range(len(numbers)):
        out[i] = new[numbers[i] - 1 & INDEX] + 1 if numbers[i] else 0


@kernel
def _count_signed(numbers: U32, sections: I32, df: I32) -> None:
    for number in numbers:
        df[number] += 1
    for i in range(len(df)):
        df[i] *= -1 if sections[i] else 1


@kernel
def _find_sections(terms: Terms, found: I32) -> None:
    for i in range(len(found)):
        at, section = terms.starts[i], 0
        if terms.ends[i] - at > 2 and terms.data[at] == FIELD_MARK:
            at, section = at + 2, int(terms.data[at + 1]) - _SECTION_BASE
        found[i] = -1 if at < terms.ends[i] and terms.data[at] == NOT_A_TERM else section
