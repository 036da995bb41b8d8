"""The table `columns`: the matrix column that a fixed-width vectorizer gave each term."""

import sqlite3
from collections.abc import Iterable


def count(connection: sqlite3.Connection) -> int:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'columns'").fetchall():
        return 0  # A format 1 file may lack the table.
    return connection.execute("SELECT coalesce(max(number) + 1, 0) FROM columns").fetchall()[0][0]


def load(connection: sqlite3.Connection) -> list[str]:
    """The terms, by column."""
    if not count(connection):
        return []
    return [term for (term,) in connection.execute("SELECT term FROM columns ORDER BY number")]


def append(connection: sqlite3.Connection, first: int, terms: Iterable[str]) -> None:
    connection.executemany("INSERT INTO columns VALUES (?, ?)", enumerate(terms, first))
