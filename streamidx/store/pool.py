"""Read-only connections, lent one to each read so that no read waits for another.

Borrowing and returning take no lock: each is one atomic operation on a list.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from threading import get_ident
from typing import TypeVar

from streamidx.errors import BusyError
from streamidx.store.connection import SQL_ERRORS, Connection, translate
from streamidx.store.index_file import FileGoneError, IndexFile
from streamidx.store.lock import POLL_SECONDS, time_left
from streamidx.store.readonly import connect_to_read

# Each holds two file descriptors, and up to 2 MB of pages.
MOST_IDLE = 16

Value = TypeVar("Value")


def in_transaction(connection: Connection) -> Iterator[Connection]:
    connection.execute("BEGIN")
    yield connection


def outside_transaction(connection: Connection) -> Iterator[Connection]:
    yield connection


class ReadPool:
    """Every connection is in `_open` until it is closed, and is either in `_idle` or lent to its `thread`."""

    def __init__(self, file: IndexFile) -> None:
        self._file = file
        self._open: set[Connection] = set()
        self._idle: list[Connection] = []
        # `for` binds what it pops with no moment for Ctrl-C between, as there is after a call.
        self._popped = iter(self._idle.pop, None)
        self._most_idle = MOST_IDLE
        self._opening = threading.RLock()
        self._is_closed = False

    def __bool__(self) -> bool:
        return bool(self._open)

    def lend(self, use: Callable[[Connection], Iterator[Value]]) -> Iterator[Value]:
        """The body of a `Scope`, around another."""
        connection = None
        try:
            try:
                if self._file.refusal:
                    self._file.check_open()
                while connection is None:
                    try:
                        for connection in self._popped:  # noqa: B007
                            break
                    except IndexError:
                        self._open_another()
                    if connection is not None and connection.is_immutable and not connection.is_current():
                        self._open.discard(connection)
                        connection.close()
                        connection = None
                connection.thread = get_ident()
                try:
                    yield from use(connection)
                except Exception:
                    connection.confirm()
                    raise
                if connection.is_immutable:
                    connection.confirm()
            finally:
                if connection in self._open:
                    try:
                        connection.rest()
                    except BaseException:
                        self._discard(connection)
                        raise
                    connection.thread = None
                    self._idle.append(connection)
                    # Checked after the append, so that a `close` meanwhile cannot miss the connection.
                    if len(self._idle) > self._most_idle:
                        self._trim()
                        if self._is_closed and not self._open:
                            self._file.fold_log()
        except SQL_ERRORS as error:
            raise translate(error, self._file.name) from error

    def pause(self, held: ExitStack, deadline: float) -> None:
        """Close what can be closed by the deadline, and hold up new reads until `held` is closed."""
        if not self._opening.acquire(timeout=time_left(deadline)):
            raise BusyError(f"{self._file.name} is being opened")
        held.callback(self._opening.release)
        held.callback(setattr, self, "_most_idle", self._most_idle)
        self._drain(deadline)

    def close(self, deadline: float) -> None:
        """A read that outlasts the deadline goes on, and closes its connection when it ends."""
        self._is_closed = True
        self._drain(deadline)

    def abandon(self) -> bool:
        """In a forked child, give up the parent's connections. False if one of them could not be closed."""
        stuck = False
        for connection in self._open:
            if connection.thread == get_ident():
                connection.close()  # It is read-only and idle, so this touches nothing of the parent's.
            else:
                stuck = True
            connection.abandon()
        self._open.clear()
        self._idle.clear()
        return not stuck

    def _open_another(self) -> None:
        # A fork waits for this thread's outer read, so an inner one must not wait for the fork.
        opening = threading.RLock() if get_ident() in self._borrowers() else self._opening
        # Not `with`: in Python 3.14 an interrupt just after its `__enter__` leaves the lock held.
        try:
            opening.acquire()
            self._file.check_in_place()
            self._file.prepare_log()
            connection = connect_to_read(self._file.path, self._file.name, self._file.timeout)
            try:
                self._open.add(connection)
            finally:
                self._idle.append(connection)
        except FileGoneError:
            if not self._wait_for_idle():
                raise
        except OSError as error:
            raise translate(error, self._file.name) from error
        finally:
            try:  # noqa: SIM105
                opening.release()
            except RuntimeError:
                pass

    def _wait_for_idle(self) -> bool:
        """A file without a name can be read only through the connections that are open already."""
        deadline = time.monotonic() + self._file.timeout
        while not self._idle:
            if not (self._borrowers() - {get_ident()} and time_left(deadline)):
                return False
            time.sleep(POLL_SECONDS)
        return True

    def _borrowers(self) -> set[int | None]:
        return {connection.thread for connection in self._open.copy()}

    def _drain(self, deadline: float) -> None:
        self._most_idle = 0
        self._trim()
        while self._borrowers() - {get_ident()} and time_left(deadline):
            time.sleep(POLL_SECONDS)
            self._trim()

    def _trim(self) -> None:
        while len(self._idle) > self._most_idle:
            connection = None
            try:
                for connection in self._popped:  # noqa: B007
                    break
                self._discard(connection)
            except IndexError:
                return
            except BaseException:
                self._discard(connection)
                raise

    def _discard(self, connection: Connection | None) -> None:
        if connection in self._open:
            connection.close()
            self._open.discard(connection)
