"""What becomes of open indexes when the process forks or exits.

A child inherits SQLite's belief that it holds the parent's file locks, but not the locks, and that belief
spreads to every new connection to the same file. So the parent closes its connections just before it
forks, and both sides open new ones when they next need them.
"""

import atexit
import os
import threading
import time
from contextlib import ExitStack, suppress
from typing import Protocol
from weakref import WeakSet

from streamidx.errors import StreamidxError

# How long a fork waits for other threads to finish what they are doing with an index.
FORK_WAIT_SECONDS = 3.0


class Pausable(Protocol):
    def pause(self, held: ExitStack, deadline: float) -> None:
        """Close the connections, and keep other threads from opening more until `held` is closed."""

    def renew(self) -> None:
        """In a forked child, give up whatever belongs to the parent."""


_handles: WeakSet[Pausable] = WeakSet()
_lock = threading.RLock()
_held = ExitStack()


def register(handle: Pausable) -> None:
    with _lock:
        _handles.add(handle)


def _pause_all(seconds: float) -> None:
    _held.enter_context(_lock)
    deadline = time.monotonic() + seconds
    for handle in list(_handles):
        with suppress(StreamidxError):
            handle.pause(_held, deadline)


def _resume() -> None:
    # Emptied first: releasing the last lock lets another thread's fork fill it again.
    _held.pop_all().close()


def _renew_all() -> None:
    for handle in list(_handles):
        handle.renew()
    _resume()


@atexit.register
def _tidy_up() -> None:
    """Leave each idle index as one file, with its log folded in."""
    _pause_all(0)
    _resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _pause_all(FORK_WAIT_SECONDS), after_in_parent=_resume, after_in_child=_renew_all
    )
