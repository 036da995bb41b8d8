"""Rounds of messages through Dask. A round ends with every worker's reply, or with an error."""

import asyncio
import pickle
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from distributed import Client

from streamidx.errors import BusyError, InputError, StreamidxError
from streamidx.sharded import lock, stalls
from streamidx.sharded.host import Host, ShardError, serve
from streamidx.sharded.routing import fresh_name
from streamidx.store.scopes import scoped

# The addresses of some workers, and what each is to do.
Message = tuple[Collection[str], Callable[[Host], Any]]

# Dask keeps dialling a dead worker, and keeps its tasks waiting for ever. So a slow round asks who is left.
_LIVENESS_SECONDS = 0.25

_Calls = Callable[[], Sequence[tuple[Collection[str], Awaitable[Any]]]]


class Transport:
    def __init__(self, client: Client | str | None, directory: str, timeout: float) -> None:
        self.directory = directory
        self._timeout = timeout
        self._owns_client = isinstance(client, str)
        self._closed = False
        try:
            if isinstance(client, str):
                client = Client(client, timeout=min(timeout, 10) or 10, set_as_default=False)
            self.client = Client.current() if client is None else client
        except (OSError, ValueError) as error:
            place = f"at {client}: {error}" if client else "is in use: pass client="
            raise ShardError(f"no Dask scheduler {place}") from None
        if not isinstance(self.client, Client) or self.client.asynchronous:
            raise InputError("client must be a synchronous Dask Client, or a scheduler's address")

    def close(self) -> None:
        self._closed = True
        if self._owns_client:
            self.client.close()

    def workers(self) -> list[str]:
        with self.errors():
            return sorted(self.client.sync(self._statuses))

    def send(self, messages: Sequence[Message]) -> dict[str, Any]:
        """One round. Returns the replies by address."""
        try:
            requests = [(list(workers), pickle.dumps((self.directory, work))) for workers, work in messages]
        except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
            raise InputError(f"an argument cannot be sent to the workers: {error}") from None

        def start() -> list[tuple[Collection[str], Awaitable[Any]]]:
            return [
                (workers, self.client.run(serve, request, workers=workers)) for workers, request in requests
            ]

        replies = {
            worker: reply for part in self.watch(start, of_tasks=False) for worker, reply in part.items()
        }
        return {worker: unwrap(pickle.loads(reply)) for worker, reply in replies.items()}

    def watch(self, start: _Calls, *, of_tasks: bool = True) -> list[Any]:
        """The results of what `start` begins on the client's loop, each given with the workers it needs."""
        with self.errors():
            return self.client.sync(
                self._watch, start, stalls.Stalls(self.directory, self._timeout, of_tasks=of_tasks)
            )

    async def _ask_scheduler(self, function: Callable[..., Any], *arguments: Any, takes: float = 0) -> Any:
        limit = takes + max(self._timeout, stalls.LEAST_SILENCE)
        try:
            return await asyncio.wait_for(self.client.run_on_scheduler(function, *arguments), limit)
        except TimeoutError:
            raise ShardError(
                f"{self.directory}: timed out after {limit:g} seconds: the scheduler does not answer"
            ) from None

    async def _statuses(self) -> dict[str, stalls.Status]:
        return {name: stalls.Status(*s) for name, s in (await self._ask_scheduler(stalls.statuses)).items()}

    async def _watch(self, start: _Calls, clock: stalls.Stalls) -> list[Any]:
        needs = {asyncio.ensure_future(call): workers for workers, call in start()}
        waiting, lost = set(needs), set[str]()
        try:
            # The living are waited for even after a loss, so that no write goes on once the lock is released.
            while waiting := (await asyncio.wait(waiting, timeout=_LIVENESS_SECONDS))[1]:
                alive = await self._statuses()
                lost |= {worker for call in waiting for worker in needs[call] if worker not in alive}
                if not (waiting := {call for call in waiting if lost.isdisjoint(needs[call])}):
                    break
                clock.check(alive, {worker for call in waiting for worker in needs[call]})
        finally:
            for call in needs:
                call.cancel()
        results = await asyncio.gather(*needs, return_exceptions=True)
        if lost:
            raise ShardError(f"{self.directory}: lost the worker {', '.join(sorted(lost))}")
        for workers, result in zip(needs.values(), results, strict=True):
            if isinstance(result, OSError):
                raise ShardError(f"{self.directory}: lost the worker {' or '.join(workers)} ({result})")
            if isinstance(result, BaseException):
                raise result
        return results

    @scoped
    def locked(self, documents: int = 0, least_arrival: int = 0) -> Iterator[int]:
        """Keep other clients' writes and exchanges out. Gives the first of the arrivals reserved."""
        ticket, run = fresh_name(), partial(self.client.sync, self._ask_scheduler)
        claim = self.directory, ticket, self.client.id, documents, least_arrival, self._timeout
        try:
            with self.errors():
                first = run(lock.acquire, *claim, takes=self._timeout)
            if first is None:
                raise BusyError(
                    f"{self.directory} is busy: others have held it for {self._timeout:g} seconds"
                )
            yield first
        finally:
            # Without a connection the lock is free anyway.
            if self.client.status == "running":
                with suppress(OSError, ShardError):
                    run(lock.release, self.directory, ticket)

    @contextmanager
    def errors(self) -> Iterator[None]:
        if self._closed:
            raise StreamidxError(f"{self.directory} is closed")
        if self.client.status != "running":
            raise ShardError(f"{self.directory}: the Dask client is {self.client.status}")
        try:
            yield
        except StreamidxError:
            raise
        except Exception as error:
            raise ShardError(f"{self.directory}: Dask reports {type(error).__name__}: {error}") from error


def unwrap(reply: Any) -> Any:
    if isinstance(reply, StreamidxError):
        raise reply
    return reply
