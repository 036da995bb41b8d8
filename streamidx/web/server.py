"""The listening socket, and uvicorn on a thread of its own."""

import errno
import re
import socket
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn

from streamidx.errors import InputError, StreamidxError
from streamidx.index import Index
from streamidx.ingest.funnel import Funnel
from streamidx.web.app import application
from streamidx.web.backend import Backend
from streamidx.web.connections import Connection, Server
from streamidx.web.local_users import may_use

# How long a slow request may hold up the shutdown.
GRACE_SECONDS = 30
MAX_HEAD_BYTES = 64 << 10


@contextmanager
def serve(
    index: Index,
    funnel: Funnel,
    *,
    host: str = "127.0.0.1",
    port: int = 8750,
    token: str | None = None,
    deadline: float = 30,
    folders: Sequence[str] = (),
) -> Iterator[str]:
    """Serve an index from a thread: `with serve(index, funnel) as url:`.

    Port 0 takes any free port. An address other than loopback needs a token. A read is dropped after
    `deadline` seconds. The page names `folders` as the place to put files. Leaving the block finishes the
    requests in flight, so leave it before closing the funnel.
    """
    if not isinstance(deadline, int | float) or not deadline > 0:
        raise InputError(f"deadline must be a number of seconds above 0, not {deadline!r}")
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise InputError("the token must be one or more printable ASCII characters, without spaces")
    with (
        _listener(host, port, token) as listener,
        Backend(index, funnel, deadline) as backend,
        ThreadPoolExecutor(1, "streamidx-http") as thread,
    ):
        config = uvicorn.Config(
            application(backend, token, folders),
            http=Connection,
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        server = Server(config, listener, lambda client: token is not None or may_use(index.path, client))
        url = _url(listener)
        serving = thread.submit(server.run, [])
        try:
            while not server.started:
                if serving.done():
                    raise StreamidxError(f"the HTTP server did not start: {serving.exception()!r}")
                time.sleep(0.002)
            yield url
        finally:
            server.should_exit = True


def _listener(host: str, port: int, token: str | None) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(f"the port must be from 0 to 65535, not {port}")
    try:
        # IPv4 first, so that "localhost" is also reached as 127.0.0.1.
        family, *_, address = min(socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host!r}: {error}") from None
    if token is None and not ip_address(address[0]).is_loopback:
        raise InputError(f"listening on {host} opens the index to other machines, which needs a token")
    try:
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        cause = "the port is in use; choose another" if error.errno == errno.EADDRINUSE else error.strerror
        raise StreamidxError(f"cannot listen on {host} port {port}: {cause}") from None
    # Connections inherit this. Without it a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
