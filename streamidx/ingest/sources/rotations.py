"""Which files a pattern tails: those it matches, and what their names suggest to be rotations of them."""

import glob
import os
import re
import stat
from collections.abc import Callable, Container, Iterable, Iterator
from fnmatch import fnmatch
from functools import lru_cache
from typing import NamedTuple

from streamidx.ingest import folders
from streamidx.ingest.selection import EVERYTHING, Selection, unwanted
from streamidx.ingest.sources.compression import is_compressed, plain_name

_DATE = r"\d{4}-?\d\d-?\d\d(?:[-_.T]?\d)*"
# app.log.1, app.log-20240131, syslog.2; but worker-1 is a name of its own.
_AFTER = re.compile(rf"(.+?)(?:\.\d+|\.old|[-_.]({_DATE}))")
# app.1.log and app-2024-01-31.log
_INSIDE = re.compile(rf"(.+?)(?:\.\d+|[-_.]({_DATE}))(\.[A-Za-z]+)")
_SUFFIXED = re.compile(r".+\.[A-Za-z]+")
_UNREADABLE = (".zip", ".lz4")

Identity = tuple[int, int]


class ListedFile(NamedTuple):
    """`live` is the path that a file is or was written under; None if only its inode is familiar.

    A name such as worker.1.jsonl does not settle that. The file then has a `base`, of which it may instead be
    a rotation, and is `presumed` to be one if files that are written to seldom have such a name.
    """

    path: str
    live: str | None
    base: str | None
    presumed: bool
    identity: Identity
    size: int
    modified: int
    changed: int


class _ParsedName(NamedTuple):
    own: str | None = None
    base: str | None = None
    typical: bool = False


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
    def __init__(self, patterns: Iterable[str], chosen: Selection = EVERYTHING) -> None:
        self.given = list(patterns)
        split = map(split_pattern, self.given)
        self._patterns = [(folder, name, chosen.under(_fixed_part(folder))) for folder, name in split]

    def folders(self) -> Iterator[tuple[str, str, Callable[[str, bool], str | None]]]:
        """Each folder as it is spelt, the pattern of its names, and what `Selection.under` gives for it."""
        for pattern, name, why_not_chosen in self._patterns:
            is_plain = os.path.isdir(pattern)
            for folder in [pattern] if is_plain else glob.glob(os.path.join(pattern, ""), recursive=True):
                yield folder, name, why_not_chosen

    def coverage(self) -> Callable[[str], bool] | None:
        """A test of whether a path is tailed, for the folders that there are now. None if there are none."""
        tailed = [(os.path.realpath(folder), name) for folder, name, _ in self.folders()]

        def covers(path: str) -> bool:
            folder, name = os.path.split(path)
            return any(folder == place and any(_parse_name(name, pattern)) for place, pattern in tailed)

        return covers if tailed else None

    def scan(self, known: Container[str], inodes: Container[str]) -> dict[Identity, ListedFile]:
        """The files to follow, by identity, given the live paths and the inodes read before."""
        found: dict[Identity, ListedFile] = {}
        for folder, pattern, why_not_chosen in self.folders():
            try:
                with os.scandir(folder := os.path.realpath(folder)) as listing:
                    entries = {entry.name: entry for entry in listing}
            except OSError as error:
                if folders.is_shortage(error):
                    raise
                continue
            prefix = os.path.join(folder, "")
            for name, entry in entries.items():
                if is_compressed(name) and plain_name(name) in entries:
                    continue  # It is still being compressed.
                own, base, typical = _parse_name(name, pattern)
                if base and typical and not own:
                    own, base = base, None
                elif base and not (base in entries or prefix + base in known):
                    base = None
                try:
                    if not (own or base or (inode := entry.inode()) == 0 or str(inode) in inodes):
                        continue
                    # On Windows the entry's own status has no inode, and an open file's size lags.
                    status = os.stat(entry.path)
                except OSError:
                    continue
                live = own or (base and plain_name(name))
                identity = folders.identity(status, entry.path)
                if not stat.S_ISREG(status.st_mode) or not (live or str(identity[1]) in inodes):
                    continue
                if live and why_not_chosen(prefix + (own or base or name), False):
                    continue
                seen = ListedFile(
                    entry.path,
                    live and prefix + live,
                    base and prefix + base,
                    bool(base) and (typical or own != name or _is_dated(name)),
                    identity,
                    status.st_size,
                    status.st_mtime_ns,
                    status.st_ctime_ns,
                )
                # A link makes two names of one file.
                if identity not in found or seen.live == seen.path:
                    found[identity] = seen
        return found


def _fixed_part(pattern: str) -> str:
    """The folder above any wildcards. --include and --exclude are taken from it, as from a scanned one."""
    return os.path.realpath(next(above for above in folders.ancestors(pattern) if not glob.has_magic(above)))


@lru_cache(maxsize=1 << 16)
def _parse_name(name: str, pattern: str) -> _ParsedName:
    """The name if the pattern matches it, and that of a matching file which it may be a rotation of."""

    def matches(candidate: str) -> bool:
        return candidate == pattern or (fnmatch(candidate, pattern) and not unwanted(candidate))

    if name.endswith(_UNREADABLE):
        return _ParsedName()
    plain = plain_name(name)
    own = plain if matches(plain) or matches(name) else None
    if (after := _AFTER.fullmatch(plain)) and matches(after[1]):
        return _ParsedName(own, after[1], not own or bool(_SUFFIXED.fullmatch(after[1])))
    inside = _INSIDE.fullmatch(plain)
    return _ParsedName(own, inside[1] + inside[3] if inside and matches(inside[1] + inside[3]) else None)


def _is_dated(name: str) -> bool:
    return any((found := shape.fullmatch(name)) and found[2] for shape in (_AFTER, _INSIDE))


@lru_cache(maxsize=1 << 16)
def family(path: str) -> str:
    """The same for a file and for whatever a rotation may rename it to."""
    folder, name = os.path.split(path)
    while found := _AFTER.fullmatch(name) or _INSIDE.fullmatch(name):
        name = found[1] + (found[3] if found.re is _INSIDE else "")
    return os.path.join(folder, name)
