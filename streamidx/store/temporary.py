"""The private folder that holds a `:memory:` index.

SQLite's own in-memory databases have no WAL, so a read could not run beside a transaction. And the file
must keep its name, or no second read could open it.
"""

import os
import shutil
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

_PREFIX = "streamidx-memory-"
_FILE = "index"


class TemporaryFolder:
    """Removed by `remove()`, when it is collected or Python exits, or after a kill by the next one made."""

    def __init__(self) -> None:
        _remove_orphans()
        folder = tempfile.mkdtemp(prefix=_PREFIX)
        self.file = os.path.join(folder, _FILE)
        self.remove = weakref.finalize(self, _remove, folder, _lock(folder, wait=True), os.getpid())


def _lock(folder: str | Path, *, wait: bool) -> int | None:
    """A lock on a folder says that it is in use, to systemd's cleaner of /tmp too."""
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def _remove(folder: str | Path, lock: int | None, process: int) -> None:
    if process == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)
    if lock is not None:
        os.close(lock)


def _remove_orphans() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            # The file is made after the lock is taken. Windows has no such lock, but keeps an open file.
            if (folder / _FILE).exists():
                _remove(folder, _lock(folder, wait=False), os.getpid())
