"""Segments and tombstones as checksummed bytes. docs/file-format.md has the layout."""

import struct
import threading
from typing import Any, NamedTuple

import numpy as np
import orjson
import xxhash
import zstandard

from streamidx.analysis.counts import Counts
from streamidx.arrays import Array, offsets
from streamidx.errors import CorruptionError
from streamidx.store import df_json

# The bytes per item, then the item count, of each array in a segment's `rows`.
_HEADER = struct.Struct("<6B6Q")
_LOW_BITS = 16


class _Zstd(threading.local):
    """Making a context costs more than packing a small segment does, and threads cannot share one."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstd()


class Segment(NamedTuple):
    """The term counts of some documents, in order of arrival. It needs no other segment to be read."""

    seqs: Array
    counts: Counts
    ids: bytes  # UTF-8, each id followed by NUL
    labels: list[str | None]  # empty if no document has one

    def id_list(self) -> list[str]:
        return self.ids.decode().split("\0")[:-1]

    def label_list(self) -> list[str | None]:
        return self.labels or [None] * len(self.seqs)

    def take(self, rows: Array) -> "Segment":
        ids, labels, chosen = self.id_list(), self.label_list(), rows.tolist()
        return segment_of(
            self.seqs[rows], self.counts.take(rows), [ids[r] for r in chosen], [labels[r] for r in chosen]
        )


def segment_of(seqs: Array, counts: Counts, ids: list[str], labels: list[str | None]) -> Segment:
    labelled = labels.count(None) < len(labels)
    return Segment(seqs, counts, "\0".join([*ids, ""]).encode(), labels if labelled else [])


class Encoded(NamedTuple):
    checksum: bytes
    df: bytes
    rows: bytes
    numbers: bytes


def encode_segment(first: int, segment: Segment) -> Encoded:
    counts = segment.counts
    # The low bits of term numbers are most of a segment and hardly compress, so they are stored apart.
    high = counts.numbers >> _LOW_BITS if counts.terms.size > 1 << _LOW_BITS else counts.numbers[:0]
    gaps = segment.seqs - first
    gaps[1:] -= segment.seqs[:-1] - first
    arrays = [_narrow(array) for array in (gaps, counts.starts[1:] - counts.starts[:-1], counts.counts, high)]
    arrays += [np.frombuffer(text, np.uint8) for text in (segment.ids, orjson.dumps(segment.labels))]
    header = _HEADER.pack(*(array.itemsize for array in arrays), *map(len, arrays))
    parts = (
        df_json.encode(counts.terms, counts.df()),
        _zstd.compress(b"".join([header, *(array.data for array in arrays)])),
        counts.numbers.astype("<u2").tobytes(),
    )
    return Encoded(_checksum(first, *parts), *parts)


def decode_segment(first: int, stored: Encoded) -> Segment:
    if stored.checksum != _checksum(first, *stored[1:]):
        raise damaged(f"segment {first} fails its checksum")
    try:
        return _parse_segment(first, stored)
    except (ValueError, TypeError, OverflowError, MemoryError, struct.error, zstandard.ZstdError) as error:
        raise damaged(f"segment {first} is malformed ({error})") from None


def _parse_segment(first: int, stored: Encoded) -> Segment:
    rows = _zstd.decompress(stored.rows)
    header, at, arrays = _HEADER.unpack_from(rows), _HEADER.size, []
    for width, length in zip(header[:6], header[6:], strict=True):
        arrays.append(np.frombuffer(rows, f"<u{width}", length, at))
        at += width * length
    gaps, sizes, counts, high, ids, labels = arrays
    numbers = np.frombuffer(stored.numbers, "<u2")
    if len(high):
        numbers = numbers | high.astype(np.uint32) << _LOW_BITS
    segment = Segment(
        first + offsets(gaps)[1:],
        Counts(df_json.decode_terms(stored.df), offsets(sizes), numbers, counts),
        ids.tobytes(),
        orjson.loads(labels.data),
    )
    # Kernels index with these unchecked.
    if not (
        len(gaps) == len(sizes) == segment.ids.count(0)
        and len(segment.labels) in (0, len(gaps))
        and gaps[1:].all()
        and sizes.max(initial=0) <= len(numbers) == len(counts) == segment.counts.starts[-1]
        and (len(numbers) == 0 or (numbers.max() < segment.counts.terms.size and counts.min() > 0))
        and counts.itemsize <= 4
    ):
        raise ValueError("its parts disagree")
    return segment


def encode_tombstone(segment: int, seqs: Array, counts: Counts) -> tuple[bytes, bytes, bytes]:
    parts = seqs.astype("<i8").tobytes(), df_json.encode(counts.terms, counts.df())
    return _checksum(segment, *parts), *parts


def decode_tombstone(segment: int, checksum: bytes, seqs: bytes, df: bytes) -> Array:
    if checksum != _checksum(segment, seqs, df) or len(seqs) % 8:
        raise damaged(f"a tombstone of segment {segment} fails its checksum")
    return np.frombuffer(seqs, "<i8")


def sealed(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """A row of a small table, with its checksum after it."""
    return *values, xxhash.xxh32_intdigest(orjson.dumps(values[:], default=repr))


def unsealed(row: tuple[Any, ...], what: str) -> tuple[Any, ...]:
    if sealed(row[:-1]) != row:
        raise damaged(f"{what} fails its checksum")
    return row[:-1]


def damaged(what: str) -> CorruptionError:
    return CorruptionError(f"the index is damaged: {what}; `streamidx verify --repair` rebuilds it")


def _narrow(array: Array) -> Array:
    return array.astype(np.min_scalar_type(int(array.max(initial=0))).newbyteorder("<"), copy=False)


def _checksum(segment: int, *parts: bytes) -> bytes:
    # Damage to a row's header changes the types of its values.
    if type(segment) is not int or any(type(part) is not bytes for part in parts):
        return b""
    digest = xxhash.xxh3_64(seed=segment)
    for part in parts:
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.digest()
