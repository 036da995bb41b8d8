"""Telling which documents of a batch repeat a live one, before they are added."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F64, I64
from streamidx.scoring.weighting import CLASS_AWARE, TF, Weighting, checked_weighting
from streamidx.search.options import TOLERANCE
from streamidx.segments.batch import Batch
from streamidx.segments.reader import Reader
from streamidx.segments.rows import Entries, concatenated
from streamidx.segments.writer import Transaction, Written, digest
from streamidx.similarity.duplicates import checked_threshold
from streamidx.similarity.screening import NEW, Curves, Versions, new_space, screen
from streamidx.store import documents

_ROWS_PER_CALL = 1024


class Repeat(NamedTuple):
    """A row of a batch that was skipped, and the id of the closest document before it."""

    row: int
    original: str
    score: float


class Screen:
    """A row is scored under the weights that the index would have with it, and with the rows kept before it.

    So the size of a batch changes nothing. A row never repeats the version that it replaces.
    """

    def __init__(self, threshold: float | None, weighting: Weighting | None = None) -> None:
        self._threshold = checked_threshold("skip_duplicates", threshold)
        self._weighting = None if weighting is None else checked_weighting(weighting)

    def put(self, transaction: Transaction, batch: Batch) -> Written:
        """A skipped row has its original's id."""
        return self.write(transaction, batch, None, ())[0]

    def write(
        self, transaction: Transaction, batch: Batch, source: int | None, leaving: Collection[int]
    ) -> tuple[Written, list[Repeat]]:
        """The documents with the seqs in `leaving` still count in the weights, but are nobody's original."""
        if not batch:
            return transaction.put(batch, source), []
        with transaction.read() as reader:
            originals, scores = self._originals(reader, batch, leaving)
            stored = iter(reader.ids(originals[(scores > 0) & (originals < NEW)]))
        kept, skipped = np.flatnonzero(scores == 0).tolist(), np.flatnonzero(scores).tolist()
        written = transaction.put(batch.take(kept), source)
        ids = dict(zip(kept, written.ids, strict=True))
        for row in skipped:
            ids[row] = next(stored) if originals[row] < NEW else ids[originals[row] - NEW]
        repeats = [Repeat(row, ids[row], float(scores[row])) for row in skipped]
        return Written([ids[row] for row in range(len(batch))], written.tally), repeats

    def _originals(self, reader: Reader, batch: Batch, leaving: Collection[int]) -> tuple[I64, F64]:
        """For each row a number and its score, which is 0 if the row is no repeat."""
        weighting, snapshot = reader.damped(self._weighting), reader.snapshot
        if weighting.idf in CLASS_AWARE:
            # Those give a new word no weight, so the most novel text would pass for a repeat.
            weighting = replace(weighting, idf="smooth")
        versions, ids = _versions(reader, batch, reader.numbers_at(np.array(sorted(leaving), np.int64)))
        curves, rows = Curves.of(weighting, snapshot.manifest.documents, len(batch)), len(versions.numbers)
        space = new_space(versions, ids, reader.workspace.tally(ids))
        index = snapshot.table, snapshot.frequencies, curves, TF[weighting.tf]
        for first in range(0, rows, _ROWS_PER_CALL):
            end = min(first + _ROWS_PER_CALL, rows)
            reader.run(screen, *index, versions, space, self._threshold - TOLERANCE, end)
        return space.originals[-len(batch) :], space.scores[-len(batch) :]


def _versions(reader: Reader, batch: Batch, leaving: I64) -> tuple[Versions, int]:
    """Also a number above every term's id. Terms that the file lacks get ids after its own."""
    counted, known = reader.analyzer.count(batch.texts), reader.snapshot.manifest.ids
    terms = reader.term_ids(counted.terms)
    terms = np.where(terms < 0, known + np.arange(len(terms)), terms)
    parts = [Entries(counted.starts, terms.astype(np.uint32)[counted.numbers], counted.counts)]

    old = documents.versions(reader.connection, [id for id in batch.ids if id is not None])
    numbers = reader.numbers_at(np.array([version.seq for version in old.values()], np.int64))
    if old:
        entries = reader.entries(numbers)
        parts.insert(0, entries.where(reader.df(entries.terms) > 0))
    contents = batch.texts if reader.snapshot.settings.store_text else map(digest, batch.texts)
    versions = Versions(
        concatenated(parts),
        np.concatenate([numbers, NEW + np.arange(len(batch))]),
        _first_places([*old, *(row if id is None else id for row, id in enumerate(batch.ids))]),
        _first_places([*(version.content for version in old.values()), *contents]),
        np.append(~np.isin(numbers, leaving), np.ones(len(batch), bool)).view(np.uint8),
        np.sort(np.concatenate([numbers, leaving])),
    )
    return versions, known + len(terms)


def _first_places(values: list[object]) -> I64:
    """Where each value first occurs."""
    places: dict[object, int] = {}
    return np.fromiter(map(places.setdefault, values, range(len(values))), np.int64, len(values))
