"""What a vectorizer fitted on the labelled live documents alone makes of them, and of new texts."""

from typing import NamedTuple

import numpy as np

from streamidx.analysis.counts import Counts
from streamidx.arrays import F64, I64, Array
from streamidx.scoring.class_aware import FACTORS
from streamidx.scoring.weighting import IDF, Weighting, weigh
from streamidx.search.class_sums import ClassSums, class_sums
from streamidx.segments.reader import Reader

_KEPT = 3


class Table(NamedTuple):
    """Sparse rows, a value for each label that has any: row i is `starts[i]:starts[i + 1]`."""

    starts: I64
    columns: I64
    values: F64


class Features:
    """Plain counts, which the class sums already hold. `totals` has each label's sum of features."""

    def __init__(self, sums: ClassSums) -> None:
        self.sums = sums
        self.vocabulary_size = sums.vocabulary_size
        self.totals: Array = sums.tokens[sums.codes].astype(np.float64)
        self._by_cell: Array = sums.cells.sums

    def of_texts(self, texts: Counts, terms: Array) -> Array:
        """The feature for each entry, given the texts' terms as ids."""
        return texts.counts * self.sums.has(terms).astype(np.float64)[texts.numbers]

    def of_classes(self, terms: Array) -> Table:
        """For each term, the sum of its features in each class."""
        sums = self.sums
        starts, cells = sums.cells.of(terms)
        columns = sums.classes.ranks[sums.cells.classes[cells]]
        return Table(starts, columns, self._by_cell[cells].astype(np.float64))


class WeightedFeatures(Features):
    """Vectors. Every norm moves with every labelled document, so these cost a pass over all of them.

    `norms` has the length of each label's summed vector.
    """

    def __init__(self, sums: ClassSums, weighting: Weighting) -> None:
        super().__init__(sums)
        self._weighting = weighting
        df = sums.df[: sums.ids]
        terms = np.flatnonzero(weighting.admits(sums.documents, df))
        self.vocabulary_size = len(terms)
        # The spare place at the end is for unknown terms, and for those that arrive later without a label.
        self._idf = np.zeros(len(df) + 1)
        self._idf[terms] = IDF[weighting.idf].at(sums.documents)(df[terms])
        if weighting.idf in FACTORS:
            self._idf[terms] *= FACTORS[weighting.idf](sums.cells, sums.classes, terms)
        self.has_negatives = bool((self._idf < 0).any())

        self._by_cell = np.zeros(sums.cells_end)
        for entries, codes in sums.entries():
            values = weigh(weighting, entries.starts, entries.counts, self._idf[entries.terms])
            np.add.at(self._by_cell, sums.cells.find(entries.terms, codes), values)
        _, columns, totals = self.of_classes(terms)
        self.totals = np.bincount(columns, totals, len(sums.labels))
        self.norms = np.sqrt(np.bincount(columns, totals * totals, len(sums.labels)))

    def of_texts(self, texts: Counts, terms: Array) -> Array:
        idf = self._idf[np.minimum(terms, len(self._idf) - 1)]
        return weigh(self._weighting, texts.starts, texts.counts, idf[texts.numbers])


def weighted(reader: Reader, weighting: Weighting) -> WeightedFeatures:
    """The features under a weighting, kept until a labelled document comes or goes."""
    sums = class_sums(reader)
    if weighting not in sums.memo:
        for stale in [key for key in sums.memo if isinstance(key, Weighting)][:-_KEPT]:
            del sums.memo[stale]
        sums.memo[weighting] = WeightedFeatures(sums, weighting)
    return sums.memo[weighting]
