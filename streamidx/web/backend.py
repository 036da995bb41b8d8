"""The threads on which requests reach the index, so that the event loop never waits for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from streamidx import deadlines
from streamidx.index import Index
from streamidx.ingest.funnel import Funnel
from streamidx.store.lock import time_left
from streamidx.store.pool import MOST_IDLE

Result = TypeVar("Result")

# How long a write waits for room in the funnel before it is turned away.
QUEUE_SECONDS = 10.0
# A read that ends this soon is spared the cost of watching its client.
_QUICK_SECONDS = 0.1


class Backend:
    """Reads run side by side. Writes are parsed on one thread, since parsing holds the GIL."""

    def __init__(self, index: Index, funnel: Funnel, deadline: float) -> None:
        self.index = index
        self.funnel = funnel
        self._deadline = deadline
        self._reading = ThreadPoolExecutor(MOST_IDLE, "streamidx-read")
        self._parsing = ThreadPoolExecutor(1, "streamidx-parse")

    def __enter__(self) -> Self:
        # Read the counts now, not on the first visitor's time. A fault will show again in that request.
        self._reading.submit(self.index.search, "")
        return self

    def __exit__(self, *error: object) -> None:
        self._reading.shutdown(cancel_futures=True)
        self._parsing.shutdown(cancel_futures=True)

    async def read(self, work: Callable[[], Result], receive: Receive) -> Result:
        """The work is dropped at the deadline, or once `receive` says that the client has left."""
        token = deadlines.Token(self._deadline)

        def run() -> Result:
            with deadlines.cancellable(token):
                deadlines.check()
                return work()

        result: asyncio.Future[Any] = asyncio.wrap_future(self._reading.submit(run))
        leaving = None
        try:
            await asyncio.wait([result], timeout=_QUICK_SECONDS)
            if not result.done():
                leaving = asyncio.create_task(until_gone(receive))
                left = time_left(token.deadline)
                await asyncio.wait([result, leaving], timeout=left, return_when=asyncio.FIRST_COMPLETED)
                if not result.done():
                    raise ClientDisconnect if leaving.done() else token.error()
            return result.result()
        finally:
            token.cancel()
            result.cancel()
            if leaving:
                leaving.cancel()

    async def write(self, submit: Callable[..., Future[Result]], parse: Callable[[], Any]) -> Result:
        """Hand what `parse` gives to `submit`, a method of the funnel, and wait until it is durable."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + QUEUE_SECONDS
        queued = self._parsing.submit(lambda: submit(parse(), timeout=max(0, deadline - clock())))
        return await asyncio.wrap_future(await asyncio.wrap_future(queued))


async def until_gone(receive: Receive) -> None:
    with suppress(HTTPException):  # A body that nobody asked for has passed a limit.
        while (await receive())["type"] != "http.disconnect":
            pass
