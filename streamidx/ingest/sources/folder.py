"""Keeping an index equal to a folder. Scans find what differs, and a change applies once it has settled."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Generator, Sequence
from typing import NamedTuple

from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest import folders, selection
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.loading import home_of, whole_files_in
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Skipped
from streamidx.ingest.selection import EVERYTHING, Selection
from streamidx.ingest.sources import moves
from streamidx.ingest.sources.change_reports import change_reports
from streamidx.ingest.sources.file_updates import FileUpdates, Update
from streamidx.ingest.sources.rotations import Patterns
from streamidx.ingest.sources.source import Deliveries, Delivery, Source, log
from streamidx.ingest.sources.watched_files import NOT_LOOKED_UP, WatchedFiles
from streamidx.wording import first_few

SETTLE_SECONDS = 2.0

# How long a file may keep changing before it is read anyway, in settling times. One that has shrunk is
# probably being written anew, and reading it would delete rows that are about to come back.
_MOST_WAITS, _MOST_WAITS_IF_SHRUNK = 2, 10
_SHORTEST_PERIOD = 5.0
# The period of whole scans, as a multiple of the processor time that one takes.
_IDLE_FACTOR = 250


class _Change(NamedTuple):
    """A file has differed from the index since `first`, and been thus since `last`. No stamp: it is gone."""

    stamp: str | None
    size: int
    first: float
    last: float


class Folder(Source):
    """One watched folder, less its files that are `tailed` and the folders in it among `others`."""

    def __init__(
        self,
        index: Index,
        folder: str,
        options: ReadOptions,
        settle: float = SETTLE_SECONDS,
        chosen: Selection = EVERYTHING,
        tailed: Patterns | None = None,
        others: Collection[str] = (),
        expiring: bool = False,
    ) -> None:
        self.name = folder
        self._given = os.path.abspath(folder)
        self._index = index
        self._options = options
        self._settle = settle
        self._chosen = chosen
        self._tailed = tailed
        self._others = others
        self._expiring = expiring
        self._stop: threading.Event | None = None
        self._reports: Generator[set[str] | None, None, None] | None = None
        self._skips: dict[tuple[str, bool], list[str]] = defaultdict(list)
        self._reported: set[tuple[str, str]] = set()
        self._open(os.path.realpath(folder))
        if not self._files and not os.path.isdir(self.root):
            raise InputError(f"--watch {folder}: no such folder")

    def _open(self, root: str) -> None:
        self.close()
        self.root, self._home = root, home_of(self._index)
        inner = [other for other in self._others if other != root and folders.is_under(other, root)]
        self._inner = tuple(os.path.join(other, "") for other in inner)
        self._files = WatchedFiles(self._index, self._home, root, self._inner)
        self._updates = FileUpdates(self._index, self._files, self._options, self._note_skip, self._expiring)
        self._changes: dict[str, _Change] = {}
        # When to scan each path next. That of the root is the timer of whole scans.
        self._scans = {root: 0.0}

    def wait(self, stop: threading.Event) -> None:
        self._stop = stop
        self._reports = self._reports or change_reports(self.root, stop)
        self.look_at(next(self._reports, ()))

    def look_at(self, paths: Collection[str] | None) -> None:
        """Have the next reading scan these paths, or with None the whole folder."""
        for path in [self.root] if paths is None else paths:
            folder, name = os.path.split(path)
            if folders.is_under(path, self.root) and path not in self._home.own_paths:
                self._scans[folder if name == selection.GITIGNORE else path] = 0.0

    def read(self) -> Deliveries:
        try:
            yield from self._check_root()
            if self._files.root_inode is not None:
                yield from self._scan()
                yield from self._apply()
        except Exception:
            self.look_at(None)
            raise
        finally:
            self._log_skips()

    def close(self) -> Sequence[Delivery]:
        if self._reports:
            self._reports.close()
        self._reports = None
        return ()

    def _check_root(self) -> Deliveries:
        if (root := os.path.realpath(self._given)) != self.root and os.path.isdir(root):
            log.info("%s now leads to %s", self.name, root)
            moves.locate(self._index, [root], self._options, {self.root: root})
            self._open(root)
        inode = os.stat(self.root).st_ino if os.path.isdir(self.root) else None
        before, self._files.root_inode = self._files.root_inode, inode
        if before not in (inode, NOT_LOOKED_UP):
            self.close()
            self.look_at(None)
        if inode is None and before is not None:
            log.warning("%s is not there; its documents stay", self.root)
            self._changes.clear()
            yield from self._files.mark_away()

    def _scan(self) -> Deliveries:
        """Note what differs from the index: where there are signs of change, and on a timer everywhere."""
        now, start, files = time.monotonic(), time.thread_time(), self._files
        troubled = {name for name, due in self._updates.due.items() if due <= now} - self._changes.keys()
        self._changes |= dict.fromkeys(troubled, _Change(None, 0, -float("inf"), -float("inf")))
        if not (tops := {path for path, due in self._scans.items() if due <= now}):
            return
        self._scans = {path: due for path, due in self._scans.items() if path not in tops}
        is_tailed = self._tailed and self._tailed.coverage()
        present, remounted = set(), {}
        for path, status in folders.scan(self.root, self._home, self._note_problem, self._chosen, tops):
            present.add(name := self._home.name(path))
            if path.startswith(self._inner) or (is_tailed and is_tailed(path)):
                continue
            file = files.get(name)
            if file is None or file.stamp != self._updates.stamp(status):
                self._note(name, status, now)
            if file and file.volume and file.volume != (volume := files.volume(status)):
                remounted[file.volume] = volume
        for name in files.under(tops) - present:
            self._note(name, None, now)
        if self.root in tops:
            period = max(_SHORTEST_PERIOD, _IDLE_FACTOR * (time.thread_time() - start))
            self._scans.setdefault(self.root, now + period)
        elif remounted:
            self.look_at(None)
        yield from files.remount(remounted)

    def _note(self, name: str, status: os.stat_result | None, now: float) -> _Change:
        stamp, before = self._updates.stamp(status) if status else None, self._changes.get(name)
        if before is None or before.stamp != stamp:
            # Clocks of file servers differ, so only a file that is plainly old skips the wait. On Windows
            # st_ctime is the time of creation.
            is_old = status and time.time() - max(status.st_ctime, status.st_mtime) > self._settle + 60
            is_as_read = name in self._files and self._files[name].stamp == stamp
            last = now - self._settle if is_old or is_as_read else now
            first = before.first if before and before.stamp else now
            self._changes[name] = _Change(stamp, status.st_size if status else 0, first, last)
        return self._changes[name]

    def _is_ready(self, name: str, change: _Change, now: float) -> bool:
        has_shrunk = name in self._files and change.size < self._files[name].size
        longest = self._settle * (_MOST_WAITS_IF_SHRUNK if has_shrunk else _MOST_WAITS)
        return change.last <= now - self._settle or (bool(change.stamp) and change.first <= now - longest)

    def _apply(self) -> Deliveries:
        now = time.monotonic()
        ready = {self._home.path(n): n for n, c in self._changes.items() if self._is_ready(n, c, now)}
        if not ready:
            return
        found, reasons = folders.recheck(self.root, self._home, self._chosen, ready)
        updates, leaving = [], {}
        for path in [*(path for path in found if path in ready), *(ready.keys() - found.keys())]:
            name, status = ready[path], found.get(path)
            change = self._note(name, status, now)
            if self._is_ready(name, change, now):
                del self._changes[name]
                if status:
                    updates.append(Update(name, path, status, change.last <= now - self._settle))
                    continue
                self._updates.forget(name)
                if path not in reasons:
                    self._scans.setdefault(path, now + _SHORTEST_PERIOD)
                elif name in self._files:
                    leaving[name] = reasons[path]
        # Removals go first: the rows of a renamed file take back their ids.
        yield from self._remove(leaving)
        yield from self._updates.read(updates, self._stop)
        # Reports may be missing, and a file that had not settled is to be read again in any case.
        self.look_at([update.path for update in updates if not update.settled])

    def _remove(self, reasons: dict[str, str]) -> Deliveries:
        if reasons and self._tailed and self._tailed.given:
            # The lines of a file that is tailed by now outlast it.
            for name in reasons.keys() - whole_files_in(self._index):
                del reasons[name], self._files[name]
        if not reasons:
            return
        has_files = any(folders.scan(self.root, self._home, lambda *_: None, self._chosen))
        by_reason = defaultdict(list)
        for name, reason in sorted(reasons.items()):
            if reason != folders.GONE or self._files.has_gone(name, has_files):
                by_reason[reason].append(name)
            else:
                self._note_skip(name, InputError("missing, but kept in the index: is its drive mounted?"))
        if gone := [name for names in by_reason.values() for name in names]:
            yield Delivery([SourceBatch(name, withdrawn=True) for name in gone])
            for name in gone:
                del self._files[name]
                self._home.forget(name)
            self._updates.offer_freed_ids()
        for reason in by_reason.keys() - {folders.GONE}:
            log.warning(
                "deleted the documents of files now skipped (%s): %s", reason, first_few(by_reason[reason])
            )

    def _note_problem(self, path: str, problem: InputError) -> None:
        if not isinstance(problem, Skipped):
            self._scans.setdefault(path, time.monotonic() + _SHORTEST_PERIOD)
        # These come and go as editors and downloads do their work.
        if path not in self._home.own_paths and str(problem) not in (folders.GONE, selection.TEMPORARY):
            self._note_skip(self._home.name(path), problem)

    def _note_skip(self, name: str, problem: InputError) -> None:
        if (name, str(problem)) not in self._reported:
            self._reported.add((name, str(problem)))
            self._skips[str(problem), isinstance(problem, Skipped)].append(name)

    def _log_skips(self) -> None:
        for (reason, is_harmless), names in self._skips.items():
            (log.info if is_harmless else log.warning)("skipped (%s): %s", reason, first_few(names))
        self._skips.clear()
