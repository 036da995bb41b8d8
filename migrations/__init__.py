"""The file format. Step n takes a file from version n - 1 to version n; a released step never changes."""

from collections.abc import Callable
from sqlite3 import Connection

from . import v1_initial, v2_sources, v2_stored_index


def _to_format_2(connection: Connection) -> None:
    v2_stored_index.migrate(connection)
    v2_sources.migrate(connection)


STEPS: dict[str, Callable[[Connection], None]] = {
    "v1_initial": v1_initial.migrate,
    "v2_stored_index": _to_format_2,
}
STATEMENTS = [*v1_initial.STATEMENTS, *v2_stored_index.STATEMENTS]


def apply(connection: Connection, version: int) -> None:
    """Take the steps that a file of this version lacks. sqlite-utils keeps the record of an upgrade."""
    if not version:
        # A new file has no history, and sqlite-utils takes long to import: it brings pandas with it.
        for step in STEPS.values():
            step(connection)
        return
    from sqlite_utils import Database, Migrations

    missing = Migrations("streamidx")
    for name in list(STEPS)[version:]:
        missing(name=name)(_on_connection(STEPS[name]))
    missing.apply(Database(connection, execute_plugins=False, recursive_triggers=False))


def _on_connection(step: Callable[[Connection], None]) -> Callable[..., None]:
    return lambda database: step(database.conn)
