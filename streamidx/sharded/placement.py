"""Finding the shards. Addresses change with every restart, so each worker is asked what its disk holds."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from streamidx.errors import InputError
from streamidx.segments.settings import OpenOptions, Settings
from streamidx.sharded.host import Host, ShardError, Sighting, file_name
from streamidx.sharded.routing import fresh_name
from streamidx.sharded.transport import Transport
from streamidx.store.shards import Record

_Sightings = dict[int, dict[str, Sighting]]  # by shard, then by worker


class Placement(NamedTuple):
    index_id: str
    workers: list[str]  # by shard
    next_arrival: int
    settings: Settings


def locate(
    transport: Transport,
    asked: OpenOptions,
    shards: int | None,
    cache_mb: int | None,
    known_id: str | None = None,
) -> Placement:
    """Have each shard opened by one worker. Only `shards` without a `known_id` may create an index."""
    directory = transport.directory
    with transport.turn():
        workers = transport.workers()
        if not workers:
            raise ShardError(f"{directory}: the Dask cluster has no workers")
        seen = _survey(transport, workers)
        everything = [sighting for copies in seen.values() for sighting in copies.values()]
        if everything:
            model, settings = everything[0].record, Settings.from_dict(everything[0].settings, directory)
        elif known_id:
            raise ShardError(f"no worker has any shard of {directory}")
        elif shards is None:
            raise InputError(
                f"no worker has a shard in {directory}; to create an index, give the number of shards"
            )
        else:
            model, settings = Record(fresh_name(), 0, shards), asked.for_new_file()
        if any(sighting.record.index_id != (known_id or model.index_id) for sighting in everything):
            raise ShardError(
                f"the workers' copies of {directory} hold shards of another index, or of several"
            )
        if shards not in (None, model.shards):
            raise InputError(f"{directory} has {model.shards} shards and cannot be opened with {shards}")
        asked.check(settings, directory)

        missing = [number for number in range(model.shards) if number not in seen]
        # No write comes before all shards are marked complete, so until one is, a missing shard held nothing.
        if missing and any(sighting.record.complete for sighting in everything):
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


def _survey(transport: Transport, workers: list[str]) -> _Sightings:
    seen: _Sightings = defaultdict(dict)
    for worker, sightings in transport.send([(workers, Host.survey)]).items():
        for sighting in sightings:
            seen[sighting.record.number][worker] = sighting
    return dict(seen)


def _assign(directory: str, seen: _Sightings, workers: list[str], shards: int) -> list[str]:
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
