"""/follow: the matches of standing queries, as server-sent events."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice

import orjson
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from streamidx.errors import InputError, StreamidxError
from streamidx.records import Match
from streamidx.streams.feed import pause
from streamidx.streams.follower import Follower
from streamidx.web import parameters
from streamidx.web.backend import Backend, until_gone
from streamidx.web.connections import ENDLESS

EVENTS = "text/event-stream"
# Proxies close a connection that stays silent for long.
HEARTBEAT_SECONDS = 15.0
_EVENTS_AT_ONCE = 64


class Followers:
    """The streams of one server. However many wait, one of them at a time looks for arrivals."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._arrivals, self._active = 0, 0.0
        self._polling = asyncio.Lock()

    def start(self, params: parameters.Follow, last_event_id: str) -> Response:
        """A client that reconnects repeats its request, so Last-Event-ID goes before `after`."""
        if last_event_id and not (
            last_event_id.isascii() and last_event_id.isdigit() and len(last_event_id) < 20
        ):
            raise InputError(f"Last-Event-ID must be the id of an event, not {last_event_id[:80]!r}")
        after = int(last_event_id) if last_event_id else params.after
        queries = params.q if params.queries is None else params.queries
        return _Stream(self, self.backend.index.follow(queries, where=params.where, after=after))

    async def wait_for_arrival(self, follower: Follower) -> None:
        """Wait for an arrival that a follower has not seen."""
        while self._arrivals <= follower.seen:
            is_first = not self._polling.locked()
            async with self._polling:
                if is_first:
                    await asyncio.sleep(pause(time.monotonic() - self._active))
                    latest = await self.backend.read(follower.last_arrival, _never)
                    if latest != self._arrivals:
                        self._arrivals, self._active = latest, time.monotonic()


class _Stream(Response):
    """It reads on only once the client has taken what was sent, and holds no read open meanwhile."""

    def __init__(self, followers: Followers, follower: Follower) -> None:
        self._followers, self._follower = followers, follower

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(data: bytes) -> None:
            await send({"type": "http.response.body", "body": data, "more_body": True})

        scope["state"][ENDLESS] = True
        headers = [(b"content-type", EVENTS.encode()), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        leaving, writing = asyncio.create_task(until_gone(receive)), asyncio.create_task(self._pump(write))
        try:
            await asyncio.wait([leaving, writing], return_when=asyncio.FIRST_COMPLETED)
            if writing.done():
                writing.result()
                await send({"type": "http.response.body"})
        finally:
            leaving.cancel()
            writing.cancel()

    async def _pump(self, write: Callable[[bytes], Awaitable[None]]) -> None:
        follower, followers, clock = self._follower, self._followers, asyncio.get_running_loop().time
        heartbeat = clock()
        try:
            while True:
                if clock() >= heartbeat:
                    # An id without data is no event, but a client resumes from it.
                    await write(b"id: %d\n\n" % follower.cursor)
                    heartbeat = clock() + HEARTBEAT_SECONDS
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(heartbeat):
                        await followers.wait_for_arrival(follower)
                matches = iter(await followers.backend.read(follower.poll, _never))
                while data := b"".join(map(_event, islice(matches, _EVENTS_AT_ONCE))):
                    await write(data)
                    await asyncio.sleep(0)
        except StreamidxError as error:
            detail = str(error).encode(errors="replace").decode()
            await write(b"event: error\ndata: %b\n\n" % orjson.dumps({"detail": detail}))


def _event(match: Match) -> bytes:
    """JSON has no line breaks, so no text can end its event or forge another."""
    return b"id: %d\ndata: %b\n\n" % (match.cursor, orjson.dumps(match.to_dict()))


def _never() -> Awaitable[Message]:
    """The stream itself hears when its client leaves."""
    return asyncio.Future()
