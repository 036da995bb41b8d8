"""Class-aware term weights, in the form that searches take."""

import math

import numpy as np

from streamidx.arrays import Array, with_room
from streamidx.engine.class_sums import ClassSums
from streamidx.engine.weights import IdfWeights, Level, TermWeights
from streamidx.scoring.class_aware import FACTORS
from streamidx.scoring.weighting import IDF, Weighting


class ClassWeights(TermWeights):
    """One labelled document moves the weight of every term in its class, so a commit costs a pass over
    the terms. `own` holds each whole weight, negated, and nothing is left to depend on N."""

    level = fewest = most = Level(0.0, 1.0, -math.inf, math.inf)

    def __init__(self, sums: ClassSums, weighting: Weighting) -> None:
        super().__init__(sums.replica)
        self._sums = sums
        self._plain = IdfWeights(sums.replica, IDF[weighting.idf], weighting.df_range)
        self._factor_of = FACTORS[weighting.idf]
        self._factors = np.zeros(0)
        self._version = sums.version

    def refresh(self) -> Array:
        sums = self._sums
        sums.refresh()
        self._plain.refresh()
        terms = np.arange(len(self.replica.vocabulary))
        known = len(self._factors) if self._version == sums.version else 0
        fresh = self._factor_of(sums.cells, sums.classes, terms[known:])
        self._factors = np.concatenate([self._factors, fresh]) if known else fresh
        self._version = sums.version
        self.own = with_room(self.own, len(terms))
        np.multiply(self._plain.of(terms), -self._factors, out=self.own[: len(terms)])
        return terms
