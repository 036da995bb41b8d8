"""The table `columns`: the matrix column that a fixed-width vectorizer gave each term, made on first use."""

import sqlite3
from collections.abc import Iterable

_CREATE = "CREATE TABLE IF NOT EXISTS columns (number INTEGER PRIMARY KEY, term TEXT NOT NULL) STRICT"


def count(connection: sqlite3.Connection) -> int:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'columns'").fetchall():
        return 0
    return connection.execute("SELECT coalesce(max(number) + 1, 0) FROM columns").fetchall()[0][0]


def load(connection: sqlite3.Connection) -> list[str]:
    """The terms, by column."""
    if not count(connection):
        return []
    return [term for (term,) in connection.execute("SELECT term FROM columns ORDER BY number")]


def append(connection: sqlite3.Connection, first: int, terms: Iterable[str]) -> None:
    connection.execute(_CREATE)
    connection.executemany("INSERT INTO columns VALUES (?, ?)", enumerate(terms, first))
