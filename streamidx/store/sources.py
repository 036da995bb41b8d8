"""The tables of ingestion: where documents came from, how far each source is read, and bad records."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from streamidx.store.documents import json_list

# The `trouble` of a watched file that is no document, such as a picture. The reason follows.
SKIPPED = "skipped: "


class Watched(NamedTuple):
    """A watched file as it was last read. `position` is where to go on from if it has only grown."""

    stamp: str
    volume: str
    trouble: str | None = None
    position: str | None = None

    @property
    def size(self) -> int:
        """A stamp begins with it."""
        return int(self.stamp.partition(" ")[0] or 0)


class Position(NamedTuple):
    """How far one tailed file has been read. `line` counts the whole lines before that point."""

    id: str
    source: str
    inode: str
    bytes: int = 0
    line: int = 0
    skipping: bool = False
    format: str | None = None
    fingerprint: str = ""
    retired: int | None = None


class Reject(NamedTuple):
    """A record that was set aside. `record` is kept only if its source cannot be read again."""

    source: str
    place: str | None
    reason: str
    record: bytes | None = None

    def described(self, added: int) -> dict[str, Any]:
        """As it is listed, with its time, which is given in microseconds."""
        moment = datetime.fromtimestamp(added // 1_000_000, UTC).isoformat()
        text = None if self.record is None else self.record.decode(errors="backslashreplace")
        return {"added": moment, **self._asdict(), "record": text}


def number(connection: sqlite3.Connection, name: str) -> int:
    """A source's value for `documents.source`; a new name gets one."""
    if rows := connection.execute("SELECT id FROM sources WHERE name = ?", (name,)).fetchall():
        return rows[0][0]
    return connection.execute("INSERT INTO sources (name) VALUES (?) RETURNING id", (name,)).fetchall()[0][0]


