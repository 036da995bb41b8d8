"""Adding a Dask bag or dataframe. Its text moves from worker to worker, never through the client."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from operator import getitem
from typing import Any

from dask.highlevelgraph import HighLevelGraph
from distributed import Future, get_worker

from streamidx.errors import InputError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import tables
from streamidx.ingest.readers.fields import Fields
from streamidx.segments.batch import Batch, batches
from streamidx.sharded.cluster import Cluster, Shards
from streamidx.sharded.host import Host, perform
from streamidx.sharded.routing import Piece, fresh_name, route
from streamidx.sharded.shard import Job, Shard
from streamidx.sharded.transport import unwrap

# Ahead of reading more partitions, so that few wait in memory.
_URGENT = 100

_Pieces = dict[int, Piece]


def add_partitions(cluster: Cluster, collection: Any) -> Generator[int, None, None]:
    """Commit the partitions in order, as many at a time as there are workers. Yields each commit's size."""
    if not hasattr(collection, "npartitions") or hasattr(collection, "chunks"):
        raise InputError(f"add_many takes a Dask bag or dataframe, not {type(collection).__name__}")
    graph, keys = _splitting(collection, len(cluster.numbers))
    # One computation, so that work which the partitions share, such as a shuffle, is done once.
    with cluster.located() as shards, cluster.transport.errors():
        sizes, pieces, chain = cluster.transport.client.get(graph, keys, sync=False)
    width = len(shards.by_worker(cluster.numbers))
    try:
        for start in range(0, len(sizes), width):
            wave = slice(start, start + width)
            with cluster.located() as shards:
                counts = _sizes(shards, sizes[wave])
            with cluster.writing(sum(counts)) as (shards, first):
                _write(shards, pieces[wave], list(accumulate(counts[:-1], initial=first)))
            _release(pieces[wave])
            yield sum(counts)
    finally:
        _release([*sizes, *pieces, *chain])


def _splitting(collection: Any, shards: int) -> tuple[HighLevelGraph, list[list[Any]]]:
    """A graph, and its keys for each partition's size, for its pieces, and for the end of a chain.

    Left alone, Dask reads partitions in any order, and all would wait in memory for the first. The chain
    computes nothing, but has it read them in order.
    """
    name, partitions = fresh_name(), collection.to_delayed()
    tasks: dict[Any, Any] = {}
    sizes, pieces, link = [], [], None
    for number, partition in enumerate(partitions):
        split, size, piece, next_link = (
            (f"{step}-{name}", number) for step in ("split", "size", "piece", "order")
        )
        tasks[split] = partial(_split, number=number, shards=shards, prefix=f"{name}-{number}"), partition.key
        tasks[size], tasks[piece] = (getitem, split, 0), (getitem, split, 1)
        tasks[next_link], link = (_after, link, size), next_link
        sizes.append(size)
        pieces.append(piece)
    return HighLevelGraph.from_collections(name, tasks, dependencies=partitions), [sizes, pieces, [link]]


def _release(futures: Iterable[Future]) -> None:
    # A traceback would keep them, and with them the text, in the workers' memory.
    for future in futures:
        future.release()


def _sizes(shards: Shards, futures: list[Future]) -> list[int]:
    """Wait for some partitions to be read. What their own tasks raise is passed on as it is."""

    async def outcome(future: Future) -> tuple[BaseException | None, Any]:
        error = await future.exception()
        return error, None if error else await future

    needed = set(shards.placement.workers)
    outcomes = shards.transport.watch(lambda: [(needed, outcome(future)) for future in futures])
    for error, _ in outcomes:
        if error:
            raise error
    return [unwrap(size) for _, size in outcomes]


def _write(shards: Shards, partitions: list[Future], firsts: list[int]) -> None:
    submit = partial(shards.transport.client.submit, pure=False, priority=_URGENT)
    write = partial(_put, shards.transport.directory, shards.placement.index_id, fresh_name(), firsts)
    tasks, selections = {}, []
    try:
        with shards.transport.errors():
            for worker, numbers in shards.by_worker(shards.numbers).items():
                own = [submit(_select, partition, numbers) for partition in partitions]
                selections += own
                tasks[worker] = submit(write, own, workers=[worker])
        replies = shards.transport.watch(lambda: [([worker], task) for worker, task in tasks.items()])
    finally:
        _release([*tasks.values(), *selections])
    shards.results(shards.numbers, dict(zip(tasks, map(unwrap, replies), strict=True)))


# On the workers. Dask may run any of these twice.


def _split(partition: Any, number: int, shards: int, prefix: str) -> tuple[int | InputError, _Pieces]:
    whole = Batch()
    try:
        for batch in batches(_records(partition), None):
            whole.extend(batch)
    except InputError as error:
        return type(error)(f"partition {number}, {error}"), {}
    return len(whole), route(whole, shards, prefix)


def _after(*earlier: object) -> None:
    pass


def _records(partition: Any) -> Iterable[Any]:
    return _frame_records(partition) if hasattr(partition, "columns") else partition


def _frame_records(frame: Any) -> Iterator[dict[str, Any]]:
    """Columns mean what they do in a file: text, id and label in any letter case, and the rest metadata."""
    if str(frame.index.name).lower() == "id" and "id" not in map(str.lower, map(str, frame.columns)):
        frame = frame.reset_index()
    options = ReadOptions()
    table = tables.Table(list(frame.columns), options, tables.json_value)
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    records = ((place, table.record([*map(_plain, row)])) for place, row in enumerate(cells, 1))
    for place, row in Fields(options).rows(pair for pair in records if pair[1] is not None):
        if isinstance(row, InputError):
            raise type(row)(f"row {place}: {row}")
        yield dict(zip(("text", "id", "metadata", "label"), row, strict=True))


def _plain(cell: Any) -> Any:
    # Parquet's lists come as numpy arrays.
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _select(pieces: _Pieces, numbers: list[int]) -> dict[int, Piece | None]:
    return {number: pieces.get(number) for number in numbers}


def _put(
    directory: str, index_id: str, name: str, firsts: list[int], partitions: Sequence[dict[int, Piece | None]]
) -> Any:
    jobs: dict[int, Job] = {}
    for number in partitions[0]:
        pieces = [
            (first, piece) for first, part in zip(firsts, partitions, strict=True) if (piece := part[number])
        ]
        jobs[number] = partial(Shard.put, name=name, pieces=pieces)
    return perform(get_worker(), directory, partial(Host.run, index_id=index_id, jobs=jobs, together=True))
