"""Finding the files under a folder, and naming them."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from streamidx.errors import InputError
from streamidx.ingest.readers.fields import Skipped
from streamidx.store.connection import files_of

OnProblem = Callable[[str, InputError], None]

# Reasons for a skip that come and go as editors and downloads do their work.
PASSING = ("temporary", "no longer there")

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".swp", "~")


class Home:
    """Where an index lies: files are named from its folder, and its own files are never opened.

    Closing any descriptor of a database drops the locks that SQLite holds on it in this process.
    """

    def __init__(self, index_path: str | None = None) -> None:
        path = os.path.realpath(index_path) if index_path else None
        self._folder = os.path.join(os.path.dirname(path) if path else os.getcwd(), "")
        self.own_paths = frozenset(files_of(path) if path else ())

    def name(self, path: str) -> str:
        """The same whatever the current folder, and after moving the index together with its files."""
        name = path.removeprefix(self._folder).replace(os.sep, "/")
        return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")

    def path(self, name: str) -> str:
        """The reverse of `name`."""
        if "\\x" in name:
            name = os.fsdecode(_ESCAPED_BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), name.encode()))
        return os.path.join(self._folder, name.replace("/", os.sep))

    def own_files(self) -> set[tuple[int, int]]:
        found = set()
        for path in self.own_paths:
            with suppress(OSError):
                found.add(identity(os.stat(path)))
        return found


def identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def absolute(path: str) -> str:
    """Links to folders are resolved. A link to a file keeps its own name, which tells the format."""
    if os.path.isdir(path):
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def unwanted(name: str) -> str | None:
    """Why a scan leaves out whatever has this name."""
    if name.startswith("."):
        return "hidden"
    return "temporary" if name.endswith(_UNFINISHED) or name.startswith("~$") else None


def scan(top: str, home: Home, on_problem: OnProblem) -> Iterator[tuple[str, os.stat_result]]:
    """The files to read at or under `top`, by name within each folder. Nothing is opened but folders."""
    own = home.own_files()
    stack = [top]
    while stack:
        path = stack.pop()
        try:
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):
                if path in home.own_paths or (status.st_dev, status.st_ino) in own:
                    raise Skipped("part of the index")
                yield path, status
            elif not stat.S_ISDIR(status.st_mode):
                # Whoever can put a link in the folder must not thereby publish files outside it.
                raise Skipped("a link" if stat.S_ISLNK(status.st_mode) else "not a regular file")
            else:
                prefix = os.path.join(path, "")
                for name in sorted(os.listdir(path), reverse=True):
                    if reason := unwanted(name):
                        on_problem(prefix + name, Skipped(reason))
                    else:
                        stack.append(prefix + name)
        except Skipped as skipped:
            on_problem(path, skipped)
        except (FileNotFoundError, NotADirectoryError):
            on_problem(path, Skipped("no longer there"))
        except OSError as error:
            on_problem(path, InputError(error.strerror))