def names(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sources")}


def locations(connection: sqlite3.Connection) -> dict[str, str | None]:
    """Every source's name, and the one that it would get today if that is another."""
    tailed = dict.fromkeys(name for (name,) in connection.execute("SELECT source FROM positions"))
    return tailed | dict(connection.execute("SELECT name, location FROM sources"))


def save_locations(connection: sqlite3.Connection, moved: dict[str, str]) -> None:
    connection.executemany(
        "INSERT INTO sources (name, location) VALUES (?1, nullif(?2, ?1))"
        " ON CONFLICT (name) DO UPDATE SET location = excluded.location",
        moved.items(),
    )


def home(connection: sqlite3.Connection) -> str | None:
    """The folder that the index lay in when the sources' locations were last checked."""
    return connection.execute("SELECT max(folder) FROM index_folder").fetchall()[0][0]


def save_home(connection: sqlite3.Connection, folder: str) -> None:
    connection.execute("DELETE FROM index_folder")
    connection.execute("INSERT INTO index_folder VALUES (?)", (folder,))


def sizes(connection: sqlite3.Connection) -> dict[str, int]:
    """How many documents each source has, if any."""
    statement = "SELECT name, count(*) FROM sources CROSS JOIN documents ON source = sources.id GROUP BY name"
    return dict(connection.execute(statement))


def forget(connection: sqlite3.Connection, name: str) -> None:
    """Drop a source that has no documents left."""
    connection.execute("DELETE FROM sources WHERE name = ?", (name,))
    clear_rereadable_rejects(connection, name)


def forget_unused(connection: sqlite3.Connection) -> None:
    """Drop the names of sources that are not followed and have no documents left: ids are made from them."""
    connection.execute(
        "DELETE FROM sources WHERE stamp IS NULL AND position IS NULL"
        " AND name NOT IN (SELECT source FROM positions)"
        " AND NOT EXISTS (SELECT 1 FROM polled_rows WHERE source = sources.id)"
        " AND NOT EXISTS (SELECT 1 FROM documents WHERE source = sources.id)"
    )


def other_owners(
    connection: sqlite3.Connection, ids: Sequence[str | None], source: int | None
) -> dict[str, str]:
    """For those of the ids that came from another source, its name."""
    anyone_else = connection.execute(
        "SELECT EXISTS (SELECT 1 FROM documents WHERE source < ?1)"
        " OR EXISTS (SELECT 1 FROM documents WHERE source > ?1)",
        (source or 0,),
    ).fetchall()[0][0]
    if not anyone_else:
        return {}
    rows = connection.execute(
        "SELECT documents.id, name FROM json_each(?) CROSS JOIN documents ON documents.id = value"
        " CROSS JOIN sources ON sources.id = source WHERE source != ?",
        (json_list(ids), source or 0),
    )
    return dict(rows)


def take_over(connection: sqlite3.Connection, ids: Sequence[str], source: int | None) -> None:
    connection.execute(
        "UPDATE documents SET source = ? WHERE id IN (SELECT value FROM json_each(?))",
        (source, json_list(ids)),
    )


def documents_from(connection: sqlite3.Connection, source: int) -> Iterator[tuple[int, str]]:
    """(seq, id)"""
    return connection.execute("SELECT seq, id FROM documents WHERE source = ?", (source,))


def passages_of(
    connection: sqlite3.Connection, ids: Sequence[str], mark: str, source: int | None
) -> list[tuple[int, str]]:
    """(seq, id) of these documents, whole or in passages, unless they came from another source."""
    return connection.execute(
        "SELECT seq, documents.id FROM json_each(?1) CROSS JOIN documents"
        " ON documents.id = value OR (documents.id > value || ?2 AND documents.id < value || ?2 || ':')"
        " WHERE +source IS NULL OR +source = ?3",
        (json_list(ids), mark, source),
    ).fetchall()


def contents(connection: sqlite3.Connection, name: str) -> Iterator[str | bytes]:
    """The texts of a source's documents, or their digests."""
    statement = "SELECT coalesce(text, digest) FROM sources CROSS JOIN documents ON source = sources.id"
    return (content for (content,) in connection.execute(f"{statement} WHERE name = ?", (name,)))


def documents_starting(
    connection: sqlite3.Connection, prefix: str
) -> Iterator[tuple[str, str | bytes, str, str]]:
    """(id, text or its digest, metadata, label) for the ids that begin with `prefix`, newest first."""
    return connection.execute(
        "SELECT id, coalesce(text, digest), metadata, label FROM documents WHERE seq IN"
        " (SELECT seq FROM documents WHERE id > ?1 AND id < ?1 || char(1114111)) ORDER BY seq DESC",
        (prefix,),
    )


def labels(connection: sqlite3.Connection) -> set[str]:
    return {
        label for (label,) in connection.execute("SELECT DISTINCT label FROM documents WHERE label NOT NULL")
    }


def watched(connection: sqlite3.Connection) -> dict[str, Watched]:
    rows = connection.execute(
        "SELECT name, stamp, volume, trouble, position FROM sources WHERE stamp NOT NULL"
    )
    return {row[0]: Watched(*row[1:]) for row in rows}


def save_watched(connection: sqlite3.Connection, files: dict[str, Watched]) -> None:
    connection.executemany(
        "UPDATE sources SET stamp = ?, volume = ?, trouble = ?, position = ? WHERE name = ?",
        [(*file, name) for name, file in files.items()],
    )


def position(connection: sqlite3.Connection, name: str) -> str | None:
    return connection.execute("SELECT max(position) FROM sources WHERE name = ?", (name,)).fetchall()[0][0]


def save_position(connection: sqlite3.Connection, name: str, position: str) -> None:
    connection.execute("UPDATE sources SET position = ? WHERE id = ?", (position, number(connection, name)))


def polled_digests(connection: sqlite3.Connection, name: str, keys: list[int]) -> dict[int, int]:
    """For those of the keys that a table's rows have had, the digest of the row as it was read."""
    rows = connection.execute(
        "SELECT row.key, digest FROM json_each(?) AS wanted CROSS JOIN polled_rows AS row"
        " ON source = (SELECT id FROM sources WHERE name = ?) AND row.key = wanted.value",
        (orjson.dumps(keys).decode(), name),
    )
    return dict(rows)


def polled_keys(connection: sqlite3.Connection, name: str) -> Iterator[int]:
    statement = "SELECT key FROM polled_rows WHERE source = (SELECT id FROM sources WHERE name = ?)"
    return (key for (key,) in connection.execute(statement, (name,)))


def save_polled(connection: sqlite3.Connection, name: str, digests: dict[int, int]) -> None:
    source = number(connection, name)
    rows = [(source, *row) for row in sorted(digests.items())]
    connection.executemany("INSERT OR REPLACE INTO polled_rows VALUES (?, ?, ?)", rows)


def drop_polled(connection: sqlite3.Connection, name: str, keys: Iterable[int]) -> None:
    source = number(connection, name)
    rows = [(source, key) for key in keys]
    connection.executemany("DELETE FROM polled_rows WHERE source = ? AND key = ?", rows)


def positions(connection: sqlite3.Connection) -> list[Position]:
    return [Position(*row) for row in connection.execute("SELECT * FROM positions")]


def save_positions(connection: sqlite3.Connection, changed: Iterable[Position]) -> None:
    connection.executemany("INSERT OR REPLACE INTO positions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", changed)


def drop_positions(connection: sqlite3.Connection, ids: Iterable[str]) -> None:
    connection.executemany("DELETE FROM positions WHERE id = ?", [(id,) for id in ids])


def add_rejects(connection: sqlite3.Connection, rejects: Iterable[Reject]) -> None:
    now = time.time_ns() // 1000
    connection.executemany(
        "INSERT INTO rejects (added, source, place, reason, record) VALUES (?, ?, ?, ?, ?)",
        [(now, *reject) for reject in rejects],
    )


def rejects(connection: sqlite3.Connection) -> Iterator[tuple[int, Reject]]:
    """Oldest first, each with its time in microseconds."""
    for row in connection.execute("SELECT added, source, place, reason, record FROM rejects ORDER BY id"):
        yield row[0], Reject(*row[1:])


def unread(connection: sqlite3.Connection, most: int) -> tuple[int, list[Reject]]:
    """How many rejects and skipped watched files there are, and the latest of them, rejects first."""
    skipped = f"FROM sources WHERE trouble GLOB '{SKIPPED}*'"
    ((total,),) = connection.execute(f"SELECT (SELECT count(*) FROM rejects) + (SELECT count(*) {skipped})")
    rows = connection.execute("SELECT source, place, reason FROM rejects ORDER BY id DESC LIMIT ?", (most,))
    found = [Reject(*row) for row in rows]
    rows = connection.execute(
        f"SELECT name, trouble {skipped} ORDER BY id DESC LIMIT ?", (most - len(found),)
    )
    return total, found + [Reject(name, None, trouble) for name, trouble in rows]


def clear_rereadable_rejects(connection: sqlite3.Connection, source: str, place: str | None = None) -> None:
    """Those at one place, or all."""
    connection.execute(
        "DELETE FROM rejects WHERE source = ?1 AND record IS NULL AND (?2 IS NULL OR place = ?2)",
        (source, place),
    )


def clear_rejects(connection: sqlite3.Connection) -> int:
    return connection.execute("DELETE FROM rejects").rowcount


def expire_rejects(connection: sqlite3.Connection, before: int | None, keep_last: int | None) -> None:
    # Both walk the table from one end and stop early, as ids follow the order of arrival.
    if before is not None:
        connection.execute(
            "DELETE FROM rejects WHERE id <"
            " coalesce((SELECT id FROM rejects WHERE added >= ? ORDER BY id), 1 << 62)",
            (before,),
        )
    if keep_last is not None:
        connection.execute(
            "DELETE FROM rejects WHERE id <= (SELECT id FROM rejects ORDER BY id DESC LIMIT 1 OFFSET ?)",
            (keep_last,),
        )
