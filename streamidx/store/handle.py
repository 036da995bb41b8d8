"""The connections of one handle to its file: opened on demand, and closed in the order that leaves no log."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

from streamidx.errors import BusyError, StorageError, StreamidxError
from streamidx.store import lifetime
from streamidx.store.connection import FORKED, PAGE_BYTES, Connection, identity, size_of, uri_of
from streamidx.store.frozen import connect_to_read
from streamidx.store.lock import WriteLock, time_left
from streamidx.store.scopes import scoped

LOG_BYTES = 64 << 20

_WRITER_PRAGMAS = f"""
    PRAGMA page_size = {PAGE_BYTES};
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA journal_mode = WAL;
    PRAGMA secure_delete = FAST;
    PRAGMA cache_size = -65536;
    PRAGMA journal_size_limit = {LOG_BYTES};
"""

# Files to which this process inherited an open connection.
_inherited: set[tuple[int, int] | None] = set()


class Handle:
    """`read_turn` guards the shared reader, and `write_lock` the writer. A `nameless` file is unlinked."""

    def __init__(self, path: str, name: str, timeout: float, *, nameless: bool) -> None:
        self.path, self.name, self.timeout = path, name, timeout
        self.read_turn = threading.RLock()
        self.is_reading = False  # true while the thread that has `read_turn` is in a snapshot
        self.write_lock = WriteLock(None if nameless else path, name)
        self.may_fold_log = False
        self._nameless = nameless
        self._identity: tuple[int, int] | None = None
        self._reader: Connection | None = None
        self._writer: Connection | None = None
        self._long_reads: dict[Connection, int] = {}  # to the thread that began each
        self._refusal = ""
        lifetime.register(self)

    def check_open(self) -> None:
        if self._refusal:
            raise StreamidxError(f"{self.name} {self._refusal}")

    def reader(self) -> Connection:
        if self._reader is not None and not self.is_reading and not self._reader.is_current():
            stale, self._reader = self._reader, None
            stale.close()
        if self._reader is None:
            self._reader = self._connect_to_read()
        return self._reader

    @scoped
    def long_read(self) -> Iterator[Connection]:
        connection = None
        try:
            with self.read_turn:
                connection = self._connect_to_read()
                self._long_reads[connection] = threading.get_ident()
            yield connection
        finally:
            if connection is not None:
                try:
                    connection.close()
                finally:
                    self._long_reads.pop(connection, None)

    def writer(self) -> Connection:
        self._check_file()
        if self._writer is None:
            connection = Connection(uri_of(self.path, "mode=rwc"), self.timeout)
            try:
                self._check_file()
                connection.executescript(_WRITER_PRAGMAS + "PRAGMA synchronous = OFF;" * self._nameless)
                self._writer = connection
            finally:
                if self._writer is None:
                    connection.close()
        return self._writer

    def close(self) -> None:
        with self.write_lock.among_threads(threading.TIMEOUT_MAX), self.read_turn:
            self._refusal = self._refusal or "is closed"
            self._disconnect()

    def __del__(self) -> None:
        self._disconnect()

    def pause(self, held: ExitStack, deadline: float) -> None:
        if self._nameless:
            return
        held.enter_context(self.write_lock.among_threads(time_left(deadline)))
        if not self.read_turn.acquire(timeout=time_left(deadline)):
            raise BusyError(f"{self.name} is being read")
        held.callback(self.read_turn.release)
        while set(self._long_reads.copy().values()) - {threading.get_ident()} and time_left(deadline):
            time.sleep(0.005)
        if not self.is_reading:
            self._disconnect()

    def renew(self) -> None:
        stuck = [connection for connection in (self._reader, self._writer) if connection is not None]
        for connection, thread in self._long_reads.items():
            if thread == threading.get_ident():
                connection.close()  # It is read-only and idle, so this touches nothing of the parent's.
            else:
                stuck.append(connection)
        for connection in stuck:
            connection.abandon()
        if stuck and self._nameless:
            self._refusal = "lives in the parent process, and cannot be used after a fork: use a file"
        elif stuck:
            self._refusal = FORKED
            _inherited.add(self._identity)
        self._reader, self._writer, self._long_reads = None, None, {}
        self.read_turn, self.is_reading = threading.RLock(), False
        self.write_lock = self.write_lock.renewed()

    def _connect_to_read(self) -> Connection:
        self._check_file()
        return connect_to_read(self.path, self.name, self.timeout)

    def _check_file(self) -> None:
        """SQLite would go on writing to a file that nobody can open again."""
        self.check_open()
        if self._nameless:
            return
        found = identity(self.path)
        if found is not None and found in _inherited:
            raise StreamidxError(f"{self.name} {FORKED}")
        if self._identity not in (None, found):
            raise StorageError(f"{self.name} has been moved, deleted or replaced since it was opened")
        self._identity = found

    def _disconnect(self) -> None:
        """The last writable connection to close folds the log into the file, and removes it.

        That needs no lock of ours: SQLite does it only while it has locked out every other connection.
        """
        reader, writer = self._reader, self._writer
        self._reader = self._writer = None
        if reader is not None:
            reader.close()
        if writer is not None:
            writer.close()
        elif reader is not None:
            with suppress(sqlite3.Error, OSError):
                self._close_as_a_writer()

    def _close_as_a_writer(self) -> None:
        log = size_of(f"{self.path}-wal")
        if log is not None and (self.may_fold_log or not log) and identity(self.path) == self._identity:
            with closing(Connection(uri_of(self.path, "mode=rw"), 0)) as connection:
                connection.execute("PRAGMA schema_version").fetchall()
