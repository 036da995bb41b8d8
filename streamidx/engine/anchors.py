"""Lower bounds on row norms that survive commits. docs/architecture.md has the proof.

Invariants, for every term of a live row in a block:

- the term's anchor is at most the size of its weight;
- the row's norm under the anchors, squared, is at least `shares[row]` times what its impacts were divided by.

A row whose share falls too low is loose: its share is set to 0, and every search scores it exactly.
Anchors decide how much work a search does, never its result.
"""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import Array, with_room
from streamidx.engine.blocks import (
    ROW,
    STEPS,
    Blocks,
    Lists,
    block_field,
    block_size,
    column_start,
    find_place,
)
from streamidx.engine.replica import Replica
from streamidx.engine.weights import Level, TermWeights, least_weight
from streamidx.jit import Kernel, inlined, subroutine

# An anchor is set to this share of the weight, which can then fall a little before anything is patched.
HEADROOM = 0.97
LEAST_SHARE = 0.8


class Bounds(NamedTuple):
    shares: Array  # float64, by row
    least_shares: Array  # float64, by block: the least share of a row that is not loose
    is_patched: Array  # uint8, by block: 0 while each live row with a term has a share of 1
    loose: Array  # int64: rows


class Anchors:
    def __init__(self, replica: Replica, weights: TermWeights, blocks: Blocks) -> None:
        self._replica = replica
        self._weights = weights
        self._blocks = blocks
        self.by_term = np.zeros(1)
        self.bounds = Bounds(np.zeros(1), np.zeros(1), np.zeros(1, np.uint8), np.zeros(1, np.int64))
        self.loose_count = 0

    @property
    def loose(self) -> Array:
        return self.bounds.loose[: self.loose_count]

    def lower(self, terms: Array) -> None:
        """Restore the invariants after the weights of these terms have changed."""
        weights, blocks = self._weights, self._blocks
        self.by_term = with_room(self.by_term, len(self._replica.vocabulary))
        if blocks.count:
            self.loose_count = _lower(
                8 * len(terms),
                *(terms, weights.fewest, weights.most, weights.own, self.by_term),
                *(blocks.lists, blocks.count, self.bounds, self.loose_count, HEADROOM, LEAST_SHARE),
            )

    def raise_to_weights(self, terms: Array) -> None:
        """Tighten anchors before a block is filled. Raising one only lengthens rows, so no bound breaks."""
        weights = self._weights
        self.by_term = with_room(self.by_term, len(self._replica.vocabulary))
        _raise(8 * len(terms), terms, weights.fewest, weights.most, weights.own, self.by_term, HEADROOM)

    def reset(self, block: int, scales: Array) -> None:
        """Start afresh on a block just filled. A row with a scale of 0 is dead or has no anchored norm."""
        first, end = self._blocks.span(block)
        rows, size = self._replica.rows, self._blocks.end
        unbounded = (scales == 0) & (rows.alive[first:end] != 0) & (rows.lengths[first:end] != 0)
        elsewhere = self.loose[(self.loose < first) | (self.loose >= end)]
        loose = np.concatenate([elsewhere, first + np.flatnonzero(unbounded)])
        self.bounds = bounds = Bounds(*map(with_room, self.bounds, (size, block + 1, block + 1, size)))
        bounds.shares[first:end] = scales != 0
        bounds.least_shares[block], bounds.is_patched[block] = 1, unbounded.any()
        bounds.loose[: len(loose)] = loose
        self.loose_count = len(loose)


@Kernel
def _raise(terms: Array, fewest: Level, most: Level, own: Array, anchors: Array, headroom: float) -> None:
    for term in terms:
        anchors[term] = max(anchors[term], headroom * least_weight(fewest, most, own[term]))


@Kernel
def _lower(
    terms: Array,
    fewest: Level,
    most: Level,
    own: Array,
    anchors: Array,
    lists: Lists,
    blocks: int,
    bounds: Bounds,
    loose: int,
    headroom: float,
    least_share: float,
) -> int:
    for term in terms:
        old, least = anchors[term], least_weight(fewest, most, own[term])
        if least < old:
            new = anchors[term] = headroom * least
            for block in range(blocks):
                loose = _patch(lists, block, term, old * old - new * new, bounds, loose, least_share)
    return loose


@subroutine
def _patch(
    lists: Lists, block: int, term: int, fall: float, bounds: Bounds, loose: int, least_share: float
) -> int:
    """Take a fall in a term's squared anchor from its rows' shares. Impacts err high, so shares err low."""
    place = find_place(lists, block, term)
    if place < 0:
        return loose
    first = block_field(lists, block, ROW)
    bounds.is_patched[block] = 1
    fall *= (lists.peaks[place] / STEPS) ** 2
    start = column_start(lists, block, place)
    if start >= 0:
        for i in range(block_size(lists, block)):
            impact = float(lists.columns[start + i])
            loose = _shrink(bounds, block, first + i, fall * impact * impact, loose, least_share)
    for at in range(lists.starts[place], lists.starts[place + 1]):
        impact = float(lists.impacts[at])
        loose = _shrink(bounds, block, first + lists.rows[at], fall * impact * impact, loose, least_share)
    return loose


@inlined
def _shrink(bounds: Bounds, block: int, row: int, loss: float, loose: int, least_share: float) -> int:
    if not bounds.shares[row]:
        return loose
    share = bounds.shares[row] - loss
    if share < least_share:
        bounds.shares[row] = 0.0
        bounds.loose[loose] = row
        return loose + 1
    bounds.shares[row] = share
    bounds.least_shares[block] = min(bounds.least_shares[block], share)
    return loose
