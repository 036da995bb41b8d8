"""The TF, IDF and norm formulas. A new formula is one line in one of these tables."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from streamidx.arrays import F64, I32, Array
from streamidx.checks import check_choice, is_whole
from streamidx.errors import InputError
from streamidx.kernels import INDEX, inlined, kernel

# Two logarithms of one number may differ in their last bit; a true weight is never this small.
_NOISE = 1e-13
_ANY_DF = 1 << 62


class Tf(NamedTuple):
    """per_count * n + per_log * ln(n) + constant, for a count n from 1. It is 1 at 1, and never above n."""

    per_count: float = 0.0
    per_log: float = 0.0
    constant: float = 0.0

    def __call__(self, counts: Array) -> Array:
        if not self.per_log:
            return self.per_count * counts + self.constant
        return self.per_count * counts + self.per_log * np.log(counts) + self.constant


@inlined
def tf_of(tf: Tf, count: float) -> float:
    logarithm = math.log(count) if tf.per_log and count > 1 else 0.0
    return tf.per_count * count + tf.per_log * logarithm + tf.constant


# `relative` also divides by the document's length, which no cosine can see.
TF = {
    "count": Tf(per_count=1.0),
    "relative": Tf(per_count=1.0),
    "log": Tf(per_log=1.0, constant=1.0),
    "binary": Tf(constant=1.0),
}


class IdfCurve(NamedTuple):
    """An idf at one N: `offset - slope * ln(df + add_to_df)` for a df from `low` to `high`, and else 0."""

    offset: float
    slope: float
    add_to_df: float
    low: int
    high: int
    logs: F64  # of df + add_to_df, for each small df

    def __call__(self, df: Array) -> F64:
        weights = np.empty(len(df))
        _fill_weights(self, np.ascontiguousarray(df, np.int32), weights)
        return weights


@inlined
def idf_of(curve: IdfCurve, df: int) -> float:
    """Every idf of the index comes from here."""
    if df < curve.low or df > curve.high:
        return 0.0
    logarithm = curve.logs[df & INDEX] if df < len(curve.logs) else math.log(df + curve.add_to_df)
    weight = curve.offset - curve.slope * logarithm
    return weight if abs(weight) > _NOISE else 0.0


@kernel
def _fill_weights(curve: IdfCurve, df: I32, weights: F64) -> None:
    for i in range(len(df)):
        weights[i] = idf_of(curve, df[i])


@cache
def _logs(add_to_df: float) -> F64:
    return np.log(np.maximum(np.arange(4096.0), 1) + add_to_df)


class Idf(NamedTuple):
    """slope * ln((N + add_to_n) / (df + add_to_df)) + constant."""

    add_to_n: float
    add_to_df: float
    constant: float
    slope: float = 1.0

    def offset(self, documents: Any) -> Any:
        """The part that depends on N alone, for one N from 1 or an array of them."""
        return self.slope * np.log(documents + self.add_to_n) + self.constant

    def at(self, documents: int, low: int = 1, high: int = _ANY_DF) -> IdfCurve:
        offset = float(self.offset(max(documents, 1)))
        return IdfCurve(offset, self.slope, float(self.add_to_df), low, high, _logs(self.add_to_df))


IDF = {
    "smooth": Idf(1, 1, 1),
    "unsmoothed": Idf(0, 0, 1),
    "classic": Idf(0, 0, 0),
    "textbook": Idf(0, 1, 0),
    "none": Idf(0, 0, 1, slope=0.0),
}
# The plain parts of the class-aware weights; `class_aware.FACTORS` has the rest.
CLASS_AWARE = {"di": IDF["smooth"], "igm": IDF["none"]}
IDF |= CLASS_AWARE

# The power p of the p-norm.
NORMS = {"l2": 2, "l1": 1, None: None}

# Lucene's BM25: ln(1 + (N - df + 0.5) / (df + 0.5)) is ln((N + 1) / (df + 0.5)).
BM25_IDF = Idf(1, 0.5, 0)
BM25_K1 = 1.2
BM25_B = 0.75


@dataclass(frozen=True)
class Weighting:
    """How counts become weights. `min_df` and `max_df` are counts if int, and shares of N if float."""

    tf: str = "count"
    idf: str = "smooth"
    norm: str | None = "l2"
    min_df: float = 1
    max_df: float = 1.0
    # Python holds 1 and 1.0 equal, but one document is not all documents.
    _are_shares: tuple[bool, bool] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for name, choices in (("tf", TF), ("idf", IDF), ("norm", NORMS)):
            check_choice(name, getattr(self, name), choices)
        for name in ("min_df", "max_df"):
            object.__setattr__(self, name, _df_limit(name, getattr(self, name)))
        shares = isinstance(self.min_df, float), isinstance(self.max_df, float)
        object.__setattr__(self, "_are_shares", shares)
        if shares[0] == shares[1] and self.min_df > self.max_df:
            raise InputError(f"min_df {self.min_df} is above max_df {self.max_df}")

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("tf", "idf", "norm", "min_df", "max_df")}

    def damped(self) -> "Weighting":
        """With log tf, under which "the" and "of" do not outweigh all else in a long text."""
        return replace(self, tf="log")

    def df_range(self, documents: int) -> tuple[int, int]:
        """The lowest and highest df of a term that counts, among this many documents."""
        low, high = (
            limit * documents if is_share else limit
            for limit, is_share in zip((self.min_df, self.max_df), self._are_shares, strict=True)
        )
        unlimited = self._are_shares[1] and self.max_df == 1
        return max(1, math.ceil(low)), _ANY_DF if unlimited else math.floor(high)

    def curve(self, documents: int) -> IdfCurve:
        """The idf among this many documents, with the df limits, and without any class-aware factor."""
        return IDF[self.idf].at(documents, *self.df_range(documents))

    def admits(self, documents: int, df: Array) -> Array:
        """For each df, whether it is within `df_range`."""
        low, high = self.df_range(documents)
        return (df >= low) & (df <= high)


def checked_weighting(weighting: Any) -> Weighting:
    if not isinstance(weighting, Weighting):
        raise InputError(f"weighting must be a Weighting, not {type(weighting).__name__}")
    return weighting


def _df_limit(name: str, value: Any) -> float:
    if is_whole(value, 1, 2**63 - 1):
        return int(value)
    if isinstance(value, Real) and not isinstance(value, Integral) and 0 <= float(value) <= 1:
        return float(value)
    raise InputError(f"{name} must be a count from 1 (int) or a share from 0.0 to 1.0 (float), not {value!r}")


def weigh(weighting: Weighting, starts: Array, counts: Array, idf: Array) -> Array:
    """The vector entries of sparse rows, given each entry's count and idf."""
    values = TF[weighting.tf](counts.astype(np.float64)) * idf
    if power := NORMS[weighting.norm]:
        return over_row_norms(values, starts, np.abs(values), power)
    return over_row_norms(values, starts, counts, 1) if weighting.tf == "relative" else values


def over_row_norms(values: Array, starts: Array, sizes: Array, power: int) -> Array:
    widths = starts[1:] - starts[:-1]
    norms = np.add.reduceat(sizes**power, starts[:-1][widths > 0], dtype=np.float64) ** (1 / power)
    return values / np.repeat(np.where(norms > 0, norms, 1), widths[widths > 0])
