"""The tables that hold term counts: `state`, `segments`, `segment_data` and `tombstones`."""

import sqlite3
from typing import Any, NamedTuple

import numpy as np

from streamidx.analysis.counts import Counts
from streamidx.arrays import Array
from streamidx.store import blobs


class State(NamedTuple):
    generation: int
    rebuilt: int
    arrivals: int
    documents: int
    tokeniser: str


class Entry(NamedTuple):
    """A row of `segments`."""

    first: int
    last: int
    generation: int
    documents: int
    dead: int
    entries: int
    oldest: int


def generation(connection: sqlite3.Connection) -> int | None:
    rows = connection.execute("SELECT generation FROM state WHERE generation >= 0").fetchall()
    return rows[0][0] if rows else None


def load_state(connection: sqlite3.Connection) -> State:
    rows = connection.execute("SELECT * FROM state").fetchall()
    if len(rows) != 1:
        raise blobs.damaged("its state row is missing")
    return State(*blobs.unsealed(rows[0], "its state row"))


def save_state(connection: sqlite3.Connection, state: State) -> None:
    connection.execute(
        "REPLACE INTO state (rowid, generation, rebuilt, arrivals, documents, tokeniser, checksum)"
        " VALUES (1, ?, ?, ?, ?, ?, ?)",
        blobs.sealed(state),
    )


def listing(connection: sqlite3.Connection, after_generation: int = -1) -> list[Entry]:
    rows = connection.execute(
        "SELECT * FROM segments WHERE generation > ? ORDER BY first", (after_generation,)
    )
    return list(map(_entry, rows))


def up_to(connection: sqlite3.Connection, seq: int, count: int) -> list[Entry]:
    """The segment that covers `seq` and those before it, last first."""
    rows = connection.execute(
        "SELECT * FROM segments WHERE first <= ? ORDER BY first DESC LIMIT ?", (seq, count)
    )
    return list(map(_entry, rows))


def _entry(row: tuple[Any, ...]) -> Entry:
    return Entry(*blobs.unsealed(row, "the list of segments"))


def _save(connection: sqlite3.Connection, entry: Entry) -> None:
    connection.execute("REPLACE INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?)", blobs.sealed(entry))


def load(connection: sqlite3.Connection, first: int) -> blobs.Segment:
    return blobs.decode_segment(first, load_encoded(connection, first))


def load_encoded(connection: sqlite3.Connection, first: int) -> blobs.Encoded:
    rows = connection.execute(
        "SELECT checksum, CAST(df AS BLOB), rows, numbers FROM segment_data WHERE segment = ?", (first,)
    ).fetchall()
    if not rows:
        raise blobs.damaged(f"segment {first} is missing")
    return blobs.Encoded(*rows[0])


def load_live(connection: sqlite3.Connection, entry: Entry) -> blobs.Segment:
    """A segment without its deleted documents."""
    segment = load(connection, entry.first)
    dead = buried_in(connection, entry)
    rows = np.flatnonzero(~np.isin(segment.seqs, dead)) if len(dead) else segment.seqs
    if len(dead) != entry.dead or len(rows) != entry.documents - entry.dead:
        raise blobs.damaged(f"segment {entry.first} disagrees with its tombstones")
    return segment.take(rows) if len(dead) else segment


def insert(connection: sqlite3.Connection, entry: Entry, encoded: blobs.Encoded) -> None:
    _save(connection, entry)
    connection.execute(
        "INSERT INTO segment_data VALUES (?, ?, CAST(? AS TEXT), ?, ?)", (entry.first, *encoded)
    )


def drop(connection: sqlite3.Connection, first: int, last: int) -> None:
    for table, key in (("segments", "first"), ("segment_data", "segment"), ("tombstones", "segment")):
        connection.execute(f"DELETE FROM {table} WHERE {key} BETWEEN ? AND ?", (first, last))


def bury(connection: sqlite3.Connection, entry: Entry, generation: int, seqs: Array, counts: Counts) -> Entry:
    connection.execute(
        "INSERT INTO tombstones VALUES (?, ?, ?, ?, CAST(? AS TEXT))",
        (entry.first, generation, *blobs.encode_tombstone(entry.first, seqs, counts)),
    )
    entry = entry._replace(dead=entry.dead + len(seqs))
    _save(connection, entry)
    return entry


def buried_in(connection: sqlite3.Connection, entry: Entry) -> Array:
    return _buried(connection, "segment = ?", entry.first)


def buried_since(connection: sqlite3.Connection, generation: int) -> Array:
    return _buried(connection, "generation > ?", generation)


def _buried(connection: sqlite3.Connection, condition: str, value: int) -> Array:
    rows = connection.execute(
        f"SELECT segment, checksum, seqs, CAST(df AS BLOB) FROM tombstones WHERE {condition}", (value,)
    )
    return np.concatenate([np.empty(0, np.int64), *(blobs.decode_tombstone(*row) for row in rows)])


def sql_terms(connection: sqlite3.Connection) -> sqlite3.Cursor:
    """(term, df) as plain SQL sees them."""
    return connection.execute("SELECT term, df FROM terms")


def integrity_problems(connection: sqlite3.Connection) -> list[str]:
    return [line for (line,) in connection.execute("PRAGMA integrity_check(5)") if line != "ok"]
