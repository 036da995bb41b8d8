"""Keeping an index equal to a folder. Scans decide; file events (events.py) only say where to look."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import xxhash

from streamidx.errors import InputError
from streamidx.ingest import folders
from streamidx.ingest.batches import Receipt, SourceBatch, grouped, withdraw
from streamidx.ingest.daemon import rotations
from streamidx.ingest.daemon.sink import Sink, log
from streamidx.ingest.loading import batches_of, consult, earlier_in
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Skipped
from streamidx.ingest.reading import Input, read_all, where
from streamidx.segments.batch import BULK_BYTES
from streamidx.segments.writer import Transaction
from streamidx.store import sources
from streamidx.store.sources import Watched

SETTLE_SECONDS = 2.0

_ROWS_PER_COMMIT = 20_000
_AWAY = "away"
_FAILED, _CONTESTED = "failed", "contested"


class _Change(NamedTuple):
    """A file that differs from the index, and since when it has been as it is. No stamp: it is gone."""

    path: str
    stamp: str | None
    since: float


class Watcher:
    """One watched folder.

    An unmounted drive looks like an emptied folder. So each file is saved with its volume: its device and the
    folder's inode. A missing file is removed only if its place is still on that volume.
    """

    def __init__(
        self, sink: Sink, root: str, options: ReadOptions, settle: float, tailed: rotations.Patterns
    ) -> None:
        self.root = os.path.realpath(root)
        self.home = folders.Home(sink.index.database.path)
        self._sink = sink
        self._options = options
        self._settle = settle
        self._tailed = tailed
        # Other options make other documents of the same file.
        self._recipe = xxhash.xxh32_hexdigest(ascii(options).encode())
        inside = os.path.join(self.root, "")
        files = consult(sink.index, sources.watched).items()
        self._known = {name: file for name, file in files if self.home.path(name).startswith(inside)}
        self._added = consult(sink.index, sources.names) - self._known.keys()
        self._changes: dict[str, _Change] = {}
        self._again = {name for name, file in self._known.items() if file.trouble}
        self._reported: set[str] = set()
        self.root_inode: int | None = 0
        if not self._known and not os.path.isdir(self.root):
            raise InputError(f"--watch {root}: no such folder")

    def root_moved(self) -> bool:
        """Whether the folder has gone, come back or been replaced since the last call."""
        before = self.root_inode
        self.root_inode = os.stat(self.root).st_ino if os.path.isdir(self.root) else None
        if self.root_inode is None and before is not None:
            log.warning("%s is not there; its documents stay", self.root)
            self._changes.clear()
            # A folder made in its place may well get the same inode.
            self._move(
                {
                    name: f"{_AWAY} {file.volume.removeprefix(_AWAY + ' ')}"
                    for name, file in self._known.items()
                }
            )
        return self.root_inode != before

    def scan(self, tops: list[str] | None = None) -> None:
        """Note what differs from the index at or under some paths, or in the whole folder."""
        if self.root_moved():
            tops = None
        if self.root_inode is None:
            return
        now, tailed = time.monotonic(), list(self._tailed.folders())
        name_of, known, present = self.home.name, self._known, set()
        remounted: dict[str, str] = {}
        for top in [self.root] if tops is None else tops:
            for path, status in folders.scan(top, self.home, self._report):
                if tailed and rotations.covers(tailed, path):
                    continue
                present.add(name := name_of(path))
                stamp, file = self._stamp(status), known.get(name)
                if file is None or file.stamp != stamp or name in self._again:
                    self._note(name, path, stamp, now, status.st_ctime)
                if file and file.volume != (volume := self._volume(status)):
                    remounted[file.volume] = volume
        # One file that is back shows that its volume is, under whatever number.
        self._move(
            {name: remounted[f.volume] for name, f in known.items() if f.volume in remounted}
            if remounted
            else {}
        )
        for name in self._known_under(None if remounted else tops) - present:
            if not os.path.lexists(path := self.home.path(name)):
                self._note(name, path, None, now)

    def step(self) -> None:
        """Apply the changes that have stood for long enough."""
        due = time.monotonic() - self._settle
        ripe = {name: change for name, change in self._changes.items() if change.since <= due}
        if ripe and self.root_moved():
            self.scan()
            return
        # Removals go first: the rows of a renamed file take back their ids.
        freed = self._remove([name for name, change in ripe.items() if change.stamp is None])
        freed += self._read({name: change for name, change in ripe.items() if change.stamp is not None})
        if freed and (
            contested := [name for name, file in self._known.items() if file.trouble == _CONTESTED]
        ):
            self._again.update(contested)
            self.scan([self.home.path(name) for name in contested])

    def _known_under(self, tops: list[str] | None) -> set[str]:
        if tops is None:
            return set(self._known)
        names = {self.home.name(top): top for top in tops}
        inside = tuple(f"{name}/" for name, top in names.items() if not os.path.isfile(top))
        return (
            {name for name in self._known if name.startswith(inside)} | (names.keys() & self._known)
            if inside
            else set()
        )

    def _stamp(self, status: os.stat_result) -> str:
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {self._recipe}"

    def _volume(self, status: os.stat_result) -> str:
        return f"{status.st_dev} {self.root_inode}"

    def _note(
        self, name: str, path: str, stamp: str | None, now: float, changed: float | None = None
    ) -> None:
        if name not in self._changes or self._changes[name].stamp != stamp:
            # Clocks of file servers differ, so only a file that is plainly old skips the wait.
            old = changed is not None and time.time() - changed > self._settle + 60
            self._changes[name] = _Change(path, stamp, now - self._settle * old)

    def _report(self, path: str, problem: InputError | str) -> None:
        if path in self._reported or path in self.home.own_paths or str(problem) in folders.PASSING:
            return
        self._reported.add(path)
        (log.info if isinstance(problem, Skipped) else log.warning)(
            "skipped %s: %s", self.home.name(path), problem
        )

    def _move(self, volumes: dict[str, str]) -> None:
        moved = {name: self._known[name]._replace(volume=volume) for name, volume in volumes.items()}
        if moved:
            self._sink.commit(lambda transaction: sources.save_watched(transaction.connection, moved))
            self._known.update(moved)

    def _is_gone(self, name: str, path: str) -> bool:
        place = path
        while place != self.root:
            try:
                status = os.lstat(place)
            except (FileNotFoundError, NotADirectoryError):
                place = os.path.dirname(place)
            except OSError:
                return False
            else:
                return place != path and self._volume(status) == self._known[name].volume
        return os.path.isdir(place) and self._volume(os.stat(place)) == self._known[name].volume

    def _remove(self, names: list[str]) -> int:
        paths = {name: self._changes.pop(name).path for name in names}
        gone = [name for name in names if name in self._known and self._is_gone(name, paths[name])]
        kept = [name for name in set(names) - set(gone) - self._reported if not os.path.lexists(paths[name])]
        if kept:
            self._reported.update(kept)
            log.warning(
                "%d missing files stay indexed, such as %s: is their drive mounted?", len(kept), kept[0]
            )
        if not gone:
            return 0
        removed = self._sink.commit(lambda transaction: sum(withdraw(transaction, name) for name in gone))
        for name in gone:
            del self._known[name]
        self._sink.count(removed=removed)
        return removed

    def _read(self, changes: dict[str, _Change]) -> int:
        """Read files, and return how many documents they no longer have."""
        states: dict[str, Watched] = {}
        removed = 0
        for group in grouped(self._batches(changes, states), _ROWS_PER_COMMIT, BULK_BYTES):
            receipts = self._sink.send(group, _noting(group, states))
            removed += sum(receipt.stale for receipt in receipts)
            for batch in group:
                self._known[batch.source] = _saved(batch, states)
                for place, why in batch.skipped:
                    self._report(where(self.home.path(batch.source), place), Skipped(why))
        return removed

    def _batches(self, changes: dict[str, _Change], states: dict[str, Watched]) -> Iterator[SourceBatch]:
        earlier_of = partial(earlier_in, self._sink.index)
        inputs = [Input(name, change.path, scanned=True) for name, change in changes.items()]
        for input, rows in read_all(inputs, self._options, stop=self._sink.stop):
            name, change = input.name, changes[input.name]
            del self._changes[name]
            if not (status := self._unchanged(name, change)):
                continue
            self._again.discard(name)
            states[name] = Watched(self._stamp(status), self._volume(status))
            seen_before = name in self._known or name in self._added
            for batch in batches_of(input, rows, earlier_of, seen_before=seen_before, most=_ROWS_PER_COMMIT):
                # What was read from a file that changed meanwhile may be half of it.
                if not self._unchanged(name, change) or (batch.failed and self._sink.stop.is_set()):
                    break
                yield batch
                if self._sink.stop.is_set():
                    return

    def _unchanged(self, name: str, change: _Change) -> os.stat_result | None:
        """The file's status if it is still as noted; otherwise its wait starts again."""
        try:
            status = os.lstat(change.path)
        except OSError:
            status = None
        if status and self._stamp(status) == change.stamp:
            return status
        if status or name in self._known:
            self._note(name, change.path, self._stamp(status) if status else None, time.monotonic())
        return None


def _noting(
    group: list[SourceBatch], states: dict[str, Watched]
) -> Callable[[Transaction, list[Receipt]], None]:
    def note(transaction: Transaction, receipts: list[Receipt]) -> None:
        for batch, receipt in zip(group, receipts, strict=True):
            if batch.failed or receipt.contested:
                states[batch.source] = states[batch.source]._replace(
                    trouble=_CONTESTED if receipt.contested else _FAILED
                )
        sources.save_watched(transaction.connection, {batch.source: _saved(batch, states) for batch in group})

    return note


def _saved(batch: SourceBatch, states: dict[str, Watched]) -> Watched:
    """Until its last batch, a file has a stamp that matches nothing, so that a crash has it read again."""
    state = states[batch.source]
    return state if batch.closes else state._replace(stamp="")
