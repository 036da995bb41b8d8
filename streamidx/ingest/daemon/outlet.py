"""How the daemon's sources write: through the funnel, waiting out a full disk, and into the log."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TypeVar

from streamidx.engine.writer import Transaction
from streamidx.errors import StorageError
from streamidx.index import Index
from streamidx.ingest.funnel import Funnel
from streamidx.ingest.parcels import Parcel, Receipt, deliver
from streamidx.ingest.reading import where

Result = TypeVar("Result")

log = logging.getLogger("streamidx.daemon")

_LONGEST_WAIT = 5.0
_SUMMARY_SECONDS = 10.0
# Between two summaries; the rest are only counted.
_REJECTS_LOGGED = 10


class Outlet:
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
        self, parcels: Sequence[Parcel], also: Callable[[Transaction, list[Receipt]], object] | None = None
    ) -> list[Receipt]:
        """Commit parcels, and in the same transaction whatever `also` notes about their sources."""

        def write(transaction: Transaction) -> list[Receipt]:
            receipts = [deliver(transaction, parcel, replace=self._replace, prune=True) for parcel in parcels]
            if also:
                also(transaction, receipts)
            return receipts

        batches = [parcel.batch for parcel in parcels]
        receipts = self.commit(write, sum(map(len, batches)), sum(batch.bytes for batch in batches))
        for parcel in parcels:
            for place, notice in parcel.notices:
                log.warning("%s: %s", where(parcel.source, place), notice)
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
