"""How shards come to agree on N and df: each offers its changes, and all accept the sum."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamidx import jit
from streamidx.analysis.counts import Terms
from streamidx.analysis.vocabulary import Vocabulary
from streamidx.arrays import Array, offsets, ranges, with_room
from streamidx.engine.replica import Mark, Replica

# One generation of each shard. It fixes every count, so shards that hold one view give one set of scores.
View = tuple[int, ...]

# Gathering spellings takes an 8-byte index for each of their bytes.
_TERMS_AT_ONCE = 1 << 16


class Changes(NamedTuple):
    """Differences in counts, packed to travel. Terms go by their spelling: each shard has its own ids."""

    spellings: bytes
    sizes: Array
    df: Array
    totals: Array  # documents and tokens

    @classmethod
    def of(cls, vocabulary: Vocabulary, ids: Array, df: Array, totals: Array) -> "Changes":
        changed = np.flatnonzero(df)
        data, starts, ends = vocabulary.terms.take(ids[changed])
        parts = (slice(at, at + _TERMS_AT_ONCE) for at in range(0, len(changed), _TERMS_AT_ONCE))
        spellings = b"".join(data[ranges(starts[part], ends[part])].tobytes() for part in parts)
        return cls(spellings, _narrow(ends - starts), _narrow(df[changed]), totals)

    def ids_in(self, vocabulary: Vocabulary) -> Array:
        bounds = offsets(self.sizes)
        terms = Terms(np.frombuffer(self.spellings, np.uint8), bounds[:-1], bounds[1:])
        return vocabulary.intern(terms).astype(np.int64)


class Offer(NamedTuple):
    """What one shard's documents have changed since the view `base`, or since nothing if that is None."""

    base: View | None
    generation: int
    changes: Changes


class Agreement(NamedTuple):
    """What all shards' documents have changed between two views."""

    base: View | None
    view: View
    changes: Changes


def agree(offers: Sequence[Offer]) -> Agreement:
    """Sum the offers of all shards, in order. They have one base."""
    jit.expect(20 * sum(len(offer.changes.df) for offer in offers))
    vocabulary, df = Vocabulary(), np.zeros(0, np.int64)
    for offer in offers:
        ids = offer.changes.ids_in(vocabulary)
        df = with_room(df, len(vocabulary))
        df[ids] += offer.changes.df
    totals = np.sum([offer.changes.totals for offer in offers], axis=0)
    changes = Changes.of(vocabulary, np.arange(len(vocabulary)), df[: len(vocabulary)], totals)
    return Agreement(offers[0].base, tuple(offer.generation for offer in offers), changes)


class Ledger:
    """One shard's side of the exchange. Use it inside a snapshot, after `follow`.

    The replica's counts are its own live ones plus `_others`. `_own` and `_others` are as of `view`.
    """

    def __init__(self, number: int) -> None:
        self.view: View | None = None
        self._number = number
        self._replica = Replica()
        self._mark = Mark()
        self._own, self._others = np.zeros((2, 0), np.int64)
        self._own_totals, self._other_totals = np.zeros((2, 2), np.int64)

    @property
    def is_current(self) -> bool:
        return self.view is not None and self.view[self._number] == self._replica.commit

    def follow(self, replica: Replica) -> None:
        """A reader may read its replica anew. The agreed counts then move over, with no traffic."""
        if replica is self._replica:
            return
        view, self.view = self.view, None
        kept = np.flatnonzero(self._own | self._others) if view else np.zeros(0, np.int64)
        ids = replica.vocabulary.intern(self._replica.vocabulary.terms.take(kept))
        own, others = self._own[kept], self._others[kept]
        self._own, self._others = np.zeros((2, len(replica.vocabulary)), np.int64)
        self._own[ids], self._others[ids] = own, others
        self._replica, self._mark = replica, Mark()
        replica.shift(ids, others, *self._other_totals.tolist())
        self.view = view

    def offer(self, from_nothing: bool) -> Offer:
        base = None if from_nothing else self.view
        replica = self._replica
        return Offer(base, replica.commit, Changes.of(replica.vocabulary, *self._own_changes(base)))

    def accept(self, agreement: Agreement) -> None:
        """Move to the agreed view, unless this shard has moved since its offer."""
        replica, (base, view, changes) = self._replica, agreement
        if base not in (None, self.view) or view[self._number] != replica.commit:
            return
        # If this is cut short, the shard holds no view, and the next exchange starts from nothing.
        self.view = None
        own_ids, own_df, own_totals = self._own_changes(base)
        if base is None:
            self._shift(own_ids, -self._others[own_ids], -self._other_totals)
            self._own[:] = self._own_totals[:] = 0
        self._shift(changes.ids_in(replica.vocabulary), changes.df, changes.totals)
        self._shift(own_ids, -own_df, -own_totals)
        self._own[own_ids] += own_df
        self._own_totals += own_totals
        self._mark, self.view = replica.mark, view

    def _own_changes(self, base: View | None) -> tuple[Array, Array, Array]:
        replica = self._replica
        self._make_room()
        ids = _distinct(replica.terms_since(self._mark)) if base else np.arange(len(replica.vocabulary))
        df = replica.df[ids] - self._others[ids]
        totals = np.array([replica.documents, replica.tokens]) - self._other_totals
        return (ids, df - self._own[ids], totals - self._own_totals) if base else (ids, df, totals)

    def _shift(self, ids: Array, df: Array, totals: Array) -> None:
        self._make_room()
        self._replica.shift(ids, df, *totals.tolist())
        self._others[ids] += df
        self._other_totals += totals

    def _make_room(self) -> None:
        size = len(self._replica.vocabulary)
        self._own, self._others = with_room(self._own, size), with_room(self._others, size)


def _distinct(ids: Array) -> Array:
    # np.unique hashes, which takes many times as long on a whole vocabulary.
    ids = np.sort(ids)
    return ids[np.diff(ids, prepend=-1) != 0]


def _narrow(values: Array) -> Array:
    """In the smallest signed type that holds them."""
    return values.astype(np.min_scalar_type(-1 - int(np.abs(values).max(initial=0))))
