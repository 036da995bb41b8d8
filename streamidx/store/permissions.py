"""Who may read what is made from an index: those who may read its file, and at first only its owner."""

import os
import stat
import sys
from contextlib import suppress

from streamidx.store.connection import files_of

PRIVATE = 0o600
PRIVATE_FOLDER = 0o700
_ACL = "system.posix_acl_access"


def create_private(path: str) -> None:
    """An empty file, unless there is one. SQLite would make it readable by all."""
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE))


def copy_access(index: str, path: str, replaced: str | None = None) -> None:
    """Open a file of ours to those who may read the index, and the file that it is to replace."""
    if sys.platform == "win32":
        return
    try:
        model = os.stat(index)
    except FileNotFoundError:
        os.chmod(path, PRIVATE)
        return
    mode, is_same_group = model.st_mode & 0o666, True
    if replaced is not None and os.path.exists(replaced):
        older = os.stat(replaced)
        mode, is_same_group = mode & older.st_mode, older.st_gid == model.st_gid
    # The group's bits say nothing about another group, which gets what all others do.
    if not (is_same_group and mode & 0o060 and _copy_group(index, path, model.st_gid)):
        mode = mode & 0o606 | mode & (mode & 0o006) << 3
    with suppress(PermissionError):  # Some file systems have one mode for all files.
        os.chmod(path, mode | PRIVATE)


def create_side_file(index: str, path: str) -> None:
    """For an index that is shared or another user's, make an empty file that has its access from the start.

    It gets its name only once it is closed: closing a file drops the locks that SQLite holds on it.
    """
    with suppress(OSError):  # Whoever needs the file then makes it, or reports why not.
        model = os.stat(index)
        if sys.platform == "win32" or not (model.st_mode & 0o066 or model.st_uid != os.geteuid()):
            return
        scratch = f"{path}.{os.urandom(6).hex()}"
        try:
            create_private(scratch)
            copy_access(index, scratch)
            if os.geteuid() == 0:
                os.chown(scratch, model.st_uid, -1, follow_symlinks=False)
            os.link(scratch, path)
        finally:
            os.unlink(scratch)


def has_other_group(index: str) -> bool:
    """Whether the index is open to a group that files made beside it would not get."""
    if sys.platform == "win32":
        return False
    model = os.stat(index)
    return bool(model.st_mode & 0o060) and model.st_gid != os.getegid()


def update_side_files(index: str) -> None:
    """Carry a change of the index's mode or group over to the files of this user's beside it."""
    if sys.platform == "win32":
        return
    for path in files_of(index)[1:]:
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and status.st_uid == os.geteuid():
                copy_access(index, path)


def _copy_group(index: str, path: str, group: int) -> bool:
    try:
        if os.stat(path).st_gid != group:
            os.chmod(path, PRIVATE)
            os.chown(path, -1, group, follow_symlinks=False)
        # Under an access list, the group's bits are only a ceiling on its entries.
        if hasattr(os, "listxattr") and _ACL in _attributes(index):
            os.setxattr(path, _ACL, os.getxattr(index, _ACL), follow_symlinks=False)
    except OSError:
        return False
    return True


def _attributes(path: str) -> list[str]:
    try:
        return os.listxattr(path)
    except OSError:
        return []
