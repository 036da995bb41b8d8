"""The `documents` table."""

import random
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import repeat
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_64_intdigest

from streamidx.errors import CorruptionError, damaged
from streamidx.records import Document
from streamidx.store import state

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_HEAD = "seq, documents.id, label, added, metadata"
_FIELDS = f"{_HEAD}, coalesce(text, digest), checksum"
# A row's checksum has one part for its text and one for the rest, which can thus be read without the text.
_TEXT_BITS = (1 << 24) - 1
_HEAD_BITS = (1 << 47) - 1 - _TEXT_BITS
_IN_LIST = "IN (SELECT value FROM json_each(?))"
# Statements insert these numbers of rows and no others, so that all stay prepared.
_ROWS_PER_INSERT = (256, 16, 1)
# What a row counts for in a chunk, besides its characters.
ROW_SIZE = 32


class Version(NamedTuple):
    """What is stored under an id. `content` is the text, or its digest if text is not stored."""

    seq: int
    content: str | bytes
    metadata: str
    label: str | None
    source: int | None


class Row(NamedTuple):
    """A stored document. `content` is as in Version."""

    seq: int
    id: str
    label: str | None
    added: int
    metadata: str
    content: Any


def checksum(seq: int, id: str, label: str | None, added: int, metadata: str, content: Any) -> int:
    head = xxh3_64_intdigest("\0".join((id, "" if label is None else label, metadata)).encode(), added + seq)
    # The seeds differ because one flipped bit turns a text into a blob, which would pass for a digest.
    body = xxh3_64_intdigest(content, 1) if type(content) is bytes else xxh3_64_intdigest(content.encode())
    return head & _HEAD_BITS | body & _TEXT_BITS


def is_sound(*row: Any, bits: int = -1) -> bool:
    """Whether a Row, followed by its stored checksum, is as it was written."""
    try:
        return not (checksum(*row[:6]) ^ row[6]) & bits
    except (TypeError, AttributeError):  # Damage to a row's header changes the types of its values.
        return False


def _checked(row: tuple[Any, ...], bits: int = -1) -> tuple[Any, ...]:
    if not is_sound(*row, bits=bits):
        raise damaged(f"document {ascii(row[1])[:80]} has changed since it was added")
    return row


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def json_list(values: Sequence[Any]) -> str:
    """Many values as one bound parameter."""
    return orjson.dumps(values).decode()


def insert(
    connection: sqlite3.Connection,
    first: int,
    columns: Sequence[Sequence[Any]],
    *,
    content: str,
    added: int,
    source: int | None,
) -> None:
    """Add rows from seq `first` on. `columns` are ids, metadata, labels, and the one named `content`."""
    ids, metadata, labels, contents = columns
    # Binding costs more than inserting, so a column that is empty throughout is left out.
    seqs = range(first, first + len(ids))
    checksums = list(map(checksum, seqs, ids, labels, repeat(added), metadata, contents))
    bound = {"seq": seqs, "id": ids, "checksum": checksums, content: contents}
    if metadata.count("{}") < len(ids):
        bound["metadata"] = metadata
    if labels.count(None) < len(ids):
        bound["label"] = labels
    values: list[Any] = [None] * (len(ids) * len(bound))
    for place, column in enumerate(bound.values()):
        values[place :: len(bound)] = column
    at = 0
    for rows in _ROWS_PER_INSERT:
        step = rows * len(bound)
        starts = range(at, len(values) - step + 1, step)
        if starts:
            statement = _insert_statement(tuple(bound), rows)
            connection.executemany(statement, ([added, source, *values[i : i + step]] for i in starts))
            at = starts[-1] + step


@cache
def _insert_statement(names: tuple[str, ...], rows: int) -> str:
    constants = {"added": "?1", "source": "?2"} | ({} if "metadata" in names else {"metadata": "'{}'"})
    row = f"({', '.join([*constants.values(), *'?' * len(names)])})"
    # OR FAIL spares SQLite a statement journal; the transaction is rolled back whole on any error.
    return (
        f"INSERT OR FAIL INTO documents ({', '.join([*constants, *names])}) VALUES {', '.join([row] * rows)}"
    )


def versions(connection: sqlite3.Connection, ids: Sequence[str]) -> dict[str, Version]:
    columns = "stored.seq, coalesce(stored.text, stored.digest), stored.metadata, stored.label, stored.source"
    return {row[0]: Version(*row[2:]) for row in _look_up(connection, columns, ids)}


def _look_up(connection: sqlite3.Connection, columns: str, ids: Sequence[str]) -> list[tuple[Any, ...]]:
    """SQLite's index of ids has no checksum, and must never lead a write to another document."""
    rows = connection.execute(
        f"SELECT value, stored.id IS value, {columns} FROM json_each(?)"
        " CROSS JOIN documents AS entry ON entry.id = value"
        " LEFT JOIN documents AS stored ON stored.seq = entry.seq",
        (json_list(ids),),
    ).fetchall()
    if wrong := [row[0] for row in rows if not row[1]]:
        raise damaged(f"the id {wrong[0]!r} leads to another document")
    return rows


def remove(connection: sqlite3.Connection, seqs: Sequence[int]) -> None:
    connection.execute(f"DELETE FROM documents WHERE seq {_IN_LIST}", (json_list(seqs),))


def seqs_of(connection: sqlite3.Connection, ids: Sequence[str]) -> list[int]:
    return list({row[2]: None for row in _look_up(connection, "stored.seq", ids)})


