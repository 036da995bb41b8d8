"""Knowing the sources again after they, or the index, have moved.

Locations are relative for files under the index's folder and absolute for the others, so a move of the index
puts each in doubt: a file has either come along or stayed behind. What is on the disk decides.
"""

import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest import databases, folders
from streamidx.ingest.folders import Home
from streamidx.ingest.loading import home_of
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.decoding import is_misdecoded
from streamidx.ingest.readers.fields import one_by_one
from streamidx.ingest.reading import STDIN_NAME, Input, read_all
from streamidx.ingest.sources import compression, file_cursor
from streamidx.segments.writer import digest

# Files whose content is compared, and files for which a new place is sought.
_COMPARED, _SOUGHT = 10, 200


def locate(index: Index, paths: Iterable[str], options: ReadOptions, moved: Mapping[str, str] = {}) -> Home:
    """Bring the sources' locations up to date, given the paths that are about to be read.

    `moved` maps folders that are known to have moved to where they are.
    """
    home, paths = home_of(index), list(paths)
    roots = [folders.absolute(path) for path in paths]
    # A folder that has become a link has moved to where that leads.
    links = {old: new for old, new in zip(map(_unresolved, paths), roots, strict=True) if old != new}
    links.update(moved)
    recorded = index.sources.home()
    if recorded == folders.as_text(home.folder) and not links:
        return home
    locations = {name: home.location(name) for name in index.sources.locations()}
    files = {name: file for name, location in locations.items() if (file := _split(location)[1])}
    former, is_sure = (
        (folders.as_path(recorded), True) if recorded else _former_home(index, home, files, options)
    )
    changes = {}
    for name, path in _paths_now(files, former, home, roots).items():
        for old, new in links.items():
            path = new + path[len(old) :] if folders.is_under(path, old) else path
        if (file := home.location_of(path)) != files[name]:
            before, _, after = _split(locations[name])
            changes[name] = before + file + after
    # Two sources cannot share a location, and the one that has it keeps it.
    taken = {location for name, location in locations.items() if name not in changes}
    changes = {name: location for name, location in changes.items() if location not in taken}
    if changes or (is_sure and recorded != folders.as_text(home.folder)):
        with index.transaction():
            index.sources.save_locations(changes)
            if is_sure:
                index.sources.save_home(folders.as_text(home.folder))
    return home_of(index) if changes else home


def identify(
    index: Index, inputs: Sequence[Input], arguments: Iterable[str], options: ReadOptions
) -> tuple[Home, list[Input]]:
    """The inputs, under the names that the index knows them by."""
    paths = [databases.sqlite_file(a) if databases.is_url(a) else a for a in arguments]
    home = locate(index, [path for path in paths if path and os.path.exists(path)], options)

    def name_of(input: Input) -> str:
        if input.query is not None:
            try:
                return query_name(index, input.location, input.query, options)
            except InputError as error:
                raise InputError(f"{databases.public_url(input.location)}: {error}") from None
        return input.name if input.name == STDIN_NAME else home.name(input.location)

    return home, [input._replace(name=name_of(input)) for input in inputs]


def query_name(index: Index, url: str, query: str, options: ReadOptions) -> str:
    """In format 1 two databases could share a name. It goes to the one that has the rows."""
    home, known = home_of(index), index.sources.locations()
    location, old = databases.location_of(url, query, home), databases.name_as_typed(url, query)
    if (name := home.name_at(location)) in known or old not in known or known[old]:
        return name
    is_unambiguous = old.startswith(f"sqlite:///{databases.sqlite_file(url)} ")
    if not (is_unambiguous or _resembles(index, Input(old, url, query=query), options)):
        return name
    index.sources.save_locations({old: location})
    return old


def _unresolved(path: str) -> str:
    """Where a folder would be if it were not itself a link."""
    if not os.path.islink(path.rstrip("/")):
        return folders.absolute(path)
    above, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(above), name)


def _split(location: str) -> tuple[str, str, str]:
    """The file in a location, if it has one, between what stands before and after it."""
    if found := databases.SQLITE_LOCATION.fullmatch(location):
        return found[1], found[2], found[3]
    return (location, "", "") if databases.is_url(location) else ("", location, "")


def _paths_now(files: dict[str, str], former: str, home: Home, roots: list[str]) -> dict[str, str]:
    """Files go together: all that were under the former home, and those of each folder beside or above it."""
    paths = {name: home.path_at(file) for name, file in files.items()}
    if former == home.folder:
        return paths
    inside, outside = {}, defaultdict[str, dict[str, str]](dict)
    for name, file in files.items():
        path = os.path.join(former, folders.as_path(file))
        if folders.is_under(path, former):
            inside[name] = path
        else:
            outside[_branch(path, former)][name] = path

    def along(path: str) -> str:
        try:
            return os.path.normpath(os.path.join(home.folder, os.path.relpath(path, former)))
        except ValueError:  # It is on another drive.
            return path

    branches = {_branch(path, former) for path in inside.values()}
    if any(map(os.path.lexists, inside.values())) and not any(os.path.lexists(along(b)) for b in branches):
        paths |= inside
    for branch, group in outside.items():
        if along(branch) != branch and _came_along(branch, list(group.values()), along, roots):
            paths |= {name: along(path) for name, path in group.items()}
    return paths


