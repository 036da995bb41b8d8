"""Writing a file next to its place and then moving it there, so that no one ever finds half of it."""

import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from streamidx.checks import is_path
from streamidx.errors import InputError, StorageError
from streamidx.store.connection import files_of
from streamidx.store.permissions import copy_access


@contextmanager
def atomic_write(path: str | os.PathLike[str], index_path: str) -> Iterator[str]:
    """A new path to write, which replaces `path` durably if the body ends well. Never the index's own.

    It is written in a private folder, and is then no more readable than the index or the file it replaces.
    """
    if not is_path(path):
        raise InputError(f"expected the path of a file to write, not {path!r}")
    name, target = os.fspath(path), os.path.realpath(path)
    try:
        _check_replaceable(name, target, index_path)
        with tempfile.TemporaryDirectory(prefix=".streamidx-", dir=os.path.dirname(target)) as folder:
            scratch = os.path.join(folder, os.path.basename(target))
            yield scratch
            copy_access(index_path, scratch, replaced=target)
            _sync(scratch, os.O_RDWR)
            os.replace(scratch, target)
        if os.name == "posix":
            _sync(os.path.dirname(target), os.O_RDONLY)
    except (OSError, sqlite3.Error) as error:
        raise StorageError(f"cannot write {name}: {getattr(error, 'strerror', None) or error}") from error


def _check_replaceable(name: str, target: str, index_path: str) -> None:
    exists = os.path.exists(name)
    for own in files_of(index_path):
        if target == own or (exists and os.path.exists(own) and os.path.samefile(own, name)):
            raise InputError(f"{name} is the index itself, or one of its files: choose another name")
    if (exists and not os.path.isfile(name)) or name.endswith(("/", os.sep)):
        raise InputError(f"{name} is a folder, a pipe or a device: name a file")
    # SQLite would play an old log into the new file.
    for log in (f"{target}-wal", f"{target}-journal"):
        if os.path.exists(log) and os.path.getsize(log):
            raise InputError(f"{name} is a database in use: close it first, or choose another name")


def _sync(path: str, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        if sys.platform == "darwin":
            import fcntl

            # There `fsync` stops at the drive's cache. Some file systems offer no more.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
