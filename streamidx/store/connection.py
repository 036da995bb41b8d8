"""A connection to SQLite that can always be brought to rest, and SQLite's errors as ours."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn
from weakref import ref

from streamidx.errors import BusyError, CorruptionError, InputError, StorageError, StreamidxError

PAGE_BYTES = 16384
# Python raises the second for a message of SQLite's that quotes damaged text.
SQL_ERRORS = (sqlite3.Error, UnicodeDecodeError)
FORKED = (
    "cannot be used in this process, which was forked in the middle of a transaction or a long read:"
    " fork between them, or start processes with 'spawn'"
)

_SIGNS_OF_DAMAGE = (
    "decode to UTF-8",
    "malformed JSON",
    "JSON cannot hold",
    "no such column",
    "no such function",
    "no such table",
    "unsupported file format",
)

_execute_untracked = sqlite3.Connection.execute


class Connection(sqlite3.Connection):
    """Knows its cursors, since one that is half read would pin an old snapshot past the rollback."""

    is_immutable = False
    thread: int | None = None  # that has borrowed it from a pool
    _pin: sqlite3.Cursor | None = None

    def __init__(self, uri: str, timeout: float) -> None:
        super().__init__(uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False)
        self._cursors: set[ref[sqlite3.Cursor]] = set()

    def execute(self, statement: str, parameters: Any = (), /) -> sqlite3.Cursor:
        cursor = self.cursor()
        self._cursors.add(ref(cursor, self._cursors.discard))
        return cursor.execute(statement, parameters)

    def pin(self, statement: str) -> Any:
        """The first value of a query of two rows. Until `rest`, all reads see the same commit as this one.

        The statement stays under way, which holds the snapshot for less than BEGIN and ROLLBACK cost.
        """
        self._pin = _execute_untracked(self, statement)
        (value,) = next(self._pin)
        if self.in_transaction:
            self._pin = None
        return value

    def is_current(self) -> bool:
        """Whether the next read will see the last commit."""
        return True

    def confirm(self) -> None:
        """Raise if what was just read may not be one snapshot. SQLite's locks see to it that it is."""

    def rest(self) -> None:
        """End whatever is under way, without committing it."""
        self._pin = None
        if self._cursors:
            for cursor in self._live_cursors():
                cursor.close()
            self._cursors.clear()
        if self.in_transaction:
            super().execute("ROLLBACK")  # `rollback()` would compile the statement each time.

    def close(self) -> None:
        self._pin = None
        for cursor in self._live_cursors():
            cursor.close()
        self._cursors.clear()
        super().close()

    def abandon(self) -> None:
        """In a forked child, never touch it again: a rollback would undo the parent's work."""
        import ctypes

        for kept in (self, self._pin, *self._live_cursors()):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
        vars(self).update(dict.fromkeys(("execute", "executemany"), _refuse))
        vars(self).update(dict.fromkeys(("rest", "rollback", "close"), lambda: None))

    def _live_cursors(self) -> list[sqlite3.Cursor]:
        return [cursor for watch in list(self._cursors) if (cursor := watch()) is not None]


def _refuse(*arguments: object) -> NoReturn:
    raise StreamidxError(f"the index {FORKED}")


def uri_of(path: str, options: str) -> str:
    return f"{Path(path).as_uri()}?{options}"


def files_of(path: str) -> list[str]:
    """An index's file and all that may lie beside it: SQLite's, the write lock's and the daemon's."""
    return [path + suffix for suffix in ("", "-wal", "-shm", "-journal", "-lock", "-queue", "-daemon")]


def application_id(path: str | os.PathLike[str]) -> int | None:
    """Whose SQLite database a file is, 0 if it does not say; None for any other file, or none."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return None
    # Through SQLite, since closing a plain open() would drop this process's locks on the file.
    uri = f"{Path(path).resolve().as_uri()}?immutable=1"
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(uri, uri=True)) as connection:
        return connection.execute("PRAGMA application_id").fetchone()[0]
    return None


def identity(path: str) -> tuple[int, int] | None:
    """What tells a file from one that has taken its name; None if there is none."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


def size_of(path: str) -> int | None:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return None


def code_of(error: BaseException) -> int:
    """SQLite's primary result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def translate(error: Exception, name: str) -> StreamidxError:
    code = code_of(error)
    if code == sqlite3.SQLITE_NOTADB:
        return InputError(f"{name} is not a streamidx index: it does not begin as a SQLite database does")
    if (
        code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT)
        or isinstance(error, UnicodeDecodeError)
        or any(sign in str(error) for sign in _SIGNS_OF_DAMAGE)
    ):
        return CorruptionError(
            f"{name} is damaged: {str(error)[:80]}; try `streamidx verify --repair`, or restore a backup"
        )
    if code == sqlite3.SQLITE_BUSY:
        return BusyError(f"{name} is busy: another program has locked it")
    return StorageError(f"{name}: {error}")
