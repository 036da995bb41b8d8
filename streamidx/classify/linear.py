"""The methods that add up a weight for each term: naive Bayes, its complement form, and nearest centroid."""

import math
from typing import NamedTuple

import numpy as np

from streamidx.analysis.counts import Counts
from streamidx.arrays import F64, I64, U8, U32, Array, ranges
from streamidx.classify.features import Features, Table, WeightedFeatures
from streamidx.classify.results import Opinion, sides
from streamidx.kernels import kernel
from streamidx.scoring.weighting import over_row_norms


class Model(NamedTuple):
    """A label's sum is that of `feature * (gains[term, label] + slopes[label])` over a text's terms.

    What all of a label's terms share is in `slopes`, so that `gains` stays as sparse as the counts.
    """

    texts: Counts
    features: Array  # by entry of the texts
    gains: Table  # by term of the texts
    slopes: Array

    def sums(self) -> tuple[Array, Array]:
        """The sums by text and label, and which texts have a feature."""
        texts, gains = self.texts, self.gains
        out, informed = np.zeros((texts.rows, len(self.slopes))), np.zeros(texts.rows, np.uint8)
        numbers = texts.numbers.astype(np.uint32, copy=False)
        _add_up(texts.starts, numbers, self.features, gains, self.slopes, out.ravel(), informed)
        return out, informed != 0

    def shares(self, text: int, winner: int, rival: int) -> Array:
        """Each entry's part in the gap between two labels' sums."""
        entries, gains = slice(*self.texts.starts[text : text + 2]), self.gains
        numbers = self.texts.numbers[entries]
        starts, ends = gains.starts[numbers], gains.starts[numbers + 1]
        cells, owners = ranges(starts, ends), np.repeat(np.arange(len(numbers)), ends - starts)
        signs = sides(gains.columns[cells], winner, rival)
        gaps = np.bincount(owners, signs * gains.values[cells], len(numbers))
        return self.features[entries] * (gaps + (self.slopes[winner] - self.slopes[rival]))


def naive_bayes(features: Features, texts: Counts, terms: Array) -> Opinion:
    """scikit-learn's MultinomialNB()."""
    model = _multinomial(features, texts, terms, 1.0)
    return _probabilities(model, np.log(features.sums.sizes))


def tempered_bayes(features: Features, texts: Counts, terms: Array, alpha: float) -> Opinion:
    """Naive Bayes with a flat prior on a text of unit length, which keeps long texts from seeming certain."""
    model = _multinomial(features, texts, terms, alpha)
    return _probabilities(model._replace(features=_unit(model.features, texts)), 0.0)


def complement(features: Features, texts: Counts, terms: Array) -> Opinion:
    """scikit-learn's ComplementNB(), less each term's part that is the same for all labels."""
    table = features.of_classes(terms)
    owners = np.repeat(np.arange(len(terms)), np.diff(table.starts))
    in_all = np.bincount(owners, table.values)[owners]
    gains = np.log1p(table.values / (in_all - table.values + 1))
    slopes = np.log(features.totals.sum() - features.totals + max(features.vocabulary_size, 1))
    model = Model(texts, features.of_texts(texts, terms), table._replace(values=gains), slopes)
    return _probabilities(model, 0.0)


def centroid(features: WeightedFeatures, texts: Counts, terms: Array) -> Opinion:
    """The cosine between a text and each label's mean vector."""
    table = features.of_classes(terms)
    gains = table.values / np.where(features.norms > 0, features.norms, 1)[table.columns]
    unit = _unit(features.of_texts(texts, terms), texts)
    model = Model(texts, unit, table._replace(values=gains), np.zeros(len(features.norms)))
    cosines, informed = model.sums()
    return Opinion(np.minimum(cosines, 1, out=cosines), informed, model.shares)


def _multinomial(features: Features, texts: Counts, terms: Array, alpha: float) -> Model:
    table = features.of_classes(terms)
    gains = table._replace(values=np.log1p(table.values / alpha))
    slopes = -np.log(features.totals + alpha * max(features.vocabulary_size, 1))
    return Model(texts, features.of_texts(texts, terms), gains, slopes)


def _unit(values: Array, texts: Counts) -> Array:
    return over_row_norms(values, texts.starts, values, 2)


def _probabilities(model: Model, log_priors: Array | float) -> Opinion:
    scores, informed = model.sums()
    scores += log_priors
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)

    def shares(text: int, winner: int, rival: int) -> Array:
        # From shares of the log odds to shares of the gap in probability.
        parts, priors = model.shares(text, winner, rival), np.broadcast_to(log_priors, scores.shape[1])
        log_odds = abs(parts.sum() + priors[winner] - priors[rival])
        likelier = max(scores[text, winner], scores[text, rival])
        return parts * likelier * (-math.expm1(-log_odds) / log_odds if log_odds else 1)

    return Opinion(scores, informed, shares)


@kernel
def _add_up(
    starts: I64, numbers: U32, features: F64, gains: Table, slopes: F64, out: F64, informed: U8
) -> None:
    for text in range(len(informed)):
        sums = out[text * len(slopes) : (text + 1) * len(slopes)]
        total = 0.0
        for entry in range(starts[text], starts[text + 1]):
            feature, term = features[entry], numbers[entry]
            if feature:
                informed[text] = 1
                total += feature
                for at in range(gains.starts[term], gains.starts[term + 1]):
                    sums[gains.columns[at]] += feature * gains.values[at]
        for column in range(len(slopes)):
            sums[column] += total * slopes[column]
