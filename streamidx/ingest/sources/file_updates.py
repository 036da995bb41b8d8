"""Reading the files of a watched folder that have changed, and trying again those that had trouble."""

import errno
import os
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

import xxhash

from streamidx.index import Index
from streamidx.ingest.batches import SourceBatch, grouped
from streamidx.ingest.loading import batches_of
from streamidx.ingest.numbering import Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Skipped
from streamidx.ingest.reading import Input, read_all
from streamidx.ingest.sources import growing_table
from streamidx.ingest.sources.growing_table import ROWS_PER_COMMIT, GrowingTable, is_table_of_lines
from streamidx.ingest.sources.source import Deliveries, Delivery
from streamidx.ingest.sources.watched_files import WatchedFiles
from streamidx.segments.batch import BULK_BYTES
from streamidx.sources import Sources
from streamidx.store.sources import SKIPPED, Watched

# Why a file is read again though it has not changed. The rows of one that was read in parts may differ from
# a whole reading's, where a reader judges a column by all its cells.
_FAILED, _CONTESTED, _APPENDED = "failed", "contested", "appended"
_FIRST_RETRY, _LONGEST_RETRY_OF_SYSTEM_FAULT, _LONGEST_RETRY = 1.0, 8.0, 3600.0
_REREAD_SECONDS, _REREAD_BYTES_PER_SECOND = 60.0, 200_000
_SYSTEM_FAULTS = {os.strerror(number) for number in errno.errorcode}


class Update(NamedTuple):
    """A file to read. One that has not `settled` is still being written."""

    name: str
    path: str
    status: os.stat_result
    settled: bool


