"""Finding the files under a folder, and naming them."""

import errno
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress

import xxhash

from streamidx.errors import InputError
from streamidx.ingest import selection
from streamidx.ingest.readers.fields import Skipped
from streamidx.ingest.selection import EVERYTHING, Rules, Selection
from streamidx.store.connection import files_of

OnProblem = Callable[[str, InputError], None]

GONE = "no longer there"

_ESCAPED_BYTE = re.compile(rb"\\x([89a-f][0-9a-f])")
_DETOUR = re.compile(r"(?<![^/])\./")
_JUNCTION = 0xA0000003


class Home:
    """Where an index lies: files are named from its folder, and its own files are never opened.

    Closing any descriptor of a database drops the locks that SQLite holds on it in this process.

    A source's location is its path from that folder, or its absolute one. Its name is its first location, and
    never changes, as ids are made from it. `locations` maps the names in the index to any that are newer.
    """

    def __init__(self, index_path: str | None = None, locations: Mapping[str, str | None] = {}) -> None:
        path = os.path.realpath(index_path) if index_path else None
        self.folder = os.path.join(os.path.dirname(path) if path else os.getcwd(), "")
        self.own_paths = frozenset(files_of(path) if path else ())
        self._locations = {
            name: location or _DETOUR.sub("", name)
            for name, location in locations.items()
            if location or ("./" in name and _DETOUR.search(name))
        }
        self._names = {location: name for name, location in self._locations.items()}

    def name(self, path: str) -> str:
        """The same whatever the current folder, and after the index or its files have moved."""
        return self.name_at(self.location_of(path))

    def path(self, name: str) -> str:
        """The reverse of `name`."""
        return self.path_at(self.location(name))

    def location(self, name: str) -> str:
        return self._locations.get(name, name)

    def name_at(self, location: str) -> str:
        if name := self._names.get(location):
            return name
        name = location
        # The source that has this name has moved away, so its successor gets another spelling.
        while name in self._locations:
            folder, slash, last = name.rpartition("/")
            name = f"{folder}{slash}./{last}"
        if name != location:
            self._locations[name], self._names[location] = location, name
        return name

    def forget(self, name: str) -> None:
        """The index no longer has this source."""
        self._names.pop(self._locations.pop(name, ""), None)

    def location_of(self, path: str) -> str:
        return as_text(path.removeprefix(self.folder))

    def path_at(self, location: str) -> str:
        return os.path.join(self.folder, as_path(location))

    def own_files(self) -> set[tuple[int, int]]:
        found = set()
        for path in self.own_paths:
            with suppress(OSError):
                found.add(identity(os.stat(path), path))
        return found


def as_text(path: str) -> str:
    """A path as the index can store it."""
    text = path.replace(os.sep, "/")
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")


def as_path(text: str) -> str:
    if "\\x" in text:
        text = os.fsdecode(_ESCAPED_BYTE.sub(lambda byte: bytes.fromhex(byte[1].decode()), text.encode()))
    return text.replace("/", os.sep)


def identity(status: os.stat_result, path: str) -> tuple[int, int]:
    """Device and inode. Some network drives give every file the inode 0, and there the path must serve."""
    return status.st_dev, status.st_ino or xxhash.xxh3_64_intdigest(os.fsencode(os.path.realpath(path)))


def is_shortage(error: BaseException) -> bool:
    """Whether a fault is the process's or the system's, and says nothing about the file."""
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def absolute(path: str) -> str:
    """Links to folders are resolved. A link to a file keeps its own name, which tells the format."""
    if os.path.isdir(path):
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def is_under(path: str, folder: str) -> bool:
    """Whether a path is the folder, or in it."""
    return path == folder or path.startswith(os.path.join(folder, ""))


def ancestors(path: str) -> Iterator[str]:
    """The path itself, and then each folder above it."""
    yield path
    while path != (path := os.path.dirname(path)):
        yield path


def scan(
    root: str,
    home: Home,
    on_problem: OnProblem,
    chosen: Selection = EVERYTHING,
    only: Iterable[str] | None = None,
) -> Iterator[tuple[str, os.stat_result]]:
    """The files to read under `root`, by name within each folder; or `only` at or under these paths."""
    own, why_not_chosen = home.own_files(), chosen.under(root)
    tops = {root} if only is None else set(only)
    ways = _ways_to(tops, root)
    # With each path go the .gitignore files above it, innermost first, and whether it lies under a top.
    stack: list[tuple[str, tuple[Rules, ...], bool]] = [(root, (), False)]
    while stack:
        path, gitignores, listed = stack.pop()
        try:
            status = os.lstat(path)
            is_folder = stat.S_ISDIR(status.st_mode)
            if path in home.own_paths or (status.st_dev, status.st_ino) in own:
                raise Skipped("part of the index")
            if (reason := why_not_chosen(path, is_folder)) == selection.EXCLUDED:
                raise Skipped(reason)
            if gitignores and _is_ignored(gitignores, path, is_folder):
                raise Skipped(selection.IGNORED)
            if stat.S_ISREG(status.st_mode):
                if reason:
                    raise Skipped(reason)
                yield path, status
            elif stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION:
                # Whoever can put a link in the folder must not thereby publish files outside it.
                raise Skipped("a link")
            elif not is_folder:
                raise Skipped("not a regular file")
            else:
                listed = listed or path in tops
                names = os.listdir(path) if listed else ways.get(path, set())
                if (not listed or selection.GITIGNORE in names) and (rules := selection.gitignore_of(path)):
                    gitignores = (rules, *gitignores)
                prefix = os.path.join(path, "")
                for name in sorted(names, reverse=True):
                    if reason := selection.unwanted(name):
                        on_problem(prefix + name, Skipped(reason))
                    else:
                        stack.append((prefix + name, gitignores, listed))
        except Skipped as skipped:
            on_problem(path, skipped)
        except (FileNotFoundError, NotADirectoryError):
            on_problem(path, Skipped(GONE))
        except OSError as error:
            about = f"its {selection.GITIGNORE}: " * str(error.filename).endswith(selection.GITIGNORE)
            on_problem(path, InputError(f"{about}{error.strerror}"))


def _ways_to(tops: Iterable[str], root: str) -> dict[str, set[str]]:
    """For each folder above these paths, the names in it that lead to them."""
    ways: dict[str, set[str]] = {}
    for path in tops:
        while len(path) > len(root):
            path, name = os.path.split(path)
            is_known = path in ways
            ways.setdefault(path, set()).add(name)
            if is_known:
                break
    return ways


def _is_ignored(gitignores: Iterable[Rules], path: str, is_folder: bool) -> bool:
    for rules in gitignores:
        if (verdict := rules.match(path, is_folder)) is not None:
            return verdict
    return False


def recheck(
    root: str, home: Home, chosen: Selection, paths: Collection[str]
) -> tuple[dict[str, os.stat_result], dict[str, str]]:
    """Of these paths, the files that a scan would read now, and why it would not read the others.

    A path is in neither if a fault hides it, or if it is one that can only have been named outright.
    """
    problems: dict[str, InputError] = {}
    found = dict(scan(root, home, problems.__setitem__, chosen, paths))
    reasons = {}
    for path in paths:
        if path not in found:
            problem = next((problems[above] for above in ancestors(path) if above in problems), Skipped(GONE))
            if str(problem) in (selection.HIDDEN, selection.TEMPORARY):
                if _is_gone(path):
                    reasons[path] = GONE
            elif isinstance(problem, Skipped):
                reasons[path] = str(problem)
    return found, reasons


def _is_gone(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
