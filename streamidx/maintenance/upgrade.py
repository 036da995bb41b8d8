"""Filling the tables of format 2, in a new file or from those of format 1."""

import sqlite3
from dataclasses import replace

from streamidx.segments.rebuild import rebuild, stored_texts
from streamidx.segments.settings import DEFAULT_FIELDS, OpenOptions, Settings
from streamidx.segments.snapshot import Snapshot
from streamidx.store.state import State

_FORMAT_1_TABLES = ("format_1_state", "segments", "segment_data", "tombstones")


def fill(connection: sqlite3.Connection, version: int, asked: OpenOptions, name: str) -> None:
    if version == 1:
        _from_format_1(connection, name)
    elif not version:
        start(connection, asked.for_new_file())


def start(connection: sqlite3.Connection, settings: Settings) -> None:
    drop_format_1(connection)
    settings.save(connection)
    Snapshot.empty(settings).save(connection, State())


def _from_format_1(connection: sqlite3.Connection, name: str) -> None:
    settings = replace(Settings.load(connection, name), fields=DEFAULT_FIELDS)
    old = State(*connection.execute("SELECT * FROM format_1_state").fetchall()[0][:5])
    drop_format_1(connection)
    rebuild(connection, settings, old, stored_texts(connection, settings, progress=True))


def drop_format_1(connection: sqlite3.Connection) -> None:
    for table in _FORMAT_1_TABLES:
        connection.execute(f"DROP TABLE {table}")
