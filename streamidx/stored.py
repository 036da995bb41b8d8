"""Reading the documents themselves, and figures about the index."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from streamidx.records import Document
from streamidx.segments.batch import checked_name, is_name
from streamidx.segments.reader import Reader
from streamidx.segments.writer import Writer
from streamidx.store import documents, schema, state
from streamidx.store.database import Database
from streamidx.store.scopes import scoped


class Stats(dict[str, Any]):
    """A dict whose fields can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@scoped
def tables(writer: Writer) -> Iterator[sqlite3.Connection]:
    """As this thread's transaction has them, if it has one, or else as of the last commit."""
    if writer.current is not None:
        with writer.database.errors():
            yield writer.current.connection
    else:
        with writer.database.read() as connection:
            schema.check_not_newer(connection, writer.database.name)
            yield connection


def get(writer: Writer, id: str | int) -> Document | None:
    if not is_name(id):
        return None
    with tables(writer) as connection:
        return documents.get(connection, checked_name("id", id))


def contains(writer: Writer, id: str | int) -> bool:
    if not is_name(id):
        return False
    with tables(writer) as connection:
        return bool(documents.seq_of(connection, checked_name("id", id)))


def size(writer: Writer) -> int:
    with tables(writer) as connection:
        return (writer.current or state.load(connection)).state.documents


def last_added(writer: Writer) -> datetime | None:
    with tables(writer) as connection:
        return documents.last_added(connection)


def all_documents(database: Database) -> Iterator[Document]:
    with database.read() as connection:
        schema.check_not_newer(connection, database.name)
        yield from documents.scan(connection)


def stats(reader: Reader) -> Stats:
    snapshot = reader.snapshot
    return Stats(
        documents=snapshot.manifest.documents,
        terms=snapshot.manifest.terms,
        tokens=snapshot.manifest.tokens[0],
        generation=snapshot.state.generation,
        arrivals=snapshot.state.arrivals,
        segments=len(snapshot.segments),
        bytes=schema.size(reader.connection),
        analyzer=reader.analyzer.name,
        weighting=reader.weighting.to_dict(),
        store_text=snapshot.settings.store_text,
        fields=dict(snapshot.settings.fields),
    )
