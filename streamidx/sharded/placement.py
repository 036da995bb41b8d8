"""Finding the shards. Addresses change with every restart, so each worker is asked what its disk holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from streamidx.errors import InputError
from streamidx.segments.settings import OpenOptions, Settings
from streamidx.sharded.host import Host, ShardCopy, ShardError, file_name
from streamidx.sharded.routing import fresh_name
from streamidx.sharded.transport import Transport
from streamidx.store.shards import Record

_Copies = dict[int, dict[str, ShardCopy]]  # by shard, then by worker


class Placement(NamedTuple):
    index_id: str
    workers: list[str]  # by shard
    next_arrival: int
    settings: Settings


def locate(
    transport: Transport,
    options: OpenOptions,
    shards: int | None,
    cache_mb: int | None,
    known_id: str | None = None,
) -> Placement:
    """Have each shard opened by one worker. Only `shards` without a `known_id` may create an index."""
    directory = transport.directory
    with transport.locked():
        workers = transport.workers()
        if not workers:
            raise ShardError(f"{directory}: the Dask cluster has no workers")
        seen = _list_copies(transport, workers)
        everything = [copy for copies in seen.values() for copy in copies.values()]
        if everything:
            model, settings = everything[0].record, Settings.from_dict(everything[0].settings, directory)
        elif known_id:
            raise ShardError(f"no worker has any shard of {directory}")
        elif shards is None:
            raise InputError(
                f"no worker has a shard in {directory}; to create an index, give the number of shards"
            )
        else:
            model, settings = Record(fresh_name(), 0, shards), options.for_new_file()
        if any(copy.record.index_id != (known_id or model.index_id) for copy in everything):
            raise ShardError(
                f"the workers' copies of {directory} hold shards of another index, or of several"
            )
        if shards not in (None, model.shards):
            raise InputError(f"{directory} has {model.shards} shards and cannot be opened with {shards}")
        options.check(settings, directory)

        missing = [number for number in range(model.shards) if number not in seen]
        # No write comes before all shards are marked complete, so until one is, a missing shard held nothing.
        if missing and any(copy.record.complete for copy in everything):
            raise ShardError(
                f"no worker has {', '.join(map(file_name, missing))} in {directory}: "
                "start the worker whose disk has it, or restore it from a backup"
            )
        holders = _assign(directory, seen, workers, model.shards)
        records = [
            seen[number][holder].record if number in seen else Record(model.index_id, number, model.shards)
            for number, holder in enumerate(holders)
        ]

        def tell(method: Any, numbers: Iterable[int], **arguments: Any) -> None:
            held: dict[str, list[Record]] = {worker: [] for worker in workers}
            for number in numbers:
                held[holders[number]].append(records[number])
            transport.send(
                [([worker], partial(method, records=held[worker], **arguments)) for worker in workers]
            )

        if missing:
            tell(Host.create, missing, saved=settings.to_dict())
        tell(Host.open, range(model.shards), cache_mb=cache_mb)
    return Placement(model.index_id, holders, max(record.next_arrival for record in records), settings)


def _list_copies(transport: Transport, workers: list[str]) -> _Copies:
    seen: _Copies = defaultdict(dict)
    for worker, copies in transport.send([(workers, Host.list_copies)]).items():
        for copy in copies:
            seen[copy.record.number][worker] = copy
    return dict(seen)


def _assign(directory: str, seen: _Copies, workers: list[str], shards: int) -> list[str]:
    """A shard stays where it is open. Workers that share a disk share out the rest."""
    choices = [workers] * shards
    for number, copies in seen.items():
        if len({(copy.generation, copy.record) for copy in copies.values()}) > 1:
            places = ", ".join(f"{worker} (generation {copy.generation})" for worker, copy in copies.items())
            raise ShardError(
                f"{directory}: copies of {file_name(number)} differ on {places}; remove the old one"
            )
        choices[number] = [worker for worker, copy in copies.items() if copy.is_open] or list(copies)
    load, holders = Counter[str](), [""] * shards
    for number in sorted(range(shards), key=lambda number: len(choices[number])):
        holders[number] = min(choices[number], key=load.__getitem__)
        load[holders[number]] += 1
    return holders
