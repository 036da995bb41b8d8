"""One index file: opening and creating it, its write transaction, and keeping its log short."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from streamidx.checks import check_timeout, is_path
from streamidx.errors import BusyError, CorruptionError, InputError, StorageError, StreamidxError
from streamidx.store import schema
from streamidx.store.connection import PAGE_BYTES, SQL_ERRORS, Connection, code_of, size_of, translate
from streamidx.store.handle import LOG_BYTES, Handle
from streamidx.store.index_file import IndexFile
from streamidx.store.lock import time_left
from streamidx.store.pool import in_transaction, outside_transaction
from streamidx.store.scopes import Scope, scoped

MEMORY = ":memory:"
# Fills the tables of today's format, given the format that the file had, or 0 if it is new.
Fill = Callable[["Database", Connection, int], None]

# How long a commit waits for readers to leave a log that has grown too long.
_LOG_WAIT_SECONDS = 0.5
_CHECKPOINT_PAGES = 1000  # SQLite's default


class Database:
    """Opens the file, creating it if it is new, and migrating it if it is old.

    A format 1 file that is read-only or damaged stays as it is, and `is_behind` says so.
    """

    def __init__(self, path: str | os.PathLike[str], fill: Fill, *, readonly: bool, timeout: float) -> None:
        if not is_path(path):
            raise InputError(f"the path of an index must name a file, not {path!r}")
        check_timeout(timeout)
        schema.check_sqlite()
        self.name = path = os.fspath(path)
        self.readonly = readonly
        self.in_memory = path == MEMORY
        self.timeout = min(timeout, 2e6)  # SQLite counts it in 32-bit milliseconds
        self._fill, self._log_when_tried, self._is_checkpoint_deferred = fill, 0, False
        with self.errors():
            if self.in_memory:
                from streamidx.store.temporary import TemporaryFolder

                self._folder = TemporaryFolder()
                path = self._folder.file
            self._open(path)

    def _open(self, path: str) -> None:
        self.path = os.path.realpath(path)
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            kind = "folder" if os.path.isdir(self.path) else "pipe or a device"
            raise InputError(f"{self.name} is a {kind}, not a streamidx index")
        if self.readonly and not os.path.exists(self.path):
            raise InputError(f"no index at {self.name}")
        if not os.path.isdir(os.path.dirname(self.path)):
            raise InputError(f"cannot create {self.name}: its folder does not exist")
        self.handle = Handle(IndexFile(self.path, self.name, self.timeout), temporary=self.in_memory)
        try:
            found = self._version()
            self.is_behind = found < schema.VERSION
            if found == 1:
                self._migrate_if_possible()
            elif self.is_behind and self.readonly:
                cause = (
                    "has an older format: open it once for writing" if found else "is not a streamidx index"
                )
                raise InputError(f"{self.name} {cause}")
            else:
                self.migrate()
            self.handle.file.may_fold_log = not self.readonly
        except BaseException:
            self.close()
            raise

    def _version(self) -> int:
        if not (size := size_of(self.path)):
            return 0
        try:
            with self.read() as connection:
                return schema.version(connection, self.name)
        except StorageError as error:
            # A creator died while it wrote the first page, which has no room for anyone's data.
            code = getattr(error.__cause__, "sqlite_errorcode", None)
            if code == sqlite3.SQLITE_READONLY_ROLLBACK and size <= PAGE_BYTES:
                return 0
            raise

    def _migrate_if_possible(self) -> None:
        """Each write will meet the same error. Reads and a repair still need the file open."""
        places = self.path, os.path.dirname(self.path)
        if not self.readonly and all(os.access(place, os.W_OK) for place in places):
            try:
                self.migrate()
            except CorruptionError:
                pass
            except StorageError as error:
                if code_of(error.__cause__ or error) != sqlite3.SQLITE_READONLY:
                    raise

    def migrate(self) -> None:
        """Bring the file to today's format, if it is behind, in one commit."""
        if self.is_behind:
            with self._transaction() as connection, self.errors():
                # Another process may have got there while this one waited for the lock.
                found = schema.version(connection, self.name)
                if found < schema.VERSION:
                    schema.migrate(connection)
                    self._fill(self, connection, found)
            self.is_behind = False

    def read(self) -> AbstractContextManager[Connection]:
        """A read-only connection of the block's own, in a transaction whose first SELECT pins a snapshot.

        Any number may be open, nested or in other threads, for any time. SQLite's errors leave as ours.
        """
        return Scope(self.handle.readers.lend(in_transaction))

    def read_outside_transaction(self) -> AbstractContextManager[Connection]:
        """Like `read`, for a statement such as VACUUM INTO. Each statement has its own snapshot."""
        return Scope(self.handle.readers.lend(outside_transaction))

    @scoped
    def locked(self, wait: bool = True) -> Iterator[Connection]:
        """The write connection, once no other thread or process is writing."""
        self.handle.check_open()
        if self.readonly:
            raise StreamidxError(f"{self.name} is open read-only")
        entered = False
        try:
            with self.handle.write_lock.among_all(self.timeout if wait else 0):
                connection = self.handle.writer()
                connection.rest()
                schema.check_not_newer(connection, self.name)
                entered = True
                yield connection
        except (*SQL_ERRORS, OSError) as error:
            if entered:
                raise
            raise self.translate(error) from error

    def transaction(self) -> AbstractContextManager[Connection]:
        """All or nothing, and synced to disk on return. The body's errors pass through as they are."""
        self.migrate()
        return self._transaction()

    @scoped
    def _transaction(self) -> Iterator[Connection]:
        with self.locked() as connection:
            try:
                with self.errors():
                    connection.execute("BEGIN IMMEDIATE")
                yield connection
                self._commit(connection)
            except BaseException:
                with suppress(sqlite3.Error):
                    connection.rest()
                raise
            self._shorten_log(connection)

    def _commit(self, connection: Connection) -> None:
        try:
            connection.execute("COMMIT")
        except SQL_ERRORS as error:
            if code_of(error) != sqlite3.SQLITE_IOERR:
                raise self.translate(error) from error
            # If it was the sync that failed, the log has the commit, and recovery after a crash finds it.
            raise StorageError(
                f"{self.name}: {error} during a commit, which may yet prove saved, whole or not at all"
            ) from error

    def defer_checkpoint(self, connection: sqlite3.Connection) -> None:
        """Have the next commit leave its pages in the log, for `checkpoint` or a later commit."""
        self._is_checkpoint_deferred = True
        connection.execute("PRAGMA wal_autocheckpoint = 0").fetchall()

    def checkpoint(self) -> None:
        """Copy the log into the file, unless another writer is at work. No commit depends on it."""
        with suppress(sqlite3.Error, StreamidxError), self.locked(wait=False) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _shorten_log(self, connection: Connection) -> None:
        """The log starts over only at a moment without readers, which busy readers may never leave."""
        with suppress(sqlite3.Error, OSError):  # The commit stands, whatever happens here.
            if self._is_checkpoint_deferred:
                connection.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}").fetchall()
                self._is_checkpoint_deferred = False
            size = size_of(f"{self.path}-wal") or 0
            self._log_when_tried = min(self._log_when_tried, size)
            if size > max(self._log_when_tried, LOG_BYTES) + LOG_BYTES:
                self._empty_log(connection, _LOG_WAIT_SECONDS)
                self._log_when_tried = size_of(f"{self.path}-wal") or 0

    def _empty_log(self, connection: Connection, timeout: float) -> bool:
        """SQLite's own waiting never ends if readers keep overlapping, so this asks again and again."""
        deadline = time.monotonic() + timeout
        try:
            connection.execute("PRAGMA busy_timeout = 0").fetchall()
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                if not time_left(deadline):
                    return False
                time.sleep(0.002)
            return True
        finally:
            connection.execute(f"PRAGMA busy_timeout = {int(1000 * self.timeout)}").fetchall()

    def vacuum(self) -> None:
        """Rewrite the file without its free pages, and empty the WAL."""
        with self.locked() as connection, self.errors():
            connection.execute("VACUUM")
            if not self._empty_log(connection, self.timeout):
                raise BusyError(f"{self.name}: a long read still holds deleted data; compact again after it")

    def close(self) -> None:
        """Waits for another thread's transaction. A read that is under way can still finish."""
        self.handle.close()
        if self.in_memory:
            self._folder.remove()

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except (*SQL_ERRORS, OSError) as error:
            raise self.translate(error) from error

    def translate(self, error: Exception) -> StreamidxError:
        return translate(error, self.name)
