"""The one place where a command opens its index."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from streamidx.cli.terminal import notice
from streamidx.errors import InputError

if TYPE_CHECKING:
    from streamidx.index import Index
    from streamidx.protocol import AnyIndex

Mode = Literal["read", "write", "create"]


class Location(NamedTuple):
    """DB, and the options that say how to reach it. The methods' `settings` go to the index."""

    path: str
    scheduler: str | None = None
    shards: int | None = None
    cache_mb: int | None = None

    def open_any(self, mode: Mode = "read", **settings: Any) -> "AnyIndex":
        """For commands with --scheduler."""
        if self.scheduler is not None:
            from streamidx.sharded import ShardedIndex

            settings["cache_mb"] = self.cache_mb
            return ShardedIndex(self.path, self.shards, client=self.scheduler, **settings)
        if self.shards is not None:
            raise InputError("--shards needs --scheduler")
        return self.open(mode, **settings)

    def open(self, mode: Mode = "read", **settings: Any) -> "Index":
        """Only "create" makes a new file."""
        from streamidx.index import Index

        assert self.scheduler is None, "a command with --scheduler calls open_any"
        if self.cache_mb:
            settings["cache_mb"] = self.cache_mb
        if mode != "create" and not os.path.exists(self.path):
            raise InputError(f"no index at {self.path}; 'streamidx add' creates one")
        if settings.get("weighting") and os.path.isfile(self.path) and os.path.getsize(self.path):
            with suppress(InputError), Index(self.path, readonly=True) as saved:
                if saved.weighting != settings["weighting"]:
                    notice("The index keeps its saved weighting. The one given serves this run alone.")
        # Opened for writing, an empty file would become an index.
        readonly = mode == "read" or (mode == "write" and not os.path.getsize(self.path))
        try:
            return Index(self.path, readonly=readonly, **settings)
        except InputError:
            if mode != "create" or settings.get("store_text") is False or not _is_blank(self.path):
                raise
        # A first try that chose nothing and added nothing does not fix the settings for the second.
        with Index(self.path) as blank:
            blank.reindex(settings["analyzer"], settings["fields"])
        return Index(self.path, **settings)


def _is_blank(path: str) -> bool:
    """Whether this is an index with the default settings that never had a document."""
    from streamidx.analysis.analyzer import Analyzer
    from streamidx.index import Index
    from streamidx.segments.settings import DEFAULT_FIELDS

    if not os.path.isfile(path):
        return False
    with Index(path, readonly=True) as index:
        is_plain = index.analyzer == Analyzer() and index.fields == DEFAULT_FIELDS and index.store_text
        return is_plain and not index.stats().arrivals
