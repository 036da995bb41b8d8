"""Reading the files of a watched folder that have changed, and trying again those that had trouble."""

import errno
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

import xxhash

from streamidx.index import Index
from streamidx.ingest.batches import SourceBatch, grouped
from streamidx.ingest.loading import batches_of
from streamidx.ingest.numbering import Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Rows, Skipped
from streamidx.ingest.reading import Input, read_all, where
from streamidx.ingest.sources import growing_table
from streamidx.ingest.sources.growing_table import ROWS_PER_COMMIT, GrowingTable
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
        self._recipe = xxhash.xxh32_hexdigest(ascii(options).encode())
        # For a file that failed: why, and how long it was then left.
        self._failures: dict[str, tuple[str, float]] = {}

    def stamp(self, status: os.stat_result) -> str:
        # On Windows st_ctime is the time of creation, which a replacement inherits; its inode it does not.
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino} {self._recipe}"

    def forget(self, name: str) -> None:
        self.due.pop(name, None)
        self._failures.pop(name, None)

    def offer_freed_ids(self) -> None:
        """Documents have gone, so rows that were refused their ids may get them now."""
        self.due |= {name: 0.0 for name, file in self._files.items() if file.trouble == _CONTESTED}

    def read(self, updates: Collection[Update], stop: threading.Event | None) -> Deliveries:
        states: dict[str, Watched] = {}
        freed = False
        for group in grouped(self._batches(updates, states, stop), ROWS_PER_COMMIT, BULK_BYTES):
            delivery = Delivery(group)
            saved: dict[str, Watched] = {}
            delivery.save_position = partial(self._save, delivery, states, saved)
            yield delivery
            self._files.update(saved)
            freed |= any(receipt.stale for receipt in delivery.receipts)
            for batch in group:
                for place, why in batch.skipped:
                    self._on_skip(where(batch.source, place), Skipped(why))
        if freed:
            self.offer_freed_ids()

    def _save(
        self,
        delivery: Delivery,
        states: dict[str, Watched],
        saved: dict[str, Watched],
        sources: Sources,
    ) -> None:
        for batch, receipt in zip(delivery.batches, delivery.receipts, strict=True):
            state = states[batch.source]
            if receipt.contested:
                state = states[batch.source] = state._replace(trouble=_CONTESTED)
            # Until its last batch a file has a stamp that matches nothing, so that a crash has it read again.
            saved[batch.source] = state if batch.closes else state._replace(stamp="", position=None)
            for name in receipt.displaced:
                if loser := saved.get(name) or self._files.get(name):
                    saved[name] = loser._replace(trouble=_CONTESTED)
        sources.save_watched(saved)

    def _batches(
        self, updates: Collection[Update], states: dict[str, Watched], stop: threading.Event | None
    ) -> Iterator[SourceBatch]:
        inputs = [Input(update.name, update.path, scanned=True) for update in updates]
        for update, (input, rows) in zip(updates, read_all(inputs, self._options, stop=stop), strict=True):
            name, status, known = update.name, update.status, self._files.get(update.name)
            is_due = self.due.pop(name, float("inf")) <= time.monotonic()
            # The size alone matches nothing, so the file is read once more when it has settled.
            stamp = self.stamp(status) if update.settled else str(status.st_size)
            states[name] = Watched(stamp, self._files.volume(status))
            resume_at = known.position if known and not is_due else None
            for batch, table in self._batches_of(update, input, rows, resume_at):
                if stop and stop.is_set():
                    return
                # Half a PDF is not worth a report.
                if not self._is_intact(update, batch) or (batch.failed and not (update.settled or table)):
                    break
                if batch.closes:
                    states[name] = self._state_at_end(name, states[name], batch, table)
                if batch.failed:
                    is_same = bool(known and known.stamp == stamp)
                    is_news = self._plan_retry(name, batch.bad[-1][1], is_same)
                    if batch.opens and not (is_news or batch.documents):
                        break
                yield batch

    def _state_at_end(
        self, name: str, state: Watched, batch: SourceBatch, table: GrowingTable | None
    ) -> Watched:
        if batch.failed:
            return state._replace(trouble=state.trouble or _FAILED)
        self._failures.pop(name, None)
        skips = (SKIPPED + why for place, why in batch.skipped if place is None)
        state = state._replace(trouble=state.trouble or next(skips, None))
        if table and table.appended:
            self.due[name] = self._reread_time(state)
            state = state._replace(trouble=state.trouble or self._files[name].trouble or _APPENDED)
        return state._replace(position=table.position if table else None)

    def _batches_of(
        self, update: Update, input: Input, rows: Rows, resume_at: str | None
    ) -> Iterator[tuple[SourceBatch, GrowingTable | None]]:
        size, seen_before = update.status.st_size, update.name in self._files
        may_grow = size >= growing_table.LEAST_BYTES or not update.settled
        if not (may_grow and (file := growing_table.open_table(input, self._options))):
            earlier_of = partial(Earlier, self._index)
            for batch in batches_of(input, rows, earlier_of, seen_before=seen_before, most=ROWS_PER_COMMIT):
                yield batch, None
            return
        with file:
            table = GrowingTable(self._index, input, file, size, self._options, settled=update.settled)
            try:
                for batch in table.batches(resume_at, seen_before=seen_before):
                    yield batch, table
            except OSError as error:
                yield SourceBatch(update.name, bad=[(None, error.strerror or str(error))], closes=True), None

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
