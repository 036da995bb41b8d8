"""The one place where a command names and opens its index."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import click

from streamidx.errors import InputError

if TYPE_CHECKING:
    from streamidx.index import Index


def index_argument(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command its first argument, `db`."""
    return click.argument("db", type=click.Path(readable=False))(command)


def open_index(
    db: str, mode: Literal["read", "write", "create"] = "read", *, once: bool = True, **settings: Any
) -> "Index":
    """Only "create" makes a new file. `once` is false for a command that will search many times.

    `settings` go to Index.
    """
    from streamidx.index import Index

    if mode != "create" and not os.path.exists(db):
        raise InputError(f"no index at {db}; 'streamidx add' creates one")
    # Opened for writing, an empty file would become an index.
    readonly = mode == "read" or (mode == "write" and not os.path.getsize(db))
    index = Index(db, readonly=readonly, **settings)
    index.reader.searches_once = once
    return index
