"""Every pair of documents whose cosine reaches a threshold, and the groups that the pairs form."""

from collections.abc import Iterable
from numbers import Real

import numpy as np

from streamidx import jit
from streamidx.arrays import Array
from streamidx.checks import checked_list
from streamidx.engine import allpairs
from streamidx.engine.allpairs import BUCKETS, Heads, Lists, Space, Vectors
from streamidx.engine.reader import Reader
from streamidx.engine.replica import Replica
from streamidx.errors import InputError
from streamidx.query.options import TOLERANCE, Options
from streamidx.query.plan import Plan
from streamidx.scoring.weighting import Weighting
from streamidx.threads import map_on_threads, thread_count

Pair = tuple[str, str, float]
# Pairs of rows, each as earlier << 32 | later, and their scores.
Found = tuple[Array, Array]

# A search for each document asked about beats one join of all, up to this many plus this share of them.
FEW = 32
FEW_SHARE = 0.01
_FIRST_DEPTH = 16
# Jobs are short, so that threads finish together and an interrupt is soon heard.
_ENTRIES_PER_JOB = 1 << 15
_VISITS_PER_JOB = 1 << 20
_JOBS_PER_THREAD = 16
_SPARE_PAIRS = 1 << 16
# Each has a counter for every term.
_MOST_SORTERS = 8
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
    return _named(replica, _join(vectors, live, wanted, float(threshold) - TOLERANCE, workers))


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


def _search_each(reader: Reader, rows: set[int], threshold: float, weighting: Weighting) -> list[Found]:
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


def _join(vectors: Vectors, live: Array, wanted: Array, floor: float, workers: int) -> list[Found]:
    heads = _heads(vectors, live, len(wanted), floor, workers)
    lists, visits = _inverted(heads, len(vectors.df), workers)
    size, terms, steps = len(lists.rows), len(vectors.df), 10 * (visits + len(lists.places))
    jit.expect(steps)
    jobs = min(size, workers * _JOBS_PER_THREAD + visits // _VISITS_PER_JOB)
    spaces: dict[int, Space] = {}

    def join_part(worker: int, number: int) -> list[Found]:
        space = spaces[worker] = spaces.get(worker) or _space(size, terms)
        # Later places have more before them, so they go first.
        place, end = size * (jobs - number - 1) // jobs, size * (jobs - number) // jobs
        parts = []
        while place < end:
            place, found = allpairs.join(
                steps // jobs, vectors, heads, lists, space, wanted, floor, place, end
            )
            parts.append((space.pairs[:found].copy(), space.scores[:found].copy()))
        return parts

    return [part for parts in map_on_threads(join_part, jobs, workers) for part in parts]


def _heads(vectors: Vectors, live: Array, size: int, floor: float, workers: int) -> Heads:
    starts = vectors.rows.starts[: size + 1]
    entries, widest = int(starts[-1]), int(np.diff(starts).max(initial=0))
    jit.expect(20 * entries)
    # A job packs its heads from where its rows' entries start. Room that is never written costs no memory.
    heads = Heads(
        starts=np.zeros(size, np.int64),
        ends=np.zeros(size, np.int64),
        norms=np.empty(size),
        cuts=np.zeros(size, np.int64),
        sketches=np.empty(size * BUCKETS, np.uint8),
        tail_sketches=np.empty(size * BUCKETS, np.uint8),
        ranks=np.empty(entries, np.int64),
        values=np.empty(entries, np.float32),
        rests=np.empty(entries, np.float32),
    )
    jobs = min(len(live), workers * _JOBS_PER_THREAD, 1 + entries // _ENTRIES_PER_JOB)

    def cut_part(_: int, number: int) -> None:
        rows = live[len(live) * number // jobs : len(live) * (number + 1) // jobs]
        room = np.empty(widest, np.int64), np.empty(widest), np.zeros(BUCKETS)
        allpairs.cut_heads(20 * entries // jobs, vectors, heads, rows, floor, *room)

    map_on_threads(cut_part, jobs, workers)
    return heads


def _inverted(heads: Heads, terms: int, workers: int) -> tuple[Lists, int]:
    """A counting sort, each thread taking a range of places. Also gives the postings that a join visits."""
    rows = np.flatnonzero(heads.cuts)
    rows = rows[np.argsort(heads.cuts[rows])]
    postings, parts = int((heads.ends - heads.starts).sum()), min(workers, _MOST_SORTERS)
    bounds = [len(rows) * part // parts for part in range(parts + 1)]
    cursors = np.zeros((parts, terms), np.int64)
    places, values, tails = (np.empty(postings, dtype) for dtype in (np.uint32, np.float32, np.float32))
    lists = Lists(rows, cursors[0], places, values, tails)

    def count(_: int, part: int) -> None:
        allpairs.count_postings(
            postings // parts, heads, rows[bounds[part] : bounds[part + 1]], cursors[part]
        )

    def fill(_: int, part: int) -> None:
        allpairs.fill_postings(4 * postings // parts, heads, lists, *bounds[part : part + 2], cursors[part])

    map_on_threads(count, parts, workers)
    visits = allpairs.lay_out(2 * cursors.size, cursors.ravel(), terms)
    map_on_threads(fill, parts, workers)
    return lists, int(visits)


def _space(size: int, terms: int) -> Space:
    return Space(
        sums=np.zeros(size),
        candidates=np.empty(size + 1, np.uint32),
        hopes=np.empty(size + 1),
        pull=np.zeros(terms),
        pairs=np.empty(size + _SPARE_PAIRS, np.int64),
        scores=np.empty(size + _SPARE_PAIRS),
    )


def _named(replica: Replica, parts: list[Found]) -> list[Pair]:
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
    for some in np.array_split(order, 1 + len(order) // _SPARE_PAIRS):
        result += zip(ids(pairs[some] >> 32), ids(pairs[some] & _LATER), scores[some].tolist(), strict=True)
    return result
