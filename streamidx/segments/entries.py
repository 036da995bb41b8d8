"""Reading documents' metadata, labels and times of adding into entries: a field, a value and a document."""

from typing import NamedTuple

import numpy as np

from streamidx.analysis.characters import copy_bytes
from streamidx.arrays import I32, I64, U8
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.segments.strings import compare
from streamidx.segments.values import (
    ADDED,
    CONSTANT,
    FALSE,
    KEY_GROWTH,
    LABEL,
    NESTED,
    NULL,
    NUMBER,
    NUMERAL,
    SEVERAL,
    TEXT,
    TRUE,
    put_microseconds,
    put_number,
    put_time,
)

# A path through nested objects has at most this many keys, and none of them has a dot.
MOST_KEYS = 4
NO_FIELD = -1
DOCUMENT_BITS = 16
BYTES, KEYS, ENTRIES = range(3)

_QUOTE, _BACKSLASH, _COMMA, _DOT, _OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST, _CLOSE_LIST = b'"\\,.{}[]'
_B, _F, _N, _R, _T, _U = b"bfnrtu"
_MOST_RECENT = 1 << 14


class Entries(NamedTuple):
    """Keys of fields and of values, in no order and perhaps repeated, and the documents of the values."""

    data: U8
    keys: I64  # triples: a key's start and end in `data`, and the number of its field's key or NO_FIELD
    entries: I64  # the number of a value's key << DOCUMENT_BITS | a document, in order of documents
    used: I64  # how many BYTES, KEYS and ENTRIES there are

    @classmethod
    def with_room(cls, size: int, keys: int, entries: int) -> "Entries":
        return cls(
            np.empty(size, np.uint8),
            np.empty(3 * keys, np.int64),
            np.empty(entries, np.int64),
            np.zeros(3, np.int64),
        )


def read(metadata: list[str], labels: list[str | None], added: I64) -> Entries:
    """`metadata` is JSON as orjson writes it: no spaces, and no escapes but those that JSON requires."""
    documents = len(metadata)
    # Neither JSON nor a label can hold NUL.
    is_bare = metadata[:1] == ["{}"] and metadata.count(metadata[0]) == documents
    texts = [] if is_bare else metadata
    names = [label or "" for label in labels] if labels.count(None) < documents else []
    text = np.frombuffer("\0".join([*texts, *names, ""]).encode(), np.uint8)
    room = len(text) // 6 + 2 * documents + 16
    path = np.empty(2 * len(text) + KEY_GROWTH, np.uint8)
    while True:
        found = Entries.with_room(16 * room, room, room)
        recent = np.zeros(min(_MOST_RECENT, 2 << room.bit_length()), np.int32)
        if _read(text, len(texts), len(names), added, found, recent, path):
            return found
        room *= 4


@inlined
def add_key(found: Entries, field: int, source: U8, start: int, end: int) -> int:
    """Returns the key's number."""
    return _keep(found, field, copy_bytes(source, start, end, found.data, found.used[BYTES]))


@inlined
def _keep(found: Entries, field: int, end: int) -> int:
    start, key = found.used[BYTES], found.used[KEYS]
    at = 3 * key & INDEX
    found.keys[at], found.keys[at + 1], found.keys[at + 2] = start, end, field
    found.used[BYTES], found.used[KEYS] = end, key + 1
    return key


@inlined
def add_entry(found: Entries, key: int, document: int) -> None:
    found.entries[found.used[ENTRIES] & INDEX] = key << DOCUMENT_BITS | document
    found.used[ENTRIES] += 1


@inlined
def _number_of(found: Entries, recent: I32, field: int, end: int) -> int:
    """The number of the key just written after the used bytes. Most repeats are caught, to save sorting."""
    data, keys, start = found.data, found.keys, found.used[BYTES]
    hashed = field & 0xFFFFFFFF
    for i in range(start, end):
        hashed = (hashed ^ int(data[i & INDEX])) * 0x2F0B4C47 & 0xFFFFFFFF
    slot = hashed >> 18 & len(recent) - 1 & INDEX
    key = int(recent[slot]) - 1
    at = 3 * key & INDEX
    if key < 0 or keys[at + 2] != field or compare(data, keys[at], keys[at + 1], data, start, end):
        key = _keep(found, field, end)
        recent[slot] = key + 1
    return key


@subroutine
def _add(
    found: Entries, recent: I32, type: int, path: U8, name: int, start: int, end: int, document: int
) -> bool:
    """Add the key `path[start:end]` under the name `path[:name]`. False if there is no room."""
    used, data = found.used, found.data
    if (
        used[BYTES] + 1 + name + end - start > len(data)
        or 3 * (used[KEYS] + 2) > len(found.keys)
        or used[ENTRIES] == len(found.entries)
    ):
        return False
    data[used[BYTES]] = type
    field = _number_of(found, recent, NO_FIELD, copy_bytes(path, 0, name, data, used[BYTES] + 1))
    add_entry(
        found, _number_of(found, recent, field, copy_bytes(path, start, end, data, used[BYTES])), document
    )
    return True


