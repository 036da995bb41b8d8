"""What a vectorizer learns: each term's df, and its column. It holds no documents."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from streamidx.analysis.counts import Counts, Terms
from streamidx.analysis.vocabulary import Vocabulary
from streamidx.arrays import Array
from streamidx.errors import LimitError
from streamidx.scoring.weighting import IDF, Weighting, weigh
from streamidx.segments.strings import sorted_order
from streamidx.vectors import sparse_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class Features:
    """Learn on a `draft()` and keep that if all goes well; one that has been read from never changes.

    Without a `width`, the columns are the terms that count, sorted. With one, a term takes the next free
    column when it first counts, and keeps it. With given terms, those alone count, and are the columns.
    """

    # Class defaults, since an older pickle has neither.
    given = 0  # how many terms were given; their ids come first
    idf_override: Array | None = None  # by term

    def __init__(self, weighting: Weighting, max_features: int | None, dtype: np.dtype[Any]) -> None:
        self.weighting, self.max_features, self.dtype = weighting, max_features, dtype
        self.width: int | None = None
        # Shared with drafts. It only grows, so it may hold terms past the end of `df`.
        self.vocabulary = Vocabulary()
        self.documents = 0
        self.df = np.zeros(0, np.int64)
        self.totals = np.zeros(0, np.int64)  # occurrences by term; kept up only for `max_features`
        self.placed = np.zeros(0, np.int64)  # term ids by column, under a `width`
        self.stamp: object = None  # the state of the index file that all this reflects

    def draft(self, width: int | None) -> Self:
        draft = copy.copy(self)
        draft.df, draft.totals, draft.width = self.df.copy(), self.totals.copy(), width
        return draft

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(self._learnt())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return self._learnt() | {"vocabulary": self.strings(np.arange(len(self.df)))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, vocabulary=Vocabulary())
        self.vocabulary.intern(Terms.of(state["vocabulary"]))

    def _learnt(self) -> dict[str, Any]:
        """The attributes, less the cached properties."""
        return {name: value for name, value in vars(self).items() if not _is_cached(name)}

    def with_terms(self, terms: list[str]) -> Self:
        """Fix the columns of new features."""
        self.given = len(self.intern(Terms.of(terms)))
        return self

    def with_idf(self, by_column: Array) -> Self:
        twin = self.draft(self.width)
        twin.idf_override = np.zeros(len(self.df))
        twin.idf_override[self.columns] = by_column[: len(self.columns)]
        return twin

    # Learning

    def intern(self, terms: Terms) -> Array:
        ids = self.vocabulary.intern(terms).astype(np.int64)
        if more := len(self.vocabulary) - len(self.df):
            self.df, self.totals = np.pad(self.df, (0, more)), np.pad(self.totals, (0, more))
        return ids

    def add(self, counted: Counts) -> Array:
        """Learn from some texts. Returns the ids of `counted.terms`."""
        ids = self.intern(counted.terms)
        self.df[ids] += counted.df()
        if self.max_features:
            self.totals[ids] += np.bincount(counted.numbers, counted.counts).astype(np.int64)
        self.documents += counted.rows
        return ids

    def place(self) -> Array:
        """End the learning: give columns to the terms that count and have none, and return those terms."""
        if self.width is None:
            return self.placed[:0]
        lacking = self._counts.copy()
        lacking[self.placed] = False
        new = np.flatnonzero(lacking)
        if (needed := len(self.placed) + len(new)) > self.width:
            raise LimitError(
                f"out of columns: {needed:,} terms need one, and n_features is {self.width:,}. Nothing was "
                "learnt from this call; raise n_features (columns keep their places), or start with a "
                "higher min_df"
            )
        self.placed = np.concatenate([self.placed, new])
        return new

    # Reading

    @cached_property
    def _counts(self) -> Array:
        """By term: whether it is within the df limits and `max_features`."""
        if self.given:
            return np.arange(len(self.df)) < self.given
        counts = self.weighting.admits(self.documents, self.df)
        if self.max_features and np.count_nonzero(counts) > self.max_features:
            ids = self._sorted(np.flatnonzero(counts))
            totals = self.df if self.weighting.tf == "binary" else self.totals
            # The same unstable sort of the same array as in scikit-learn, so that ties fall the same way.
            counts[ids[np.argsort(-totals[ids].astype(self.dtype))[self.max_features :]]] = False
        return counts

    @property
    def is_empty(self) -> bool:
        return not self._counts.any()

    @cached_property
    def columns(self) -> Array:
        """The term id of each column in use."""
        if self.given:
            return np.arange(self.given)
        return self.placed if self.width else self._sorted(np.flatnonzero(self._counts))

    @cached_property
    def by_name(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.strings(self.columns))}

    @cached_property
    def _column_of(self) -> Array:
        # The spare place at the end takes the id -1.
        column_of = np.zeros(len(self.df) + 1, np.int32)
        column_of[self.columns] = np.arange(len(self.columns))
        return column_of

    @cached_property
    def idf_by_column(self) -> Array:
        spare = (self.width or len(self.columns)) - len(self.columns)
        return np.pad(self._idf(self.columns), (0, spare)).astype(self.dtype)

    def strings(self, ids: Array) -> list[str]:
        return self.vocabulary.terms.take(ids).strings()

    def rows(self, counted: Counts, ids: Array | None = None) -> "csr_matrix":
        """The vectors of some texts. `ids` are those of their terms, where the caller has them."""
        if ids is None:
            ids = self.vocabulary.find(counted.terms)
            ids[ids >= len(self.df)] = -1
        data = weigh(self.weighting, counted.starts, counted.counts, self._idf(ids)[counted.numbers])
        indices = self._column_of[ids][counted.numbers]
        width = self.width or len(self.columns)
        return sparse_rows(counted.starts, indices, data.astype(self.dtype, copy=False), width)

    def _idf(self, ids: Array) -> Array:
        """0 for a term that does not count, and for -1."""
        idf, known = np.zeros(len(ids)), np.flatnonzero(ids >= 0)
        counting = known[self._counts[ids[known]]]
        if self.idf_override is None:
            curve, df = IDF[self.weighting.idf].at(self.documents), self.df[ids[counting]]
            # Only a given term can be in no document. Its smoothed df is 1, whose logarithm is 0.
            idf[counting] = np.where(df > 0, curve(df), curve.offset)
        else:
            idf[known] = self.idf_override[ids[known]]
        return idf

    def _sorted(self, ids: Array) -> Array:
        return ids[sorted_order(self.vocabulary.terms.take(ids))]


def _is_cached(name: str) -> bool:
    return isinstance(getattr(Features, name, None), cached_property)
