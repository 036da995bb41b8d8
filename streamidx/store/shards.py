"""The two tables that make an index file a shard: `shard` and `arrivals`."""

import sqlite3
from typing import NamedTuple

import orjson

from streamidx.errors import damaged
from streamidx.records import Document
from streamidx.store import documents

# Only a shard has it, since a trigger slows every delete.
_FORGET_ARRIVAL = """CREATE TRIGGER forget_arrival AFTER DELETE ON documents
    BEGIN DELETE FROM arrivals WHERE seq = old.seq; END"""


class Record(NamedTuple):
    """The one row of `shard`."""

    index_id: str
    number: int
    shards: int
    complete: bool = False
    next_arrival: int = 0
    last_write: str = ""


def create(connection: sqlite3.Connection, record: Record) -> None:
    connection.execute(_FORGET_ARRIVAL)
    connection.execute("INSERT INTO shard VALUES (?, ?, ?, ?, ?, ?)", record)


def load(connection: sqlite3.Connection) -> Record | None:
    """None in an index that is no shard."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'forget_arrival'").fetchall():
        return None
    return Record(*connection.execute("SELECT * FROM shard").fetchall()[0])


def mark_complete(connection: sqlite3.Connection) -> None:
    connection.execute("UPDATE shard SET complete = 1")


def note_write(connection: sqlite3.Connection, name: str, next_arrival: int) -> None:
    connection.execute("UPDATE shard SET last_write = ?, next_arrival = ?", (name, next_arrival))


def number_arrivals(connection: sqlite3.Connection, after_seq: int, by_id: dict[str, int]) -> None:
    """Give documents their places in the order of all shards. Those that were there before keep theirs."""
    connection.execute(
        "INSERT INTO arrivals SELECT seq, value FROM json_each(?)"
        " CROSS JOIN documents ON documents.id = key WHERE seq > ?",
        (orjson.dumps(by_id).decode(), after_seq),
    )


def arrivals_at(connection: sqlite3.Connection, seqs: list[int]) -> list[int]:
    rows = connection.execute(
        "SELECT arrival FROM json_each(?) CROSS JOIN arrivals ON seq = value", (orjson.dumps(seqs).decode(),)
    ).fetchall()
    if len(rows) != len(seqs):
        raise damaged("a document was added to this shard directly, and has no place among the others")
    return [arrival for (arrival,) in rows]


def newest_arrivals(connection: sqlite3.Connection, count: int) -> list[int]:
    rows = connection.execute("SELECT arrival FROM arrivals ORDER BY seq DESC LIMIT ?", (count,))
    return [arrival for (arrival,) in rows]


def seqs_up_to(connection: sqlite3.Connection, arrival: int) -> list[int]:
    return [seq for (seq,) in connection.execute("SELECT seq FROM arrivals WHERE arrival <= ?", (arrival,))]


def page(connection: sqlite3.Connection, after_seq: int, size: int) -> list[tuple[int, int, Document | None]]:
    """(arrival, seq, document) for the next documents."""
    rows = connection.execute(
        "SELECT arrival, seq, id FROM arrivals JOIN documents USING (seq) WHERE seq > ? ORDER BY seq LIMIT ?",
        (after_seq, size),
    )
    return [(arrival, seq, documents.get(connection, id)) for arrival, seq, id in rows.fetchall()]
