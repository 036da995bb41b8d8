"""Which shard a document belongs to."""

import os
from base64 import b32encode
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import xxhash

from streamidx.segments.batch import Batch


class Piece(NamedTuple):
    """One shard's documents from a batch, and the place of each in that batch."""

    batch: Batch
    places: list[int]
    # What its shard calls, on itself, in place of a plain put.
    write: Callable[[Any], Any] | None = None


def shard_of(id: str, shards: int) -> int:
    # Part of the file format: the same on every machine and in every release.
    return xxhash.xxh3_64_intdigest(id.encode()) % shards


def fresh_name() -> str:
    """80 random bits: no two clients need ask each other."""
    return b32encode(os.urandom(10)).decode().lower()


def route(batch: Batch, shards: int, prefix: str) -> dict[int, Piece]:
    """Fill in the missing ids and cut the batch up. The same prefix gives the same ids again."""
    batch.ids = [id or f"{prefix}-{place}" for place, id in enumerate(batch.ids)]
    places = defaultdict(list)
    for place, id in enumerate(batch.ids):
        places[shard_of(id, shards)].append(place)
    return {number: Piece(batch.take(rows), rows) for number, rows in places.items()}