def seqs_of_ids_between(connection: sqlite3.Connection, low: bytes, high: bytes) -> list[int]:
    """From the UTF-8 `low` up to, but not including, `high`."""
    statement = "SELECT seq FROM documents WHERE id >= CAST(? AS TEXT) AND id < CAST(? AS TEXT)"
    return [seq for (seq,) in connection.execute(statement, (low, high))]


def seqs_oldest(connection: sqlite3.Connection, count: int) -> list[int]:
    return _column(connection, "SELECT seq FROM documents ORDER BY seq LIMIT ?", max(count, 0))


def ids_after(connection: sqlite3.Connection, seq: int) -> list[str]:
    return _column(connection, "SELECT id FROM documents WHERE seq > ?", seq)


def _column(connection: sqlite3.Connection, statement: str, parameter: Any) -> list[Any]:
    return [value for (value,) in connection.execute(statement, (parameter,))]


def seq_of(connection: sqlite3.Connection, id: str) -> int | None:
    rows = _column(connection, "SELECT seq FROM documents WHERE id = ?", id)
    return rows[0] if rows else None


def all_seqs(connection: sqlite3.Connection) -> Iterator[int]:
    return (seq for (seq,) in connection.execute("SELECT seq FROM documents"))


def last_seq(connection: sqlite3.Connection) -> int:
    return connection.execute("SELECT coalesce(max(seq), 0) FROM documents").fetchall()[0][0]


def last_added(connection: sqlite3.Connection) -> datetime | None:
    rows = connection.execute("SELECT added FROM documents ORDER BY seq DESC LIMIT 1").fetchall()
    return moment(rows[0][0]) if rows else None


def sample_metadata(connection: sqlite3.Connection, size: int) -> Iterator[dict[str, Any]]:
    """Of at most `size` documents, spread over all arrivals."""
    first, last = (seqs_oldest(connection, 1) or [0])[0], last_seq(connection)
    # Drawn, since even steps would keep meeting the same value of a field that goes round.
    drawn = random.Random(0).sample(range(first, last + 1), min(size, last + 1 - first))
    statement = (
        "SELECT metadata FROM documents"
        " WHERE seq IN (SELECT (SELECT min(seq) FROM documents WHERE seq >= value) FROM json_each(?))"
    )
    return map(parse_metadata, _column(connection, statement, json_list(drawn)))


def get(connection: sqlite3.Connection, id: str) -> Document | None:
    row = row_of(connection, id)
    return row and _document(row)


def row_of(connection: sqlite3.Connection, id: str) -> Row | None:
    rows = connection.execute(f"SELECT {_FIELDS} FROM documents WHERE id = ?", (id,)).fetchall()
    return Row(*_checked(rows[0])[:6]) if rows else None


def overwrite(connection: sqlite3.Connection, row: Row) -> None:
    """Store a document's new label and metadata."""
    connection.execute(
        "UPDATE documents SET label = ?, metadata = ?, checksum = ? WHERE seq = ?",
        (row.label, row.metadata, checksum(*row), row.seq),
    )


def scan(connection: sqlite3.Connection) -> Iterator[Document]:
    left, last = state.load(connection).state.documents, 0
    for row in connection.execute(f"SELECT {_FIELDS} FROM documents ORDER BY seq"):
        if row[0] <= last:
            raise damaged("its documents are out of order")
        yield _document(_checked(row)[:6])
        left, last = left - 1, row[0]
    if left:
        raise damaged("its count of documents is wrong")


def in_chunks(connection: sqlite3.Connection, first: int, last: int, size: int) -> Iterator[list[Row]]:
    """The documents in a range of seqs, in order, about `size` characters at a time."""
    rows: list[Row] = []
    held = 0
    statement = f"SELECT {_FIELDS} FROM documents WHERE seq BETWEEN ? AND ? ORDER BY seq"
    for stored in connection.execute(statement, (int(first), int(last))):
        rows.append(row := Row(*_checked(stored)[:6]))
        held += len(row.id) + len(row.metadata) + len(row.content) + ROW_SIZE
        if held >= size:
            yield rows
            rows, held = [], 0
    if rows:
        yield rows


def rows_at(connection: sqlite3.Connection, seqs: Sequence[int], text: bool) -> list[tuple[Any, ...]]:
    """A Row's values for each seq, in the order given. Without `text`, the content is left out."""
    columns, bits = (_FIELDS, -1) if text else (f"{_HEAD}, x'', checksum", _HEAD_BITS)
    rows = connection.execute(
        f"SELECT {columns} FROM json_each(?) CROSS JOIN documents ON seq = value", (json_list(seqs),)
    ).fetchall()
    if len(rows) != len(seqs):
        raise damaged("a document that has term counts is missing from the documents table")
    return [_checked(row, bits)[:6] for row in rows]


def _text(content: str | bytes) -> str | None:
    return content if type(content) is str else None


def parse_metadata(stored: str) -> dict[str, Any]:
    try:
        return orjson.loads(stored)
    except orjson.JSONDecodeError as error:
        raise CorruptionError(f"a document's stored metadata is damaged: {error}") from None


def _document(row: tuple[Any, ...]) -> Document:
    _, id, label, added, metadata, content = row
    return Document(id, _text(content), parse_metadata(metadata), label, moment(added))


def count(connection: sqlite3.Connection) -> int:
    return connection.execute("SELECT count(*) FROM documents").fetchall()[0][0]
