"""The reads of one handle. Each has its own connection and workspace, and none waits for another."""

import sqlite3
from collections.abc import Iterator

from streamidx.errors import InputError, NotFoundError
from streamidx.segments.loader import Workspace
from streamidx.segments.reader import Reader
from streamidx.segments.settings import OpenOptions, Settings
from streamidx.segments.shared_cache import SharedCache
from streamidx.segments.snapshot import Snapshot
from streamidx.segments.tokeniser_check import TokeniserCheck
from streamidx.store import schema, state
from streamidx.store.database import Database
from streamidx.store.scopes import scoped


class Readers:
    """`weighting` is the handle's default, which need not be the saved one."""

    def __init__(self, database: Database, asked: OpenOptions, cache_bytes: int) -> None:
        self.database = database
        with database.read() as connection:
            settings = self._saved_settings(connection, asked)
        self.weighting = asked.weighting or settings.weighting
        self.cache = SharedCache(cache_bytes)
        self.tokeniser = TokeniserCheck(database.name)
        self._settings = settings
        self._latest: Snapshot | None = None
        self._checked: Snapshot | None = None
        self._workspaces: list[Workspace] = []

    def _saved_settings(self, connection: sqlite3.Connection, asked: OpenOptions) -> Settings:
        settings = Settings.load(connection, self.database.name)
        asked.check(settings, self.database.name)
        return settings

    @property
    def settings(self) -> Settings:
        """As of the last commit that this handle has seen."""
        return self._settings

    @scoped
    def open(self, *, check_tokeniser: bool = True) -> Iterator[Reader]:
        """A reader of the last commit."""
        with self.database.read() as connection:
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
            if reader.loaded:
                self.cache.load_ahead(connection, snapshot, reader.loaded)
            self.release(reader)

    def snapshot(self, connection: sqlite3.Connection) -> Snapshot:
        """The commit that a connection's transaction sees. Two threads may both load it, to no harm."""
        latest = self._latest
        if latest is None or state.checksum(connection) != latest.checksum:
            schema.check_not_newer(connection, self.database.name)
            self.publish(latest := Snapshot.load(connection, self.database.name, latest))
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
