"""Linking texts to documents: a search in which the words that the index lacks count against a hit."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from streamidx.analysis.streams import count_stream
from streamidx.arrays import F64, I64, U8, Array, offsets
from streamidx.checks import checked_texts
from streamidx.errors import InputError
from streamidx.records import Hit
from streamidx.scoring.weighting import IdfCurve
from streamidx.search.options import TOLERANCE, Options
from streamidx.search.restrictions import restrictions
from streamidx.search.searcher import Searcher, Taken, hits_of_each
from streamidx.search.top_k import LEAST_SCORE
from streamidx.search.work import Found
from streamidx.segments.reader import Reader
from streamidx.similarity.duplicates import entries_of
from streamidx.similarity.nearest import UnitRows, inverted, nearest
from streamidx.threads import thread_count

# MaxScore prunes little among a name's many common n-grams. Lists made for the job are quicker, if there is a
# text for every so many tokens of the index, and each wants few hits.
_TOKENS_PER_TEXT = 1000
_DEEPEST = 10
_TEXTS_PER_JOB = 1024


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
        return self._lowered(super().of_stream(reader, stream, texts), self._weighed(reader, stream)[1])

    def map_groups(
        self, texts: Sequence[str], threads: int | None, take: Callable[[Reader, Sequence[str], Found], Taken]
    ) -> list[Taken]:
        reader, options = self.reader, self.options
        is_large = 0 < reader.snapshot.manifest.tokens[0] <= _TOKENS_PER_TEXT * len(texts)
        if not (is_large and reader.analyzer.name == "char" and 0 < options.k <= _DEEPEST) or options.offset:
            return super().map_groups(texts, threads, take)
        numbers, entries = entries_of(reader, restrictions(reader, options))
        weights = self.scoring.weights.of_all(reader)
        rows, _ = _unit_rows(
            entries.starts, entries.terms, self.scoring.tf(entries.counts) * weights[entries.terms]
        )
        lists, floor = inverted(rows, len(weights)), max(options.min_score - TOLERANCE, LEAST_SCORE)
        groups = [texts[start : start + _TEXTS_PER_JOB] for start in range(0, len(texts), _TEXTS_PER_JOB)]

        def answer(own: Reader, number: int) -> Taken:
            group = groups[number]
            vectors, factors = self._weighed(own, own.analyzer.stream(group))
            found = nearest(rows, lists, vectors, options.k, floor)
            return take(own, group, self._lowered(found._replace(numbers=numbers[found.numbers]), factors))

        return reader.on_threads(answer, len(groups), thread_count(threads))

    def _weighed(self, reader: Reader, stream: U8) -> tuple[UnitRows, F64]:
        """Each text's vector over the known terms, and the share of its whole norm that those have."""
        counted, weights = count_stream(stream), self.scoring.weights
        terms, tf = reader.term_ids(counted.terms), self.scoring.tf(counted.counts)
        vectors, known = _unit_rows(
            counted.starts, terms[counted.numbers], tf * weights.of(reader, terms)[counted.numbers]
        )
        is_unknown = (reader.df(terms) <= 0)[counted.numbers]
        unknown = _squares(counted.starts, tf * is_unknown * _unknown_weight(weights.curve))
        return vectors, np.sqrt(known / np.where(known > 0, known + unknown, 1))

    def _lowered(self, found: Found, factors: F64) -> Found:
        owners = np.repeat(np.arange(len(factors)), found.sizes)
        scores = found.scores * factors[owners]
        kept = scores >= self.options.min_score - TOLERANCE
        return Found(np.bincount(owners[kept], minlength=len(factors)), scores[kept], found.numbers[kept])


def _squares(starts: I64, values: Array) -> Array:
    rows = len(starts) - 1
    return np.bincount(np.repeat(np.arange(rows), np.diff(starts)), values * values, rows)


def _unit_rows(starts: I64, terms: Array, values: Array) -> tuple[UnitRows, Array]:
    """Also their squared norms before. Signs cancel in a cosine."""
    if not (kept := values != 0).all():
        starts, terms, values = offsets(kept)[starts], terms[kept], values[kept]
    squares = _squares(starts, values)
    unit = np.abs(values) / np.repeat(np.sqrt(squares), np.diff(starts))
    return UnitRows(starts, terms.astype(np.uint32, copy=False), unit), squares


def _unknown_weight(curve: IdfCurve) -> float:
    """The idf at a df of 0, or of 1 under a formula that would divide by 0."""
    return curve.offset - curve.slope * math.log(curve.add_to_df or 1)
