"""A segment's metadata by field: sorted fields, each with its sorted values, each with its documents.

The documents of any range of one field's values therefore lie in one piece. values.py has the keys.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamidx.analysis.characters import copy_bytes
from streamidx.analysis.counts import Terms
from streamidx.arrays import I32, I64, U8, U16, U32
from streamidx.errors import LimitError, damaged
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.segments import entries
from streamidx.segments.entries import DOCUMENT_BITS, ENTRIES, KEYS, NO_FIELD, Entries, add_entry, add_key
from streamidx.segments.strings import are_bounds, compare, merge_sort
from streamidx.segments.values import LABEL, field_key


class Columns(NamedTuple):
    """Each array of bounds has one item more than there are fields or values."""

    fields: U8
    field_bounds: U32  # in `fields`
    field_values: U32  # bounds among the values
    values: U8
    value_bounds: U32  # in `values`
    value_documents: U32  # bounds in `documents`
    documents: U16  # ascending and distinct for each value


TYPES = (np.uint8, np.uint32, np.uint32, np.uint8, np.uint32, np.uint32, np.uint16)
FIELDS, FIELD_BOUNDS, FIELD_VALUES, VALUES, VALUE_BOUNDS, VALUE_DOCUMENTS, DOCUMENTS = range(len(TYPES))


def build(metadata: list[str], labels: list[str | None], added: I64) -> Columns:
    """From each document's JSON, label, and time of adding in microseconds."""
    return _arranged(entries.read(metadata, labels, added))


def merge(parts: Sequence[Columns], numbers: Sequence[I32]) -> Columns:
    """`numbers[i][d]` is the new number of part i's document d, or -1."""
    size = keys = count = 0
    for part in parts:
        size += len(part.fields) + len(part.values)
        keys += len(part.field_bounds) + len(part.value_bounds)
        count += len(part.documents)
    found = Entries.with_room(size, keys, count)
    for part, renumbered in zip(parts, numbers, strict=True):
        _add_part(part, renumbered, found)
    # Each value's documents must rise. An entry's low bits are its document.
    order = np.concatenate([np.zeros(0, np.int32), *numbers])
    if (np.diff(order[order >= 0]) < 0).any():
        used = found.entries[: found.used[ENTRIES]]
        used[:] = used[used.astype(np.uint16).argsort(kind="stable")]
    return _arranged(found)


def checked(columns: Columns, documents: int) -> Columns:
    if not _is_sound(columns, documents):
        raise damaged("a metadata column is malformed")
    return columns


def labels(columns: Columns, documents: int) -> tuple[list[str], I32]:
    """The distinct labels, and for each document the place of its label or -1."""
    places = np.full(documents, -1, np.int32)
    fields = pieces(columns.fields, columns.field_bounds)
    if field_key(LABEL) not in fields:
        return [], places
    field = fields.index(field_key(LABEL))
    own = slice(columns.field_values[field], columns.field_values[field + 1] + 1)
    bounds = columns.value_documents[own].astype(np.int64)
    places[columns.documents[bounds[0] : bounds[-1]]] = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    return [label.decode() for label in pieces(columns.values, columns.value_bounds[own])], places


def pieces(data: U8, bounds: U32) -> list[bytes]:
    ends, whole = (bounds - bounds[0]).tolist(), data[bounds[0] : bounds[-1]].tobytes()
    return [whole[start:end] for start, end in pairwise(ends)]


def _arranged(found: Entries) -> Columns:
    size, keys, count = found.used.tolist()
    if max(size, count) >= 1 << 32:
        raise LimitError("the metadata of one segment is over the limit of 4 GB")
    data, bounds, step = np.empty(size, np.uint8), np.empty(4 * keys + 4, np.uint32), keys + 1
    documents = np.empty(count, np.uint16)
    fields, field_bytes, values, value_bytes, count = _arrange(
        found, np.empty(11 * keys + 4, np.int64), data, bounds, documents
    )
    return Columns(
        data[:field_bytes],
        bounds[: fields + 1],
        bounds[step : step + fields + 1],
        data[field_bytes : field_bytes + value_bytes],
        bounds[2 * step : 2 * step + values + 1],
        bounds[3 * step : 3 * step + values + 1],
        documents[:count],
    )


@kernel
def _is_sound(part: Columns, documents: int) -> bool:
    fields, values, is_outside = len(part.field_bounds) - 1, len(part.value_bounds) - 1, False
    for i in range(len(part.documents)):
        is_outside |= part.documents[i] >= documents
    return (
        not is_outside
        and are_bounds(part.field_bounds, fields, len(part.fields))
        and are_bounds(part.field_values, fields, values)
        and are_bounds(part.value_bounds, values, len(part.values))
        and are_bounds(part.value_documents, values, len(part.documents))
    )


