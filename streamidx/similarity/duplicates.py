"""Every pair of documents whose cosine reaches a threshold, and the groups that the pairs form."""

from collections.abc import Iterable
from numbers import Real

import numpy as np

from streamidx.arrays import I64
from streamidx.checks import checked_list
from streamidx.errors import InputError, unknown_id
from streamidx.scoring.weighting import TF, Weighting
from streamidx.search import scoring
from streamidx.search.options import TOLERANCE, Options
from streamidx.search.searcher import Searcher
from streamidx.segments.batch import checked_name
from streamidx.segments.reader import Reader
from streamidx.segments.rows import concatenated
from streamidx.similarity.allpairs import Vectors
from streamidx.similarity.allpairs_jobs import Pairs, self_join
from streamidx.threads import thread_count

Pair = tuple[str, str, float]

# A search for each document asked about beats one join of all, up to this many plus this share of them.
FEW = 32
FEW_SHARE = 0.01
_FIRST_DEPTH = 16
_NAMED_AT_ONCE = 1 << 16
_LATER = (1 << 32) - 1


def duplicates(
    reader: Reader,
    threshold: float,
    ids: Iterable[str | int] | None,
    weighting: Weighting | None,
    threads: int | None,
) -> list[Pair]:
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
        raise InputError(f"threshold must be a number above 0 and at most 1, not {threshold!r}")
    workers, names = thread_count(threads), None if ids is None else checked_list("ids", ids, "ids")
    weighting, asked = reader.damped(weighting), None if names is None else _numbers_of(reader, names)
    if asked is not None and len(asked) <= FEW + FEW_SHARE * reader.snapshot.manifest.documents:
        return _named(reader, _search_each(reader, set(asked.tolist()), threshold, weighting), None)
    parts = list(reader.scan())
    numbers, entries = (
        np.concatenate([np.zeros(0, np.int64), *(own for own, _ in parts)]),
        concatenated([e for _, e in parts]),
    )
    parts.clear()
    tf = TF[weighting.tf](np.maximum(np.arange(entries.counts.max(initial=0) + 1.0), 1))
    vectors = Vectors(entries, tf, np.abs(scoring.weights(reader, weighting).of_all(reader)), reader.all_df())
    wanted = np.ones(len(numbers), np.uint8) if asked is None else np.isin(numbers, asked).view(np.uint8)
    return _named(reader, self_join(vectors, wanted, float(threshold) - TOLERANCE, workers), numbers)


def groups(pairs: Iterable[Pair]) -> list[list[str]]:
    """The sets of ids that pairs link, directly or through others: largest first, else as first named."""
    group_of: dict[str, list[str]] = {}
    for one, other, _ in pairs:
        larger, smaller = group_of.setdefault(one, [one]), group_of.setdefault(other, [other])
        if larger is not smaller:
            if len(larger) < len(smaller):
                larger, smaller = smaller, larger
            larger += smaller
            group_of.update(dict.fromkeys(smaller, larger))
    members: dict[str, list[str]] = {}
    for id, group in group_of.items():
        members.setdefault(group[0], []).append(id)
    return sorted(members.values(), key=len, reverse=True)


def _numbers_of(reader: Reader, ids: list[str | int]) -> I64:
    names = [checked_name("id", id) for id in ids]
    numbers = reader.numbers_of(names)
    if len(numbers) < len(set(names)):
        found = set(reader.ids(numbers))
        raise unknown_id(next(id for id, name in zip(ids, names, strict=True) if name not in found))
    return numbers


def _search_each(reader: Reader, numbers: set[int], threshold: float, weighting: Weighting) -> list[Pairs]:
    def searcher(depth: int) -> Searcher:
        return Searcher(reader, Options(depth, min_score=threshold, weighting=weighting, include=()))

    parts, shallow = [], searcher(_FIRST_DEPTH)
    for number in numbers:
        depth, found = _FIRST_DEPTH, shallow.like(number)
        while len(found.numbers) == depth:
            depth *= 16
            found = searcher(depth).like(number)
        # Two documents that were both asked about find each other; the later one reports the pair.
        kept = np.array([other < number or other not in numbers for other in found.numbers.tolist()], bool)
        others = found.numbers[kept]
        parts.append((np.minimum(others, number) << 32 | np.maximum(others, number), found.scores[kept]))
    return parts


def _named(reader: Reader, parts: list[Pairs], numbers: I64 | None) -> list[Pair]:
    """The pairs are of places in `numbers`, or else of numbers."""
    if not parts:
        return []
    pairs, scores = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    order = np.argsort(pairs)
    order = order[np.argsort(-scores[order], kind="stable")]
    # Many pairs share one string for each id; a few must not cost a pass over all documents.
    shared = (
        np.array(reader.ids(numbers), object)
        if numbers is not None and 2 * len(pairs) > len(numbers)
        else None
    )

    def ids(rows: I64) -> list[str]:
        return (
            reader.ids(rows if numbers is None else numbers[rows])
            if shared is None
            else shared[rows].tolist()
        )

    result: list[Pair] = []
    for some in np.array_split(order, 1 + len(order) // _NAMED_AT_ONCE):
        result += zip(ids(pairs[some] >> 32), ids(pairs[some] & _LATER), scores[some].tolist(), strict=True)
    return result
