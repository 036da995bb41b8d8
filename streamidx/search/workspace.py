"""The memory that one thread searches in. No search allocates or clears anything the size of the corpus."""

from itertools import repeat

import numpy as np

from streamidx.arrays import Array, all_with_room, with_room
from streamidx.search.matching import MASK, YES
from streamidx.search.rescoring import KEPT, KEPT_WIDTH, Scratch
from streamidx.search.sweep import BLOCK
from streamidx.search.window import Sums, Terms
from streamidx.search.work import POOL, STATES, Found, Pool, Queries, Work
from streamidx.segments.reader import Reader

_CACHE_LINE = 64


class SearchSpace:
    """`plain` has the counts and sections of queries that are just tokens, and room for their ids."""

    def __init__(self) -> None:
        def empty(*types: type) -> list[Array]:
            return [np.zeros(0, dtype) for dtype in types]

        i64, f64, f32 = np.int64, np.float64, np.float32
        kept = np.zeros(KEPT_WIDTH * KEPT, i64)
        self.plain = Queries._make([*empty(i64, f64, i64), 1])
        self._work = Work(
            np.zeros(STATES, i64),
            np.zeros(2),
            Terms(*empty(i64, i64, f64, f32, f64, f32, i64, i64, i64, i64, i64)),
            Sums(_aligned(MASK), _aligned(BLOCK), np.empty(MASK + 1, np.uint16), np.zeros(MASK, np.uint8)),
            # The first mask allows everything, and a program's stack follows.
            np.full(MASK, YES, np.uint8),
            Pool(np.empty(POOL), np.empty(POOL, i64), *empty(f64, i64)),
            Scratch._make([*empty(np.uint32, np.uint32, i64), kept, kept.view(f64)]),
            Found(*empty(i64, f64, i64)),
        )
        self._room = (0,) * 6

    def fit_plain(self, items: int) -> Queries:
        if items > len(self.plain.ids):
            self.plain = Queries(
                np.empty(2 * items, np.int64), np.ones(2 * items), np.zeros(2 * items, np.int64), 1
            )
        return self.plain

    def fit(self, ids: int, items: int, queries: int, k: int, depth: int) -> Work:
        """Room for the top k of some queries of up to `items` terms each, and a program of some depth."""
        room = self._room
        if not (
            ids < room[0] and items < room[1] and queries <= room[2] and k <= room[3]
            and queries * k <= room[4] and depth < room[5]
        ):  # fmt: skip
            state, threshold, terms, sums, masks, pool, scratch, found = self._work
            self._work = work = Work(
                state,
                threshold,
                all_with_room(terms, repeat(items + 1)),
                sums,
                with_room(masks, (depth + 1) * MASK),
                all_with_room(pool, (0, 0, k, k)),
                all_with_room(scratch, (ids + 1024, 2 * ids + 4096, items + 1, 0, 0)),
                all_with_room(found, (queries, queries * k, queries * k)),
            )
            self._room = (
                *(min(len(work.scratch.tally), len(work.scratch.distinct)), len(work.terms.ids)),
                *(
                    len(work.found.sizes),
                    len(work.pool.best_bounds),
                    len(work.found.scores),
                    len(work.masks) // MASK,
                ),
            )
        return self._work


def search_space(reader: Reader) -> SearchSpace:
    kept = reader.workspace.kept
    return kept.get(SearchSpace) or kept.setdefault(SearchSpace, SearchSpace())


def _aligned(size: int) -> Array:
    sums = np.zeros(size + _CACHE_LINE, np.float32)
    return sums[-sums.ctypes.data % _CACHE_LINE // sums.itemsize :][:size]
