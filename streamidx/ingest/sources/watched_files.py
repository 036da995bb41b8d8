"""What the index has from a watched folder, and whether a file that is missing there has really gone.

An unmounted drive looks like an emptied folder. So each file is saved with its volume: its device and the
folder's inode. A missing file has gone if its place is still on that volume, or on that device in a
folder that has other files.
"""

import os
from collections.abc import Collection
from functools import partial

from streamidx.index import Index
from streamidx.ingest import folders
from streamidx.ingest.folders import Home
from streamidx.ingest.loading import whole_files_in
from streamidx.ingest.sources.source import Deliveries, Delivery
from streamidx.sources import Sources
from streamidx.store.sources import Watched

NOT_LOOKED_UP = -1

_AWAY = "away"


class WatchedFiles(dict[str, Watched]):
    """By name, less those in the `inner` folders. Those that `add` brought have no stamp or volume."""

    def __init__(self, index: Index, home: Home, root: str, inner: tuple[str, ...]) -> None:
        added = dict.fromkeys(whole_files_in(index), Watched("", ""))
        for name, file in (added | index.sources.watched()).items():
            if folders.is_under(path := home.path(name), root) and not path.startswith(inner):
                self[name] = file
        self._home = home
        self._root = root
        # None while the folder is missing.
        self.root_inode: int | None = NOT_LOOKED_UP

    def volume(self, status: os.stat_result) -> str:
        return f"{status.st_dev} {self.root_inode}"

    def under(self, tops: Collection[str]) -> set[str]:
        """The names at or under these paths."""
        if self._root in tops:
            return set(self)
        names = {self._home.name(top): top for top in tops}
        inside = tuple(os.path.join(top, "") for name, top in names.items() if name not in self)
        below = {name for name in self if self._home.path(name).startswith(inside)} if inside else set()
        return below | (names.keys() & self)

    def remount(self, volumes: dict[str, str]) -> Deliveries:
        """One file that is back shows that its volume is, under whatever number."""
        if volumes:
            moved = {n: f._replace(volume=volumes[f.volume]) for n, f in self.items() if f.volume in volumes}
            yield Delivery(save_position=partial(Sources.save_watched, files=moved))
            self.update(moved)

    def mark_away(self) -> Deliveries:
        """A folder made in the root's place may well get the same inode."""
        volumes = {file.volume for file in self.values() if file.volume and not file.volume.startswith(_AWAY)}
        return self.remount({volume: f"{_AWAY} {volume}" for volume in volumes})

    def has_gone(self, name: str, root_has_files: bool) -> bool:
        saved = self[name].volume
        for place in folders.ancestors(self._home.path(name)):
            try:
                status = os.lstat(place)
            except (FileNotFoundError, NotADirectoryError):
                if place == self._root:
                    break
            except OSError:
                break
            else:
                is_on_device = not saved or saved.split()[-2] == str(status.st_dev)
                return self.volume(status) == saved or (is_on_device and root_has_files)
        return False
