"""Running the kernels of allpairs.py: the memory that they work in, and their jobs on all cores."""

import numpy as np

from streamidx import deadlines
from streamidx.arrays import U8, Array
from streamidx.errors import LimitError
from streamidx.similarity import allpairs
from streamidx.similarity.allpairs import BUCKETS, Heads, Lists, Space, Vectors
from streamidx.threads import map_on_threads

# Pairs of rows, each as earlier << 32 | later, and their scores.
Pairs = tuple[Array, Array]

# Jobs are short, so that threads finish together and an interrupt is soon heard.
_ENTRIES_PER_JOB = 1 << 15
_VISITS_PER_JOB = 1 << 20
_JOBS_PER_THREAD = 16
_SPARE_PAIRS = 1 << 16
# Each has a counter for every term.
_MOST_SORTERS = 8


def check_pairs(found: int, most: int) -> None:
    if found > most:
        raise LimitError(
            f"the pairs are over the limit of {most:,}: list groups instead, or raise the threshold"
        )


def self_join(vectors: Vectors, wanted: U8, floor: float, most: int, workers: int) -> list[Pairs]:
    """The pairs of rows that score at least `floor`, and of which one is set in `wanted`."""
    heads = heads_of(vectors, floor, workers)
    lists, visits = inverted(heads, len(vectors.df), workers)
    size, terms = len(lists.rows), len(vectors.df)
    jobs = min(size, workers * _JOBS_PER_THREAD + visits // _VISITS_PER_JOB)
    spaces: dict[int, Space] = {}
    totals = [0] * workers

    def join_part(worker: int, number: int) -> list[Pairs]:
        space = spaces[worker] = spaces.get(worker) or new_space(size, terms)
        # Later places have more before them, so they go first.
        place, end = size * (jobs - number - 1) // jobs, size * (jobs - number) // jobs
        parts = []
        while place < end:
            deadlines.check()
            place, found = allpairs.join(vectors, heads, lists, space, wanted, floor, place, end)
            totals[worker] += found
            check_pairs(sum(totals), most)
            parts.append((space.pairs[:found].copy(), space.scores[:found].copy()))
        return parts

    return [part for parts in map_on_threads(join_part, jobs, workers) for part in parts]


def heads_of(vectors: Vectors, floor: float, workers: int) -> Heads:
    starts = vectors.rows.starts
    size = len(starts) - 1
    entries, widest = int(starts[-1]), int(np.diff(starts).max(initial=0))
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
    jobs = min(size, workers * _JOBS_PER_THREAD, 1 + entries // _ENTRIES_PER_JOB)

    def cut_part(_: int, number: int) -> None:
        rows = np.arange(size * number // jobs, size * (number + 1) // jobs)
        room = np.empty(widest, np.int64), np.empty(widest), np.zeros(BUCKETS)
        allpairs.cut_heads(vectors, heads, rows, floor, *room)

    map_on_threads(cut_part, jobs, workers)
    return heads


def inverted(heads: Heads, terms: int, workers: int) -> tuple[Lists, int]:
    """A counting sort, each thread taking a range of places. Also gives the postings that a join visits."""
    rows = np.flatnonzero(heads.cuts)
    rows = rows[np.argsort(heads.cuts[rows])]
    postings, parts = int((heads.ends - heads.starts).sum()), min(workers, _MOST_SORTERS)
    bounds = [len(rows) * part // parts for part in range(parts + 1)]
    cursors = np.zeros((parts, terms), np.int64)
    values, tails = np.empty((2, postings), np.float32)
    lists = Lists(rows, cursors[0], np.empty(postings, np.uint32), values, tails)

    def count(_: int, part: int) -> None:
        allpairs.count_postings(heads, rows[bounds[part] : bounds[part + 1]], cursors[part])

    def fill(_: int, part: int) -> None:
        allpairs.fill_postings(heads, lists, bounds[part], bounds[part + 1], cursors[part])

    map_on_threads(count, parts, workers)
    visits = allpairs.lay_out(cursors.ravel(), terms)
    map_on_threads(fill, parts, workers)
    return lists, int(visits)


def new_space(size: int, terms: int) -> Space:
    return Space(
        sums=np.zeros(size),
        candidates=np.empty(size + 1, np.uint32),
        tail_bounds=np.empty(size + 1),
        query=np.zeros(terms),
        pairs=np.empty(size + _SPARE_PAIRS, np.int64),
        scores=np.empty(size + _SPARE_PAIRS),
    )
