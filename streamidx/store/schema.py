"""Telling an index from other files, bringing it to today's format, and its saved settings."""

import sqlite3
from typing import Any

import orjson

from streamidx.errors import CorruptionError, InputError

APPLICATION_ID = int.from_bytes(b"sidx")
VERSION = 1


def version(connection: sqlite3.Connection, name: str) -> int:
    """The file's format, 0 if it is blank. Refuses what this release must not touch."""
    owner, found, objects = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != APPLICATION_ID and (owner or found or objects):
        raise InputError(f"{name} is not a streamidx index: it is another program's SQLite database")
    if found > VERSION:
        raise InputError(f"{name} has format {found}, and this streamidx reads up to {VERSION}: upgrade it")
    return found


def migrate(connection: sqlite3.Connection) -> None:
    """Apply the missing steps, inside the caller's write transaction."""
    from sqlite_utils import Database

    from streamidx.migrations import migrations

    migrations.apply(Database(connection, execute_plugins=False, recursive_triggers=False))
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {VERSION}")


def load_settings(connection: sqlite3.Connection) -> dict[str, Any]:
    try:
        return {name: orjson.loads(value) for name, value in connection.execute("SELECT * FROM settings")}
    except orjson.JSONDecodeError as error:
        raise CorruptionError(f"the saved settings are damaged: {error}") from None


def save_settings(connection: sqlite3.Connection, settings: dict[str, Any]) -> None:
    rows = [(name, orjson.dumps(value).decode()) for name, value in settings.items()]
    connection.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)
