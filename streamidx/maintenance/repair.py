"""Rebuilding everything that is derived from the stored documents."""

import logging
import sqlite3
import time

from streamidx.errors import CorruptionError
from streamidx.maintenance import upgrade
from streamidx.segments.rebuild import rebuild, stored_texts
from streamidx.segments.settings import Settings
from streamidx.segments.writer import Writer
from streamidx.store import copies, documents, salvage, state
from streamidx.store.connection import SQL_ERRORS
from streamidx.store.state import State

_log = logging.getLogger("streamidx")


def repair(writer: Writer) -> list[str]:
    """Returns the ids of the documents that had changed since they were added."""
    database = writer.database
    writer.check_idle("repair")
    writer.readers.settings.need_text("repair")
    with database.locked() as live, database.errors(), copies.replacement(live) as fresh:
        upgrade.drop_format_1(fresh)
        old, settings = _old_state(live), Settings.load(live, database.name)
        altered = salvage.copy_documents(live, fresh)
        arrivals, count = max(old.arrivals, documents.last_seq(fresh)), documents.count(fresh)
        rebuild(fresh, settings, old._replace(arrivals=arrivals), stored_texts(fresh, settings))
    if count < old.documents:
        _log.warning("%s: %d of %d documents were lost", database.name, old.documents - count, old.documents)
    if altered:
        _log.warning(
            "%s: the stored text, id, label or metadata of %d document(s) had changed, and is kept as it"
            " now reads: %s",
            database.name,
            len(altered),
            ", ".join(map(ascii, altered[:20])) + ", ..." * (len(altered) > 20),
        )
    return altered


def _old_state(connection: sqlite3.Connection) -> State:
    try:
        return state.load(connection).state
    except (CorruptionError, *SQL_ERRORS):
        # Other handles must meet a generation that they have not seen, and the clock is past them all.
        return State(time.time_ns() // 1000)
