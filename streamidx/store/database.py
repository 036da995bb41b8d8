"""One index file: its two connections, its write transaction, and SQLite's errors as ours."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamidx.errors import BusyError, CorruptionError, InputError, StorageError, StreamidxError
from streamidx.store import schema

if TYPE_CHECKING:
    from streamidx.store.lock import WriteLock

MEMORY = ":memory:"
NewSettings = Callable[[], dict[str, Any]]

_WRITER_PRAGMAS = """
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = FAST;
    PRAGMA cache_size = -65536;
    PRAGMA journal_size_limit = 67108864;
"""


class Database:
    """Opens the file, creating it with `settings()` if it is new.

    `reader` is a read-only connection, which the caller guards with a lock of its own.
    """

    def __init__(
        self, path: str | os.PathLike[str], settings: NewSettings, *, readonly: bool, timeout: float
    ) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
            raise InputError(f"the path of an index must name a file, not {path!r}")
        if not isinstance(timeout, int | float) or not timeout >= 0:
            raise InputError(f"timeout must be a number of seconds, not {timeout!r}")
        self.name = path = os.fspath(path)
        self.readonly = readonly
        self.in_memory = path == MEMORY
        self._timeout = min(timeout, 2e6)  # SQLite counts it in 32-bit milliseconds
        self._turn = threading.RLock()
        self._file_lock: WriteLock | None = None
        self._reader: sqlite3.Connection | None = None
        self._writer: sqlite3.Connection | None = None
        self._closed = False
        try:
            with self.errors():
                if self.in_memory:
                    self._open_nameless(settings)
                else:
                    self._open(path, settings)
                self.settings = schema.load_settings(self.reader)
        except BaseException:
            self.close()
            raise

    def _open(self, path: str, settings: NewSettings) -> None:
        self.path = os.path.realpath(path)
        if os.path.isdir(self.path):
            raise InputError(f"{self.name} is a folder, not a streamidx index")
        exists = os.path.exists(self.path)
        if not exists and self.readonly:
            raise InputError(f"no index at {self.name}")
        if not os.path.isdir(os.path.dirname(self.path)):
            raise InputError(f"cannot create {self.name}: its folder does not exist")
        found = schema.version(self.reader, self.name) if exists else 0
        if found == schema.VERSION:
            return
        if self.readonly:
            cause = "has an older format: open it once for writing" if found else "is not a streamidx index"
            raise InputError(f"{self.name} {cause}")
        with self.transaction() as connection:
            # Another process may have got there while this one waited for the lock.
            blank = schema.version(connection, self.name) == 0
            schema.migrate(connection)
            if blank:
                schema.save_settings(connection, settings())

    def _open_nameless(self, settings: NewSettings) -> None:
        # SQLite's in-memory databases have no WAL, so a search could not run beside a transaction.
        # A file that is unlinked while open behaves the same as any other, and leaves nothing behind.
        import tempfile

        with tempfile.TemporaryDirectory(prefix="streamidx-", ignore_cleanup_errors=True) as folder:
            self._open(os.path.join(folder, "index"), settings)
            schema.version(self.reader, self.name)

    def _connect(self, mode: str) -> sqlite3.Connection:
        self._check_open()
        uri = f"{Path(self.path).as_uri()}?mode={mode}"
        return sqlite3.connect(uri, self._timeout, uri=True, isolation_level=None, check_same_thread=False)

    def _check_open(self) -> None:
        if self._closed:
            raise StreamidxError(f"{self.name} is closed")

    @property
    def reader(self) -> sqlite3.Connection:
        if self._reader is None:
            self._reader = self._connect("ro")
        return self._reader

    def end_read(self) -> None:
        if self._reader is not None:
            self._reader.rollback()

    @contextmanager
    def own_reader(self) -> Iterator[sqlite3.Connection]:
        """A connection on one snapshot, for a long read that must not hold up searches. Files only."""
        with self.errors(), closing(self._connect("ro")) as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def locked(self) -> Iterator[sqlite3.Connection]:
        """The write connection, once no other thread or process is writing."""
        self._check_open()
        if self.readonly:
            raise StreamidxError(f"{self.name} is open read-only")
        deadline = time.monotonic() + self._timeout
        busy = f"{self.name} is busy: another writer has held it for {self._timeout:g} seconds"
        if not self._turn.acquire(timeout=self._timeout):
            raise BusyError(busy)
        try:
            with self.errors():
                if self._file_lock is None and not self.in_memory:
                    from streamidx.store.lock import WriteLock

                    self._file_lock = WriteLock(self.path)
                if self._file_lock and not self._file_lock.acquire(deadline):
                    raise BusyError(busy)
                if self._writer is None:
                    connection = self._connect("rwc")
                    connection.executescript(_WRITER_PRAGMAS + "PRAGMA synchronous = OFF;" * self.in_memory)
                    self._writer = connection
            yield self._writer
        finally:
            if self._file_lock:
                self._file_lock.release()
            self._turn.release()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All or nothing, and synced to disk on return. The body's errors pass through as they are."""
        with self.locked() as connection:
            try:
                with self.errors():
                    connection.execute("BEGIN IMMEDIATE")
                yield connection
                with self.errors():
                    connection.execute("COMMIT")
            except BaseException:
                # On a full disk SQLite has rolled back already.
                with suppress(sqlite3.Error):
                    connection.rollback()
                raise

    def vacuum(self) -> None:
        """Rewrite the file without its free pages, and empty the WAL."""
        with self.locked() as connection, self.errors():
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise BusyError(f"{self.name}: a long read still holds deleted data; compact again after it")

    def size(self) -> int:
        """Bytes in the database, as of the last commit."""
        return self.reader.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]

    def close_reader(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def close(self) -> None:
        self.close_reader()
        if self._writer is not None:
            # The last connection to close checkpoints the WAL, which needs the lock. If another writer
            # holds that, its connection is open and this one is not the last.
            with self._turn:
                self._timeout = 0
                with suppress(StorageError), self.locked() as connection:
                    connection.close()
                self._writer.close()
                self._writer = None
        self._closed = True

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self.translate(error) from error

    def translate(self, error: sqlite3.Error | OSError) -> StreamidxError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return InputError(f"{self.name} is not a streamidx index: it is not a SQLite database")
        if code == sqlite3.SQLITE_CORRUPT or "decode to UTF-8" in str(error):
            return CorruptionError(f"{self.name} is damaged: {str(error)[:80]}")
        if code == sqlite3.SQLITE_BUSY:
            return BusyError(f"{self.name} is busy: another program has locked it")
        return StorageError(f"{self.name}: {error}")
