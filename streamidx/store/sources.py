"""The tables of ingestion: where documents came from, how far each source is read, and bad records."""

import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from streamidx.records import PASSAGE_MARK
from streamidx.store.documents import Version, json_list, versions

# The `trouble` of a watched file that is no document, such as a picture. The reason follows.
SKIPPED = "skipped: "
_OWNED = "sources CROSS JOIN documents ON source = sources.id"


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


class SourceTables(ABC):
    """A change joins the thread's transaction, whose writes the reads then see. Otherwise it is a commit."""

    @abstractmethod
    def _reading(self) -> AbstractContextManager[sqlite3.Connection]: ...

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Any]:
        """Gives a transaction, which has a `connection`."""

    def _rows(self, statement: str, *values: object) -> list[Any]:
        with self._reading() as connection:
            return connection.execute(statement, values).fetchall()

    def _scan(self, statement: str, *values: object) -> Iterator[Any]:
        with self._reading() as connection:
            yield from connection.execute(statement, values)

    def _change(self, statement: str, *rows: Sequence[object]) -> int:
        with self._writing() as transaction:
            return transaction.connection.executemany(statement, rows).rowcount

    # Names and places

    def number(self, name: str) -> int:
        """A source's value for `documents.source`; a new name gets one."""
        if found := self._rows("SELECT id FROM sources WHERE name = ?", name):
            return found[0][0]
        # Another process may add the name before this one has the write lock.
        statement = "INSERT INTO sources (name) VALUES (?) ON CONFLICT DO UPDATE SET name = name RETURNING id"
        with self._writing() as transaction:
            return transaction.connection.execute(statement, (name,)).fetchall()[0][0]

    def names(self) -> set[str]:
        return {name for (name,) in self._rows("SELECT name FROM sources")}

    def locations(self) -> dict[str, str | None]:
        """Every source's name, and the one that it would get today if that is another."""
        tailed = dict(self._rows("SELECT source, NULL FROM positions"))
        return tailed | dict(self._rows("SELECT name, location FROM sources"))

    def save_locations(self, moved: dict[str, str]) -> None:
        self._change(
            "INSERT INTO sources (name, location) VALUES (?1, nullif(?2, ?1))"
            " ON CONFLICT (name) DO UPDATE SET location = excluded.location",
            *moved.items(),
        )

    def home(self) -> str | None:
        """The folder that the index lay in when the sources' locations were last checked."""
        return self._rows("SELECT max(folder) FROM index_folder")[0][0]

    def save_home(self, folder: str) -> None:
        self._change("INSERT OR REPLACE INTO index_folder (rowid, folder) VALUES (1, ?)", [folder])

    def forget(self, name: str) -> None:
        """Drop a source that has no documents left."""
        self._change("DELETE FROM sources WHERE name = ?", [name])
        self.clear_rereadable_rejects(name)

    # Whose documents are whose

    def sizes(self) -> dict[str, int]:
        """How many documents each source has, if any."""
        return dict(self._rows(f"SELECT name, count(*) FROM {_OWNED} GROUP BY name"))

    def other_owners(self, ids: Sequence[str | None], source: int | None) -> dict[str, str]:
        """For those of the ids that came from another source, its name."""
        anyone_else = (
            "SELECT 1 WHERE EXISTS (SELECT 1 FROM documents WHERE source < ?1)"
            " OR EXISTS (SELECT 1 FROM documents WHERE source > ?1)"
        )
        if not self._rows(anyone_else, source or 0):
            return {}
        statement = (
            "SELECT documents.id, name FROM json_each(?) CROSS JOIN documents ON documents.id = value"
            " CROSS JOIN sources ON sources.id = source WHERE source != ?"
        )
        return dict(self._rows(statement, json_list(ids), source or 0))

    def take_over(self, ids: Sequence[str], source: int | None) -> None:
        self._change(
            "UPDATE documents SET source = ? WHERE id IN (SELECT value FROM json_each(?))",
            (source, json_list(ids)),
        )

    def versions(self, ids: Sequence[str]) -> dict[str, Version]:
        with self._reading() as connection:
            return versions(connection, ids)

    def documents_from(self, source: int) -> Iterator[tuple[int, str]]:
        """(seq, id)"""
        return self._scan("SELECT seq, id FROM documents WHERE source = ?", source)

    def passages_of(self, ids: Sequence[str], source: int | None) -> list[tuple[int, str]]:
        """(seq, id) of these documents, whole or in passages, unless they came from another source."""
        statement = (
            "SELECT seq, documents.id FROM json_each(?1) CROSS JOIN documents"
            " ON documents.id = value OR (documents.id > value || ?2 AND documents.id < value || ?2 || ':')"
            " WHERE +source IS NULL OR +source = ?3"
        )
        return self._rows(statement, json_list(ids), PASSAGE_MARK, source)

    def contents(self, name: str) -> Iterator[str | bytes]:
        """The texts of a source's documents, or their digests."""
        rows = self._scan(f"SELECT coalesce(text, digest) FROM {_OWNED} WHERE name = ?", name)
        return (content for (content,) in rows)

    def documents_starting(self, prefix: str) -> Iterator[tuple[str, str | bytes, str, str]]:
        """(id, text or its digest, metadata, label) for the ids that begin with `prefix`, newest first."""
        return self._scan(
            "SELECT id, coalesce(text, digest), metadata, label FROM documents WHERE seq IN"
            " (SELECT seq FROM documents WHERE id > ?1 AND id < ?1 || char(1114111)) ORDER BY seq DESC",
            prefix,
        )

    # How far each is read

    def watched(self) -> dict[str, Watched]:
        rows = self._rows("SELECT name, stamp, volume, trouble, position FROM sources WHERE stamp NOT NULL")
        return {row[0]: Watched(*row[1:]) for row in rows}

    def save_watched(self, files: dict[str, Watched]) -> None:
        self._change(
            "UPDATE sources SET stamp = ?, volume = ?, trouble = ?, position = ? WHERE name = ?",
            *((*file, name) for name, file in files.items()),
        )

    def position(self, name: str) -> str | None:
        return self._rows("SELECT max(position) FROM sources WHERE name = ?", name)[0][0]

    def save_position(self, name: str, position: str) -> None:
        self._change("UPDATE sources SET position = ? WHERE id = ?", (position, self.number(name)))

    def polled_digests(self, name: str, keys: list[int]) -> dict[int, int]:
        """For those of the keys that a table's rows have had, the digest of the row as it was read."""
        statement = (
            "SELECT row.key, digest FROM json_each(?) AS wanted CROSS JOIN polled_rows AS row"
            " ON source = (SELECT id FROM sources WHERE name = ?) AND row.key = wanted.value"
        )
        return dict(self._rows(statement, orjson.dumps(keys).decode(), name))

    def polled_keys(self, name: str) -> Iterator[int]:
        statement = "SELECT key FROM polled_rows WHERE source = (SELECT id FROM sources WHERE name = ?)"
        return (key for (key,) in self._scan(statement, name))

    def save_polled(self, name: str, digests: dict[int, int]) -> None:
        source = self.number(name)
        rows = ((source, *row) for row in sorted(digests.items()))
        self._change("INSERT OR REPLACE INTO polled_rows VALUES (?, ?, ?)", *rows)

    def drop_polled(self, name: str, keys: Iterable[int]) -> None:
        source = self.number(name)
        self._change("DELETE FROM polled_rows WHERE source = ? AND key = ?", *((source, key) for key in keys))

    def positions(self) -> list[Position]:
        return [Position(*row) for row in self._rows("SELECT * FROM positions")]

    def save_positions(self, changed: Iterable[Position], dropped: Iterable[str]) -> None:
        self._change("INSERT OR REPLACE INTO positions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *changed)
        self._change("DELETE FROM positions WHERE id = ?", *zip(dropped))

    # Rejects

    def add_rejects(self, rejects: Iterable[Reject]) -> None:
        now = time.time_ns() // 1000
        self._change(
            "INSERT INTO rejects (added, source, place, reason, record) VALUES (?, ?, ?, ?, ?)",
            *((now, *reject) for reject in rejects),
        )

    def rejects(self, k: int = -1, offset: int = 0) -> Iterator[dict[str, Any]]:
        """Oldest first, and by default all."""
        statement = "SELECT added, source, place, reason, record FROM rejects ORDER BY id LIMIT ? OFFSET ?"
        for added, source, place, reason, record in self._scan(statement, k, offset):
            moment = datetime.fromtimestamp(added // 1_000_000, UTC).isoformat()
            text = None if record is None else record.decode(errors="backslashreplace")
            yield {"added": moment, "source": source, "place": place, "reason": reason, "record": text}

    def unread(self, most: int) -> tuple[int, list[Reject]]:
        """How many rejects and skipped watched files there are, and the latest of them, rejects first."""
        skipped = f"FROM sources WHERE trouble GLOB '{SKIPPED}*'"
        ((total,),) = self._rows(f"SELECT (SELECT count(*) FROM rejects) + (SELECT count(*) {skipped})")
        rows = self._rows("SELECT source, place, reason FROM rejects ORDER BY id DESC LIMIT ?", most)
        rows += self._rows(f"SELECT name, NULL, trouble {skipped} ORDER BY id DESC LIMIT ?", most - len(rows))
        return total, [Reject(*row) for row in rows]

    def clear_rereadable_rejects(self, source: str, place: str | None = None) -> None:
        """Those at one place, or all."""
        self._change(
            "DELETE FROM rejects WHERE source = ?1 AND record IS NULL AND (?2 IS NULL OR place = ?2)",
            (source, place),
        )

    def clear_rejects(self) -> int:
        return self._change("DELETE FROM rejects", ())

    def expire_rejects(self, before: int | None, keep_last: int | None) -> None:
        # Both walk the table from one end and stop early, as ids follow the order of arrival.
        if before is not None:
            first_kept = "SELECT id FROM rejects WHERE added >= ? ORDER BY id"
            self._change(f"DELETE FROM rejects WHERE id < coalesce(({first_kept}), 1 << 62)", [before])
        if keep_last is not None:
            last_gone = "SELECT id FROM rejects ORDER BY id DESC LIMIT 1 OFFSET ?"
            self._change(f"DELETE FROM rejects WHERE id <= ({last_gone})", [keep_last])


def forget_unused(connection: sqlite3.Connection) -> None:
    """Drop the names of sources that are not followed and have no documents left: ids are made from them."""
    connection.execute(
        "DELETE FROM sources WHERE stamp IS NULL AND position IS NULL"
        " AND name NOT IN (SELECT source FROM positions)"
        " AND NOT EXISTS (SELECT 1 FROM polled_rows WHERE source = sources.id)"
        " AND NOT EXISTS (SELECT 1 FROM documents WHERE source = sources.id)"
    )
