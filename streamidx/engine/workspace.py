"""The memory that one thread searches in. No search allocates or clears anything the size of the corpus."""

import numpy as np

from streamidx.arrays import with_room
from streamidx.engine import blocks
from streamidx.engine.candidates import Pool, Query
from streamidx.engine.exact import Norms
from streamidx.engine.replica import GROUP
from streamidx.engine.topk import Found, Work

_CACHE_LINE = 64


class Workspace:
    def __init__(self) -> None:
        sums = np.zeros(blocks.MOST_ROWS + 2 * GROUP, np.float32)
        aligned = sums[-sums.ctypes.data % _CACHE_LINE // sums.itemsize :]
        self._work = Work(
            Query(*(np.zeros(1, dtype) for dtype in [float] + [np.int64] * 3 + [np.float32] * 3)),
            Pool(aligned, *(np.zeros(1, dtype) for dtype in (float, np.int64, float, np.int64))),
            Norms(np.zeros(1), np.zeros(1, np.int64)),
            Found(np.zeros(1, np.int64), np.zeros(1), np.zeros(1, np.int64)),
        )

    def fit(self, vocabulary: int, rows: int, tokens: int, queries: int, k: int) -> Work:
        """Arrays with room for the top k of some queries, which have this many tokens at most."""
        query, pool, norms, found = self._work
        if (
            vocabulary > len(query.pull)
            or tokens >= len(query.terms)
            or rows > len(pool.rows)
            or k > len(pool.best_rows)
            or queries > len(found.sizes)
            or queries * k > len(found.rows)
        ):
            self._work = Work(
                Query(*map(with_room, query, [vocabulary] + [tokens + 1] * 6)),
                Pool(*map(with_room, pool, (0, rows, rows, k, k))),
                Norms(*map(with_room, norms, (rows, rows))),
                Found(*map(with_room, found, (queries, queries * k, queries * k))),
            )
        return self._work
