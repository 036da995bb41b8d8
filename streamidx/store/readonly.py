"""Reading an index where SQLite cannot, or must not, create the `-wal` and `-shm` files that readers need.

SQLite can then only treat the file as immutable: it takes no locks, ignores a log, and keeps its cache
for ever. Someone with more rights may still write, so each read checks that nobody has.
"""

import os
import sqlite3
import time

from streamidx.errors import BusyError, StorageError
from streamidx.store.connection import Connection, code_of, size_of, uri_of

# Two changes closer together than this may leave the same modification time: where times have fractions of
# a second, and where they have none.
_CLOCK_GRAIN_SECONDS = (0.03, 2)


class ImmutableConnection(Connection):
    """A connection that is right only for as long as the file stays as it was."""

    is_immutable = True

    def __init__(self, path: str, name: str) -> None:
        self._path, self._log, self._name = path, f"{path}-wal", name
        self._stamp = modified, _ = self._look()
        self._is_new = True
        self._is_settled = abs(time.time() - modified / 1e9) > _CLOCK_GRAIN_SECONDS[modified % 10**9 == 0]
        if size_of(self._log):
            raise StorageError(
                f"{name} has commits in its -wal file, which cannot be read in this folder:"
                " copy both files to a folder that you can write to"
            )
        super().__init__(uri_of(path, "mode=ro&immutable=1"), 0)

    def is_current(self) -> bool:
        is_new, self._is_new = self._is_new, False
        # `access` says that there is no log in less time than `stat` takes to raise.
        has_log = os.access(self._log, os.F_OK) and size_of(self._log)
        return (is_new or self._is_settled) and not has_log and self._look() == self._stamp

    def confirm(self) -> None:
        if self._look() != self._stamp:
            raise BusyError(f"{self._name} changed while it was read without the right to lock it: try again")

    def _look(self) -> tuple[int, int]:
        try:
            status = os.stat(self._path)
        except OSError:
            return 0, -1
        return status.st_mtime_ns, status.st_size


def connect_to_read(path: str, name: str, timeout: float) -> Connection:
    """An ordinary read-only connection if there can be one, else an immutable one."""
    if size_of(f"{path}-wal") is None and not os.access(path, os.W_OK):
        # SQLite would create a log that this user cannot remove and the file's owner cannot write.
        return ImmutableConnection(path, name)
    for last_try in (False, True):
        connection = Connection(uri_of(path, "mode=ro"), timeout)
        try:
            connection.execute("PRAGMA schema_version").fetchall()
        except sqlite3.Error as error:
            connection.close()
            lacks_files = code_of(error) in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
            if not lacks_files or error.sqlite_errorcode == sqlite3.SQLITE_READONLY_ROLLBACK:
                raise
            # A writer may have begun a log just now, which makes an ordinary connection possible.
            if last_try or not size_of(f"{path}-wal"):
                break
        else:
            return connection
    return ImmutableConnection(path, name)
