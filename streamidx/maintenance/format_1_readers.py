"""Reading a format 1 file that this handle may not, or cannot, migrate.

Its documents are indexed in a private temporary file, which follows the file's commits. For the length of
each read, temporary views put that file's tables in front of those of format 1.
"""

import logging
import os
import sqlite3
import threading
from functools import partial

import numpy as np

from streamidx.maintenance import upgrade
from streamidx.search import collectors
from streamidx.search.tree import And
from streamidx.segments.readers import Readers
from streamidx.segments.rebuild import extended, private_reader, rebuild, with_progress
from streamidx.segments.segment_writer import SegmentWriter
from streamidx.segments.settings import OpenOptions, Settings
from streamidx.segments.snapshot import Snapshot
from streamidx.store import documents, schema, state
from streamidx.store.connection import Connection, uri_of
from streamidx.store.database import MEMORY, Database
from streamidx.store.state import State

# From this many documents on, indexing them for one handle takes long enough to mention.
_MANY_DOCUMENTS = 20_000


class Format1Readers(Readers):
    """Once somebody has migrated the file, these read it like any other."""

    def __init__(self, database: Database, options: OpenOptions, cache_bytes: int) -> None:
        self._overlay: Database | None = None
        self._process = os.getpid()
        self._followed: State | None = None  # the file's commit that the overlay has indexed
        self._lock = threading.Lock()
        super().__init__(database, options, cache_bytes)

    def _saved_settings(self, connection: sqlite3.Connection, options: OpenOptions) -> Settings:
        name = self.database.name
        if schema.version(connection, name) == 1:
            return options.for_format_1(Settings.load(connection, name), name)
        return super()._saved_settings(connection, options)

    def snapshot(self, connection: Connection) -> Snapshot:
        if self.database.is_behind:
            if not connection.in_transaction:
                connection.execute("BEGIN")
            # A read pins both files under the lock, so the overlay never has to go back.
            with self._lock:
                if schema.version(connection, self.database.name) == 1:
                    _put_in_front(connection, self._caught_up(connection))
                    return super().snapshot(connection)
                self.database.is_behind = False
        return super().snapshot(connection)

    def close(self) -> None:
        super().close()
        if self._overlay is not None:
            self._overlay.close()

    def _caught_up(self, source: sqlite3.Connection) -> Database:
        if self._overlay is None or self._process != os.getpid():
            blank = partial(upgrade.fill, OpenOptions(None, None, None))
            self._followed, self._overlay = None, Database(MEMORY, blank, readonly=False, timeout=0)
            self._process = os.getpid()
        now, before = state.load(source).state, self._followed
        if now != before:
            with self._overlay.transaction() as overlay:
                if before is None or before.rebuilt != now.rebuilt:
                    snapshot = self._index_all(source, overlay, now)
                    # Caches tell one numbering of pages from another by this. No file's own is negative.
                    rebuilt = -1 - int.from_bytes(os.urandom(6))
                else:
                    snapshot = Snapshot.load(overlay, self.database.name, None)
                    rebuilt, snapshot = snapshot.state.rebuilt, _index_changes(source, overlay, snapshot, now)
                upgrade.check_count(snapshot, now.documents)
                tokeniser = self.settings.tokeniser if self.settings.store_text else now.tokeniser
                snapshot.save(overlay, now._replace(rebuilt=rebuilt, tokeniser=tokeniser))
            self._followed = now
        return self._overlay

    def _index_all(self, source: sqlite3.Connection, overlay: sqlite3.Connection, now: State) -> Snapshot:
        groups = upgrade.format_1_groups(source, self.settings)
        if now.documents >= _MANY_DOCUMENTS:
            logging.getLogger("streamidx").warning(
                "%s has format 1, and is indexed anew each time that it is opened read-only."
                " Any write upgrades it for good, such as `streamidx compact`.",
                self.database.name,
            )
            groups = with_progress(groups, now.documents, "Reading", None)
        return rebuild(overlay, self.settings, now, groups)


def _index_changes(
    source: sqlite3.Connection, overlay: sqlite3.Connection, old: Snapshot, now: State
) -> Snapshot:
    new = extended(overlay, old, upgrade.format_1_groups(source, old.settings, old.state.arrivals))
    if new.manifest.documents == now.documents:
        return new
    reader = private_reader(overlay, new)
    live = reader.seqs(collectors.all_matches(reader, And(())))
    deleted = np.setdiff1d(live, np.fromiter(documents.all_seqs(source), np.int64))
    writer = SegmentWriter(reader)
    writer.delete(deleted)
    return writer.finish()


def _put_in_front(connection: sqlite3.Connection, overlay: Database) -> None:
    """The views go with the rollback that ends the read."""
    if not connection.execute("SELECT 1 FROM pragma_database_list WHERE name = 'overlay'").fetchall():
        connection.execute("ATTACH ? AS overlay", (uri_of(overlay.path, "mode=ro"),))
    for table in ("segment_data", "settings", "state"):
        connection.execute(f"CREATE TEMP VIEW {table} AS SELECT * FROM overlay.{table}")
