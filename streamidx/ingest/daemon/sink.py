"""Where the daemon's sources write: through the funnel, waiting out passing faults, and into the log."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import TypeVar

from streamidx.errors import StorageError
from streamidx.ingest.batches import deliver
from streamidx.ingest.funnel import Funnel
from streamidx.ingest.reading import where
from streamidx.ingest.sources.source import Delivery, Source, Unavailable, log

Result = TypeVar("Result")

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 5.0
_SUMMARY_SECONDS = 10.0
# Between two summaries; the rest are only counted.
_REJECTS_LOGGED = 10


class Sink:
    def __init__(self, funnel: Funnel, stop: threading.Event, *, replace: bool = False) -> None:
        self.stop = stop
        self._funnel = funnel
        self._replace = replace
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._summarised = -_SUMMARY_SECONDS

    def follow(self, source: Source) -> None:
        """Commit what a source yields, until it ends or the daemon stops."""
        try:
            while not (source.ended or self.stop.is_set()):
                source.wait(self.stop)
                self.persist(partial(self.drain, source), f"read {source.name}", f"reading {source.name}")
        except (OSError, Unavailable):
            if not self.stop.is_set():
                raise
        finally:
            last = source.close()
        for delivery in last:
            self.send(delivery)

    def drain(self, source: Source) -> int:
        """Commit what a source has now, and return how many commits that took."""
        commits = 0
        with closing(source.read()) as deliveries:
            while not self.stop.is_set() and (delivery := next(deliveries, None)):
                self.send(delivery)
                commits += 1
        return commits

    def persist(self, attempt: Callable[[], Result], to_do: str = "write", doing: str = "writing") -> Result:
        """Repeat an attempt while its faults are of a passing kind. Only a stop lets one of those through."""
        wait, reported = _FIRST_WAIT, None
        while True:
            try:
                result = attempt()
            except (OSError, StorageError, Unavailable) as error:
                if self.stop.is_set():
                    raise
                if reported != str(error):
                    log.error("cannot %s, and will keep trying: %s", to_do, error)
                self.stop.wait(wait)
                wait, reported = min(2 * wait, _LONGEST_WAIT), str(error)
            else:
                if reported is not None and not self.stop.is_set():
                    log.info("%s again", doing)
                return result

    def commit(self, write: Callable[[], Result], documents: int = 1, size: int = 0) -> Result:
        return self.persist(lambda: self._funnel.run(write, documents, size).result())

    def send(self, delivery: Delivery) -> None:
        documents = [batch.documents for batch in delivery.batches]
        size = sum(part.bytes for part in documents)
        self.commit(partial(self._write, delivery), sum(map(len, documents)), size)
        for batch, receipt in zip(delivery.batches, delivery.receipts, strict=True):
            for place, notice in batch.notices:
                log.warning("%s: %s", batch.where(place), notice)
            room = max(0, _REJECTS_LOGGED - self._counts["set aside"])
            for reject in receipt.rejects[:room]:
                log.warning("set aside %s: %s", where(reject.source, reject.place), reject.reason)
            room = max(0, _REJECTS_LOGGED - self._counts["skipped as duplicates"])
            for place, why in receipt.repeats[:room]:
                log.info("skipped %s: %s", batch.where(place), why)
            self.count(**{"skipped as duplicates": len(receipt.repeats)})
            self.count(**asdict(receipt.tally), removed=receipt.stale, **{"set aside": len(receipt.rejects)})

    def _write(self, delivery: Delivery) -> None:
        """Every record of every source passes here."""
        delivery.receipts = [
            deliver(self._funnel.index, batch, replace=self._replace, prune=True, screen=self._funnel.screen)
            for batch in delivery.batches
        ]
        if delivery.save_position:
            delivery.save_position(self._funnel.index.sources)

    def count(self, **counts: int) -> None:
        with self._lock:
            self._counts.update(counts)

    def summarise(self, *, now: bool = False) -> None:
        """Log what has happened since the last summary, unless that was a moment ago."""
        with self._lock:
            if any(self._counts.values()) and (now or time.monotonic() > self._summarised + _SUMMARY_SECONDS):
                log.info(", ".join(f"{count:,} {what}" for what, count in self._counts.items() if count))
                self._counts.clear()
                self._summarised = time.monotonic()
