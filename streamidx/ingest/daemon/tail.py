"""Following growing files through rotation, truncation and restarts, each line exactly once."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from streamidx.engine.writer import Transaction
from streamidx.ingest.daemon import streams, trails
from streamidx.ingest.daemon.outlet import Outlet, log
from streamidx.ingest.daemon.rotations import Patterns, Sighting
from streamidx.ingest.daemon.trails import Trail
from streamidx.ingest.folders import Home
from streamidx.ingest.loading import consult
from streamidx.ingest.numbering import NUMBERED, Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.parcels import Parcel
from streamidx.store import sources

POLL_SECONDS = 0.04
# An open file can be read to its end after it is deleted or moved away. Windows would refuse those.
_MOST_OPEN = 0 if os.name == "nt" else 100
_LINGER_SECONDS = 30
_RETIRED_SECONDS = 7 * 24 * 3600


class Tailer:
    """Trails are attached to the files in sight; a loose one waits for its file to turn up elsewhere."""

    def __init__(self, outlet: Outlet, patterns: Patterns, options: ReadOptions) -> None:
        self._outlet = outlet
        self._patterns = patterns
        self._options = options
        self._home = Home(outlet.index.database.path)
        self._attached: dict[tuple[int, int], Trail] = {}
        self._loose = [Trail(position) for position in consult(outlet.index, sources.positions)]
        self._passed_over: set[Sighting] = set()
        # Sources whose next file must wait, and with it their newer ones.
        self._held_up: set[str] = set()
        self._added_before: dict[str, Earlier] = {}
        self._survey_seconds = 0.0
        self._remember()

    def run(self) -> None:
        try:
            while not self._outlet.stop.is_set():
                if not self.step():
                    # Thousands of files are polled less often, to keep an idle daemon idle.
                    self._outlet.stop.wait(min(max(POLL_SECONDS, 30 * self._survey_seconds), 1))
        finally:
            self.close()

    def close(self) -> None:
        for trail in self._trails():
            trail.close()

    def step(self) -> bool:
        """Look once, and commit what is new. True if there may be more."""
        start = time.thread_time()
        sightings = self._patterns.survey(self._lives, self._inodes)
        self._survey_seconds = time.thread_time() - start
        self._match(sightings)
        parcels: list[Parcel] = []
        behind: set[str] = set()
        size = 0
        for trail in sorted((trail for trail in self._trails() if trail.has_news), key=_reading_order):
            if size >= streams.BLOCK:
                break
            # A source's older file is read to its end before the newer one.
            if trail.position.source not in behind:
                parcels.append(self._read(trail))
                size += len(parcels[-1].lines or b"")
                if trail.has_news:
                    behind.add(trail.position.source)
                if len(parcels) > _MOST_OPEN:
                    break
        self._commit([parcel for parcel in parcels if parcel.batch or parcel.bad])
        self._close_idle()
        return bool(behind) or size >= streams.BLOCK or len(parcels) > _MOST_OPEN

    def _trails(self) -> list[Trail]:
        return [*self._loose, *self._attached.values()]

    def _remember(self) -> None:
        self._lives = {self._home.path(trail.position.source) for trail in self._trails()}
        self._inodes = {trail.position.inode for trail in self._trails()}

    def _read(self, trail: Trail) -> Parcel:
        source = trail.position.source
        try:
            parcel = trail.read(self._options)
        except trails.Replaced:
            self._truncated(trail)
            return Parcel(source)
        except trails.READ_ERRORS as error:
            if not isinstance(error, FileNotFoundError):
                log.warning("cannot read %s: %s", trail.seen.path if trail.seen else source, error)
            trail.give_up()
            return Parcel(source)
        if None in parcel.batch.ids:
            # What `add` has already read from this file gives way to the same lines tailed.
            if source not in self._added_before:
                self._added_before[source] = consult(
                    self._outlet.index, partial(Earlier, source=source, marks=NUMBERED)
                )
            parcel.supersedes = list(self._added_before[source].claim(parcel.batch).values())
            streams.name_rows(parcel, trail.position)
        return parcel

    def _commit(self, parcels: list[Parcel]) -> None:
        moved = [trail for trail in self._trails() if trail.position != trail.saved and trail.position.bytes]
        long_ago = time.time() - _RETIRED_SECONDS
        lapsed = [t for t in self._loose if not t.file and (t.position.retired or time.time()) < long_ago]
        if not (parcels or moved or lapsed):
            return

        def note(transaction: Transaction, _: object) -> None:
            sources.save_positions(transaction.connection, [trail.position for trail in moved])
            sources.drop_positions(transaction.connection, [trail.position.id for trail in lapsed])

        self._outlet.send(parcels, note)
        for trail in moved:
            trail.saved = trail.position
        self._loose = [trail for trail in self._loose if trail not in lapsed]

    def _close_idle(self) -> None:
        open_trails = sorted(
            (trail for trail in self._trails() if trail.file), key=lambda trail: -trail.active
        )
        for rank, trail in enumerate(open_trails):
            lingered = trail.seen is None and time.monotonic() > trail.active + _LINGER_SECONDS
            if (rank >= _MOST_OPEN or lingered) and (trail.seen or not trail.has_news):
                trail.close()

    def _detach(self, trail: Trail) -> None:
        if trail.seen:
            del self._attached[trail.seen.identity]
            trail.seen = None
            self._loose.append(trail)

    def _truncated(self, trail: Trail) -> None:
        log.info("%s was truncated or rewritten", trail.position.source)
        self._detach(trail)
        trail.close()
        trail.retire()

    def _match(self, sightings: dict[tuple[int, int], Sighting]) -> None:
        """Give every file in sight its trail: by inode and content, else by content alone, else a new one."""
        for identity, trail in list(self._attached.items()):
            seen = sightings.get(identity)
            # Only an open file is sure to keep its inode.
            if seen and (trail.file or seen == trail.seen):
                trail.seen = seen
            else:
                self._detach(trail)
        self._passed_over &= set(sightings.values())
        new = [
            s for s in sightings.values() if s.identity not in self._attached and s not in self._passed_over
        ]
        if not new:
            return
        # Nothing tells one unread file from another once it is closed.
        self._loose = [trail for trail in self._loose if trail.file or trail.position.bytes]
        self._held_up.clear()
        own = self._home.own_files()
        self._passed_over.update(
            seen for seen in new if seen.identity in own or seen.path in self._home.own_paths
        )
        new.sort(key=lambda seen: (not seen.rotated, seen.modified))
        by_inode = _grouped(self._loose)
        for attach in (
            lambda seen, file: self._resume(seen, file, by_inode[str(seen.identity[1])]),
            self._adopt,
        ):
            for seen in new:
                if seen.identity not in self._attached and seen not in self._passed_over:
                    self._try(attach, seen)
        taken = {
            trail.position.source
            for trail in self._attached.values()
            if trail.seen and not trail.seen.rotated
        }
        for trail in self._loose:
            if trail.position.source in taken:
                trail.retire()
        self._remember()

    def _try(self, attach: Any, seen: Sighting) -> None:
        try:
            with trails.open_sighting(seen) as file:
                attach(seen, file)
        except FileNotFoundError:
            pass  # It was renamed just now; the next look finds it.
        except trails.READ_ERRORS as error:
            log.warning("cannot read %s: %s", seen.path, error)
            self._passed_over.add(seen)

    def _resume(self, seen: Sighting, file: Any, same_inode: list[Trail]) -> None:
        fitting = [
            t
            for t in same_inode
            if t.seen is None and _may_continue(t, seen) and trails.holds(file, t.position)
        ]
        if fitting:
            trail = max(fitting, key=lambda trail: (trail.position.retired is None, trail.position.bytes))
            self._attach(trail, seen, trail.position)

    def _adopt(self, seen: Sighting, file: Any) -> None:
        if seen.live is None:
            self._passed_over.add(seen)
            return
        if trails.is_copy_of_live(file, seen):
            return
        source = self._home.name(seen.live)
        if seen.rotated:
            self._check_source(source)
        kin = [trail for trail in self._loose if trail.position.source == source and not trail.is_linked]
        # A deleted file that is still open may be what this one was compressed from, so it is read first.
        if source in self._held_up or (seen.rotated and not all(trail.is_drained for trail in kin)):
            self._held_up.add(source)
            return
        kin = [trail for trail in kin if trail.position.bytes]
        for trail in sorted(kin, key=lambda trail: -trail.position.bytes):
            if _may_continue(trail, seen) and trails.holds(file, trail.position):
                # The rest of the old file may differ from this one, so it is read first.
                if not trail.has_news:
                    self._attach(trail, seen, trail.position)
                return
        live_inode = str(os.stat(seen.live).st_ino) if seen.rotated and os.path.exists(seen.live) else None
        for trail in kin:
            if trail.position.inode == live_inode and (
                end := trails.at_end_of_short_copy(file, trail.position)
            ):
                self._attach(trail, seen, end)
                return
        log.info("following %s", self._home.name(seen.path))
        trail = Trail(streams.new_position(source))
        self._attach(trail, seen, trail.position)

    def _check_source(self, source: str) -> None:
        """A new rotation may be the copy of a file that was truncated since it was last read."""
        for trail in [trail for trail in self._attached.values() if trail.position.source == source]:
            try:
                if trail.has_news and not trail.is_compressed:
                    trail.check()
            except trails.Replaced:
                self._truncated(trail)

    def _attach(self, trail: Trail, seen: Sighting, position: sources.Position) -> None:
        if trail in self._loose:
            self._loose.remove(trail)
        trail.attach(seen, position)
        self._attached[seen.identity] = trail


def _may_continue(trail: Trail, seen: Sighting) -> bool:
    # An open file that has come back under its name is itself, whatever stood there meanwhile.
    return seen.rotated or trail.position.retired is None or trail.is_linked


def _grouped(loose: Iterable[Trail]) -> dict[str, list[Trail]]:
    by_inode = defaultdict(list)
    for trail in loose:
        by_inode[trail.position.inode].append(trail)
    return by_inode


def _reading_order(trail: Trail) -> tuple[int, int]:
    """Files out of sight, rotations from the oldest, then live files from the one that is least behind."""
    seen = trail.seen
    return (
        (0, 0)
        if seen is None
        else (1, seen.modified)
        if seen.rotated
        else (2, seen.size - trail.position.bytes)
    )
