"""Searching a replica under one formula: what the kernel needs, and when to build and rebuild it."""

from itertools import count

import numpy as np

from streamidx.arrays import Array, with_room
from streamidx.engine import topk
from streamidx.engine.anchors import Anchors
from streamidx.engine.blocks import Blocks
from streamidx.engine.exact import Formula
from streamidx.engine.replica import Replica
from streamidx.engine.topk import Corpus, Found, Scope
from streamidx.engine.weights import TermWeights
from streamidx.engine.workspace import Workspace
from streamidx.scoring.weighting import BM25_B, BM25_K1, TF

# New rows are scored one by one until there are this many entries, or until searches have read as many
# entries as building their block would cost.
LONGEST_TAIL = 1 << 14
BUILD_COST = 1 << 17
# A block is rebuilt once exact scoring has read this many times its entries: stale bounds are then paid for.
REBUILD_AFTER = 2
REVIEW_EVERY = 64
# BM25 impacts hold for one average length, and are rebuilt when that is off by this factor.
LENGTH_DRIFT = 1.1
# Scoring a row exactly costs about as much as scanning this many in a block.
DIRECT_ADVANTAGE = 1000

# How close scores usually come to their bounds, with a little to spare.
COSINE_OPTIMISM = 0.92
BM25_OPTIMISM = 0.98

_editions = count(1)


class Scorer:
    """Cosine under the named `tf`, or BM25 where that is None. Only `search` may run on several threads."""

    def __init__(self, replica: Replica, weights: TermWeights, tf: str | None) -> None:
        self.weights = weights
        self.tf = tf
        self._replica = replica
        self._tf_by_count = np.zeros(0)
        self._generation = -1
        self._searches = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._blocks = Blocks(self._replica)
        self._anchors = Anchors(self._replica, self.weights, self._blocks)
        self._scored = np.zeros(1, np.int64)
        self._filled_at: dict[int, int] = {}
        self._tail_read = 0
        self._anchored_length = self._average_length()

    def _average_length(self) -> float:
        return max(self._replica.tokens, 1) / max(self._replica.documents, 1)

    def refresh(self) -> None:
        """Catch up with the replica."""
        if self._generation == self._replica.generation:
            return
        self._generation = self._replica.generation
        changed = self.weights.refresh()
        if self.tf:
            self._anchors.lower(changed)
        elif not 1 / LENGTH_DRIFT < self._average_length() / self._anchored_length < LENGTH_DRIFT:
            self._start_afresh()
        self._vocabulary_size = len(self._replica.vocabulary)
        self._cover_counts(self._replica.largest_count)
        self._assemble()

    def prepare(self, queries: int, longest: int, build: bool) -> None:
        """Get ready for some queries of up to `longest` tokens, building blocks if allowed and worth it."""
        if longest >= len(self._tf_by_count):
            self._cover_counts(longest)
            self._assemble()
        if not build:
            return
        if self._tail_entries:
            self._tail_read += queries * self._tail_entries
            if self._tail_entries > LONGEST_TAIL or self._tail_read > BUILD_COST:
                self._build_tail()
        self._searches += queries
        if self._searches >= REVIEW_EVERY:
            self._searches = 0
            self._rebuild_stale()

    def scope(self, allowed: Array | None, few: Array | None = None) -> Scope:
        """Search the rows set in `allowed`. `few` lists them all, where the caller has them listed."""
        if allowed is None:
            return self._everything
        if few is not None and len(few) * DIRECT_ADVANTAGE <= self._replica.size:
            return Scope(allowed, 0, few, 0, 0)
        return Scope(allowed, *self._everything[1:])

    def rows_with(self, term: int) -> Array:
        """1 for each row that has the term."""
        return self._blocks.rows_with(term)

    def search(
        self, space: Workspace, scope: Scope, stream: Array, queries: int, like: int, k: int, min_score: float
    ) -> Found:
        """The top k of each query, as views into the workspace. k is at least 1."""
        replica = self._replica
        tokens = len(stream) if like < 0 else int(replica.rows.lengths[like])
        work = space.fit(self._vocabulary_size, replica.size, tokens, queries, k)
        steps = queries * (4 * self._tail_entries + 4 * self._blocks.end + 500 * k) + 40 * tokens
        size = topk.search(steps, self._corpus, scope, work, stream, like, k, min_score)
        found = work.found
        return Found(found.sizes[:queries], found.scores[:size], found.rows[:size])

    def _cover_counts(self, largest: int) -> None:
        if largest >= len(self._tf_by_count):
            self._tf_by_count = TF[self.tf or "count"](np.maximum(np.arange(largest * 5 // 4 + 1.0), 1))

    def _formula(self, average_length: float) -> Formula:
        bm25 = (0.0, 0.0) if self.tf else (BM25_K1 * (1 - BM25_B), BM25_K1 * BM25_B / average_length)
        return Formula(self.weights.level, self.weights.own, self._tf_by_count, *bm25, next(_editions))

    def _assemble(self) -> None:
        replica, length = self._replica, self._average_length()
        # A longer average raises each BM25 part by less than its own ratio.
        drift = length / self._anchored_length
        stretch = 1.0 if self.tf else max(1.0, drift)
        self.formula = self._formula(length)
        lists, bounds, table = self._blocks.lists, self._anchors.bounds, replica.vocabulary.table
        optimism = COSINE_OPTIMISM if self.tf else BM25_OPTIMISM * min(drift, 1 / drift)
        self._corpus = Corpus(
            table, replica.rows, self.formula, lists, bounds, stretch, optimism, self._scored
        )
        tail = self._blocks.end
        self._everything = Scope(
            replica.rows.alive, self._blocks.count, self._anchors.loose, tail, replica.size
        )
        self._tail_entries = replica.entries - int(replica.rows.starts[tail]) + replica.size - tail

    def _build_tail(self) -> None:
        while self._blocks.end < self._replica.size:
            block, first, end = self._blocks.plan()
            self._blocks.lay_out(block, first, end)
            self._fill(block)
        self._tail_read = 0
        self._assemble()

    def _rebuild_stale(self) -> None:
        starts = self._replica.rows.starts
        for block in range(self._blocks.count):
            if self._filled_at[block] != self._generation:
                first, end = self._blocks.span(block)
                if self._scored[block] > BUILD_COST + REBUILD_AFTER * (starts[end] - starts[first]):
                    self._fill(block)
                    self._assemble()
                    return

    def _fill(self, block: int) -> None:
        self._anchors.raise_to_weights(self._blocks.terms(block))
        scales = self._blocks.fill(block, self._formula(self._anchored_length), self._anchors.by_term)
        self._anchors.reset(block, scales)
        self._scored = with_room(self._scored, block + 1)
        self._scored[block] = 0
        self._filled_at[block] = self._generation
