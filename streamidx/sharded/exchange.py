"""How shards come to agree on N and df: each offers its changes, and all accept the sum."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import orjson
import xxhash

from streamidx.analysis.counts import TOKEN_END, Terms
from streamidx.analysis.vocabulary import Vocabulary
from streamidx.arrays import Array, with_room
from streamidx.errors import InputError
from streamidx.segments import strings
from streamidx.segments.reader import Reader
from streamidx.segments.snapshot import Snapshot, Statistics

# One generation of each shard. It fixes every count, so shards that hold one view give one set of scores.
View = tuple[int, ...]


class Changes(NamedTuple):
    """Differences in signed df, packed to travel. Terms go by their spelling: each shard has its own ids."""

    spellings: bytes  # each followed by TOKEN_END
    df: Array

    @classmethod
    def of(cls, vocabulary: Vocabulary, df: Array) -> "Changes":
        changed = np.flatnonzero(df)
        narrowest = np.min_scalar_type(-1 - int(np.abs(df[changed]).max(initial=0)))
        spellings, _ = strings.joined(vocabulary.terms.take(changed), TOKEN_END)
        return cls(spellings.tobytes(), df[changed].astype(narrowest))

    def added_to(self, df: Array, vocabulary: Vocabulary) -> Array:
        data = np.frombuffer(self.spellings, np.uint8)
        ends = np.flatnonzero(data == TOKEN_END)
        ids = vocabulary.intern(Terms(data, np.append(0, ends + 1)[:-1], ends))
        df = with_room(df, len(vocabulary))
        df[ids] += self.df
        return df


class Offer(NamedTuple):
    """What one shard's documents have changed since the view `base`, or since nothing if that is None."""

    base: View | None
    generation: int
    settings: int  # a hash
    totals: list[int]  # its documents, and its tokens by section
    changes: Changes


class Agreement(NamedTuple):
    """What all shards' documents have changed between two views, and their totals at the second."""

    base: View | None
    view: View
    totals: list[int]
    changes: Changes


def agree(offers: Sequence[Offer]) -> Agreement:
    """Sum the offers of all shards, in order. They have one base."""
    if len({offer.settings for offer in offers}) > 1:
        raise InputError("the shards differ in analyzer or fields, as a reindex was cut short: run it again")
    vocabulary, df = Vocabulary(), np.zeros(0, np.int32)
    for offer in offers:
        df = offer.changes.added_to(df, vocabulary)
    totals = np.sum([offer.totals for offer in offers], axis=0).tolist()
    view = tuple(offer.generation for offer in offers)
    return Agreement(offers[0].base, view, totals, Changes.of(vocabulary, df))


class GlobalCounts:
    """One shard's side of the exchange, for one thread at a time.

    `_df` of all shards and `_own_df` are as of `view`. They go by the ids of `_vocabulary`, and not by those
    of the file, which are used again once a term has left.
    """

    def __init__(self, number: int) -> None:
        self.view: View | None = None
        self.snapshot: Snapshot | None = None  # of the view, with the statistics of all shards
        self._number = number
        self._vocabulary = Vocabulary()
        self._df, self._own_df, self._offered_df = np.zeros((3, 0), np.int32)
        self._offered = -1  # a generation
        self._ids = np.zeros(0, np.uint32)  # by the file's
        self._runs: set[tuple[int, int]] = set()  # of the file's dictionary, that `_ids` covers

    def offer(self, reader: Reader, from_nothing: bool) -> Offer:
        snapshot, base = reader.snapshot, None if from_nothing else self.view
        if self._offered != snapshot.state.generation:
            self._follow(reader)
        df = self._offered_df.copy()
        if base:
            df[: len(self._own_df)] -= self._own_df
        settings = xxhash.xxh3_64_intdigest(orjson.dumps(snapshot.settings.to_dict()))
        totals = [snapshot.manifest.documents, *snapshot.manifest.tokens]
        return Offer(base, self._offered, settings, totals, Changes.of(self._vocabulary, df))

    def accept(self, reader: Reader, agreement: Agreement) -> None:
        """Move to the agreed view, unless this shard has moved since its offer."""
        base, view, (documents, *tokens), changes = agreement
        generation = reader.snapshot.state.generation
        if base not in (None, self.view) or not view[self._number] == self._offered == generation:
            return
        # If this is cut short, the shard holds no view, and the next exchange starts from nothing.
        self.view = None
        self._df = changes.added_to(self._df if base else np.zeros(1, np.int32), self._vocabulary)
        self._own_df = self._offered_df
        if len(self._vocabulary) > 2 * (np.count_nonzero(self._df) + len(self._ids)):
            self._shed()
        # The last place serves the id -1.
        df = np.concatenate([self._df[self._ids], self._df[: len(self._vocabulary)], np.zeros(1, np.int32)])
        self.snapshot = reader.snapshot.with_statistics(Statistics(documents, tokens, df, self._vocabulary))
        self.view = view

    def _follow(self, reader: Reader) -> None:
        snapshot = reader.snapshot
        self._ids = with_room(self._ids, snapshot.manifest.ids)[: snapshot.manifest.ids]
        runs = {(snapshot.state.rebuilt, layout[0]): layout for layout in snapshot.manifest.dictionary}
        for key in runs.keys() - self._runs:
            run = reader.run_of(runs[key])
            self._ids[run.ids] = self._vocabulary.intern(run.terms)
        self._runs = set(runs)
        df = reader.all_own_frequencies()[0]
        self._offered_df = np.zeros(len(self._vocabulary), np.int32)
        self._offered_df[self._ids[df != 0]] = df[df != 0]
        self._offered = snapshot.state.generation

    def _shed(self) -> None:
        """Forget the terms that no shard has any more."""
        kept = np.union1d(np.flatnonzero(self._df), np.append(self._ids, 0))
        terms, self._vocabulary = self._vocabulary.terms.take(kept), Vocabulary()
        self._vocabulary.intern(terms)
        self._own_df = self._offered_df = with_room(self._own_df, len(self._df))[kept]
        self._df, self._ids = self._df[kept], np.searchsorted(kept, self._ids).astype(np.uint32)
