"""The threads on which requests reach the index, so that the event loop never waits for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from streamidx.index import Index
from streamidx.ingest.funnel import Funnel

Result = TypeVar("Result")

# How long a write waits for room in the funnel before it is turned away.
QUEUE_SECONDS = 10.0


class Backend:
    """Reads take turns on an Index anyway, and parsing holds the GIL: more threads would gain nothing."""

    def __init__(self, index: Index, funnel: Funnel) -> None:
        self.index = index
        self.funnel = funnel
        self._reading = ThreadPoolExecutor(1, "streamidx-read")
        self._parsing = ThreadPoolExecutor(1, "streamidx-parse")

    def __enter__(self) -> Self:
        # Read the counts now, not on the first visitor's time. A fault will show again in that request.
        self._reading.submit(self.index.search, "")
        return self

    def __exit__(self, *error: object) -> None:
        self._reading.shutdown(cancel_futures=True)
        self._parsing.shutdown(cancel_futures=True)

    async def read(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._reading.submit(work))

    async def write(self, submit: Callable[..., Future[Result]], parse: Callable[[], Any]) -> Result:
        """Hand what `parse` gives to `submit`, a method of the funnel, and wait until it is durable."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + QUEUE_SECONDS
        queued = self._parsing.submit(lambda: submit(parse(), timeout=max(0, deadline - clock())))
        return await asyncio.wrap_future(await asyncio.wrap_future(queued))
