"""Copying the `documents` table out of a damaged file, trusting neither its indexes nor its values."""

import sqlite3
from typing import Any

import orjson

from streamidx.errors import CorruptionError
from streamidx.store import documents
from streamidx.store.connection import code_of

# Both take the name of the column that holds the content.
_SELECT = (
    "SELECT seq, CAST(id AS BLOB), CAST(label AS BLOB), CAST(added AS INT), CAST(metadata AS BLOB),"
    " CAST({} AS BLOB), CAST(source AS INT), CAST(checksum AS INT) FROM documents NOT INDEXED"
)
_INSERT = (
    "INSERT INTO documents (seq, id, label, added, metadata, {}, source, checksum)"
    " VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
)
_LATEST = 253_402_300_799 * 10**6  # the end of the year 9999, in microseconds


def copy_documents(live: sqlite3.Connection, fresh: sqlite3.Connection, has_text: bool) -> list[str]:
    """Returns the ids of the documents that fail their checksums. Those are kept as they now read."""
    fresh.execute("CREATE TEMP TABLE altered (seq, id, label, added, metadata, text, source)")
    select, insert = (statement.format("text" if has_text else "digest") for statement in (_SELECT, _INSERT))
    try:
        for stored in live.execute(select):
            row = [value.decode(errors="replace") if type(value) is bytes else value for value in stored]
            row[5] = row[5] if has_text else stored[5]
            if documents.is_sound(*row[:6], row[7]):
                fresh.execute(insert, row)
            else:
                row[5] = row[5] or ("" if has_text else b"")
                fresh.execute("INSERT INTO temp.altered VALUES (?, ?, ?, ?, ?, ?, ?)", row[:7])
    except sqlite3.DatabaseError as error:
        if code_of(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_CONSTRAINT):
            raise
        raise CorruptionError(
            f"the stored documents are damaged beyond repair ({error}), and nothing was changed:"
            " restore a backup, or try `.recover` in the sqlite3 shell"
        ) from error
    # Last, so that a damaged id or seq cannot take that of a sound document.
    return [_insert_mended(fresh, insert, *row) for row in fresh.execute("SELECT * FROM temp.altered")]


def _insert_mended(
    fresh: sqlite3.Connection,
    insert: str,
    seq: int,
    id: Any,
    label: Any,
    added: Any,
    metadata: Any,
    content: Any,
    source: Any,
) -> str:
    if not 0 < seq < 1 << 48 or any(documents.in_chunks(fresh, seq, seq, 0)):
        seq = documents.last_seq(fresh) + 1
    id = _name(id) or "damaged"
    while documents.seq_of(fresh, id) is not None:
        id += f"~{seq}"
    row = seq, id, _name(label), min(max(added or 0, 0), _LATEST), _json_object(metadata), content
    fresh.execute(insert, (*row, source, documents.checksum(*row)))
    return id


def _name(stored: str | None) -> str | None:
    return stored.replace("\0", "\ufffd") if stored else None


def _json_object(stored: str | None) -> str:
    try:
        parsed = orjson.loads(stored or "{}")
    except orjson.JSONDecodeError:
        parsed = None
    return orjson.dumps(parsed if isinstance(parsed, dict) else {"damaged": stored}).decode()
