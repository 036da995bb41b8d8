"""Telling an index from other files, bringing it to today's format, and its saved settings."""

import sqlite3
from typing import Any

import orjson
import xxhash

from streamidx.errors import CorruptionError, InputError, StorageError, damaged
from streamidx.store.connection import code_of

APPLICATION_ID = int.from_bytes(b"sidx")
# The number of steps in streamidx.migrations, which opening an index need not import.
VERSION = 2
# Nothing can be rebuilt without the settings, so the file holds them twice.
_COPIES = 2
# The first with STRICT tables. An older one takes them for a damaged schema.
_OLDEST_SQLITE = (3, 37)


def check_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed, found = (".".join(map(str, parts)) for parts in (_OLDEST_SQLITE, sqlite3.sqlite_version_info))
        raise StorageError(
            f"streamidx needs SQLite {needed} or later, and this Python has {found}:"
            " upgrade the system's SQLite, or use a Python from python.org, uv or conda"
        )


def version(connection: sqlite3.Connection, name: str) -> int:
    """The file's format, 0 if it is blank. Refuses what this release must not touch."""
    ((owner, found, objects),) = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    )
    if owner != APPLICATION_ID and (owner or found or objects):
        raise InputError(f"{name} is not a streamidx index: it is another program's SQLite database")
    if owner and found < 1:
        raise CorruptionError(f"{name} is damaged: it claims to have format {found}")
    check_not_newer(connection, name)
    return found


def check_not_newer(connection: sqlite3.Connection, name: str) -> None:
    """Also for a file that is open already, which a later release may have migrated since."""
    ((found,),) = connection.execute("PRAGMA user_version")
    if found > VERSION:
        raise InputError(f"{name} has format {found}, and this streamidx reads up to {VERSION}: upgrade it")


def migrate(connection: sqlite3.Connection) -> None:
    """Apply the missing steps, inside the caller's write transaction."""
    from streamidx import migrations

    ((found,),) = connection.execute("PRAGMA user_version")
    try:
        migrations.apply(connection, found)
    except (KeyError, sqlite3.Error) as error:  # sqlite-utils raises the first for its own table.
        if found and (isinstance(error, KeyError) or code_of(error) == sqlite3.SQLITE_ERROR):
            raise damaged(f"its tables are not those of format {found} ({error})") from error
        raise
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {VERSION}")


def load_settings(connection: sqlite3.Connection, name: str) -> dict[str, Any]:
    if copies := _sound_copies(connection):
        return orjson.loads(copies[0])
    raise CorruptionError(f"{name} is damaged: its settings are lost; plain SQL can still read `documents`")


def check_settings(connection: sqlite3.Connection) -> None:
    if len(_sound_copies(connection, "main.settings")) != _COPIES:
        raise damaged("a copy of its settings fails its checksum")


def check_terms_view(connection: sqlite3.Connection) -> None:
    """One that is damaged may fail in any way, or never end."""
    from streamidx import migrations

    found = connection.execute("SELECT CAST(sql AS BLOB) FROM sqlite_master WHERE name = 'terms'").fetchall()
    if not found or found[0][0] not in [statement.encode() for statement in migrations.STATEMENTS]:
        raise damaged("its terms view has changed")


def save_settings(connection: sqlite3.Connection, settings: dict[str, Any]) -> None:
    value = orjson.dumps(settings).decode()
    connection.execute("DELETE FROM settings")
    connection.executemany("INSERT INTO settings VALUES (?, ?)", [_checksummed(value)] * _COPIES)


def _sound_copies(connection: sqlite3.Connection, table: str = "settings") -> list[str]:
    rows = connection.execute(
        f"SELECT coalesce(CAST(value AS BLOB), x''), CAST(checksum AS INT) FROM {table}"
    )
    copies = [(value.decode(errors="replace"), checksum) for value, checksum in rows]
    return [copy[0] for copy in copies if _checksummed(copy[0]) == copy]


def _checksummed(value: str) -> tuple[str, int]:
    return value, xxhash.xxh32_intdigest(orjson.dumps([value]))


def check_structure(connection: sqlite3.Connection, *, thorough: bool = True) -> None:
    """SQLite's own check. Only a `thorough` one compares each index with its table."""
    rows = connection.execute(f"PRAGMA main.{'integrity' if thorough else 'quick'}_check(5)")
    if problems := [line for (line,) in rows if line != "ok"]:
        raise damaged(f"SQLite reports: {' '.join('; '.join(problems).split())}")


def size(connection: sqlite3.Connection) -> int:
    """Bytes in the database."""
    statement = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return connection.execute(statement).fetchall()[0][0]
