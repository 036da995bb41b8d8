"""Matches in the order of their fields' values, then by score, then by arrival."""

from collections.abc import Sequence

import numpy as np

from streamidx.arrays import I64
from streamidx.find.ranking import NO_HITS, Ranked, Ranker
from streamidx.search import collectors, matched_values
from streamidx.search.collectors import Matches
from streamidx.search.tree import Listed
from streamidx.segments.reader import Reader

_MISSING = 1 << 62


def first(ranker: Ranker, matches: Matches, sort: Sequence[str], depth: int) -> Ranked:
    """Only the matches that lead by the first field are looked at again, for the next one or their score."""
    numbers, ranks, _ = _leading(ranker.reader, matches, sort[0], depth)
    if len(numbers) < min(depth, matches.total):
        missing = np.setdiff1d(collectors.numbers_of(ranker.reader, matches), numbers, assume_unique=True)
        numbers, ranks = np.append(numbers, missing), np.append(ranks, np.full(len(missing), _MISSING))
        order = numbers.argsort(kind="stable")
        numbers, ranks = numbers[order], ranks[order]
    tied = NO_HITS
    if len(numbers) > depth:
        # The value that the first match too many has. Those that share it compete for what room is left.
        cut = np.partition(ranks, depth)[depth]
        is_before = ranks < cut
        tied = _among(ranker, numbers[ranks == cut], sort[1:], depth - int(is_before.sum()))
        numbers, ranks = numbers[is_before], ranks[is_before]
    found = _among(ranker, numbers, sort[1:], len(numbers))
    return found.take(ranks[numbers.searchsorted(found.numbers)].argsort(kind="stable")).then(tied)


def keys(reader: Reader, numbers: I64, name: str) -> list[bytes | None]:
    """What some documents sort by, for comparing them with those of another index."""
    matches = collectors.marked(reader, [Listed(np.sort(numbers))])
    found, ranks, values = _leading(reader, matches, name, len(numbers))
    by_number = dict(zip(found.tolist(), values.keys_at(np.abs(ranks)), strict=True))
    return list(map(by_number.get, numbers.tolist()))


def _leading(
    reader: Reader, matches: Matches, name: str, depth: int
) -> tuple[I64, I64, matched_values.MatchedValues]:
    """Rising numbers, and their ranks. A list goes by the item that comes first."""
    is_descending = name.startswith("-")
    values = matched_values.leading(reader, matches, name.removeprefix("-"), depth, is_descending)
    ranks = -values.places if is_descending else values.places
    order = np.lexsort((ranks, values.numbers))
    numbers, ranks = values.numbers[order], ranks[order]
    is_first = np.ones(len(numbers), bool)
    is_first[1:] = numbers[1:] != numbers[:-1]
    return numbers[is_first], ranks[is_first], values


def _among(ranker: Ranker, numbers: I64, sort: Sequence[str], depth: int) -> Ranked:
    if not depth:
        return NO_HITS
    if sort:
        return first(ranker, collectors.marked(ranker.reader, [Listed(numbers)]), sort, depth)
    if not ranker.tokens:
        return Ranked(numbers[:depth], np.zeros(depth))
    return ranker.best([Listed(numbers)], depth)
