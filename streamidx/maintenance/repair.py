"""Rebuilding everything that is derived from the stored documents."""

import logging
import sqlite3
import time

from streamidx.errors import CorruptionError
from streamidx.maintenance import upgrade
from streamidx.segments.rebuild import rebuild, stored_texts
from streamidx.segments.settings import Settings
from streamidx.segments.writer import Writer
from streamidx.store import copies, documents, salvage, schema, state
from streamidx.store.connection import SQL_ERRORS
from streamidx.store.state import State
from streamidx.wording import first_few

_log = logging.getLogger("streamidx")


def repair(writer: Writer) -> list[str]:
    """Returns the ids of the documents that had changed since they were added."""
    database = writer.database
    writer.check_idle("repair")
    with database.locked() as live, database.errors(), copies.replacement(live) as fresh:
        # A file that is still of format 1 is too damaged to migrate. Its counts can stand in for its texts.
        if schema.version(live, database.name) == 1:
            settings = writer.readers.settings
        else:
            settings = Settings.load(live, database.name)
            settings.need_text("repair")
        old, altered = _old_state(live, settings), salvage.copy_documents(live, fresh, settings.store_text)
        arrivals, count = max(old.arrivals, documents.last_seq(fresh)), documents.count(fresh)
        groups = (
            stored_texts(fresh, settings)
            if settings.store_text
            else upgrade.stored_counts(live, fresh, settings)
        )
        try:
            upgrade.check_count(rebuild(fresh, settings, old._replace(arrivals=arrivals), groups), count)
        except CorruptionError as error:
            raise CorruptionError(
                f"{database.name} is damaged beyond repair, and nothing was changed: restore a backup"
            ) from error
    if count < old.documents:
        _log.warning("%s: %d of %d documents were lost", database.name, old.documents - count, old.documents)
    if altered:
        _log.warning(
            "%s: the stored text, id, label or metadata of %d document(s) had changed, and is kept as it"
            " now reads: %s",
            database.name,
            len(altered),
            first_few([*map(ascii, altered)], 20),
        )
    return altered


def _old_state(connection: sqlite3.Connection, settings: Settings) -> State:
    try:
        return state.load(connection).state
    except (CorruptionError, *SQL_ERRORS):
        # Other handles must meet a generation that they have not seen, and the clock is past them all.
        return State(time.time_ns() // 1000, tokeniser=settings.tokeniser)
