"""Which files a pattern tails: those it matches, and their rotations."""

import glob
import os
import re
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from functools import lru_cache
from typing import NamedTuple

from streamidx.ingest import folders

_DATE = r"\d{4}-?\d\d-?\d\d(?:[-_.T]?\d)*"
# app.log.1, app.log-20240131, syslog.2; but worker-1 is a name of its own.
_AFTER = re.compile(rf"(.+?)(?:\.\d+|\.old|[-_.]{_DATE})")
# app.1.log and app-2024-01-31.log, which are rotations only of an app.log that is known.
_INSIDE = re.compile(rf"(.+?)(?:\.\d+|[-_.]{_DATE})(\.[A-Za-z]+)")
_UNREADABLE = (".xz", ".bz2", ".zst", ".zip", ".lz4")


class Sighting(NamedTuple):
    """`live` is the path that a file is or was written under; None if only its inode is familiar."""

    path: str
    live: str | None
    identity: tuple[int, int]
    size: int
    modified: int
    changed: int

    @property
    def rotated(self) -> bool:
        return self.path != self.live


def split_pattern(pattern: str) -> tuple[str, str]:
    """The folder's pattern and the name's. A folder alone stands for the files in it."""
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern) or pattern.endswith("**"):
        pattern = os.path.join(pattern, "*")
    folder, name = os.path.split(pattern)
    if not os.path.isabs(folder):
        folder = os.path.join(glob.escape(os.getcwd()), folder)
    return folder, name


class Patterns:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [split_pattern(pattern) for pattern in patterns]

    def folders(self) -> Iterator[tuple[str, str]]:
        for pattern, name in self._patterns:
            found = (
                [pattern] if os.path.isdir(pattern) else glob.glob(os.path.join(pattern, ""), recursive=True)
            )
            for folder in found:
                yield os.path.realpath(folder), name

    def survey(self, known: Container[str], inodes: Container[str]) -> dict[tuple[int, int], Sighting]:
        """The files to follow, by identity, given the live paths and the inodes read before."""
        found: dict[tuple[int, int], Sighting] = {}
        for folder, pattern in self.folders():
            try:
                with os.scandir(folder) as listing:
                    entries = {entry.name: entry for entry in listing}
            except OSError:
                continue
            for name, entry in entries.items():
                if name.endswith(".gz") and name[:-3] in entries:
                    continue  # It is still being compressed.
                live, perhaps = _live_names(name, pattern)
                if perhaps and (perhaps in entries or os.path.join(folder, perhaps) in known):
                    live = perhaps
                with suppress(OSError):
                    if (live or str(entry.inode()) in inodes) and stat.S_ISREG(
                        (status := entry.stat()).st_mode
                    ):
                        identity = folders.identity(status)
                        times = status.st_mtime_ns, status.st_ctime_ns
                        seen = Sighting(
                            entry.path, live and os.path.join(folder, live), identity, status.st_size, *times
                        )
                        # A link makes two names of one file.
                        if identity not in found or (live and not seen.rotated):
                            found[identity] = seen
        return found


def covers(tailed_folders: Iterable[tuple[str, str]], path: str) -> bool:
    """Whether a path is tailed, given the result of `Patterns.folders`."""
    folder, name = os.path.split(path)
    return any(folder == tailed and any(_live_names(name, pattern)) for tailed, pattern in tailed_folders)


@lru_cache(maxsize=1 << 16)
def _live_names(name: str, pattern: str) -> tuple[str | None, str | None]:
    """The name under which a tailed file was written, and another that holds if such a file is known."""

    def matches(candidate: str) -> bool:
        return candidate == pattern or (fnmatch(candidate, pattern) and not folders.unwanted(candidate))

    if name.endswith(_UNREADABLE):
        return None, None
    plain = name.removesuffix(".gz")
    if (after := _AFTER.fullmatch(plain)) and matches(after[1]):
        return after[1], None
    inside = _INSIDE.fullmatch(plain)
    perhaps = inside[1] + inside[2] if inside and matches(inside[1] + inside[2]) else None
    return plain if matches(plain) or matches(name) else None, perhaps
