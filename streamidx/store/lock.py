"""The lock under which all writes and checkpoints happen.

SQLite's own lock is not enough: it ends before a commit's checkpoint does, and it is not fair.

Lock files are removed when they are free, so that none keeps out a group to which the index is opened later.
Whoever gets a lock therefore checks that its file still has the name.
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO

from streamidx.errors import BusyError, StreamidxError
from streamidx.store.permissions import PRIVATE, create_side_file
from streamidx.store.scopes import scoped

POLL_SECONDS = 0.001

if sys.platform == "win32":
    from filelock import lock_descriptor
    from filelock import unlock_descriptor as _unlock

    def try_lock(descriptor: int) -> bool:
        return lock_descriptor(descriptor, blocking=False)

else:
    # filelock makes these same calls, but imports asyncio, which a short command would wait for.
    import fcntl

    def try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class WriteLock:
    """A lock between threads, and between processes if it has a `path`.

    Each has a turnstile, which a waiter holds, so that a busy writer cannot get in again ahead of it.
    """

    def __init__(self, path: str | None, name: str) -> None:
        self._path = path
        self._name = name
        self._turnstile = threading.RLock()
        self._lock = threading.RLock()
        self._holder: int | None = None
        self._files: tuple[FileIO, ...] = ()

    @property
    def is_mine(self) -> bool:
        return self._holder == threading.get_ident()

    @scoped
    def among_threads(self, timeout: float) -> Iterator[None]:
        """Keep out this process's other writers."""
        if self.is_mine:
            raise StreamidxError(f"{self._name} is in the middle of a transaction in this thread")
        deadline, turnstile, lock = time.monotonic() + timeout, self._turnstile, self._lock
        # An interrupt can come before a successful `acquire` is noted, so only the lock knows who has it.
        try:
            try:
                if not (turnstile.acquire(timeout=timeout) and lock.acquire(timeout=time_left(deadline))):
                    raise self._busy(timeout)
            finally:
                try:  # noqa: SIM105
                    turnstile.release()
                except RuntimeError:
                    pass
            try:
                self._holder = threading.get_ident()
                yield
            finally:
                self._holder = None
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:
                pass

    @scoped
    def among_all(self, timeout: float) -> Iterator[None]:
        """Keep out every other writer. Closing a file frees its lock, so a crash leaves none behind."""
        deadline = time.monotonic() + timeout
        with self.among_threads(timeout):
            if self._path is None:
                yield
                return
            while True:
                with _open(self._path, "-queue") as turnstile, _open(self._path, "-lock") as lock:
                    self._files = turnstile, lock
                    try:
                        if not (_wait_for(turnstile, deadline) and _wait_for(lock, deadline)):
                            raise self._busy(timeout)
                        if _has_its_name(lock):
                            turnstile.close()
                            yield
                            return
                    finally:
                        # A child that is about to run another program may still share the descriptor.
                        if not lock.closed:
                            _unlock(lock.fileno())

    def remove_files(self) -> None:
        if self._path is not None:
            _remove_if_free(f"{self._path}-queue")
            _remove_if_free(f"{self._path}-lock")

    def renewed(self) -> "WriteLock":
        """For a forked child: a free lock. The parent keeps whatever it held."""
        for file in self._files:
            file.close()
        return WriteLock(self._path, self._name)

    def _busy(self, timeout: float) -> BusyError:
        return BusyError(f"{self._name} is busy: another writer has held it for {timeout:g} seconds")


@scoped
def daemon_lock(path: str, name: str) -> Iterator[None]:
    """Held by the one daemon that may watch and tail for an index: two would each add a file's lines."""
    deadline = time.monotonic() + 1
    try:
        while True:
            with _open(path, "-daemon") as lock:
                if not _wait_for(lock, deadline):
                    raise BusyError(f"another daemon is already watching or tailing for {name}")
                if _has_its_name(lock):
                    yield
                    return
    finally:
        _remove_if_free(f"{path}-daemon")


def time_left(deadline: float) -> float:
    return max(0, deadline - time.monotonic())


def _open(index: str, suffix: str) -> FileIO:
    # For reading, so that it does not matter which user created the file.
    try:
        return FileIO(index + suffix)
    except FileNotFoundError:
        create_side_file(index, index + suffix)
    return FileIO(index + suffix, opener=lambda name, flags: os.open(name, flags | os.O_CREAT, PRIVATE))


def _has_its_name(file: FileIO) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except FileNotFoundError:
        return False


def _remove_if_free(path: str) -> None:
    with suppress(OSError), FileIO(path) as file:
        if try_lock(file.fileno()):
            try:
                if _has_its_name(file):
                    os.unlink(path)
            finally:
                _unlock(file.fileno())


def _wait_for(file: FileIO, deadline: float) -> bool:
    while not try_lock(file.fileno()):
        if not time_left(deadline):
            return False
        time.sleep(POLL_SECONDS)
    return True
