"""Each feature through each interface.

Calls at their defaults, so hits carry their text. Queries have ten words.
"First call" is that of a new handle, with an empty cache. The command line is one whole process. Both are
timed once. "Python" is a warm handle, and HTTP one kept-alive connection to a warm `streamidx daemon`.
"""

import http.client
import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from bench import peers
from bench.harness import corpora, oracle, ours
from bench.harness.processes import STREAMIDX, command
from bench.harness.timing import race, timed
from bench.harness.trial import Trial, check
from streamidx import Hit, Index

CORPORA = ("small", "linux", "million")

CALLS = 120
FILTER = {"bucket": {"$lt": ours.BUCKETS // 2}}
HUNDREDTH = {"bucket": {"$lt": ours.BUCKETS // 100}}


class Ways(NamedTuple):
    """One call of a feature: in Python, as the verb and arguments of a command, and as an HTTP request."""

    python: Callable[[Index], Any]
    arguments: tuple[object, ...]
    request: tuple[Any, ...] | None


def _features(query: str, id: str, file: Path) -> dict[str, Ways]:
    def get(route: str, **parameters: str) -> tuple[str, str]:
        return "GET", f"/{route}?{urlencode(parameters)}"

    word = max(query.split(), key=len)
    return {
        "search": Ways(lambda index: index.search(query), ("search", query), get("search", q=query)),
        "search, BM25": Ways(
            lambda index: index.search(query, scoring="bm25"),
            ("search", query, "--scoring", "bm25"),
            get("search", q=query, scoring="bm25"),
        ),
        "search, filtered": Ways(
            lambda index: index.search(query, where=FILTER),
            ("search", query, "--where", f"bucket<{ours.BUCKETS // 2}"),
            ("POST", "/search", {"q": query, "where": FILTER}),
        ),
        "find": Ways(lambda index: index.find(query), ("find", query), get("find", q=query)),
        "find, with a facet and a sort": Ways(
            lambda index: index.find(query, facets="_label", sort="bucket"),
            ("find", query, "--facet", "_label", "--sort", "bucket"),
            get("find", q=query, facets="_label", sort="bucket"),
        ),
        "match": Ways(
            lambda index: index.match([query]),
            ("match", file, "--text", "text"),
            ("POST", "/match", {"texts": [query]}),
        ),
        "trending, in 100 of 10,000 buckets": Ways(
            lambda index: index.trending(where=HUNDREDTH),
            ("trending", "--where", f"bucket<{ours.BUCKETS // 100}"),
            ("POST", "/trending", {"where": HUNDREDTH}),
        ),
        "similar": Ways(lambda index: index.similar(id), ("similar", id), get("similar", id=id)),
        "duplicates of one": Ways(
            lambda index: index.duplicates(ids=[id]), ("duplicates", "--id", id), get("duplicates", ids=id)
        ),
        "keywords": Ways(lambda index: index.keywords(id), ("keywords", id), get("keywords", id=id)),
        "explain": Ways(
            lambda index: index.explain(query, id), ("explain", query, id), get("explain", q=query, id=id)
        ),
        "classify": Ways(
            lambda index: index.classify(query), ("classify", query), ("POST", "/classify", {"text": query})
        ),
        "class terms": Ways(
            lambda index: index.class_terms("a"), ("class-terms", "a"), get("class-terms", label="a")
        ),
        "get": Ways(lambda index: index.get(id), ("get", id), ("GET", f"/documents/{id}")),
        "stats": Ways(lambda index: index.stats(), ("stats",), get("stats")),
        "add": Ways(lambda index: index.add(query), ("add", file), ("POST", "/documents", {"text": query})),
        "add, skipping duplicates": Ways(
            lambda index: index.add(word, skip_duplicates=0.9), ("add", file, "--skip-duplicates", 0.9), None
        ),
        "update of a label": Ways(
            lambda index: index.update(id, label="e"),
            ("update", id, "--label", "e"),
            ("PATCH", f"/documents/{id}", {"label": "e"}),
        ),
        "update of a title": Ways(
            lambda index: index.update(id, metadata={"title": word}),
            ("update", id, "--set", f"title={word}"),
            ("PATCH", f"/documents/{id}", {"metadata": {"title": word}}),
        ),
        "delete": Ways(lambda index: index.delete(id), ("delete", id), ("DELETE", f"/documents/{id}")),
    }


def run(trial: Trial) -> None:
    truth, path, file = oracle.fitted(trial.corpus), ours.own_copy(trial), trial.scratch / "one.jsonl"
    tantivy = peers.Tantivy(peers.tantivy_folder(trial.corpus))
    queries = corpora.queries(trial.texts, 10, 2 * CALLS + 3)
    ids = list(map(str, random.Random(0).sample(range(len(trial.texts)), len(queries))))
    file.write_text(json.dumps({"text": queries[0]}))
    once, first, cold, *calls = (_features(query, id, file) for query, id in zip(queries, ids, strict=True))
    rivals = {
        "search": ("tantivy", tantivy.texts, list(map(peers.segmented, queries))),
        "similar": ("scikit-learn", truth.similar, ids),
    }

    def seconds(work: Callable[[Any], object], inputs: list) -> float:
        return race({"": work}, inputs, rounds=3, limit=0.15)[""]

    with Index(path) as index, _daemon(path) as connection:
        request = partial(_request, connection)
        truth.check(queries[0], once["search"].python(index))
        printed = json.loads(command(STREAMIDX, "search", path, queries[0], "--json").stdout)
        for hits in (printed, request(*once["search"].request)["hits"]):
            truth.check(queries[0], [Hit(hit["id"], hit["score"]) for hit in hits])

        others = corpora.queries(trial.texts, 40, 1000)
        for search in (index.search, lambda text: request("POST", "/search", {"q": text})):
            connection.close()  # The server drops an idle one; the next request connects again.
            for text in others:
                search(text)

        for name, (_, (verb, *arguments), served) in once.items():
            ways, record, beside = [call[name] for call in calls], partial(trial.record, name), {}
            if name in rivals:
                beside = {"peer": rivals[name][0], "theirs": seconds(*rivals[name][1:])}
            with Index(path) as new:
                first[name].python(index)  # This loads its kernels.
                record(timed(cold[name].python, new), column="First call")
            record(seconds(lambda way: way.python(index), ways[:CALLS]), column="Python", **beside)
            record(timed(command, STREAMIDX, verb, path, *arguments), column="Command line")
            if served:
                connection.close()
                record(seconds(lambda way: request(*way.request), ways[CALLS:]), column="HTTP")


def _request(connection: http.client.HTTPConnection, method: str, url: str, body: object = None) -> Any:
    connection.request(method, url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    response = connection.getresponse()
    reply = response.read()
    check(response.status < 300, f"{method} {url} gave {response.status}: {reply!r}")
    return reply and json.loads(reply)


@contextmanager
def _daemon(path: Path) -> Iterator[http.client.HTTPConnection]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    connection = http.client.HTTPConnection("127.0.0.1", port)

    arguments = [STREAMIDX, "daemon", path, "--port", str(port)]
    variables = os.environ | {"STREAMIDX_KERNELS": "compiled"}
    with subprocess.Popen(arguments, env=variables, stderr=subprocess.DEVNULL) as daemon, closing(connection):
        try:
            while True:
                try:
                    connection.connect()
                    break
                except ConnectionRefusedError:
                    check(daemon.poll() is None, f"the daemon exited with {daemon.returncode}")
                    time.sleep(0.05)
            connection.close()
            yield connection
        finally:
            daemon.terminate()
