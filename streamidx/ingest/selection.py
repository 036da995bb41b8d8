"""Which of a folder's files are wanted: .gitignore, --include and --exclude, all in git's syntax."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from io import BytesIO
from typing import TYPE_CHECKING

import webencodings

from streamidx.errors import InputError

if TYPE_CHECKING:
    from dulwich.ignore import Pattern

GITIGNORE = ".gitignore"
IGNORED, EXCLUDED, NOT_INCLUDED = f"listed in {GITIGNORE}", "matches --exclude", "matches no --include"
HIDDEN, TEMPORARY = "hidden", "temporary"

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".swp", "~")


def unwanted(name: str) -> str | None:
    """Why a scan leaves out whatever has this name."""
    if name.startswith("."):
        return HIDDEN
    return TEMPORARY if name.endswith(_UNFINISHED) or name.startswith("~$") else None


class Rules:
    """Patterns, for the paths under the folders that they are written from. The last that matches decides."""

    def __init__(self, patterns: Sequence["Pattern"], folders: Iterable[str]) -> None:
        self._patterns = patterns[::-1]
        self._folders = {_as_git_spells(os.path.join(folder, "")) for folder in folders}

    def match(self, path: str, is_folder: bool) -> bool | None:
        """False if the deciding pattern is negated, and None if there is none."""
        whole = _as_git_spells(path)
        names = [whole[len(folder) :] for folder in self._folders if whole.startswith(folder)]
        for pattern in self._patterns:
            for name in names:
                if pattern.matches(name, is_folder):
                    return pattern.is_exclude
        return None


def _as_git_spells(path: str) -> bytes:
    return os.fsencode(path.replace(os.sep, "/"))


def gitignore_of(folder: str) -> Rules | None:
    """A fault is raised: the folder must not be read as if nothing in it were private."""
    path = os.path.join(folder, GITIGNORE)
    # Like git, follow no link.
    if not os.path.isfile(path) or os.path.islink(path):
        return None
    with open(path, "rb") as file:
        text, _ = webencodings.decode(file.read(), "utf-8", "surrogateescape")
    return Rules(_compiled(text), [folder])


@lru_cache(256)
def _compiled(text: str) -> list["Pattern"]:
    from dulwich.ignore import IgnoreFilter, read_ignore_patterns

    lines = read_ignore_patterns(BytesIO(os.fsencode(text)))
    # Git does the same where the file system does.
    return IgnoreFilter(lines, ignorecase=sys.platform in ("win32", "darwin")).patterns


class Selection:
    """A glob with a slash is a path from the scanned folder, from the current one, or an absolute one."""

    def __init__(self, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self._include = [_glob("--include", glob) for glob in include]
        self._exclude = [_glob("--exclude", glob) for glob in exclude]
        self._current = os.getcwd() if include or exclude else ""

    def under(self, root: str) -> Callable[[str, bool], str | None]:
        """A function that gives why the globs leave out a path, given whether that is a folder."""
        if not (self._include or self._exclude):
            return lambda path, is_folder: None
        folders, inside = (root, self._current, os.path.abspath(os.sep)), os.path.join(root, "")
        include, exclude = Rules(self._include, folders), Rules(self._exclude, folders)

        @lru_cache(1 << 16)
        def reason(path: str, is_folder: bool) -> str | None:
            if path in ("", root) or inside.startswith(path + os.sep):
                return NOT_INCLUDED if self._include else None
            # Nothing comes back from an excluded folder. For --include, the innermost match decides.
            inherited = reason(path.rpartition(os.sep)[0], True)
            if inherited == EXCLUDED or (self._exclude and exclude.match(path, is_folder)):
                return EXCLUDED
            included = include.match(path, is_folder) if self._include else None
            return inherited if included is None else None if included else NOT_INCLUDED

        return reason


EVERYTHING = Selection()


def _glob(option: str, glob: str) -> "Pattern":
    line = glob.replace(os.sep, "/")
    if line.startswith("../"):
        line = os.path.abspath(line) + "/" * line.endswith("/")
    line = line[1:] if line.startswith("./") else "\\" + line if line.startswith("#") else line
    if len(patterns := _compiled(line)) != 1:
        raise InputError(f"{option} {glob!r} is not a glob, such as '*.pdf' or 'drafts/'")
    return patterns[0]
