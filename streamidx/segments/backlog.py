"""Documents that wait to be made segments. Large batches are tokenised as they come, on all cores."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from streamidx.arrays import I64, offsets
from streamidx.segments import arrivals, columns, segment
from streamidx.segments.arrivals import Arrivals, Tokens
from streamidx.segments.batch import Batch
from streamidx.segments.settings import Settings
from streamidx.threads import all_at_once

# One core tokenises about this much text at a time.
PART_BYTES = 4 << 20
# From here on, tokenising on other threads while SQLite inserts the rows pays for the threads.
OVERLAP_BYTES = 1 << 16
MOST_TOKENS = 1 << 23
_MOST_BYTES = 24 << 20


class _Part(NamedTuple):
    seqs: I64
    added: I64
    ids: list[str]
    metadata: list[str]
    labels: list[str | None]
    tokens: Tokens


class Backlog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._parts: list[_Part] = []
        self._waiting, self._seqs, self._added = Batch(), list[I64](), list[I64]()
        self._bytes = self._documents = 0

    def __bool__(self) -> bool:
        return bool(self._documents)

    @property
    def is_full(self) -> bool:
        return self._bytes >= _MOST_BYTES or self._documents >= segment.MOST_DOCUMENTS

    def add(self, batch: Batch, seqs: I64, added: I64, meanwhile: Callable[[], Any] = lambda: None) -> None:
        """`meanwhile` is called on this thread."""
        self._waiting.extend(batch)
        self._seqs.append(seqs)
        self._added.append(added)
        self._bytes, self._documents = self._bytes + batch.bytes, self._documents + len(batch)
        if batch.bytes < OVERLAP_BYTES and self._waiting.bytes < PART_BYTES:
            meanwhile()
            return
        jobs: list[Callable[[], Any]] = [meanwhile, *self._jobs()]
        self._parts += all_at_once(jobs)[1:]

    def take(self) -> Iterator[Arrivals]:
        """All the documents, in groups that each fit a segment."""
        parts = self._parts + [job() for job in self._jobs()]
        self._parts, self._bytes, self._documents = [], 0, 0
        while parts:
            count, documents, tokens = 0, 0, 0
            for part in parts:
                documents, tokens = documents + len(part.seqs), tokens + len(part.tokens.numbers)
                if count and (documents > segment.MOST_DOCUMENTS or tokens > MOST_TOKENS):
                    break
                count += 1
            group, parts = parts[:count], parts[count:]
            seqs, added, ids, metadata, labels, streams = zip(*group, strict=True)
            built = columns.build([*chain(*metadata)], [*chain(*labels)], np.concatenate(added))
            yield Arrivals(np.concatenate(seqs), [*chain(*ids)], arrivals.joined(streams), built)

    def _jobs(self) -> list[Callable[[], _Part]]:
        if not (batch := self._waiting):
            return []
        seqs, added = np.concatenate(self._seqs), np.concatenate(self._added)
        self._waiting, self._seqs, self._added = Batch(), [], []

        def tokenise(rows: slice) -> _Part:
            tokens = arrivals.tokenise(self._settings, batch.texts[rows], batch.metadata[rows])
            return _Part(
                seqs[rows], added[rows], batch.ids[rows], batch.metadata[rows], batch.labels[rows], tokens
            )

        return [partial(tokenise, rows) for rows in _even_parts(batch.sizes)]


def _even_parts(sizes: list[int]) -> list[slice]:
    """Ranges of documents with equal shares of the text, about PART_BYTES at most, that fit a segment."""
    total, cuts = sum(sizes), {*range(0, len(sizes), segment.MOST_DOCUMENTS), len(sizes)}
    if total > PART_BYTES:
        shares = np.linspace(0, total, -(-total // PART_BYTES), endpoint=False)
        cuts.update(np.searchsorted(offsets(np.array(sizes)), shares).tolist())
    return [slice(start, end) for start, end in pairwise(sorted(cuts))]