class FileUpdates:
    """`due` has the time at which to read each troubled file anew."""

    def __init__(
        self,
        index: Index,
        files: WatchedFiles,
        options: ReadOptions,
        on_skip: Callable[[str, Skipped], None],
        expiring: bool,
    ) -> None:
        self._expiring = expiring
        self.due = {
            name: self._reread_time(file) if file.trouble == _APPENDED else 0.0
            for name, file in files.items()
            if file.trouble and not file.trouble.startswith(SKIPPED)
        }
        self._index = index
        self._files = files
        self._options = options
        self._on_skip = on_skip
        # Other options make other documents of the same file.
        self._salt = xxhash.xxh32_hexdigest(ascii(options).encode())
        # For a file that failed: why, and how long it was then left.
        self._failures: dict[str, tuple[str, float]] = {}

    def stamp(self, status: os.stat_result) -> str:
        # On Windows st_ctime is the time of creation, which a replacement inherits; its inode it does not.
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {self._salt}"

    def forget(self, name: str) -> None:
        self.due.pop(name, None)
        self._failures.pop(name, None)

    def offer_freed_ids(self) -> None:
        """Documents have gone, so rows that were refused their ids may get them now."""
        self.due |= {name: 0.0 for name, file in self._files.items() if file.trouble == _CONTESTED}

    def read(self, updates: Collection[Update], stop: threading.Event | None) -> Deliveries:
        states: dict[str, Watched] = {}
        freed = False

        def save(sources: Sources) -> None:
            sources.save_watched(self._states_after(delivery, states))

        for group in grouped(self._batches(updates, states, stop), ROWS_PER_COMMIT, BULK_BYTES):
            yield (delivery := Delivery(group, save))
            self._files.update(self._states_after(delivery, states))
            freed |= any(receipt.stale for receipt in delivery.receipts)
            for batch in group:
                for place, why in batch.skipped:
                    self._on_skip(batch.where(place), Skipped(why))
        if freed:
            self.offer_freed_ids()

    def _states_after(self, delivery: Delivery, states: dict[str, Watched]) -> dict[str, Watched]:
        """Of the files that a commit has read, and of those whose rows it has overwritten."""
        changed: dict[str, Watched] = {}
        files = ChainMap(changed, self._files)
        for batch, receipt in zip(delivery.batches, delivery.receipts, strict=True):
            state, before = states[batch.source], None if batch.opens else files.get(batch.source)
            if receipt.contested or (before and before.trouble == _CONTESTED):
                state = state._replace(trouble=_CONTESTED)
            # Until its last batch a file has a stamp that matches nothing, so that a crash has it read again.
            changed[batch.source] = state if batch.closes else state._replace(stamp="", position=None)
            changed |= {n: files[n]._replace(trouble=_CONTESTED) for n in receipt.displaced if n in files}
        return changed

    def _batches(
        self, updates: Collection[Update], states: dict[str, Watched], stop: threading.Event | None
    ) -> Iterator[SourceBatch]:
        """Before a file's last batch is given, `states` has what to save with that."""
        inputs = [Input(update.name, update.path, update.status.st_size, scanned=True) for update in updates]
        for update, (input, rows) in zip(updates, read_all(inputs, self._options, stop=stop), strict=True):
            name, known, table = update.name, self._files.get(update.name), None
            is_due = self.due.pop(name, float("inf")) <= time.monotonic()
            # The size alone matches nothing, so the file is read once more when it has settled.
            stamp = self.stamp(update.status) if update.settled else str(input.size)
            states[name] = Watched(stamp, self._files.volume(update.status))
            may_grow = input.size >= growing_table.LEAST_BYTES or not update.settled
            if may_grow and is_table_of_lines(input, self._options):
                table = GrowingTable(self._index, input, self._options, settled=update.settled)
                position = known.position if known and not is_due else None
                batches = table.batches(position, seen_before=bool(known))
            else:
                earlier_of = partial(Earlier, self._index)
                batches = batches_of(input, rows, earlier_of, seen_before=bool(known), most=ROWS_PER_COMMIT)
            for batch in batches:
                if stop and stop.is_set():
                    return
                # Half a PDF is not worth a report.
                if not self._is_intact(update, batch) or (batch.failed and not (update.settled or table)):
                    break
                if batch.failed:
                    states[name] = states[name]._replace(trouble=_FAILED)
                    is_news = self._plan_retry(name, batch.bad[-1][1], bool(known and known.stamp == stamp))
                    if batch.opens and not (is_news or batch.documents):
                        break
                elif batch.closes:
                    states[name] = self._state_at_end(states[name], batch, table)
                yield batch

    def _state_at_end(self, state: Watched, batch: SourceBatch, table: GrowingTable | None) -> Watched:
        self._failures.pop(batch.source, None)
        trouble = next((SKIPPED + why for place, why in batch.skipped if place is None), None)
        if table and table.appended:
            trouble, self.due[batch.source] = _APPENDED, self._reread_time(state)
        return state._replace(trouble=trouble, position=table.position if table else None)

    def _is_intact(self, update: Update, batch: SourceBatch) -> bool:
        """What was read from a file that was rewritten meanwhile may be half of it."""
        try:
            now, then = os.lstat(update.path), update.status
        except OSError:
            return False
        if self.stamp(now) == self.stamp(then):
            return True
        return now.st_ino == then.st_ino and now.st_size > then.st_size and not batch.failed

    def _plan_retry(self, name: str, reason: str, is_same_file: bool) -> bool:
        """Returns whether the failure is news."""
        before, wait = self._failures.get(name, ("", 0.0)) if is_same_file else ("", 0.0)
        longest = _LONGEST_RETRY_OF_SYSTEM_FAULT if reason in _SYSTEM_FAULTS else _LONGEST_RETRY
        wait = min(2 * wait or _FIRST_RETRY, longest)
        self._failures[name], self.due[name] = (reason, wait), time.monotonic() + wait
        return reason != before

    def _reread_time(self, file: Watched) -> float:
        if self._expiring:
            return float("inf")  # A whole reading would bring back the rows that have expired.
        return time.monotonic() + _REREAD_SECONDS + file.size / _REREAD_BYTES_PER_SECOND
