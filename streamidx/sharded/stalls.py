"""Telling a worker that gets nothing done from one that is slow."""

import time
from typing import Any, NamedTuple

from streamidx.sharded.host import ShardError

# Heartbeats are up to five seconds apart, so a shorter silence means nothing, whatever the timeout.
LEAST_SILENCE = 10.0


class Status(NamedTuple):
    """A worker as the scheduler sees it. One that is paused, for lack of memory, starts no tasks."""

    is_paused: bool
    has_tasks: bool
    last_seen: float


def statuses(dask_scheduler: Any) -> dict[str, tuple[bool, bool, float]]:
    """On the scheduler: the fields of each worker's Status."""
    return {
        address: (worker.status.name == "paused", bool(worker.processing), worker.last_seen)
        for address, worker in dask_scheduler.workers.items()
    }


class Stalls:
    """Times how long workers stay paused or silent. One that is at work may take as long as it needs."""

    def __init__(self, directory: str, timeout: float, *, of_tasks: bool) -> None:
        self._directory, self._timeout, self._of_tasks = directory, timeout, of_tasks
        self._began = time.monotonic()
        self._running_at: dict[str, float] = {}
        self._heard_at: dict[str, tuple[float, float]] = {}

    def check(self, workers: dict[str, Status], needed: set[str]) -> None:
        now = time.monotonic()
        for worker, status in workers.items():
            matters = worker in needed or (self._of_tasks and status.has_tasks)
            if not (matters and self._of_tasks and status.is_paused):
                self._running_at[worker] = now
            elif now - self._running_at.get(worker, self._began) > self._timeout:
                raise self._error(worker, "is paused, as when it is short of memory", self._timeout)
            heartbeat, heard = self._heard_at.get(worker, (None, now))
            if heartbeat != status.last_seen:
                self._heard_at[worker] = status.last_seen, now
            elif matters and now - heard > (limit := max(self._timeout, LEAST_SILENCE)):
                raise self._error(worker, "does not answer", limit)

    def _error(self, worker: str, state: str, seconds: float) -> ShardError:
        return ShardError(f"{self._directory}: timed out after {seconds:g} seconds: worker {worker} {state}")