def _branch(path: str, folder: str) -> str:
    """The first step towards a path from the nearest folder that also holds `folder`, or is it."""
    steps = (step for step in folders.ancestors(path) if not folders.is_under(folder, step))
    return min(steps, key=len, default=path)


def _came_along(branch: str, paths: list[str], along: Callable[[str], str], roots: list[str]) -> bool:
    stayed = [path for path in paths if os.path.lexists(path)]
    if not stayed:
        above = os.path.dirname(branch)
        was_renamed = not os.path.isdir(above) and os.path.isdir(along(above))
        return was_renamed or any(os.path.lexists(along(path)) for path in paths)

    def is_wanted(path: str) -> bool:
        return any(folders.is_under(path, root) for root in roots)

    # They may have been copied together with the index.
    if any(map(is_wanted, stayed)):
        return False
    pairs = [(path, along(path)) for path in _sample(stayed, _COMPARED)]
    return 2 * sum(_are_equal(*pair) for pair in pairs) >= len(pairs)


def _are_equal(path: str, other: str) -> bool:
    with suppress(OSError):
        return filecmp.cmp(path, other)
    return False


def _sample(items: list[str], most: int) -> list[str]:
    return items[:: -(-len(items) // most) or 1]


def _former_home(index: Index, home: Home, files: dict[str, str], options: ReadOptions) -> tuple[str, bool]:
    """Where an index lay that did not record it, and whether that is sure.

    If missing files turn up with their content at one place relative to the index, they moved with it.
    """
    paths = {name: home.path_at(file) for name, file in files.items() if os.path.isabs(file)}
    lost = _sample([name for name, path in paths.items() if not os.path.lexists(path)], _SOUGHT)
    known = set(map(home.path_at, files.values()))
    guesses = defaultdict(list)
    for above in folders.ancestors(os.path.dirname(home.folder)):
        for name in lost:
            for old in list(folders.ancestors(paths[name]))[1:]:
                path = os.path.join(above, os.path.relpath(paths[name], old))
                if path not in known and not folders.is_under(path, home.folder) and os.path.isfile(path):
                    former = os.path.normpath(os.path.join(old, os.path.relpath(home.folder, above)))
                    guesses[os.path.join(former, "")].append((name, path))
    for former, found in sorted(guesses.items(), key=lambda guess: -len(guess[1])):
        if any(_is_same_file(index, name, path, options) for name, path in found[:_COMPARED]):
            return former, True
    # Another call may bring the options under which these files can be recognised.
    return home.folder, not guesses


def _is_same_file(index: Index, name: str, path: str, options: ReadOptions) -> bool:
    if databases.is_url(name):
        return False
    with suppress(OSError):
        status = os.stat(path)
        watched = index.sources.watched().get(name)
        if watched and watched.stamp.startswith(f"{status.st_size} {status.st_mtime_ns} "):
            return True
        if positions := [p for p in index.sources.positions() if p.source == name]:
            folder, start = os.path.dirname(path), os.path.basename(path).partition(".")[0]
            for rotation in (entry for entry in os.listdir(folder) if entry.startswith(start)):
                with (
                    suppress(*compression.READ_ERRORS),
                    compression.open_file(os.path.join(folder, rotation)) as file,
                ):
                    if any(file_cursor.holds(file, position) for position in positions):
                        return True
    return _resembles(index, Input(name, path), options)


def _resembles(index: Index, input: Input, options: ReadOptions) -> bool:
    """Whether an input has half the texts of the source of its name or, of a single text, half the words."""
    rows = (row for _, rows in read_all([input], options) for _, row in one_by_one(rows))
    texts = (row[0] for row in rows if type(row) is tuple and type(row[0]) is str)
    stored, old = _digests(index.sources.contents(input.name))
    read, new = _digests(text for text in texts if not is_misdecoded(text))
    if input.query is None and len(stored) == len(read) == 1 and stored != read:
        return _overlap(set(old.split()), set(new.split()))
    return _overlap(stored, read)


def _digests(contents: Iterable[str | bytes]) -> tuple[set[bytes], str]:
    """Of texts, or the digests stored in their place; and the last text."""
    digests, text = set(), ""
    for content in contents:
        digests.add(digest(text := content) if isinstance(content, str) else content)
    return digests, text


def _overlap(one: set[Any], other: set[Any]) -> bool:
    return 2 * len(one & other) >= max(1, min(len(one), len(other)))
