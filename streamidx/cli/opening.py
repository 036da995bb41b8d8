"""The one place where a command names and opens its index."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import click

from streamidx.cli.options import POSITIVE
from streamidx.errors import InputError

if TYPE_CHECKING:
    from streamidx.index import Index
    from streamidx.protocol import AnyIndex

Mode = Literal["read", "write", "create"]


def index_argument(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command its first argument, `db`."""
    return click.argument("db", type=click.Path(readable=False))(command)


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    context.meta[f"streamidx.{option.name}"] = value


def _remembered(name: str) -> Any:
    return click.get_current_context().meta.get(f"streamidx.{name}")


# Opening reads these three itself. The first belongs on commands that ShardedIndex can serve.
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    expose_value=False,
    callback=_remember,
    help="Of a Dask cluster: DB is then the folder of a sharded index on its workers.",
)
shards_option = click.option(
    "--shards",
    type=int,
    metavar="N",
    expose_value=False,
    callback=_remember,
    help="With --scheduler: create the index with this many shards.",
)
cache_option = click.option(
    "--cache-mb",
    type=POSITIVE,
    expose_value=False,
    callback=_remember,
    help="The most megabytes of the index to keep in memory (512).",
)


def is_sharded() -> bool:
    return _remembered("scheduler") is not None


def open_any_index(db: str, mode: Mode = "read", **settings: Any) -> "AnyIndex":
    """For commands with --scheduler."""
    if is_sharded():
        from streamidx.sharded import ShardedIndex

        client, cache_mb = _remembered("scheduler"), _remembered("cache_mb")
        return ShardedIndex(db, _remembered("shards"), client=client, cache_mb=cache_mb, **settings)
    if _remembered("shards") is not None:
        raise InputError("--shards needs --scheduler")
    return open_index(db, mode, **settings)


def open_index(db: str, mode: Mode = "read", **settings: Any) -> "Index":
    """Only "create" makes a new file. `settings` go to Index."""
    assert not is_sharded(), "a command with --scheduler calls open_any_index"
    if cache_mb := _remembered("cache_mb"):
        settings["cache_mb"] = cache_mb
    from streamidx.index import Index

    if mode != "create" and not os.path.exists(db):
        raise InputError(f"no index at {db}; 'streamidx add' creates one")
    # Opened for writing, an empty file would become an index.
    readonly = mode == "read" or (mode == "write" and not os.path.getsize(db))
    return Index(db, readonly=readonly, **settings)
