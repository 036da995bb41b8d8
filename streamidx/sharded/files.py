"""`streamidx add` on shards. An id has one shard, so each applies the rules of ingest/parcels.py alone."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from streamidx.engine.batch import BULK_BYTES, BULK_DOCUMENTS, Batch
from streamidx.ingest.loading import Report
from streamidx.ingest.numbering import NUMBERED, Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.parcels import Parcel, Receipt, deliver, grouped
from streamidx.ingest.readers.fields import Rows
from streamidx.ingest.reading import STDIN_NAME, Input, read_rows
from streamidx.sharded.cluster import Cluster
from streamidx.sharded.index import ShardedIndex
from streamidx.sharded.routing import Piece, fresh_name, route, shard_of
from streamidx.sharded.shard import Shard
from streamidx.store import sources
from streamidx.store.sources import Reject


def load(
    index: ShardedIndex,
    inputs: list[Input],
    options: ReadOptions,
    report: Report,
    *,
    on_reject: Callable[[Reject], object],
    on_bytes: Callable[[int], object] | None = None,
    **rules: bool,
) -> None:
    """As `ingest.loading.load`, whose `replace` and `prune` are the rules. Files are read on the client."""
    cluster = index.cluster
    known = set[str]().union(*_consult(cluster, sources.names))
    parcels = chain.from_iterable(
        _parcels(cluster, input.name, read_rows(input, options, on_bytes), input.name in known)
        for input in inputs
    )
    for group in grouped(parcels, BULK_DOCUMENTS, BULK_BYTES):
        for part, receipt in _commit(cluster, group, known, rules):
            # A file's stale rows are spread over the shards.
            receipt.stale += report.stale.get(part.source, 0)
            report.count(part, receipt)
            for reject in receipt.rejects:
                on_reject(reject)


def _consult(cluster: Cluster, query: Callable[[Any], Any]) -> list[Any]:
    with cluster.located() as shards:
        return shards.each(partial(Shard.consult, query=query))


def _parcels(cluster: Cluster, source: str, rows: Rows, seen_before: bool) -> Iterator[Parcel]:
    earlier: list[Earlier] = []
    present, any_bad, parcel = set[str](), False, Parcel(source, opens=True)
    while True:
        is_last, batch = not parcel.fill(rows, BULK_DOCUMENTS, BULK_BYTES), parcel.batch
        if source != STDIN_NAME and None in batch.ids:
            earlier = earlier or _consult(cluster, partial(Earlier, source=source, marks=NUMBERED))
            _name_rows(earlier, batch)
        present.update(batch.ids if seen_before else ())
        any_bad = any_bad or bool(parcel.bad)
        if is_last:
            is_known = seen_before and not parcel.failed and (present or not any_bad)
            yield dataclasses.replace(parcel, closes=True, present=present if is_known else None)
            return
        yield parcel
        parcel = Parcel(source)


def _name_rows(by_shard: list[Earlier], batch: Batch) -> None:
    """A row takes its old id from whichever shard has it. New ones count on from the highest of all."""
    for earlier in by_shard:
        for row, id in earlier.claim(batch).items():
            batch.ids[row] = id
    max(by_shard, key=lambda earlier: earlier._last).name_rows(batch)


def _commit(
    cluster: Cluster, group: list[Parcel], known: set[str], rules: dict[str, Any]
) -> list[tuple[Parcel, Receipt]]:
    parts = defaultdict(list)
    size = 0
    for parcel in group:
        for number, piece, part in _split(parcel, len(cluster.numbers), parcel.source in known):
            parts[number].append((size, piece, part))
        size += len(parcel.batch)
    with cluster.writing(size) as (shards, first):
        jobs = {
            number: partial(
                Shard.put,
                name=fresh_name(),
                pieces=[(first + start, piece) for start, piece, _ in own],
                writes=[partial(deliver, parcel=part, **rules) for _, _, part in own],
            )
            for number, own in parts.items()
        }
        receipts = chain.from_iterable(shards.scatter(jobs))
    return list(zip((part for own in parts.values() for _, _, part in own), receipts, strict=True))


def _split(parcel: Parcel, shards: int, seen_before: bool) -> Iterator[tuple[int, Piece, Parcel]]:
    """Each shard's part. Rows that could not be read have no id, and are recorded on the first shard."""
    pieces = route(parcel.batch, shards, fresh_name())
    present = defaultdict(set)
    for id in parcel.present or ():
        present[shard_of(id, shards)].add(id)
    for number in range(shards):
        piece = pieces.get(number, Piece(Batch(), []))
        bad, skipped = ([], []) if number else (parcel.bad, parcel.skipped)
        # A shard without rows may still have the file's earlier ones.
        if piece.places or bad or skipped or seen_before:
            places = [parcel.places[row] for row in piece.places]
            part = Parcel(parcel.source, piece.batch, places, bad, skipped, opens=parcel.opens)
            part.present = None if parcel.present is None else present[number]
            yield number, piece, part