@inlined
def _unescape(text: U8, at: int, end: int, target: U8, out: int) -> tuple[int, int]:
    """Copy a string from after its opening quote. Returns the places after it, in the text and the target."""
    while at < end and text[at & INDEX] != _QUOTE:
        byte = int(text[at & INDEX])
        if byte == _BACKSLASH and at + 1 < end:
            at += 1
            byte = int(text[at])
            if byte == _U and at + 4 < end:
                at += 4
                byte = (int(text[at - 1]) & 1) << 4 | (int(text[at]) & 15) + 9 * (int(text[at]) >> 6) & 15
            elif byte in (_B, _T, _N):
                byte = 8 + int(byte == _T) + 2 * int(byte == _N)
            elif byte in (_F, _R):
                byte = 12 + int(byte == _R)
        target[out & INDEX] = byte
        at, out = at + 1, out + 1
    return at + 1, out


@subroutine
def _after_value(text: U8, at: int, end: int) -> int:
    depth, quoted = 0, False
    while at < end:
        byte = text[at & INDEX]
        if quoted:
            quoted = byte != _QUOTE
            at += int(byte == _BACKSLASH)
        elif byte in (_OPEN_OBJECT, _OPEN_LIST):
            depth += 1
        elif byte in (_CLOSE_OBJECT, _CLOSE_LIST, _COMMA):
            if not depth:
                break
            depth -= int(byte != _COMMA)
        else:
            quoted = byte == _QUOTE
        at += 1
    return min(at, end)


@subroutine
def _read_item(
    text: U8, at: int, end: int, found: Entries, recent: I32, path: U8, name: int, document: int
) -> int:
    """Add one value without looking inside it. Returns its end, or -1 if there is no room."""
    first = text[at & INDEX]
    if first == _QUOTE:
        at, start = _unescape(text, at + 1, end, path, name)
        type, stop = put_time(path, name, start, path, start)
        if type == TEXT:
            stop = put_number(path, name, start, path, start)
            if stop >= 0 and not _add(found, recent, NUMERAL, path, name, start, stop, document):
                return -1
            start, stop = name, start
    else:
        after = _after_value(text, at, end)
        type, start, stop = NUMBER, name, put_number(text, at, after, path, name)
        if stop < 0:
            type, stop = CONSTANT, name + 1
            path[name] = NULL if first == _N else FALSE if first == _F else TRUE if first == _T else NESTED
        at = after
    return at if _add(found, recent, type, path, name, start, stop, document) else -1


@inlined
def _last_key(path: U8, end: int) -> int:
    """Where the last key of `path[:end]` starts."""
    while end > 0 and path[end - 1 & INDEX] != _DOT:
        end -= 1
    return end


@subroutine
def _read_object(text: U8, at: int, end: int, found: Entries, recent: I32, path: U8, document: int) -> bool:
    """`path` holds the keys that lead to a value, joined by dots, and after them the value's key."""
    depth, parent = 1, 0
    has_dotted = has_nested = False
    at += 1
    while 0 <= at < end:
        byte = text[at & INDEX]
        at += 1
        if byte == _CLOSE_OBJECT:
            depth, parent = depth - 1, _last_key(path, max(parent - 1, 0))
        if byte != _QUOTE:
            continue
        at, name = _unescape(text, at, end, path, parent)
        at += 1
        is_dotted = _last_key(path, name) != parent
        if at + 1 >= end or (depth > 1 and is_dotted):
            at = _after_value(text, at, end)
            continue
        # A dotted key and a path can spell one name.
        may_repeat = has_nested if is_dotted else has_dotted and depth > 1
        has_dotted |= is_dotted
        is_list = text[at] == _OPEN_LIST and text[at + 1] != _CLOSE_LIST
        if (is_list or may_repeat) and not _add(found, recent, SEVERAL, path, name, 0, 0, document):
            return False
        if text[at] == _OPEN_OBJECT and depth < MOST_KEYS and not is_dotted:
            path[name] = NESTED
            if not _add(found, recent, CONSTANT, path, name, name, name + 1, document):
                return False
            path[name] = _DOT
            depth, parent, has_nested = depth + 1, name + 1, True
            continue
        at = _read_item(text, at + int(is_list), end, found, recent, path, name, document)
        while is_list and 0 <= at < end - 1 and text[at] == _COMMA:
            at = _read_item(text, at + 1, end, found, recent, path, name, document)
    return at >= 0


@kernel
def _read(text: U8, objects: int, labels: int, added: I64, found: Entries, recent: I32, path: U8) -> bool:
    """`text` is the objects and then the labels, each followed by NUL. False if there is no room."""
    for document in range(len(added)):
        if document and added[document] == added[document - 1]:
            add_entry(found, found.entries[document - 1] >> DOCUMENT_BITS, document)
        elif not _add(found, recent, ADDED, path, 0, 0, put_microseconds(added[document], path, 0), document):
            return False
    start = 0
    for piece in range(objects + labels):
        end = start
        while text[end & INDEX]:
            end += 1
        if piece < objects:
            if not _read_object(text, start, end, found, recent, path, piece):
                return False
        elif end > start and not _add(found, recent, LABEL, text, 0, start, end, piece - objects):
            return False
        start = end + 1
    return True
