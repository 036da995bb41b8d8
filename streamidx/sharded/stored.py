"""The documents themselves, and figures about the index, gathered from all shards."""

import heapq
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from streamidx import stored
from streamidx.records import Document
from streamidx.scoring.weighting import Weighting
from streamidx.segments.reader import Reader
from streamidx.sharded.cluster import Cluster
from streamidx.sharded.shard import Shard
from streamidx.store.shards import page
from streamidx.stored import Stats

_PAGE = 500
_PER_SHARD = ("documents", "tokens", "generation", "arrivals", "segments", "bytes")


def size(cluster: Cluster) -> int:
    with cluster.located() as shards, shards.transport.locked():
        return sum(shards.each(len))


def all_documents(cluster: Cluster) -> Iterator[Document]:
    by_arrival = heapq.merge(*(_pages(cluster, number) for number in cluster.numbers))
    return (document for _, _, document in by_arrival)


def stats(cluster: Cluster, weighting: Weighting) -> Stats:
    parts = cluster.read(lambda view: view.ask_all(_stats))
    sums = {name: sum(part[name] for part in parts) for name in _PER_SHARD}
    return Stats(parts[0] | sums, weighting=weighting.to_dict(), shards=len(parts))


def _stats(_: Shard, reader: Reader) -> Stats:
    """After the file's own ids, `df` has every term of every shard."""
    terms = np.count_nonzero(reader.all_df()[reader.snapshot.manifest.ids :] > 0)
    return Stats(stored.stats(reader), terms=int(terms))


def _pages(cluster: Cluster, number: int) -> Iterator[Any]:
    """One shard's (arrival, seq, document), in order."""
    seq = 0
    while True:
        query = partial(page, after_seq=seq, size=_PAGE)
        rows = cluster.on_one(number, partial(Shard.run_sql, query=query))
        if not rows:
            return
        yield from rows
        seq = rows[-1][1]
