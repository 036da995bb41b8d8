"""Dropping work that nobody waits for any more. Long work calls `check()` between its steps."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from streamidx.errors import BusyError


class CancelledError(BusyError):
    """The work was dropped: it ran past its deadline, or was cancelled."""


class Token:
    """Runs out `seconds` from now, or when any thread calls `cancel`."""

    __slots__ = ("deadline", "seconds")

    def __init__(self, seconds: float = math.inf) -> None:
        self.seconds = seconds
        self.deadline = monotonic() + seconds

    def cancel(self) -> None:
        self.deadline = -math.inf

    def error(self) -> CancelledError:
        if self.deadline == -math.inf:
            return CancelledError("the call was cancelled")
        return CancelledError(f"the call took longer than its deadline of {self.seconds:g} seconds")


class _Current(threading.local):
    token: Token | None = None


_current = _Current()


def current() -> Token | None:
    """This thread's token, to be carried to the threads that help it."""
    return _current.token


@contextmanager
def cancellable(token: Token | None) -> Iterator[None]:
    """In this thread and block, `check` answers to this token alone; with None it never raises."""
    outer = _current.token
    try:
        _current.token = token
        yield
    finally:
        _current.token = outer


def check() -> None:
    """Raise CancelledError if this thread's token has run out."""
    token = _current.token
    if token is not None and monotonic() >= token.deadline:
        raise token.error()