@kernel
def _add_part(part: Columns, numbers: I32, found: Entries) -> None:
    for field in range(len(part.field_bounds) - 1):
        owner = NO_FIELD
        for value in range(part.field_values[field], part.field_values[field + 1]):
            key = -1
            for at in range(part.value_documents[value], part.value_documents[value + 1]):
                document = int(numbers[part.documents[at]])
                if document < 0:
                    continue
                if owner == NO_FIELD:
                    start, end = int(part.field_bounds[field]), int(part.field_bounds[field + 1])
                    owner = add_key(found, NO_FIELD, part.fields, start, end)
                if key < 0:
                    start, end = int(part.value_bounds[value]), int(part.value_bounds[value + 1])
                    key = add_key(found, owner, part.values, start, end)
                add_entry(found, key, document)


@kernel
def _arrange(
    found: Entries, room: I64, data: U8, bounds: U32, documents: U16
) -> tuple[int, int, int, int, int]:
    """Fill Columns' arrays, whose bounds are the quarters of `bounds`, and say how much of each is used."""
    keys = found.used[KEYS]
    step = keys + 1
    groups, numbers, rest = room[:keys], room[keys : 2 * keys], room[2 * keys :]
    field_values, value_bounds = bounds[step : 2 * step], bounds[2 * step : 3 * step]
    for key in range(keys):
        groups[key] = 0 if found.keys[3 * key + 2] == NO_FIELD else -1
    fields = _sort_keys(found, groups, min(keys, 1), numbers, rest, data, bounds, field_values)
    field_bytes = int(bounds[fields])
    for key in range(keys):
        groups[key] = -1 if groups[key] == 0 else numbers[found.keys[3 * key + 2]]
    values = _sort_keys(found, groups, fields, numbers, rest, data[field_bytes:], value_bounds, field_values)
    count = _sort_documents(found, numbers, rest[: 2 * values], bounds[3 * step :], documents)
    return fields, field_bytes, values, int(value_bounds[values]), count


@subroutine
def _sort_keys(
    found: Entries, groups: I64, count: int, numbers: I64, room: I64, data: U8, bounds: U32, firsts: U32
) -> int:
    """Write the distinct keys of each of `count` groups in order, and note each key's number among them all.

    `firsts` gets the bounds of the groups. Keys of the group -1 are left out. Returns how many were written.
    """
    size = len(groups)
    starts, ends, members = room[:size], room[size : 2 * size], room[2 * size : 3 * size]
    places, rest = room[3 * size : 3 * size + count + 2], room[3 * size + count + 2 :]
    for group in range(count + 2):
        places[group] = 0
    for key in range(size):
        places[groups[key] + 2] += int(groups[key] >= 0)
    for group in range(count):
        places[group + 2] += places[group + 1]
    for key in range(size):
        if groups[key] >= 0:
            at = places[groups[key] + 1]
            starts[at], ends[at], members[at] = found.keys[3 * key], found.keys[3 * key + 1], key
            places[groups[key] + 1] = at + 1
    written = out = bounds[0] = firsts[0] = 0
    for group in range(count):
        first, last = places[group], places[group + 1]
        strings = Terms(found.data, starts[first:last], ends[first:last])
        shared = _drop_shared_start(strings)
        pairs = merge_sort(strings, rest[: 4 * (last - first)], rest[4 * (last - first) :])
        previous = out
        for i in range(last - first):
            at = first + rest[pairs + 2 * i + 1]
            if not i or compare(data, previous + shared, out, found.data, starts[at], ends[at]):
                previous = out
                out = copy_bytes(found.data, starts[at] - shared, ends[at], data, out)
                written += 1
                bounds[written] = out
            numbers[members[at]] = written - 1
        firsts[group + 1] = written
    return written


@inlined
def _drop_shared_start(strings: Terms) -> int:
    """Sorting is quick where the first bytes differ, and those of times or paths do not."""
    data, starts, ends = strings
    shared = ends[0] - starts[0]
    for i in range(1, len(starts)):
        same, most = 0, min(shared, ends[i] - starts[i])
        while same < most and data[starts[0] + same & INDEX] == data[starts[i] + same & INDEX]:
            same += 1
        shared = same
    for i in range(len(starts)):
        starts[i] += shared
    return shared


@subroutine
def _sort_documents(found: Entries, numbers: I64, room: I64, bounds: U32, documents: U16) -> int:
    values = len(room) // 2
    places, latest = room[:values], room[values:]
    for value in range(values):
        places[value], latest[value] = 0, -1
    kept = 0
    for i in range(found.used[ENTRIES]):
        entry = found.entries[i & INDEX]
        value, document = numbers[entry >> DOCUMENT_BITS & INDEX] & INDEX, entry & (1 << DOCUMENT_BITS) - 1
        if latest[value] != document:
            latest[value] = document
            places[value] += 1
            found.entries[kept & INDEX] = value << DOCUMENT_BITS | document
            kept += 1
    start = bounds[0] = 0
    for value in range(values):
        places[value], start = start, start + places[value]
        bounds[value + 1] = start
    for i in range(kept):
        value = found.entries[i & INDEX] >> DOCUMENT_BITS & INDEX
        documents[places[value] & INDEX] = found.entries[i & INDEX] & (1 << DOCUMENT_BITS) - 1
        places[value] += 1
    return kept
