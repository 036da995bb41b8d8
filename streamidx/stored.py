"""Reading the documents themselves, and figures about the index."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from streamidx.records import Document
from streamidx.segments.batch import checked_name, is_name
from streamidx.segments.reader import Reader
from streamidx.segments.writer import Writer
from streamidx.store import documents, schema, state
from streamidx.store.database import Database

Result = TypeVar("Result")


class Stats(dict[str, Any]):
    """A dict whose fields can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _look_up(writer: Writer, read: Callable[[sqlite3.Connection], Result]) -> Result:
    """Read in this thread's transaction if it has one, else from the last commit."""
    if writer.current is not None:
        with writer.database.errors():
            return read(writer.current.connection)
    return consult(writer.database, read)


def get(writer: Writer, id: str | int) -> Document | None:
    if not is_name(id):
        return None
    return _look_up(writer, lambda sql: documents.get(sql, checked_name("id", id)))


def contains(writer: Writer, id: str | int) -> bool:
    if not is_name(id):
        return False
    return bool(_look_up(writer, lambda sql: documents.seq_of(sql, checked_name("id", id))))


def size(writer: Writer) -> int:
    return (writer.current.state if writer.current else consult(writer.database, state.load).state).documents


def all_documents(database: Database) -> Iterator[Document]:
    with database.read() as connection:
        schema.check_not_newer(connection, database.name)
        yield from documents.scan(connection)


def consult(database: Database, read: Callable[[sqlite3.Connection], Result]) -> Result:
    """Read the tables as of the last commit."""
    with database.read() as connection:
        schema.check_not_newer(connection, database.name)
        return read(connection)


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
