"""The lock under which all writes and checkpoints happen.

SQLite's own lock is not enough: it ends before a commit's checkpoint does, and it is not fair.
"""

import time

from filelock import FileLock, Timeout

_POLL_SECONDS = 0.001


class WriteLock:
    """A lock between processes, with a turnstile.

    A waiter holds the turnstile, so a busy writer cannot take the lock again ahead of it.
    """

    def __init__(self, path: str) -> None:
        self._turnstile = FileLock(f"{path}-queue", thread_local=False)
        self._lock = FileLock(f"{path}-lock", thread_local=False)

    def acquire(self, deadline: float) -> bool:
        try:
            with self._turnstile.acquire(max(0, deadline - time.monotonic()), _POLL_SECONDS):
                self._lock.acquire(max(0, deadline - time.monotonic()), _POLL_SECONDS)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release(force=True)
