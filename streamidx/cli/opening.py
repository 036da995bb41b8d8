"""The one place where a command names and opens its index."""

import os
from typing import TYPE_CHECKING, Any, Literal

import click

from streamidx.cli.options import (
    POSITIVE,
    Decorator,
)
from streamidx.errors import InputError

if TYPE_CHECKING:
    from streamidx.index import Index
    from streamidx.protocol import AnyIndex

Mode = Literal["read", "write", "create"]


index_argument = click.argument("db", type=click.Path(readable=False))


def _remembering(flag: str, **settings: Any) -> Decorator:
    """An option that opening reads, and that its command never sees."""

    def remember(context: click.Context, option: click.Parameter, value: Any) -> None:
        context.meta[f"streamidx.{option.name}"] = value

    return click.option(flag, expose_value=False, callback=remember, **settings)


def _remembered(name: str) -> Any:
    return click.get_current_context().meta.get(f"streamidx.{name}")


scheduler_option = _remembering(
    "--scheduler",
    metavar="ADDRESS",
    help="Of a Dask cluster: DB is then the folder of a sharded index on its workers.",
)
shards_option = _remembering(
    "--shards", type=int, metavar="N", help="With --scheduler: create the index with this many shards."
)
cache_option = _remembering(
    "--cache-mb", type=POSITIVE, help="The most megabytes of the index to keep in memory."
)


def is_sharded() -> bool:
    return _remembered("scheduler") is not None


def open_any_index(db: str, mode: Mode = "read", **settings: Any) -> "AnyIndex":
    """For commands with --scheduler."""
    if is_sharded():
        from streamidx.sharded import ShardedIndex

        settings["cache_mb"] = _remembered("cache_mb")
        return ShardedIndex(db, _remembered("shards"), client=_remembered("scheduler"), **settings)
    if _remembered("shards") is not None:
        raise InputError("--shards needs --scheduler")
    return open_index(db, mode, **settings)


def open_index(db: str, mode: Mode = "read", **settings: Any) -> "Index":
    """Only "create" makes a new file. `settings` go to Index."""
    assert not is_sharded(), "a command with --scheduler calls open_any_index"
    if cache_mb := _remembered("cache_mb"):
        settings["cache_mb"] = cache_mb
    from streamidx.analysis.analyzer import Analyzer
    from streamidx.index import Index
    from streamidx.segments.settings import DEFAULT_FIELDS

    if mode != "create" and not os.path.exists(db):
        raise InputError(f"no index at {db}; 'streamidx add' creates one")
    # Opened for writing, an empty file would become an index.
    readonly = mode == "read" or (mode == "write" and not os.path.getsize(db))
    try:
        return Index(db, readonly=readonly, **settings)
    except InputError:
        if mode != "create" or not os.path.isfile(db):
            raise
        with Index(db, readonly=True) as earlier:
            is_plain = (earlier.analyzer, earlier.fields) == (
                Analyzer(),
                DEFAULT_FIELDS,
            ) and earlier.store_text
            if earlier.stats().arrivals or not is_plain or settings.get("store_text") is False:
                raise
    # A first try that chose nothing and added nothing does not fix the settings for the second.
    with Index(db) as earlier:
        earlier.reindex(settings["analyzer"], settings["fields"])
    return Index(db, **settings)
