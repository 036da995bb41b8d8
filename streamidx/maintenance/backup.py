"""Copying one commit of a live index to a file."""

import os
from contextlib import closing
from functools import partial

from streamidx.errors import CorruptionError
from streamidx.maintenance import upgrade
from streamidx.segments.rebuild import private_reader
from streamidx.segments.segment_writer import SegmentWriter
from streamidx.segments.settings import OpenOptions
from streamidx.segments.snapshot import Snapshot
from streamidx.segments.verify import verify_checksums
from streamidx.store import copies, sources
from streamidx.store.atomic_write import atomic_write
from streamidx.store.connection import SQL_ERRORS, Connection
from streamidx.store.database import Database


def backup(database: Database, path: str | os.PathLike[str]) -> None:
    """The copy is checked before it takes its name, so a damaged index never replaces a good backup."""
    with database.read_outside_transaction() as connection, atomic_write(path, database.path) as scratch:
        try:
            copies.write_snapshot(connection, scratch)
            connection.confirm()
            if database.is_behind:
                _migrate(scratch)
            with copies.finishing_snapshot(scratch) as copy:
                _check_and_purge(copy, database.name)
        except SQL_ERRORS as error:
            if isinstance(translated := database.translate(error), CorruptionError):
                raise translated from error
            raise


def _migrate(copy: str) -> None:
    """Format 1's segments hold parts of deleted documents, and only format 2 can be rid of those."""
    fill = partial(upgrade.fill, OpenOptions(None, None, None))
    with closing(Database(copy, fill, readonly=False, timeout=0)) as database:
        database.migrate()


def _check_and_purge(copy: Connection, name: str) -> None:
    """Segments and the dictionary keep parts of deleted documents for a while. A backup keeps none."""
    copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
    snapshot = Snapshot.load(copy, name, None)
    reader = private_reader(copy, snapshot)
    verify_checksums(reader)
    writer = SegmentWriter(reader)
    writer.compact()
    writer.finish().save(copy, snapshot.state)
    sources.forget_unused(copy)
    copy.execute("COMMIT")
    copy.execute("VACUUM")
