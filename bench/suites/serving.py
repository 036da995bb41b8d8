"""Over HTTP.

The server, the searching client and the posting client each have a process, on loopback with keep-alive.
Bodies are encoded, and kernels loaded, off the clock. A search has ten words and returns ten hits with their
text. Searches go out at random moments, about 200 a second, so that a stall meets its fair share of them.
"""

import itertools
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import orjson

from bench.harness import corpora, ours
from bench.harness.processes import SPAWN
from bench.harness.timing import timed
from bench.harness.trial import Trial, check
from streamidx import Index
from streamidx.ingest.funnel import Funnel
from streamidx.web import serve

CORPORA = ("gcide",)

ARRIVALS_PER_SECOND = 2000
ROUNDS = 3
ROUND_SECONDS = 2.5


def run(trial: Trial) -> None:
    _posting(trial)
    _searching(trial)


def _posting(trial: Trial) -> None:
    records = [{"id": str(number), "text": text} for number, text in enumerate(trial.texts)]
    paths = (trial.scratch / f"{number}.db" for number in itertools.count())

    def add_many(size: int | None) -> float:
        with Index(next(paths)) as index:
            return timed(lambda: index.add_many(records, batch_size=size))

    def post(size: int, clients: int) -> float:
        bodies = _bodies(records, size)
        with server(next(paths)) as address, ThreadPoolExecutor(clients) as pool:
            shares = [bodies[client::clients] for client in range(clients)]
            seconds = timed(lambda: list(pool.map(_post_all, [address] * clients, shares)))
            check(_get(address, "/stats")["documents"] == len(records), "documents went missing")
        return seconds

    with _server() as server:
        add_many(None), post(10_000, 1)
        # How many documents a request has, how many clients post, and add_many's batch size.
        for size, clients, theirs in ((10_000, 2, None), (10_000, 1, None), (1000, 1, 1000)):
            turns = [(post(size, clients), add_many(theirs)) for _ in range(ROUNDS)]
            rates = len(records) / np.min(turns, axis=0)
            trial.record(
                f"Posting NDJSON, {size:,} a request, " + ("one client" if clients == 1 else "two clients"),
                rates[0],
                "documents/s",
                peer="add_many" + (f", {theirs:,} a commit" if theirs else " in bulk"),
                theirs=rates[1],
                target=0.7,
                higher_is_better=True,
            )


def _searching(trial: Trial) -> None:
    path, words = ours.own_copy(trial), corpora.queries(trial.texts, 10, 10_000)
    queries = itertools.cycle(words)
    arrivals = ({"text": text} for text in corpora.generate(seed=2))
    count, added = int(ARRIVALS_PER_SECOND * ROUND_SECONDS), 0

    with _server() as server, server(path) as address, ProcessPoolExecutor(1, SPAWN) as feeder:

        def under_load(size: int) -> list[float]:
            nonlocal added
            bodies = _bodies(list(itertools.islice(arrivals, count)), size)
            feeding = feeder.submit(_post_all, address, bodies, size / ARRIVALS_PER_SECOND)
            seconds = _search_for(ROUND_SECONDS, address, queries)
            paces.append(count / feeding.result())
            added += count
            return seconds

        paces: list[float] = []
        under_load(200), under_load(200)
        paces.clear()
        idle, loaded = list[float](), {size: list[float]() for size in (200, 20)}
        for _ in range(ROUNDS):
            idle += _search_for(ROUND_SECONDS, address, queries)
            for size, seconds in loaded.items():
                seconds += under_load(size)
        check(_get(address, "/stats")["documents"] == len(trial.texts) + added, "documents went missing")
        served = [_get(address, "/search?" + urlencode({"q": query}))["hits"] for query in words[:20]]

    with Index(path) as index:
        for query, hits in zip(words, served, strict=False):
            check([hit["id"] for hit in hits] == [hit.id for hit in index.search(query)], "the hits differ")
    trial.record("A search, idle: median", np.median(idle))
    for size, seconds in loaded.items():
        work = f"A search while 2,000 documents a second arrive, {size} a request"
        trial.record(f"{work}: median", np.median(seconds))
        p99, idle_p99 = np.percentile(seconds, 99), np.percentile(idle, 99)
        trial.record(f"{work}: p99", p99, peer="idle", theirs=idle_p99, target=1 / 5)
    trial.record("The slowest round's arrivals", min(paces), "documents/s")


def _bodies(records: Sequence[dict[str, str]], size: int) -> list[bytes]:
    lines = [orjson.dumps(record) + b"\n" for record in records]
    return [b"".join(lines[start : start + size]) for start in range(0, len(lines), size)]


def _ask(connection: HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/x-ndjson"})
    response = connection.getresponse()
    reply = response.read()
    check(response.status == 200, f"{path} answered {response.status}: {reply[:200]!r}")
    return reply


def _get(address: str, path: str) -> Any:
    with closing(HTTPConnection(address)) as connection:
        return orjson.loads(_ask(connection, path))


def _post_all(address: str, bodies: Sequence[bytes], period: float = 0) -> float:
    """Post a body each period, or as soon after as the last is acknowledged. Returns the seconds taken."""
    start = time.perf_counter()
    with closing(HTTPConnection(address)) as connection:
        for number, body in enumerate(bodies, 1):
            _ask(connection, "/documents", body)
            time.sleep(max(0, start + number * period - time.perf_counter()))
    return time.perf_counter() - start


def _search_for(duration: float, address: str, queries: Iterator[str]) -> list[float]:
    seconds, end = [], time.perf_counter() + duration
    with closing(HTTPConnection(address)) as connection:
        while time.perf_counter() < end:
            seconds.append(timed(_ask, connection, "/search?" + urlencode({"q": next(queries)})))
            time.sleep(random.uniform(0, 0.008))
    return seconds


@contextmanager
def _server() -> Iterator[Any]:
    """One process that serves file after file, so that it loads its kernels once."""
    near, far = SPAWN.Pipe()
    process = SPAWN.Process(target=_serve, args=(far,))
    process.start()
    far.close()

    @contextmanager
    def serving(path: Path) -> Iterator[str]:
        near.send(path)
        try:
            yield near.recv().removeprefix("http://")
        finally:
            near.send("stop")
            near.recv()

    try:
        yield serving
    finally:
        near.send(None)
        process.join()


def _serve(pipe: Connection) -> None:
    for path in iter(pipe.recv, None):
        with Index(path) as index, Funnel(index) as funnel, serve(index, funnel, port=0) as url:
            pipe.send(url)
            pipe.recv()
        pipe.send("closed")
