"""uvicorn with limits on clients that are too slow, and on more of them than there are file handles."""

import asyncio
import logging
import math
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from streamidx import open_files

# A client that is waited for must send or take this many bytes in this time. Trickling does not count.
LEAST_BYTES = 1024
STALL_SECONDS = 15.0
# How often connections are looked at. A busy server looks less often, and so is more patient.
SWEEP_SECONDS = 0.5
# In the state of a request whose reply never ends, so that a shutdown does not wait for it.
ENDLESS = "is_endless"

_DETAIL = b'{"detail":"the request\'s body stopped arriving"}'
_TIMED_OUT = (
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_DETAIL), _DETAIL)
)


class ThrottledLog:
    """Logs a kind of fault at most once a minute: one that meets every request would fill the disk."""

    def __init__(self) -> None:
        self._logged: dict[str, float] = {}

    def error(self, kind: str, error: Exception) -> None:
        if (now := time.monotonic()) - self._logged.get(kind, -math.inf) >= 60:
            self._logged[kind] = now
            logging.getLogger("streamidx").error("%s failed: %s", kind, error)


class Connection(H11Protocol):
    """Built on h11, since httptools puts no limit on headers."""

    _received = _unsent = 0
    _waited = 0.0
    _is_stopping = False

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._waited = 0
        super().on_response_complete()

    def shutdown(self) -> None:
        self._is_stopping = True
        super().shutdown()

    def sweep(self, is_crowded: bool) -> None:
        if self._is_stopping and self.cycle and ENDLESS in self.scope["state"]:
            self.transport.abort()
        unsent, theirs = self.transport.get_write_buffer_size(), self.conn.their_state
        is_awaited = unsent or theirs is h11.IDLE or (theirs is h11.SEND_BODY and not self.flow.read_paused)
        if not is_awaited or self._received + abs(unsent - self._unsent) >= LEAST_BYTES:
            self._waited, self._received, self._unsent = 0, 0, unsent
            return
        self._waited += SWEEP_SECONDS
        if self._waited > (2 * SWEEP_SECONDS if is_crowded and not unsent else STALL_SECONDS):
            if self.conn.our_state is h11.SEND_RESPONSE:
                self.transport.write(_TIMED_OUT)
            self.transport.abort()


class Server(uvicorn.Server):
    """Accepts connections itself: out of file handles, asyncio spins and floods the log."""

    def __init__(
        self, config: uvicorn.Config, listener: socket.socket, admits: Callable[[socket.socket], bool]
    ) -> None:
        super().__init__(config)
        self._admits = admits
        self._listener = listener
        self._is_crowded = False

    async def main_loop(self) -> None:
        # The sweep outlasts this, so that a stalled client does not hold up the shutdown.
        self._sweeping = asyncio.create_task(self._sweep())
        accepting = asyncio.create_task(self._accept())
        try:
            await super().main_loop()
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            self._listener.close()

    async def _accept(self) -> None:
        loop, log = asyncio.get_running_loop(), ThrottledLog()
        self._listener.setblocking(False)
        while True:
            try:
                # The other half of the file handles is for the index and the files that it reads.
                if len(self.server_state.connections) < open_files.limit() // 2:
                    client, _ = await loop.sock_accept(self._listener)
                    await self._connect(client)
                    continue
            except ConnectionError:
                continue
            except OSError as error:
                log.error("accepting a connection", error)
            self._is_crowded = True
            await asyncio.sleep(0.05)

    async def _connect(self, client: socket.socket) -> None:
        try:
            state = {"is_admitted": self._admits(client)}
        except BaseException:
            client.close()
            raise
        connection = partial(Connection, self.config, self.server_state, state)
        await asyncio.get_running_loop().connect_accepted_socket(connection, client)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            is_crowded, self._is_crowded = self._is_crowded, False
            connections: list[Any] = list(self.server_state.connections)
            for connection in connections:
                connection.sweep(is_crowded)
