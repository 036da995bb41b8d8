"""Reading the documents themselves, and figures about the index."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from streamidx.segments.batch import checked_name, is_name
from streamidx.segments.reader import Reader
from streamidx.segments.writer import Writer
from streamidx.records import Document
from streamidx.store import documents, schema, segments

Result = TypeVar("Result")


class Stats(dict[str, Any]):
    """A dict whose fields can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _look_up(reader: Reader, writer: Writer, read: Callable[[sqlite3.Connection], Result]) -> Result:
    """Read in this thread's transaction if it has one, else from the last commit."""
    if writer.current is not None:
        with writer.database.errors():
            return read(writer.current.connection)
    with reader.snapshot(counts=False):
        return read(reader.connection)


def get(reader: Reader, writer: Writer, id: str | int) -> Document | None:
    if not is_name(id):
        return None
    return _look_up(reader, writer, lambda sql: documents.get(sql, checked_name("id", id)))


def contains(reader: Reader, writer: Writer, id: str | int) -> bool:
    if not is_name(id):
        return False
    return bool(_look_up(reader, writer, lambda sql: documents.seq_of(sql, checked_name("id", id))))


def size(reader: Reader, writer: Writer) -> int:
    state = writer.current.state if writer.current else _look_up(reader, writer, segments.load_state)
    return state.documents


def all_documents(reader: Reader) -> Iterator[Document]:
    with reader.database.read() as connection:
        schema.check_not_newer(connection, reader.database.name)
        yield from documents.scan(connection)


def on_long_snapshot(reader: Reader, read: Callable[[sqlite3.Connection], Result]) -> Result:
    """A slow read, which holds up no search."""
    with reader.database.read() as connection:
        schema.check_not_newer(connection, reader.database.name)
        return read(connection)


def stats(reader: Reader) -> Stats:
    with reader.snapshot():
        replica = reader.replica
        return Stats(
            documents=replica.documents,
            terms=int(np.count_nonzero(replica.df[: len(replica.vocabulary)])),
            tokens=replica.tokens,
            generation=replica.generation,
            arrivals=segments.load_state(reader.connection).arrivals,
            segments=len(segments.listing(reader.connection)),
            bytes=reader.database.size(),
            analyzer=reader.analyzer.name,
            weighting=reader.weighting.to_dict(),
            store_text=reader.store_text,
        )
