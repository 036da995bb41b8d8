"""Every pair of documents whose cosine reaches a threshold, and the groups that the pairs form."""

from collections.abc import Iterable
from numbers import Real

import numpy as np

from streamidx.arrays import Array
from streamidx.checks import checked_list
from streamidx.similarity.allpairs import Vectors
from streamidx.similarity.allpairs_jobs import Pairs, self_join
from streamidx.segments.reader import Reader
from streamidx.engine.replica import Replica
from streamidx.errors import InputError
from streamidx.search.options import TOLERANCE, Options
from streamidx.query.plan import Plan
from streamidx.scoring.weighting import Weighting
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
    with reader.snapshot(sql=names is not None):
        replica, weighting = reader.replica, reader.chosen(weighting)
        rows = None if names is None else {reader.row_of(id) for id in names}
        if rows is not None and len(rows) <= FEW + FEW_SHARE * replica.documents:
            return _named(replica, _search_each(reader, rows, threshold, weighting))
        # Rows never change once written, so copies of what does change will outlast the snapshot.
        scorer, terms = reader.scorer(weighting), len(replica.vocabulary)
        weights = scorer.weights.of(np.arange(terms))
        vectors = Vectors(replica.rows, scorer.formula.tf, np.abs(weights), replica.df[:terms].copy())
        live, wanted = replica.live_rows(), np.zeros(replica.size, np.uint8)
    wanted[live if rows is None else list(rows)] = 1
    return _named(replica, self_join(vectors, live, wanted, float(threshold) - TOLERANCE, workers))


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


def _search_each(reader: Reader, rows: set[int], threshold: float, weighting: Weighting) -> list[Pairs]:
    def plan(depth: int, queries: int) -> Plan:
        return Plan(reader, Options(depth, min_score=threshold, weighting=weighting, include=()), queries, 0)

    parts, shallow, no_text = [], plan(_FIRST_DEPTH, len(rows)), reader.analyzer.stream([""])
    for row in rows:
        depth, found = _FIRST_DEPTH, shallow.one(no_text, row)
        while len(found.rows) == depth:
            depth *= 16
            found = plan(depth, 1).one(no_text, row)
        # Two documents that were both asked about find each other; the later one reports the pair.
        kept = np.array([other < row or other not in rows for other in found.rows.tolist()], bool)
        others = found.rows[kept]
        parts.append((np.minimum(others, row) << 32 | np.maximum(others, row), found.scores[kept]))
    return parts


def _named(replica: Replica, parts: list[Pairs]) -> list[Pair]:
    if not parts:
        return []
    pairs, scores = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    order = np.argsort(pairs)
    order = order[np.argsort(-scores[order], kind="stable")]
    size = int((pairs & _LATER).max(initial=-1)) + 1
    # Many pairs share one string for each id; a few must not cost a pass over all rows.
    shared = np.array(replica.ids(np.arange(size)), object) if 2 * len(pairs) > size else None

    def ids(rows: Array) -> list[str]:
        return replica.ids(rows) if shared is None else shared[rows].tolist()

    result: list[Pair] = []
    for some in np.array_split(order, 1 + len(order) // _NAMED_AT_ONCE):
        result += zip(ids(pairs[some] >> 32), ids(pairs[some] & _LATER), scores[some].tolist(), strict=True)
    return result
