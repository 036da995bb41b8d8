"""On the scheduler: a fair lock on each index. Documents are numbered in the order in which it is held.

Dask's own Lock outlives a killed client by half a minute or more. This one ends with its connection.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any

# How often a waiter checks that the client ahead of it is still there.
_LIVENESS_SECONDS = 0.2


class _Queue:
    def __init__(self) -> None:
        self.clients: dict[str, str] = {}  # by ticket, first come first
        self.moved = asyncio.Event()
        self.next_arrival = 0


_queues: dict[tuple[str, str], _Queue] = {}


async def acquire(
    directory: str, ticket: str, client: str, documents: int, least: int, timeout: float, dask_scheduler: Any
) -> int | None:
    """Wait for the lock, and reserve arrivals from `least` on. Returns the first, or None at the timeout."""
    queue = _queues.setdefault((dask_scheduler.id, directory), _Queue())
    queue.clients[ticket] = client
    deadline = time.monotonic() + timeout
    while ticket in queue.clients:
        first, holder = next(iter(queue.clients.items()))
        if first == ticket:
            start = max(queue.next_arrival, least)
            queue.next_arrival = start + documents
            return start
        if holder not in dask_scheduler.clients:
            release(directory, first, dask_scheduler)
        elif time.monotonic() >= deadline:
            break
        else:
            with suppress(TimeoutError):
                await asyncio.wait_for(queue.moved.wait(), _LIVENESS_SECONDS)
    return None


def release(directory: str, ticket: str, dask_scheduler: Any) -> None:
    if queue := _queues.get((dask_scheduler.id, directory)):
        queue.clients.pop(ticket, None)
        queue.moved.set()
        queue.moved = asyncio.Event()
