"""One snapshot at a time of an index: the replica, what is derived from it, and SQL on the same commit."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from streamidx.analysis.analyzer import Analyzer
from streamidx.engine.batch import checked_name
from streamidx.engine.replica import Replica
from streamidx.engine.scorer import Scorer
from streamidx.engine.tokeniser_check import TokeniserCheck
from streamidx.engine.weights import IdfWeights, TermWeights
from streamidx.engine.workspace import Workspace
from streamidx.errors import InputError, NotFoundError, unknown_id
from streamidx.scoring.weighting import BM25_IDF, CLASS_AWARE, IDF, Weighting, checked_weighting
from streamidx.store import blobs, documents, schema, segments
from streamidx.store.database import Database
from streamidx.store.scopes import scoped

if TYPE_CHECKING:
    from streamidx.engine.class_sums import ClassSums

Derived = TypeVar("Derived")

# Past this share of dead rows the replica is read anew, which also sheds the terms that have left.
MOST_DEAD = 1 / 3
FEWEST_DEAD = 4096
# How many of each kind of derived state are kept.
KEPT = 4
FILTERS_KEPT = 32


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
        self._tokeniser = TokeniserCheck(analyzer, store_text, database.name)
        self._lock = threading.RLock()
        self._holder: int | None = None
        self._may_be_torn = False
        self._rebuilt = 0
        self._forget()

    def _forget(self) -> None:
        self.replica = Replica()
        self.workspaces = [Workspace()]
        self._derived: dict[str, dict[Hashable, Any]] = {}
        self._last_scorer: tuple[Weighting | None, Scorer] | None = None

    @scoped
    def snapshot(self, *, counts: bool = True, sql: bool = True) -> Iterator["Reader"]:
        """With `counts`, `replica` is up to date; with `sql`, `connection` stays on that same commit."""
        if self._holder == threading.get_ident():
            yield self
            return
        lock = self._lock
        # The lock is taken inside the read, for which a fork waits, so no child inherits it held.
        # Not `with`: in Python 3.14 an interrupt just after its `__enter__` leaves the lock held.
        with self.database.read() as connection:
            try:
                lock.acquire()
                try:
                    self._holder, self.connection = threading.get_ident(), connection
                    # An interrupt or a fault may have left the last snapshot half applied.
                    if self._may_be_torn:
                        self._forget()
                    self._may_be_torn = True
                    if counts:
                        self._catch_up()
                    yield self
                except (InputError, NotFoundError):
                    self._leave()
                    raise
                else:
                    self._leave()
                finally:
                    self._holder = None
            finally:
                try:  # noqa: SIM105
                    lock.release()
                except RuntimeError:
                    pass

    def _leave(self) -> None:
        self.connection.confirm()
        self._may_be_torn = False

    def close(self) -> None:
        self.database.close()
        if self.database.handle.readers:
            return  # A read is still under way.
        self._forget()

    def checked_state(self) -> segments.State:
        """The state of the open snapshot, if this process would count its documents as they were counted."""
        schema.check_not_newer(self.connection, self.database.name)
        state = segments.load_state(self.connection)
        self._tokeniser.check(self.connection, state)
        return state

    def _catch_up(self) -> None:
        connection = self.connection
        if segments.generation(connection) != self.replica.commit:
            state, replica = self.checked_state(), self.replica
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
        if len(kept) > (FILTERS_KEPT if kind == "filter" else KEPT):
            del kept[next(iter(kept))]
        return value

    def chosen(self, weighting: Weighting | None) -> Weighting:
        return self.weighting if weighting is None else checked_weighting(weighting)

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
        from streamidx.engine.class_sums import ClassSums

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
        seq = documents.seq_of(self.connection, name := checked_name("id", id))
        if seq is None:
            raise unknown_id(id)
        rows = self.replica.rows_of(np.array([seq]))
        if self.replica.ids(rows) != [name]:
            raise blobs.damaged(f"the id {id!r} leads to another document")
        return int(rows[0])

    def text_of(self, row: int) -> str:
        return documents.fields(self.connection, [int(self.replica.seqs[row])], True)[0][0]

    def need_text(self, purpose: str) -> None:
        if not self.store_text:
            raise InputError(f"{purpose} needs the documents' text, and this index has store_text=False")
