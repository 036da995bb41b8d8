"""The reads of one handle. Each has its own connection and workspace, and none waits for another."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

from streamidx.errors import InputError, NotFoundError
from streamidx.segments.loader import Workspace
from streamidx.segments.reader import Reader
from streamidx.segments.settings import OpenOptions, Settings
from streamidx.segments.shared_cache import SharedCache
from streamidx.segments.snapshot import Snapshot
from streamidx.segments.tokeniser_check import TokeniserCheck
from streamidx.store import schema, state
from streamidx.store.connection import Connection
from streamidx.store.database import Database
from streamidx.store.scopes import Scope


class Readers:
    """`weighting` is the handle's default, which need not be the saved one."""

    def __init__(self, database: Database, options: OpenOptions, cache_bytes: int) -> None:
        self.database = database
        with database.read() as connection:
            settings = self._saved_settings(connection, options)
        self.weighting = options.weighting or settings.weighting
        self.cache = SharedCache(cache_bytes)
        self.tokeniser = TokeniserCheck(database.name)
        self._settings = settings
        self._latest: Snapshot | None = None
        self._checked: Snapshot | None = None
        self._workspaces: list[Workspace] = []

    def _saved_settings(self, connection: sqlite3.Connection, options: OpenOptions) -> Settings:
        settings = Settings.load(connection, self.database.name)
        options.check(settings, self.database.name)
        return settings

    @property
    def settings(self) -> Settings:
        """As of the last commit that this handle has seen."""
        return self._settings

    def open(self, *, check_tokeniser: bool = True) -> AbstractContextManager[Reader]:
        """A reader of the last commit."""
        read = self._read if check_tokeniser else partial(self._read, check_tokeniser=False)
        return Scope(self.database.handle.readers.lend(read))

    def _read(self, connection: Connection, check_tokeniser: bool = True) -> Iterator[Reader]:
        snapshot = self.snapshot(connection)
        reader = Reader(connection, snapshot, self.cache, self.workspace())
        reader.weighting = self.weighting
        if snapshot is not self._checked and check_tokeniser:
            self.tokeniser.check(reader)
            self._checked = snapshot
        try:
            yield reader
        except (InputError, NotFoundError):
            self.release(reader)
            raise
        if reader.loaded or self.cache.is_loading_ahead:
            self.cache.load_ahead(connection, snapshot, reader.loaded)
        self.release(reader)

    def snapshot(self, connection: Connection) -> Snapshot:
        """The commit that a connection sees until it rests. Two threads may both load it, to no harm."""
        latest, checksum = self._latest, state.checksum(connection)
        if latest is None or checksum != latest.checksum:
            schema.check_not_newer(connection, self.database.name)
            previous, latest = latest, Snapshot.load(connection, self.database.name, latest)
            self.publish(latest)
            if previous:
                self.cache.catch_up(connection, previous, latest)
        return latest

    def publish(self, committed: Snapshot) -> None:
        self._latest, self._settings = committed, committed.settings

    def workspace(self) -> Workspace:
        try:
            return self._workspaces.pop()
        except IndexError:
            return Workspace()

    def release(self, reader: Reader) -> None:
        """Take back what a reader worked in, which it has left tidy."""
        self._workspaces.append(reader.workspace)
        for kind, borrowed in reader.borrowed.items():
            reader.snapshot.lasting[kind].append(borrowed)

    def close(self) -> None:
        self.database.close()
        self._latest = self._checked = None
        self._workspaces = []
        self.cache.clear()
