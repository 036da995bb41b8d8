"""`streamidx add` on shards. An id has one shard, so each applies the rules of ingest/batches.py alone."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from streamidx.ingest import databases
from streamidx.ingest.batches import Receipt, SourceBatch, deliver
from streamidx.ingest.folders import Home
from streamidx.ingest.loading import commits_of
from streamidx.ingest.numbering import NUMBERED, Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.reading import Input
from streamidx.ingest.report import Report
from streamidx.segments.batch import Batch
from streamidx.sharded.cluster import Cluster
from streamidx.sharded.index import ShardedIndex
from streamidx.sharded.routing import Piece, fresh_name, route, shard_of
from streamidx.sharded.shard import Shard


def load(
    index: ShardedIndex,
    inputs: list[Input],
    options: ReadOptions,
    report: Report,
    on_bytes: Callable[[int], object] | None = None,
    **rules: Any,
) -> None:
    """As `ingest.loading.load`. Files are read on the client."""
    cluster = index.cluster
    known = set[str]().union(*cluster.on_each(_source_names))
    # A source from format 1 keeps its name.
    inputs = [
        input._replace(name=databases.location_of(input.location, input.query, Home(os.sep)))
        if input.query is not None and input.name not in known
        else input
        for input in inputs
    ]
    for group in commits_of(inputs, options, known, partial(_earlier_in, cluster), on_bytes):
        for part, receipt in _commit(cluster, group, known, rules):
            report.count(part, receipt)


def _source_names(shard: Shard) -> set[str]:
    return shard.sources.names()


def _earlier_in(cluster: Cluster, source: str) -> Earlier:
    """A row takes its old id from whichever shard has it. New ones count on from the highest of all."""
    earlier, *others = cluster.on_each(partial(Earlier, source=source, marks=NUMBERED))
    for other in others:
        earlier.absorb(other)
    return earlier


def _commit(
    cluster: Cluster, group: list[SourceBatch], known: set[str], rules: dict[str, Any]
) -> list[tuple[SourceBatch, Receipt]]:
    pieces, parts, size = defaultdict(list), defaultdict(list), 0
    for batch in group:
        for number, piece, part in _split(batch, len(cluster.numbers), batch.source in known):
            pieces[number].append((size, piece._replace(write=partial(deliver, batch=part, **rules))))
            parts[number].append(part)
        size += len(batch.documents)
    with cluster.writing(size) as (shards, first):
        placed = {n: [(first + start, piece) for start, piece in pieces[n]] for n in pieces}
        receipts = shards.scatter(
            {n: partial(Shard.put, name=fresh_name(), pieces=placed[n]) for n in placed}
        )
    return list(zip(chain(*parts.values()), chain(*receipts), strict=True))


def _split(batch: SourceBatch, shards: int, seen_before: bool) -> Iterator[tuple[int, Piece, SourceBatch]]:
    """Each shard's part. Rows that could not be read have no id, and are recorded on the first shard."""
    pieces = route(batch.documents, shards, fresh_name())
    present = defaultdict(set)
    for id in batch.present or ():
        present[shard_of(id, shards)].add(id)
    for number in range(shards):
        piece = pieces.get(number, Piece(Batch(), []))
        bad, skipped, notices = ([], [], []) if number else (batch.bad, batch.skipped, batch.notices)
        # A shard without rows may still have the file's earlier ones.
        if piece.places or bad or skipped or notices or seen_before or batch.passages:
            places = [batch.places[row] for row in piece.places]
            part = SourceBatch(batch.source, piece.batch, places, bad, skipped, notices, opens=batch.opens)
            part.passages = batch.passages
            part.present = None if batch.present is None else present[number]
            yield number, piece, part
