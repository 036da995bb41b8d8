"""Copying one commit of a live index to a file."""

import os

from streamidx.engine.reader import Reader
from streamidx.engine.verify import verify_checksums
from streamidx.errors import CorruptionError
from streamidx.store import copies
from streamidx.store.aside import written_aside
from streamidx.store.connection import SQL_ERRORS


def backup(reader: Reader, path: str | os.PathLike[str]) -> None:
    """The copy is checked before it takes its name, so a damaged index never replaces a good backup."""
    database = reader.database
    with written_aside(path, database) as scratch:
        try:
            if database.in_memory:
                with reader.snapshot(counts=False, sql=False):
                    copies.write_snapshot(reader.connection, scratch)
            else:
                with database.handle.long_read() as connection:
                    copies.write_snapshot(connection, scratch)
                    connection.confirm()
            with copies.finishing_snapshot(scratch, None if database.in_memory else database.path) as copy:
                verify_checksums(copy)
        except SQL_ERRORS as error:
            if isinstance(translated := database.translate(error), CorruptionError):
                raise translated from error
            raise
