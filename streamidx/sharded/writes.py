"""Adding and expiring. A client writes under the lock, so no search sees half of a batch."""

from collections.abc import Callable, Iterable
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from itertools import chain
from typing import Any

import dask

from streamidx.checks import whole_number
from streamidx.errors import InputError, StreamidxError
from streamidx.progress import Bar
from streamidx.segments.batch import Batch, batches
from streamidx.sharded.cluster import Cluster, Shards
from streamidx.sharded.partitions import add_partitions
from streamidx.sharded.routing import fresh_name, route
from streamidx.sharded.shard import Shard


def put(cluster: Cluster, batch: Batch) -> int:
    """Commit a batch, filling in its missing ids."""
    name = fresh_name()
    pieces = route(batch, len(cluster.numbers), name)
    with cluster.writing(len(batch)) as (shards, first):
        shards.scatter({n: partial(Shard.put, name=name, pieces=[(first, pieces[n])]) for n in pieces})
    return len(batch)


def add_many(cluster: Cluster, documents: Iterable[Any], batch_size: int | None, progress: bool) -> int:
    if batch_size is not None:
        batch_size = whole_number("batch_size", batch_size, 1)
    if not dask.is_dask_collection(documents):
        commits = (put(cluster, batch) for batch in batches(documents, batch_size))
    elif batch_size is None:
        commits = add_partitions(cluster, documents)
    else:
        raise InputError(
            "a bag or dataframe is committed by partition: repartition it, and give no batch_size"
        )

    count = 0
    with closing(commits), Bar(unit=" documents", disable=not progress) as bar:
        try:
            for size in commits:
                count += size
                bar.update(size)
        except BaseException as error:
            outcome = f"the first {count} documents were committed"
            if not isinstance(error, InputError):
                outcome += ", and some of the next batch may be"
            if not isinstance(error, StreamidxError):
                error.add_note(f"streamidx: {outcome}")
                raise
            raise type(error)(f"{error}; {outcome}") from error.__cause__
    return count


def expire(
    cluster: Cluster,
    older_than: timedelta | date | None,
    keep_last: int | None,
    by: str | None,
    dry_run: bool,
) -> int:
    keep = None if keep_last is None else min(whole_number("keep_last", keep_last), 2**62)
    with cluster.writing() as (shards, _):
        removed = 0
        # With neither limit, or with `by` alone, the shards say what is wrong.
        if older_than is not None or keep is None or by is not None:
            removed = delete_on_each(shards, dry_run, partial(Shard.expire, older_than=older_than, by=by))
        if keep is None:
            return removed
        if dry_run:
            return max(removed, sum(shards.each(len)) - keep)
        newest = shards.each(partial(Shard.newest_arrivals, count=keep + 1))
        if too_old := sorted(chain.from_iterable(newest), reverse=True)[keep : keep + 1]:
            removed += sum(shards.each(partial(Shard.delete_up_to, arrival=too_old[0])))
    return removed


def delete_on_each(shards: Shards, dry_run: bool, delete: Callable[..., int]) -> int:
    """Whether a filter is an error depends on a shard's values, so all try it before any deletes."""
    matches = sum(shards.each(partial(delete, dry_run=True)))
    return matches if dry_run or not matches else sum(shards.each(delete))
