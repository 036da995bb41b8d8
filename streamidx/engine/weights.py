"""Today's weight of every term under one formula, kept up at the cost of the terms that a commit touches."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamidx.arrays import Array, with_room
from streamidx.engine.replica import Mark, Replica
from streamidx.jit import Kernel, inlined
from streamidx.scoring.weighting import Idf

# Anchors hold for any N within this share of the N at which all terms were last checked.
N_MARGIN = 0.02
# Two logarithms of one number may differ in their last bit; a true weight is never this small.
_NOISE = 1e-13


class Level(NamedTuple):
    """The part of the weights that depends on N. With `x = own[term]`, a term weighs
    `base - slope * x` if `low <= x <= high`, and 0 otherwise."""

    base: float
    slope: float
    low: float
    high: float


@inlined
def weight_of(level: Level, own: float) -> float:
    weight = level.base - level.slope * own
    return weight if (level.low <= own) & (own <= level.high) & (abs(weight) > _NOISE) else 0.0


@inlined
def least_weight(fewest: Level, most: Level, own: float) -> float:
    """The least size of a term's weight while N stays between two levels. Weights are monotonic in N."""
    one, other = weight_of(fewest, own), weight_of(most, own)
    return min(abs(one), abs(other)) if one * other > 0 else 0.0


@Kernel
def _fill_weights(level: Level, own: Array, terms: Array, out: Array) -> None:
    for i in range(len(terms)):
        out[i] = weight_of(level, own[terms[i]]) if terms[i] >= 0 else 0.0


class TermWeights:
    """`level` is the level now, and `fewest` and `most` are those at the ends of N's margin."""

    level: Level
    fewest: Level
    most: Level

    def __init__(self, replica: Replica) -> None:
        self.replica = replica
        self.own = np.zeros(1)

    def refresh(self) -> Array:
        """Catch up with the replica. Returns at least the terms whose `least_weight` may have changed."""
        raise NotImplementedError

    def of(self, terms: Array) -> Array:
        """The weights of these terms; -1 stands for an unknown term."""
        out = np.empty(len(terms))
        _fill_weights(4 * len(terms), self.level, self.own, terms.astype(np.int64, copy=False), out)
        return out


class IdfWeights(TermWeights):
    """A term's own part is the logarithm of its df, so limits on df are limits on that."""

    def __init__(self, replica: Replica, idf: Idf, df_range: Callable[[int], tuple[int, float]]) -> None:
        super().__init__(replica)
        self._idf = idf
        self._df_range = df_range
        self._mark = Mark()
        self._margin = range(0)

    def refresh(self) -> Array:
        replica = self.replica
        terms = replica.terms_since(self._mark)
        self._mark = replica.mark
        self.own = with_room(self.own, len(replica.vocabulary))
        # A df of 0 lands below every lower limit.
        self.own[terms] = np.log(np.maximum(replica.df[terms], 0.25) + self._idf.add_to_df)
        self.level = self._level_at(replica.documents)
        if replica.documents in self._margin:
            return terms
        room = int(N_MARGIN * replica.documents)
        self._margin = range(replica.documents - room, replica.documents + room + 1)
        self.fewest, self.most = self._level_at(self._margin[0]), self._level_at(self._margin[-1])
        return np.arange(len(replica.vocabulary))

    def _level_at(self, documents: int) -> Level:
        idf = self._idf
        low, high = self._df_range(documents)
        return Level(
            idf.slope * math.log(max(documents, 1) + idf.add_to_n) + idf.constant,
            idf.slope,
            # Halfway between whole numbers, where rounding cannot matter.
            math.log(low - 0.5 + idf.add_to_df),
            math.log(high + 0.5 + idf.add_to_df),
        )
