"""The one row of `state`: the index's counters, and the manifest that says where its arrays are."""

import sqlite3
from typing import NamedTuple

import orjson
import xxhash

from streamidx.errors import damaged
from streamidx.store.connection import Connection


class State(NamedTuple):
    generation: int = 0  # commits that changed the documents
    rebuilt: int = 0  # the generation of the last repair or reindex
    arrivals: int = 0  # the last seq given out
    documents: int = 0
    tokeniser: str = ""  # the versions of what cut the texts into terms


class Stored(NamedTuple):
    checksum: int
    state: State
    manifest: bytes  # JSON
    segments: bytes


def checksum(connection: Connection) -> int | None:
    """What tells one commit from another, without reading the rest of the row. It pins that commit."""
    return connection.pin("SELECT (SELECT checksum FROM state) UNION ALL SELECT NULL")


def arrivals(connection: sqlite3.Connection) -> int:
    """The last seq given out, unchecked: enough to tell whether a full read is due."""
    return connection.execute("SELECT CAST(total(arrivals) AS INT) FROM state").fetchall()[0][0]


def load(connection: sqlite3.Connection) -> Stored:
    """The row of a format 1 file has no manifest or segments."""
    rows = connection.execute("SELECT * FROM state").fetchall()
    if len(rows) != 1 or len(rows[0]) < 6:
        raise damaged("its state row is missing")
    state, (saved, *parts) = State(*rows[0][:5]), rows[0][5:]
    # Damage to a row's header changes the types of its values.
    if list(map(type, parts)) == [str, bytes]:
        stored = Stored(saved, state, parts[0].encode(), parts[1])
        if saved == _checksum(*stored[1:]):
            return stored
    elif not parts and saved == xxhash.xxh32_intdigest(orjson.dumps(state[:], default=repr)):
        return Stored(saved, state, b"", b"")
    raise damaged("its state row fails its checksum")


def save(connection: sqlite3.Connection, state: State, manifest: bytes, segments: bytes) -> int:
    """Returns the row's checksum."""
    digest = _checksum(state, manifest, segments)
    values = *state, digest, manifest, segments
    # In place, SQLite writes only the pages that differ.
    if not connection.execute(
        "UPDATE state SET generation = ?, rebuilt = ?, arrivals = ?, documents = ?,"
        " tokeniser = ?, checksum = ?, manifest = CAST(? AS TEXT), segments = ?",
        values,
    ).rowcount:
        connection.execute("INSERT INTO state VALUES (?, ?, ?, ?, ?, ?, CAST(? AS TEXT), ?)", values)
    return digest


def _checksum(state: State, manifest: bytes, segments: bytes) -> int:
    counters = orjson.dumps(state[:], default=repr)
    return xxhash.xxh3_64_intdigest(segments, xxhash.xxh3_64_intdigest(counters + manifest)) >> 1
