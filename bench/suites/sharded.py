"""Shards on Dask.

Worker processes with one thread each, on loopback, so no network delay is included. `search_many` on two
workers is compared with one worker that holds the same two shards, and with one that holds a single shard.
Traffic is the bytes of all requests and replies between the client and the workers.
"""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import dask.bag
import xxhash
from distributed import Client, LocalCluster

from bench import CACHE, ROOT
from bench.harness import corpora, oracle
from bench.harness.timing import race, timed
from bench.harness.trial import Trial, check
from streamidx import Document
from streamidx.sharded import ShardedIndex

CORPORA = ("million",)

_BATCH = 1000
_SMALL = 10_000
_BAG = 100_000


@contextmanager
def cluster(workers: int) -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            processes=True,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            memory_limit=0,
            silence_logs=logging.ERROR,
            env={"STREAMIDX_KERNELS": "compiled"},
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


def numbered(texts: Any) -> Iterator[Document]:
    return (Document(str(n), text) for n, text in enumerate(texts))


def built(client: Client, corpus: str, shards: int) -> Path:
    """The corpus in shards, cached until the code that writes files changes. Do not write to it."""

    def build(path: Path) -> None:
        for stale in CACHE.glob(f"{name}-*"):
            shutil.rmtree(stale)
        with ShardedIndex(path, shards, client=client) as index:
            index.add_many(numbered(corpora.stream(corpora.file(corpus))))
            index.unload()

    name = f"sharded-{corpus}-{shards}"
    sources = sorted([*ROOT.glob("streamidx/store/*.py"), *ROOT.glob("migrations/*.py")])
    return corpora.cached(f"{name}-{xxhash.xxh32_hexdigest(b''.join(map(Path.read_bytes, sources)))}", build)


def traffic(client: Client, call: Callable[[], object]) -> tuple[int, int]:
    """The rounds of a read, and their bytes."""
    run, sizes = client.run, []

    async def counted(function: Any, request: bytes, workers: list[str]) -> dict[str, bytes]:
        replies = await run(function, request, workers=workers)
        sizes.append(len(request) * len(workers) + sum(map(len, replies.values())))
        return replies

    with patch.object(client, "run", counted):
        call()
    return len(sizes), sum(sizes)


def resident(client: Client) -> int:
    return sum(client.run(lambda dask_worker: dask_worker.monitor.get_process_memory()).values())


def run(trial: Trial) -> None:
    sample = list(islice(corpora.stream(corpora.file(trial.corpus)), _BAG))
    with cluster(2) as two:
        folder = shutil.copytree(built(two, trial.corpus, 2), trial.scratch / "large")
        unsplit = built(two, trial.corpus, 1)
        # Building leaves memory behind, and the small index has the workers load their kernels.
        two.restart()
        small = ShardedIndex(trial.scratch / "small", 2, client=two)
        small.add_many(numbered(sample[:_SMALL]))
        small.search(sample[0])
        idle = resident(two)

        index = ShardedIndex(folder, client=two)
        first: list[tuple[int, int]] = []
        seconds = timed(lambda: first.append(traffic(two, partial(index.search, sample[0]))))
        figures = index.stats()
        trial.record("First search after a restart", seconds)
        trial.record("Traffic of that search, per term", first[0][1] / figures.terms, "bytes")
        trial.record("Terms", figures.terms, "")
        trial.record("Disk per document", figures.bytes / figures.documents, "bytes")
        trial.record("Memory per document, both workers", (resident(two) - idle) / figures.documents, "bytes")

        with cluster(1) as one:
            same = ShardedIndex(built(two, trial.corpus, 2), client=one)
            _batches(trial, sample, index, same, ShardedIndex(unsplit, client=one))
        _single_calls(trial, sample, two, index, small)

        loaded = ShardedIndex(trial.scratch / "bag", 2, client=two)
        corpora.write(trial.scratch / "sample.txt", sample)
        bag = dask.bag.read_text(trial.scratch / "sample.txt", blocksize="4MB")
        trial.record("Adding a bag, per document", timed(loaded.add_many, bag) / _BAG)
        check(len(loaded) == _BAG, "the bag's documents are not all there")


def _batches(
    trial: Trial, texts: list[str], ours: ShardedIndex, same: ShardedIndex, unsplit: ShardedIndex
) -> None:
    rivals = {"ours": ours, "one worker, two shards": same, "one worker, one shard": unsplit}
    for words in corpora.QUERY_LENGTHS[:2]:
        queries = corpora.queries(texts, words, 6 * _BATCH)
        searches = {name: partial(index.search_many, include=()) for name, index in rivals.items()}
        seconds = race(searches, [queries[start::6] for start in range(6)])
        for peer in list(rivals)[1:]:
            per_query = {name: seconds[name] / _BATCH for name in ("ours", peer)}
            trial.compare(f"search_many, {words} words, against {peer.split(', ')[1]}", per_query, target=1.5)
        for query, hits in zip(queries[:5], ours.search_many(queries[:5]), strict=True):
            oracle.fitted(trial.corpus).check(query, hits)


def _single_calls(
    trial: Trial, texts: list[str], client: Client, index: ShardedIndex, small: ShardedIndex
) -> None:
    queries = corpora.queries(texts, 3, 120, seed=1)
    rounds, _ = traffic(client, partial(index.search, queries[0]))
    trial.record("Rounds of a search on a quiet index", rounds, "", peer="limit", theirs=1, target=1)
    trial.record("Search on a quiet index", race({"ours": index.search}, queries)["ours"])
    trial.record("Add one document", race({"ours": index.add}, texts[:120])["ours"])
    seconds = race({"ours": index.search}, queries, between=partial(index.add, texts[1]))
    trial.record("Search after each add", seconds["ours"])

    def after_adding(index: ShardedIndex, documents: int) -> int:
        index.search("")
        index.add_many(texts[-documents:])
        return traffic(client, partial(index.search, ""))[1]

    for documents in (1, 1000):
        sizes = {"ours": after_adding(index, documents)}
        sizes[f"an index of {_SMALL:,}"] = after_adding(small, documents)
        trial.compare(f"Traffic of a search after adding {documents:,}", sizes, target=1 / 1.1, unit="B")
