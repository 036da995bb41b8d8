"""The file that a handle has open, and whether the handle may still use it."""

import os
import sqlite3
from contextlib import closing, suppress

from streamidx.errors import StorageError, StreamidxError
from streamidx.store import permissions
from streamidx.store.connection import FORKED, Connection, application_id, identity, size_of, uri_of
from streamidx.store.schema import APPLICATION_ID

# Files to which this process inherited an open connection.
_inherited: set[tuple[int, int] | None] = set()


class FileGoneError(StorageError):
    """The path no longer leads to the file that was opened."""


class IndexFile:
    """`name` is for messages. `refusal` says why the file cannot be used, once it cannot."""

    def __init__(self, path: str, name: str, timeout: float) -> None:
        self.path, self.name, self.timeout = path, name, timeout
        self.refusal = ""
        self.may_fold_log = False
        self._identity: tuple[int, int] | None = None
        self._access: tuple[int, int] | None = None

    def check_open(self) -> None:
        if self.refusal:
            raise StreamidxError(f"{self.name} {self.refusal}")

    def check_in_place(self) -> None:
        """SQLite would go on writing to a file that nobody can open again."""
        self.check_open()
        found = identity(self.path)
        if found is not None and found in _inherited:
            raise StreamidxError(f"{self.name} {FORKED}")
        if self._identity not in (None, found):
            raise FileGoneError(f"{self.name} has been moved, deleted or replaced since it was opened")
        self._identity = found

    def prepare_log(self) -> None:
        """SQLite gives its `-wal` and `-shm` the index's mode, but the group of whoever comes first."""
        if (
            permissions.has_other_group(self.path)
            and os.access(self.path, os.W_OK)
            and size_of(f"{self.path}-wal") is None
            and application_id(self.path) == APPLICATION_ID
        ):
            for suffix in ("-shm", "-wal"):
                permissions.create_side_file(self.path, self.path + suffix)

    def follow_access(self) -> None:
        """Before a write: the owner may have changed the file's mode or group since the last."""
        status = os.stat(self.path)
        if self._access != (access := (status.st_mode, status.st_gid)):
            permissions.update_side_files(self.path)
            self._access = access

    def refuse_in_this_process(self, reason: str) -> None:
        self.refusal = reason
        _inherited.add(self._identity)

    def fold_log(self) -> None:
        """The last writable connection to close folds the log into the file, and removes it.

        That needs no lock of ours: SQLite does it only while it has locked out every other connection.
        """
        with suppress(sqlite3.Error, OSError):
            log = size_of(f"{self.path}-wal")
            if log is not None and (self.may_fold_log or not log) and identity(self.path) == self._identity:
                with closing(Connection(uri_of(self.path, "mode=rw"), 0)) as connection:
                    connection.executescript("PRAGMA fullfsync = ON; PRAGMA schema_version")
