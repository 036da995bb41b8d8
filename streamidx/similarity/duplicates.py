"""Every pair of documents whose cosine reaches a threshold, and groups of such documents."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streamidx import deadlines
from streamidx.arrays import I64, U8
from streamidx.checks import checked_list, whole_number
from streamidx.errors import InputError, unknown_id
from streamidx.records import MAX_PAIRS
from streamidx.scoring.weighting import TF, Weighting
from streamidx.search import collectors, filters, scoring
from streamidx.search.options import TOLERANCE, Options
from streamidx.search.restrictions import restrictions
from streamidx.search.searcher import Searcher
from streamidx.search.tree import And, Query
from streamidx.segments.batch import checked_name
from streamidx.segments.reader import Reader
from streamidx.segments.rows import Entries, concatenated
from streamidx.similarity.allpairs import Vectors
from streamidx.similarity.allpairs_jobs import Pairs, check_pairs, self_join
from streamidx.similarity.groups import leaders
from streamidx.threads import thread_count

Pair = tuple[str, str, float]

# A search for each document asked about beats one join of all, up to this many plus this share of them.
FEW = 32
FEW_SHARE = 0.01
_FIRST_DEPTH = 16
_READ_AT_ONCE = 1 << 17
_NAMED_AT_ONCE = 1 << 16
_LATER = (1 << 32) - 1


class Request(NamedTuple):
    """Only documents that pass `where` are compared. A result needs one of `ids` that is new `since`."""

    threshold: float
    ids: Iterable[str | int] | None = None
    since: datetime | None = None
    where: Any = None
    weighting: Weighting | None = None
    threads: int | None = None


def checked_threshold(name: str, threshold: Any) -> float:
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
        raise InputError(f"{name} must be a number above 0 and at most 1, not {threshold!r}")
    return float(threshold)


def duplicates(reader: Reader, request: Request, max_pairs: int = MAX_PAIRS) -> list[Pair]:
    threshold, workers = checked_threshold("threshold", request.threshold), thread_count(request.threads)
    weighting, most = reader.damped(request.weighting), whole_number("max_pairs", max_pairs)
    asked = _asked(reader, request)
    if asked is not None and len(asked) <= FEW + FEW_SHARE * reader.snapshot.manifest.documents:
        options = Options(where=request.where, min_score=threshold, weighting=weighting, include=())
        for condition in restrictions(reader, options):
            asked = np.intersect1d(asked, collectors.all_matches(reader, condition))
        return _named(reader, _search_each(reader, set(asked.tolist()), options, most), None)
    numbers, vectors = _vectors(reader, weighting, request.where)
    pairs = self_join(vectors, _marked(numbers, asked), threshold - TOLERANCE, most, workers)
    return _named(reader, pairs, numbers)


def groups(reader: Reader, request: Request) -> list[list[str]]:
    """The largest first. Groups of one size, and the members of each, come in order of arrival."""
    threshold, workers = checked_threshold("threshold", request.threshold), thread_count(request.threads)
    asked = _asked(reader, request)
    numbers, vectors = _vectors(reader, reader.damped(request.weighting), request.where)
    led_by = leaders(vectors, threshold, workers)
    is_wanted = (np.bincount(led_by) > 1) & (np.bincount(led_by, _marked(numbers, asked)) > 0)
    rows = np.flatnonzero(is_wanted[led_by])
    members: dict[int, list[str]] = {}
    for leader, id in zip(led_by[rows].tolist(), reader.ids(numbers[rows]), strict=True):
        members.setdefault(leader, []).append(id)
    return sorted(members.values(), key=len, reverse=True)


def _asked(reader: Reader, request: Request) -> I64 | None:
    _, ids, since, *_ = request
    asked = None if ids is None else _numbers_of(reader, checked_list("ids", ids, "ids"))
    if since is None:
        return asked
    if not isinstance(since, datetime) or since.utcoffset() is None:
        raise InputError(f"since must be a datetime with a zone, not {since!r}")
    new = collectors.all_matches(reader, filters.parse({"_added": {"$gte": since}}, reader))
    return new if asked is None else np.intersect1d(asked, new)


def entries_of(reader: Reader, conditions: list[Query]) -> tuple[I64, Entries]:
    """The numbers and entries of the documents that meet all conditions."""
    numbers = collectors.all_matches(reader, And(tuple(conditions)))
    parts = [reader.entries(numbers[at : at + _READ_AT_ONCE]) for at in range(0, len(numbers), _READ_AT_ONCE)]
    return numbers, concatenated(parts)


def _marked(numbers: I64, chosen: I64 | None) -> U8:
    return np.ones(len(numbers), np.uint8) if chosen is None else np.isin(numbers, chosen).view(np.uint8)


def _vectors(reader: Reader, weighting: Weighting, where: Any) -> tuple[I64, Vectors]:
    numbers, entries = entries_of(reader, restrictions(reader, Options(where=where)))
    tf = TF[weighting.tf](np.maximum(np.arange(entries.counts.max(initial=0) + 1.0), 1))
    weights = np.abs(scoring.weights(reader, weighting).of_all(reader))
    return numbers, Vectors(entries, tf, weights, reader.all_df())


def _numbers_of(reader: Reader, ids: list[str | int]) -> I64:
    names = [checked_name("id", id) for id in ids]
    numbers = reader.numbers_of(names)
    if len(numbers) < len(set(names)):
        found = set(reader.ids(numbers))
        raise unknown_id(next(id for id, name in zip(ids, names, strict=True) if name not in found))
    return numbers


def _search_each(reader: Reader, numbers: set[int], options: Options, most: int) -> list[Pairs]:
    def searcher(depth: int) -> Searcher:
        return Searcher(reader, replace(options, k=depth))

    parts, total, shallow = [], 0, searcher(_FIRST_DEPTH)
    for number in numbers:
        deadlines.check()
        depth, found = _FIRST_DEPTH, shallow.like(number)
        while len(found.numbers) == depth:
            depth *= 16
            found = searcher(depth).like(number)
        # Two documents that were both asked about find each other; the later one reports the pair.
        kept = np.array([other < number or other not in numbers for other in found.numbers.tolist()], bool)
        others = found.numbers[kept]
        parts.append((np.minimum(others, number) << 32 | np.maximum(others, number), found.scores[kept]))
        check_pairs(total := total + len(others), most)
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
