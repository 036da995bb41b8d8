"""Reading the counts of a format 1 file, which are all there is of a document whose text was not stored.

A row of its `segment_data` has the documents from the seq `segment` on, deleted ones too:

- `df` is a JSON object whose keys are the segment's terms, in the order of their numbers.
- `numbers` has the low 16 bits of each entry's term number, document by document.
- `rows` is a Zstandard frame: six bytes of item widths, six 64-bit lengths, and six unsigned arrays.
  The first four: gaps between seqs, each document's number of entries, their counts, the numbers' high bits.
- `checksum` is XXH3-64, seeded with `segment`, of those three, each after its length.
"""

import struct
from collections.abc import Iterator
from sqlite3 import Connection
from typing import Any

import numpy as np
import orjson
import xxhash
import zstandard

from streamidx.analysis.counts import Counts, Terms
from streamidx.arrays import I64, offsets
from streamidx.errors import damaged

_HEADER = struct.Struct("<6B6Q")


def segments(connection: Connection, after: int = 0) -> Iterator[tuple[I64, Counts]]:
    """The rising seqs and the counts of each segment that may have documents after a seq."""
    for first, checksum, *parts in connection.execute(
        "SELECT segment, checksum, CAST(df AS BLOB), rows, numbers FROM main.segment_data"
        " WHERE segment >= (SELECT coalesce(max(segment), 0) FROM main.segment_data WHERE segment <= ?)",
        (after,),
    ):
        if checksum != _checksum(first, parts):
            raise damaged(f"segment {first} fails its checksum")
        try:
            yield _decode(first, *parts)
        except (ValueError, TypeError, OverflowError, struct.error, zstandard.ZstdError) as error:
            raise damaged(f"segment {first} is malformed ({error})") from None


def _checksum(first: int, parts: list[Any]) -> bytes | None:
    digest = xxhash.xxh3_64(seed=first)
    for part in parts:
        if type(part) is not bytes:  # Damage to a row's header changes the types of its values.
            return None
        digest.update(len(part).to_bytes(8))
        digest.update(part)
    return digest.digest()


def _decode(first: int, df: bytes, packed: bytes, low: bytes) -> tuple[I64, Counts]:
    rows = zstandard.decompress(packed)
    header, at, arrays = _HEADER.unpack_from(rows), _HEADER.size, []
    for width, length in zip(header[:4], header[6:], strict=False):
        arrays.append(np.frombuffer(rows, f"<u{width}", length, at))
        at += width * length
    gaps, sizes, counts, high = arrays
    numbers = np.frombuffer(low, "<u2").astype(np.uint32)
    if len(high):
        numbers |= high.astype(np.uint32) << 16
    terms, starts = Terms.of(list(orjson.loads(df))), offsets(sizes)
    if not (
        len(gaps) == len(sizes)
        and gaps[1:].all()
        and counts.all()
        and sizes.max(initial=0) <= len(numbers) == len(counts) == starts[-1]
        and (numbers < terms.size).all()
    ):
        raise ValueError("its parts disagree")
    return first + offsets(gaps)[1:], Counts(terms, starts, numbers, counts)
