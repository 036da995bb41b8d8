"""Rebuilding everything that is derived from the stored documents."""

import logging
import sqlite3
import time

import numpy as np

from streamidx.analysis.analyzer import Analyzer
from streamidx.engine import merges
from streamidx.segments.writer import SEGMENT_BYTES, Writer
from streamidx.errors import CorruptionError, InputError
from streamidx.store import blobs, copies, documents, salvage, schema, segments
from streamidx.store.connection import SQL_ERRORS

_log = logging.getLogger("streamidx")


def repair(writer: Writer) -> list[str]:
    """Returns the ids of the documents that had changed since they were added."""
    database = writer.database
    writer.check_idle("repair")
    if not writer.store_text:
        raise InputError("repair needs the documents' text, and this index has store_text=False")
    with database.locked() as live, database.errors(), copies.replacement(live) as fresh:
        old = _old_state(live)
        generation = old.generation + 1
        altered = salvage.copy_documents(live, fresh)
        arrivals, count = max(old.arrivals, documents.last_seq(fresh)), documents.count(fresh)
        _count_terms(fresh, writer.analyzer, arrivals, generation)
        state = segments.State(generation, generation, arrivals, count, writer.tokeniser.version)
        segments.save_state(fresh, state)
        schema.save_settings(fresh, database.settings)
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


def _old_state(connection: sqlite3.Connection) -> segments.State:
    try:
        return segments.load_state(connection)
    except (CorruptionError, *SQL_ERRORS):
        # Other handles must meet a generation that they have not seen, and the clock is past them all.
        return segments.State(time.time_ns() // 1000, 0, 0, 0, "")


def _count_terms(connection: sqlite3.Connection, analyzer: Analyzer, arrivals: int, generation: int) -> None:
    def add(rows: list[documents.Row], first: int, last: int) -> None:
        seqs = np.array([row.seq for row in rows], np.int64)
        counts = analyzer.count([row.content for row in rows])
        segment = blobs.segment_of(seqs, counts, [row.id for row in rows], [row.label for row in rows])
        oldest = min((row.added for row in rows), default=0)
        segments.insert(connection, *merges.encoded(segment, first, last, generation, oldest))

    covered = 0
    for rows in documents.in_chunks(connection, 1, arrivals, SEGMENT_BYTES):
        add(rows, covered + 1, rows[-1].seq)
        covered = rows[-1].seq
    if covered < arrivals:
        add([], covered + 1, arrivals)
