"""Linking texts to documents: a search in which the words that the index lacks count against a hit."""

import math
from collections.abc import Iterable

import numpy as np

from streamidx.analysis.streams import count_stream
from streamidx.arrays import U8
from streamidx.checks import checked_texts
from streamidx.errors import InputError
from streamidx.records import Hit
from streamidx.scoring.weighting import IdfCurve
from streamidx.search.options import TOLERANCE, Options
from streamidx.search.searcher import Searcher, hits_of_each
from streamidx.search.top_k import Found
from streamidx.segments.reader import Reader


def match(reader: Reader, texts: Iterable[str], options: Options, threads: int | None) -> list[list[Hit]]:
    return hits_of_each(Matcher(reader, options), checked_texts("texts", texts), threads)


class Matcher(Searcher):
    """A longer norm lowers all of a text's scores by one factor, so the ranking is that of a search."""

    __slots__ = ()

    def __init__(self, reader: Reader, options: Options) -> None:
        if options.scoring != "cosine":
            raise InputError("match scores by cosine alone")
        super().__init__(reader, options)

    def of_stream(self, reader: Reader, stream: U8, texts: int) -> Found:
        sizes, scores, numbers = super().of_stream(reader, stream, texts)
        counted, weights = count_stream(stream), self.scoring.weights
        terms, tf = reader.term_ids(counted.terms), self.scoring.tf(counted.counts.astype(float))
        known = tf * weights.of(reader, terms)[counted.numbers]
        unknown = tf * (reader.df(terms) <= 0)[counted.numbers] * _unknown_weight(weights.curve)
        owners = np.repeat(np.arange(texts), np.diff(counted.starts))
        searched, whole = (np.bincount(owners, part, texts) for part in (known**2, known**2 + unknown**2))
        owners = np.repeat(np.arange(texts), sizes)
        scores = scores * np.sqrt(searched[owners] / whole[owners])
        kept = scores >= self.options.min_score - TOLERANCE
        return Found(np.bincount(owners[kept], minlength=texts), scores[kept], numbers[kept])


def _unknown_weight(curve: IdfCurve) -> float:
    """The idf at a df of 0, or of 1 under a formula that would divide by 0."""
    return curve.offset - curve.slope * math.log(curve.add_to_df or 1)
