"""One snapshot at a time of an index: the replica, what is derived from it, and SQL on the same commit."""

import sqlite3
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from streamidx.engine.batch import checked_name
from streamidx.engine.replica import Replica
from streamidx.engine.scorer import Scorer, Workspace
from streamidx.engine.weights import IdfWeights, TermWeights
from streamidx.errors import InputError, NotFoundError
from streamidx.scoring.weighting import BM25_IDF, CLASS_AWARE, IDF, Weighting
from streamidx.store import documents, segments
from streamidx.store.database import Database
from streamidx.text.analyzer import Analyzer

if TYPE_CHECKING:
    from streamidx.engine.classes import ClassSums

Derived = TypeVar("Derived")

# Past this share of dead rows the replica is read anew, which also sheds the terms that have left.
MOST_DEAD = 1 / 3
FEWEST_DEAD = 4096
# How many of each kind of derived state are kept.
KEPT = {"scorer": 4, "filter": 32}


class Reader:
    """`with reader.snapshot():` pins the latest commit. Threads take turns; writers never hold it up."""

    def __init__(
        self, database: Database, analyzer: Analyzer, weighting: Weighting, store_text: bool
    ) -> None:
        self.database = database
        self.analyzer = analyzer
        self.weighting = weighting
        self.store_text = store_text
        # A process that will search once should scan, not build inverted lists.
        self.searches_once = False
        self._lock = threading.RLock()
        self._depth = 0
        self._rebuilt = 0
        self._forget()

    def _forget(self) -> None:
        self.replica = Replica()
        self.workspaces = [Workspace()]
        self._derived: dict[str, dict[Hashable, Any]] = {}
        self._last_scorer: tuple[Weighting | None, Scorer] | None = None

    def snapshot(self, *, counts: bool = True, sql: bool = True) -> "_Snapshot":
        """With `counts`, `replica` is up to date; with `sql`, `connection` stays on that same commit."""
        return _Snapshot(self, counts, sql)

    def close(self) -> None:
        with self._lock:
            self.database.close_reader()
            self._forget()

    def _enter(self, counts: bool, sql: bool) -> None:
        self.connection = connection = self.database.reader
        if sql:
            connection.execute("BEGIN")
        if counts and segments.generation(connection) != self.replica.commit:
            if not sql:
                connection.execute("BEGIN")
            state, replica = segments.load_state(connection), self.replica
            dead = replica.size - state.documents
            stale = state.rebuilt != self._rebuilt or state.generation < replica.commit
            if stale or dead > max(FEWEST_DEAD, MOST_DEAD * replica.size):
                self._forget()
            self._rebuilt = state.rebuilt
            self.replica.catch_up(connection, state)

    @contextmanager
    def standing_in(self, replica: Replica) -> Iterator[None]:
        """Answer from another replica of this snapshot, for the length of the block."""
        self._forget()
        self.replica = replica
        try:
            yield
        finally:
            self._forget()

    def derived(self, kind: str, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """State that belongs to this replica, made on first use. The least recently used is dropped."""
        kept = self._derived.setdefault(kind, {})
        value = kept[key] = kept.pop(key) if key in kept else make()
        if len(kept) > KEPT.get(kind, 4):
            del kept[next(iter(kept))]
        return value

    def chosen(self, weighting: Weighting | None) -> Weighting:
        if weighting is not None and not isinstance(weighting, Weighting):
            raise InputError(f"weighting must be a Weighting, not {type(weighting).__name__}")
        return weighting or self.weighting

    def scorer(self, weighting: Weighting | None) -> Scorer:
        """The cosine scorer of a weighting, up to date, or BM25's for None."""
        if self._last_scorer is None or self._last_scorer[0] is not weighting:
            key = weighting and replace(weighting, norm="l2")
            self._last_scorer = weighting, self.derived("scorer", key, lambda: self._new_scorer(weighting))
        scorer = self._last_scorer[1]
        scorer.refresh()
        return scorer

    def weights(self, weighting: Weighting) -> TermWeights:
        return self.scorer(weighting).weights

    def class_sums(self) -> "ClassSums":
        """The sums over the labelled documents, up to date."""
        from streamidx.engine.classes import ClassSums

        sums = self.derived("classes", None, lambda: ClassSums(self.replica))
        sums.refresh()
        return sums

    def _new_scorer(self, weighting: Weighting | None) -> Scorer:
        if weighting is None:
            return Scorer(self.replica, IdfWeights(self.replica, BM25_IDF, Weighting().df_range), None)
        if weighting.idf in CLASS_AWARE:
            from streamidx.engine.class_weights import ClassWeights

            return Scorer(self.replica, ClassWeights(self.class_sums(), weighting), weighting.tf)
        weights = IdfWeights(self.replica, IDF[weighting.idf], weighting.df_range)
        return Scorer(self.replica, weights, weighting.tf)

    def row_of(self, id: str | int) -> int:
        seq = documents.seq_of(self.connection, checked_name("id", id))
        if seq is None:
            raise NotFoundError(f"no document has the id {id!r}")
        return int(self.replica.rows_of(np.array([seq]))[0])

    def need_text(self, purpose: str) -> None:
        if not self.store_text:
            raise InputError(f"{purpose} needs the documents' text, and this index has store_text=False")


class _Snapshot:
    # A class, not a generator: this is on the path of every search.
    __slots__ = ("_counts", "_reader", "_sql")

    def __init__(self, reader: Reader, counts: bool, sql: bool) -> None:
        self._reader, self._counts, self._sql = reader, counts, sql

    def __enter__(self) -> Reader:
        reader = self._reader
        reader._lock.acquire()
        reader._depth += 1
        if reader._depth == 1:
            try:
                reader._enter(self._counts, self._sql)
            except BaseException as error:
                reader._forget()
                self.__exit__(None, error, None)
                raise
        return reader

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        reader = self._reader
        try:
            reader._depth -= 1
            if error is not None and not isinstance(error, InputError | NotFoundError):
                # An interrupt may have left derived state half updated.
                reader._forget()
            if reader._depth == 0:
                reader.database.end_read()
        finally:
            reader._lock.release()
        if isinstance(error, sqlite3.Error):
            raise reader.database.translate(error) from error
