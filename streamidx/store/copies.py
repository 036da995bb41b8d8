"""Whole copies of an index: a backup, and the scratch file in which a repair is prepared."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from streamidx.errors import BusyError, CorruptionError
from streamidx.store import schema
from streamidx.store.connection import SQL_ERRORS, Connection, translate, uri_of

# The tables that a repair fills itself.
_REBUILT = {"documents", "segment_data", "settings", "state"}
# Those that it can do without: files are then read again.
_EXPENDABLE = {"index_folder", "polled_rows", "positions", "rejects", "sources", "_sqlite_migrations"}
_FORMAT_1_ONLY = ("segments", "segment_data", "tombstones")
# Most format 1 files lacked these, so a user may have taken the names.
_MAYBE_THEIRS = ("arrivals", "columns", "shard")


def write_snapshot(connection: sqlite3.Connection, path: str) -> None:
    """Copy the last commit to a new file, without the free pages, where deleted text may linger."""
    connection.execute("VACUUM INTO ?", (uri_of(path, "mode=rwc"),))


@contextmanager
def finishing_snapshot(path: str) -> Iterator[Connection]:
    """A connection to check the copy with. It then becomes an index like any other."""
    with closing(Connection(uri_of(path, "mode=rw"), 0)) as connection:
        yield connection
        connection.execute("PRAGMA journal_mode = WAL").fetchall()


@contextmanager
def replacement(live: Connection) -> Iterator[Connection]:
    """An index to fill, which then overwrites `live` page by page in one commit, however damaged that is.

    It is a temporary file of SQLite's, which not even a crash leaves behind.
    """
    with closing(Connection("", 0)) as fresh:
        ((page_bytes,),) = live.execute("PRAGMA page_size")
        fresh.execute(f"PRAGMA page_size = {page_bytes}")
        fresh.execute("BEGIN")
        schema.migrate(fresh)
        yield fresh
        _carry_over(live, fresh)
        fresh.execute("COMMIT")
        live.rest()
        fresh.backup(live, progress=_give_up_if_busy)


def _carry_over(live: Connection, fresh: Connection) -> None:
    """Copy what is not derived from the documents: how far files were read, and others' tables."""
    objects = "SELECT type, name, tbl_name, sql, rootpage FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"
    gone = _FORMAT_1_ONLY if schema.version(live, "the index") == 1 else ()
    # Triggers come after the rows, so that copying fires none.
    for kind, name, table, sql, pages in live.execute(
        f"{objects} ORDER BY type != 'table', rootpage > 0"
    ).fetchall():
        if table in gone:
            continue
        if name in _MAYBE_THEIRS:
            fresh.execute(f"DROP TABLE {name}")
        if not fresh.execute(f"{objects} AND name = ?", (name,)).fetchall():
            fresh.execute(sql)
        if kind == "table" and pages and name not in _REBUILT:
            _copy_rows(live, fresh, name)
    # Or the next file to be given a lost number would own those documents.
    fresh.execute("UPDATE documents SET source = NULL WHERE source NOT IN (SELECT id FROM sources)")


def _copy_rows(live: Connection, fresh: Connection, name: str) -> None:
    table = _quoted(name)
    # This list leaves out generated columns.
    names = [_quoted(column) for (column,) in live.execute("SELECT name FROM pragma_table_info(?)", (name,))]
    listed = ", ".join(names)
    fresh.execute(f"DELETE FROM {table}")
    try:
        rows = live.execute(f"SELECT {listed} FROM {table} NOT INDEXED")
        fresh.executemany(f"INSERT INTO {table} ({listed}) VALUES ({', '.join('?' * len(names))})", rows)
    except SQL_ERRORS as error:
        if name not in _EXPENDABLE or not isinstance(translate(error, name), CorruptionError):
            raise
        logging.getLogger("streamidx").warning("The table %s is damaged, and rows of it may be lost", name)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _give_up_if_busy(status: int, remaining: int, total: int) -> None:
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise BusyError("the index is busy: another program has locked it")
