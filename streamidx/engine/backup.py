"""Copying one commit of a live index to a file."""

import os

from streamidx.engine.reader import Reader
from streamidx.engine.verify import verify_checksums
from streamidx.errors import CorruptionError
from streamidx.store import copies
from streamidx.store.atomic_write import atomic_write
from streamidx.store.connection import SQL_ERRORS


def backup(reader: Reader, path: str | os.PathLike[str]) -> None:
    """The copy is checked before it takes its name, so a damaged index never replaces a good backup."""
    database = reader.database
    with database.read_outside_transaction() as connection, atomic_write(path, database) as scratch:
        try:
            copies.write_snapshot(connection, scratch)
            connection.confirm()
            with copies.finishing_snapshot(scratch) as copy:
                verify_checksums(copy)
        except SQL_ERRORS as error:
            if isinstance(translated := database.translate(error), CorruptionError):
                raise translated from error
            raise
