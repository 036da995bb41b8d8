"""An index's record of its sources, and the writes that are made in a source's name."""

import sqlite3
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from streamidx import stored
from streamidx.records import Tally
from streamidx.segments.batch import Batch
from streamidx.segments.writer import Transaction, Writer, digest
from streamidx.store.connection import SQL_ERRORS
from streamidx.store.lock import daemon_lock
from streamidx.store.sources import SourceTables

if TYPE_CHECKING:
    from streamidx.similarity.repeats import Repeat, Screen


class Sources(SourceTables):
    """Inside `Index.transaction`, a source's documents and its position commit together."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def _reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return stored.tables(self._writer)

    def _writing(self) -> AbstractContextManager[Transaction]:
        return self._writer.change()

    def _rows(self, statement: str, *values: object) -> list[Any]:
        # Each file of a folder asks several questions, and a scope costs more than one of those.
        if (transaction := self._writer.current) is None:
            return super()._rows(statement, *values)
        try:
            return transaction.connection.execute(statement, values).fetchall()
        except SQL_ERRORS as error:
            raise self._writer.database.translate(error) from error

    def following(self) -> AbstractContextManager[object]:
        """Keeps others from following the sources: two that tailed one file would each add its lines."""
        file = self._writer.database
        return nullcontext() if file.in_memory else daemon_lock(file.path, file.name)

    def put(self, batch: Batch, source: int | None) -> Tally:
        with self._writer.transaction() as transaction:
            return transaction.put(batch, source).tally

    def put_new(
        self, batch: Batch, source: int | None, so_far: set[str] | None, screen: "Screen"
    ) -> tuple[Tally, list["Repeat"]]:
        """Like `put`, less the rows that repeat a document. `so_far` has the ids that the source keeps.

        No row is skipped for a text that its source is dropping, or the index would end up with neither.
        """
        with self._writer.change() as transaction:
            texts = dict(zip(batch.ids, batch.texts, strict=True))
            outdated = {
                id: old.seq
                for id, old in self.versions([id for id in texts if id is not None]).items()
                if old.content not in (texts[id], digest(texts[id]))
            }
            leaving = set(outdated.values())
            if so_far is not None and source is not None:
                leaving.update(seq for seq, id in self.documents_from(source) if id not in so_far)
            written, repeats = screen.write(transaction, batch, source, leaving)
            self.remove(
                [old.seq for id, old in self.versions([*outdated]).items() if old.seq == outdated[id]]
            )
            return written.tally, repeats

    def remove(self, seqs: list[int]) -> int:
        """Delete live documents, each given once."""
        if not seqs:
            return 0
        with self._writer.transaction() as transaction:
            return transaction.remove(seqs)

    def withdraw(self, name: str) -> int:
        """Remove a source and its documents, and return how many those were."""
        with self._writer.change():
            removed = self.remove([seq for seq, _ in self.documents_from(self.number(name))])
            self.forget(name)
            return removed
