"""Over HTTP.

The server, the searching client and the posting client each have a process, on loopback with keep-alive.
Bodies are encoded, and kernels loaded, off the clock. A search has ten words and returns ten hits with their
text. Searches go out at random moments, about 200 a second, so that a stall meets its fair share of them.

Typing asks `/find` at each letter of two or three words, for twenty hits with snippets, the total and
the counts by label, as the page does. The forty clients are threads of one process, and search for three
words without a pause.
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

CORPORA = ("gcide", "million")

ARRIVALS_PER_SECOND = 2000
ROUNDS = 3
ROUND_SECONDS = 2.5
CLIENTS = 40


def run(trial: Trial) -> None:
    if trial.corpus != "million":
        _posting(trial)
        _searching(trial)
    path = ours.own_copy(trial)
    with _server() as server, server(path) as address, Index(path) as index:
        _typing(trial, address, index)
        _filtering(trial, address, index)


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


def _typing(trial: Trial, address: str, index: Index) -> None:
    def typed(seed: int, count: int) -> list[str]:
        queries = [query for words in (2, 3) for query in corpora.phrases(trial.texts, words, count, seed)]
        return [query[:end] for query in queries for end in range(1, len(query) + 1)]

    def path(text: str) -> str:
        fields = {"k": 20, "facets": "_label", "include": "label,metadata,snippet"}
        return "/find?" + urlencode({"q": text, "prefix": not text.endswith(" "), **fields})

    with closing(HTTPConnection(address)) as connection:
        for text in typed(1, 10):
            _ask(connection, path(text))
        seconds = [timed(_ask, connection, path(text)) for text in typed(0, 50)]
    for text in typed(0, 1):
        served, found = _get(address, path(text)), index.find(text, 20, prefix=not text.endswith(" "))
        check([hit["id"] for hit in served["hits"]] == [hit.id for hit in found.hits], "the hits differ")
        check(sum(served["facets"]["_label"].values()) == served["total"] == found.total, "the counts differ")
    trial.record("A query typed letter by letter: median", np.median(seconds))
    trial.record(
        "A query typed letter by letter: p99", np.percentile(seconds, 99), peer="limit", theirs=0.02, target=1
    )


def _filtering(trial: Trial, address: str, index: Index) -> None:
    queries, width = corpora.phrases(trial.texts, 3, 2000), ours.BUCKETS // CLIENTS
    filters: dict[str, list[Any]] = {
        "": [None] * CLIENTS,
        "a fortieth": [{"bucket": {"$gte": n * width, "$lt": (n + 1) * width}} for n in range(CLIENTS)],
        "most": [{"bucket": {"$gte": (n + 1) * width // 4}} for n in range(CLIENTS)],
    }

    def path(query: str, where: Any) -> str:
        return "/search?" + urlencode({"q": query} | ({"where": orjson.dumps(where)} if where else {}))

    def client(number: int, where: Any, end: float) -> int:
        paths, answered = itertools.cycle([path(query, where) for query in queries[number::CLIENTS]]), 0
        with closing(HTTPConnection(address)) as connection:
            while time.perf_counter() < end:
                _ask(connection, next(paths))
                answered += 1
        return answered

    def rate(wheres: list[Any]) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            answered = sum(pool.map(client, range(CLIENTS), wheres, [start + ROUND_SECONDS] * CLIENTS))
        return answered / (time.perf_counter() - start)

    for wheres in filters.values():
        served, found = _get(address, path(queries[0], wheres[7])), index.search(queries[0], where=wheres[7])
        check([hit["id"] for hit in served["hits"]] == [hit.id for hit in found], "the hits differ")
    unfiltered, *rates = np.max([list(map(rate, filters.values())) for _ in range(ROUNDS)], axis=0)
    for share, filtered in zip(list(filters)[1:], rates, strict=True):
        trial.record(
            f"Forty clients, each with its own filter that passes {share}",
            filtered,
            "searches/s",
            peer="unfiltered",
            theirs=unfiltered,
            target=0.8,
            higher_is_better=True,
        )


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
