"""The HTTP API and the search page."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamidx.index import Index
    from streamidx.ingest.funnel import Funnel


def serve(
    index: "Index",
    funnel: "Funnel",
    *,
    host: str = "127.0.0.1",
    port: int = 8750,
    token: str | None = None,
    deadline: float = 30,
    folders: Sequence[str] = (),
) -> AbstractContextManager[str]:
    """Serve an index from a thread: `with serve(index, funnel) as url:`.

    Port 0 takes any free port. An address other than loopback needs a token. A read is dropped after
    `deadline` seconds. The page names `folders` as the place to put files. Leaving the block finishes the
    requests in flight, so leave it before closing the funnel.
    """
    from streamidx.web.server import running

    return running(index, funnel, host, port, token, deadline, folders)
