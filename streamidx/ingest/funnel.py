"""The bounded queue through which small writes from many threads share one commit."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from streamidx.errors import BusyError, StorageError
from streamidx.index import Index
from streamidx.segments.batch import Batch
from streamidx.similarity.repeats import Screen

Result = TypeVar("Result")

MAX_WAITING_DOCUMENTS = 50_000
MAX_WAITING_BYTES = 64 << 20


class _Job(NamedTuple):
    write: Callable[[], Any]
    documents: int
    size: int
    future: Future[Any]


class Funnel:
    """One thread that commits together whatever arrived during its previous commit.

    A future resolves only once its write is durable, and writes apply in the order of submission.
    When the queue is full a caller waits: for ever by default, or for `timeout` seconds before a BusyError.
    """

    def __init__(self, index: Index, *, skip_duplicates: float | None = None) -> None:
        self.index = index
        self._skip_duplicates = skip_duplicates
        self.screen = None if skip_duplicates is None else Screen(skip_duplicates)
        self._waiting: deque[_Job] = deque()
        self._documents = self._bytes = 0
        self._closed = False
        self._changed = threading.Condition()
        self.commits = 0
        self._thread = threading.Thread(target=self._work, name="streamidx-funnel", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        """How many documents are queued."""
        return self._documents

    def submit(self, batch: Batch, *, timeout: float | None = None) -> Future[list[str]]:
        """Add or replace documents, all or none. The result is their ids, or their originals'."""
        write = partial(self.index.add_batch, batch, skip_duplicates=self._skip_duplicates)
        return self.run(write, len(batch), batch.bytes, timeout=timeout)

    def run(
        self,
        write: Callable[[], Result],
        documents: int = 1,
        size: int = 0,
        *,
        timeout: float | None = None,
    ) -> Future[Result]:
        """Call `write` inside a shared transaction. It is called again if another's fault rolls that back."""
        job = _Job(write, max(documents, 1), size, Future())
        with self._changed:
            if not self._changed.wait_for(self._has_room, timeout):
                raise BusyError(f"{self._documents:,} documents are waiting to be written; try again shortly")
            if self._closed:
                raise StorageError("the index is shutting down and takes no more writes")
            self._waiting.append(job)
            self._documents += job.documents
            self._bytes += job.size
            self._changed.notify_all()
        return job.future

    def close(self) -> None:
        """Commit what is queued, and stop."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _has_room(self) -> bool:
        # A job of any size fits a queue that is not yet full, so small jobs cannot starve a large one.
        return self._closed or (self._documents < MAX_WAITING_DOCUMENTS and self._bytes < MAX_WAITING_BYTES)

    def _work(self) -> None:
        while jobs := self._take():
            self._commit([job for job in jobs if job.future.set_running_or_notify_cancel()])
            del jobs  # An idle funnel must not keep its last batches in memory.

    def _take(self) -> list[_Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            jobs = list(self._waiting)
            self._waiting.clear()
            self._documents = self._bytes = 0
            self._changed.notify_all()
        return jobs

    def _commit(self, jobs: list[_Job]) -> None:
        try:
            with self.index.transaction():
                results = [job.write() for job in jobs]
        except Exception as error:
            # A storage fault would meet each job again; any other belongs to one job, which must fail alone.
            for job in jobs:
                if len(jobs) == 1 or isinstance(error, StorageError):
                    job.future.set_exception(error)
                else:
                    self._commit([job])
        else:
            self.commits += 1
            for job, result in zip(jobs, results, strict=True):
                job.future.set_result(result)
