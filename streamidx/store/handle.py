"""The connections of one handle to its file: opened on demand, and closed in the order that leaves no log."""

import threading
import time
from contextlib import ExitStack

from streamidx.store import lifetime, permissions
from streamidx.store.connection import FORKED, PAGE_BYTES, Connection, uri_of
from streamidx.store.index_file import IndexFile
from streamidx.store.lock import WriteLock, time_left
from streamidx.store.pool import ReadPool

LOG_BYTES = 64 << 20
# How long `close` waits for other threads' reads.
CLOSE_WAIT_SECONDS = 1.0

_WRITER_PRAGMAS = f"""
    PRAGMA page_size = {PAGE_BYTES};
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA journal_mode = WAL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -65536;
    PRAGMA journal_size_limit = {LOG_BYTES};
"""


class Handle:
    """`write_lock` guards the writer. A `temporary` file belongs to this process, and is never synced."""

    def __init__(self, file: IndexFile, *, temporary: bool) -> None:
        self.file = file
        self.check_open = file.check_open
        self.readers = ReadPool(file)
        self.write_lock = WriteLock(None if temporary else file.path, file.name)
        self._temporary = temporary
        self._writer: Connection | None = None
        lifetime.register(self)

    def writer(self) -> Connection:
        self.file.check_in_place()
        if self._writer is None:
            permissions.create_private(self.file.path)
            self.file.prepare_log()
            connection = Connection(uri_of(self.file.path, "mode=rw"), self.file.timeout)
            try:
                self.file.check_in_place()
                connection.executescript(_WRITER_PRAGMAS + "PRAGMA synchronous = OFF;" * self._temporary)
                connection.execute("PRAGMA schema_version").fetchall()  # This opens a new file's log.
                self._writer = connection
            finally:
                if self._writer is None:
                    connection.close()
        self.file.follow_access()
        return self._writer

    def close(self) -> None:
        with self.write_lock.among_threads(threading.TIMEOUT_MAX):
            self._close(CLOSE_WAIT_SECONDS)

    def __del__(self) -> None:
        self._close(0)

    def pause(self, held: ExitStack, deadline: float) -> None:
        if not self._temporary:
            held.enter_context(self.write_lock.among_threads(time_left(deadline)))
            had_readers = bool(self.readers)
            self.readers.pause(held, deadline)
            self._close_writer(had_readers)

    def renew(self) -> None:
        is_clear = self.readers.abandon()
        if self._writer is not None:
            self._writer.abandon()
        if self._temporary:
            self.file.refusal = "lives in the parent process, and cannot be used after a fork: use a file"
        elif self._writer is not None or not is_clear:
            self.file.refuse_in_this_process(FORKED)
        self.readers, self._writer = ReadPool(self.file), None
        self.write_lock = self.write_lock.renewed()

    def _close(self, seconds: float) -> None:
        self.file.refusal = self.file.refusal or "is closed"
        had_readers = bool(self.readers)
        self.readers.close(time.monotonic() + seconds)
        self._close_writer(had_readers)

    def _close_writer(self, had_readers: bool) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()
            self.write_lock.remove_files()
        elif had_readers:
            self.file.fold_log()
