"""How the daemon's sources write: through the funnel, waiting out a full disk, and into the log."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TypeVar

from streamidx.errors import StorageError
from streamidx.index import Index
from streamidx.ingest.batches import Receipt, SourceBatch, deliver
from streamidx.ingest.funnel import Funnel
from streamidx.ingest.reading import where
from streamidx.segments.writer import Transaction

Result = TypeVar("Result")

log = logging.getLogger("streamidx.daemon")

_LONGEST_WAIT = 5.0
_SUMMARY_SECONDS = 10.0
# Between two summaries; the rest are only counted.
_REJECTS_LOGGED = 10


class Sink:
    def __init__(self, index: Index, funnel: Funnel, stop: threading.Event, *, replace: bool = False) -> None:
        self.index = index
        self.stop = stop
        self._funnel = funnel
        self._replace = replace
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()
        self._summarised = -_SUMMARY_SECONDS

    def commit(self, write: Callable[[Transaction], Result], documents: int = 1, size: int = 0) -> Result:
        """Repeat the write until it is durable; only a stop lets a StorageError through."""
        wait, failed = 0.1, False
        while True:
            try:
                result = self._funnel.run(write, documents, size).result()
            except StorageError as error:
                if self.stop.is_set():
                    raise
                if not failed:
                    log.error("cannot write, and will keep trying: %s", error)
                self.stop.wait(wait)
                wait, failed = min(2 * wait, _LONGEST_WAIT), True
            else:
                if failed:
                    log.info("writing again")
                return result

    def send(
        self,
        batches: Sequence[SourceBatch],
        also: Callable[[Transaction, list[Receipt]], object] | None = None,
    ) -> list[Receipt]:
        """Commit batches, and in the same transaction whatever `also` notes about their sources."""

        def write(transaction: Transaction) -> list[Receipt]:
            receipts = [deliver(transaction, batch, replace=self._replace, prune=True) for batch in batches]
            if also:
                also(transaction, receipts)
            return receipts

        documents = [batch.documents for batch in batches]
        receipts = self.commit(write, sum(map(len, documents)), sum(part.bytes for part in documents))
        for batch in batches:
            for place, notice in batch.notices:
                log.warning("%s: %s", where(batch.source, place), notice)
        for receipt in receipts:
            room = max(0, _REJECTS_LOGGED - self._counts["set aside"])
            for reject in receipt.rejects[:room]:
                log.warning("set aside %s: %s", where(reject.source, reject.place), reject.reason)
            self.count(**asdict(receipt.tally), removed=receipt.stale, **{"set aside": len(receipt.rejects)})
        return receipts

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
