"""How one snapshot scores under one formula. Weights come from its statistics, here and nowhere else."""

import math
from dataclasses import replace
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F32, F64, I64, U8, U16, Array
from streamidx.kernels import INDEX, inlined
from streamidx.scoring.weighting import (
    BM25_B,
    BM25_IDF,
    BM25_K1,
    CLASS_AWARE,
    TF,
    IdfCurve,
    Tf,
    Weighting,
    idf_of,
    tf_of,
)
from streamidx.search.matching import NO_BYTES, NO_NUMBERS
from streamidx.segments.cache import Pages
from streamidx.segments.frequencies import Frequencies, df_of
from streamidx.segments.norms import HEADROOM
from streamidx.segments.postings import MOST_COUNTS
from streamidx.segments.reader import Reader

# What bounds a score. NORMS: the postings' sum over a bound on the norm. SATURATION: BM25's sum. OVERLAP: the
# length of the query's part that the document shares, which bounds any cosine and needs no norms.
NORMS, SATURATION, OVERLAP = range(3)
SATURATED_AT = BM25_K1 * (1 - BM25_B)
# The k-th score is likely to reach this share of the k-th bound. If it does not, the search runs again.
_OPTIMISM = {NORMS: 0.96 * HEADROOM, SATURATION: 0.999, OVERLAP: 0.0}
# Dense columns bound a tf by its tangent at this count.
_TANGENT = 6

UNIONS = 1 << 32

_FEW_TERMS = 1 << 10
_editions = count(1)
_NO_WEIGHTS, _NO_NORMS = np.zeros(0), np.zeros(0, np.uint16)


class Weights(NamedTuple):
    """A term's weight is in `by_id` unless that is empty, and else follows from its df in the file."""

    curve: IdfCurve
    frequencies: Frequencies
    by_id: F64

    def of(self, reader: Reader, terms: Array) -> F64:
        if len(self.by_id):
            return np.where(terms < 0, 0.0, self.by_id[terms])
        if len(terms) > _FEW_TERMS + reader.snapshot.manifest.ids // 4:
            return np.append(self.of_all(reader), 0.0)[terms]
        return self.curve(reader.df(terms))

    def of_all(self, reader: Reader) -> F64:
        return self.by_id if len(self.by_id) else self.curve(reader.all_df())


@inlined
def weight_of(pages: Pages, weights: Weights, term: int, section: int) -> float:
    """A field's term has its df negated. The result means nothing after a miss."""
    if len(weights.by_id):
        return weights.by_id[term & INDEX] if term < len(weights.by_id) else 0.0
    df = df_of(pages, weights.frequencies, term)
    return idf_of(weights.curve, -df if section else df)


class Scoring(NamedTuple):
    bound: int  # NORMS, SATURATION or OVERLAP
    weights: Weights
    tf: Tf
    per_token: F64  # BM25's, by section: a count saturates at SATURATED_AT + per_token * length
    most_tf: F32  # by code, or for BM25 the most count
    tangent: float  # with `tangent_slope`, a line that is never below the tf
    tangent_slope: float
    norms: U16  # in place of the stored norms, if `norm_places` has each segment's start here and exponent
    norm_places: I64
    optimism: float
    edition: int  # tells one set of exact norms from another
    # For BM25: two ids, and a weight with which their count side by side in the text scores as a term's does.
    pairs: I64 = NO_NUMBERS
    pair_weights: F64 = _NO_WEIGHTS
    # For BM25: the id UNIONS + n is that of a union whose counts start at `unions[n]`. It has no idf.
    unions: U8 = NO_BYTES


@inlined
def term_score(scoring: Scoring, count: int, section: int, length: int) -> float:
    """What a term's count in a document contributes, before its query weight and the document's norm."""
    if scoring.bound == SATURATION:
        return count / (count + SATURATED_AT + scoring.per_token[section] * length)
    return tf_of(scoring.tf, count)


def weights(reader: Reader, weighting: Weighting | None) -> Weights:
    """Those of a weighting, or of BM25 for None."""
    snapshot = reader.snapshot
    found = snapshot.memo.get(("weights", weighting))
    if found is None:
        documents, _, supplied, _ = snapshot.statistics
        curve = BM25_IDF.at(documents) if weighting is None else weighting.curve(documents)
        by_id = (
            _NO_WEIGHTS if supplied is None else curve(np.abs(supplied) if weighting is None else supplied)
        )
        if weighting is not None and weighting.idf in CLASS_AWARE:
            from streamidx.search.class_sums import class_sums

            by_id = curve(reader.all_df()) * class_sums(reader).factors(weighting.idf, snapshot.manifest.ids)
        found = snapshot.remember(("weights", weighting), Weights(curve, snapshot.frequencies, by_id))
    return found


def scoring(reader: Reader, weighting: Weighting | None, wants_norms: bool = True) -> Scoring:
    """Cosine under a weighting, or BM25 for None. Norms that are not stored cost a pass, on first use."""
    snapshot = reader.snapshot
    found = snapshot.memo.get((weighting, wants_norms))
    if found is not None:
        return found
    term_weights, (documents, tokens, supplied, _) = weights(reader, weighting), snapshot.statistics
    bound, tf, norms, places = SATURATION, TF["count"], _NO_NORMS, NO_NUMBERS
    if weighting is not None:
        bound, tf, saved = NORMS, TF[weighting.tf], snapshot.settings.weighting
        is_saved = weighting == saved or replace(weighting, norm=saved.norm) == saved
        if not is_saved or saved.idf in CLASS_AWARE or supplied is not None:
            if wants_norms:
                from streamidx.search.unsaved_norms import unsaved_norms

                norms, places = unsaved_norms(reader, weighting, term_weights.of_all(reader))
            else:
                bound = OVERLAP
    per_token = np.array([BM25_K1 * BM25_B * max(documents, 1) / max(total, 1) for total in tokens])
    most_tf, tangent, slope = _tf_bounds(TF["binary"] if bound == OVERLAP else tf)
    made = Scoring(
        bound,
        term_weights,
        tf,
        per_token,
        most_tf,
        tangent,
        slope,
        norms,
        places,
        _OPTIMISM[bound],
        next(_editions),
    )
    return snapshot.remember((weighting, wants_norms), made)


@cache
def _tf_bounds(tf: Tf) -> tuple[F32, float, float]:
    most = (np.arange(256) > 0) * tf(np.maximum(MOST_COUNTS, 1))
    return (
        most.astype(np.float32),
        tf.constant + tf.per_log * (math.log(_TANGENT) - 1),
        tf.per_count + tf.per_log / _TANGENT,
    )
