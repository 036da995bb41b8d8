"""Documents that wait to be made segments. Large batches are tokenised as they come, on all cores."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streamidx.arrays import offsets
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


class Backlog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._batch, self._seqs, self._added = Batch(), list[int](), list[int]()
        # The tokens of the first documents, in parts, each with the end of its documents.
        self._parts: list[tuple[int, Tokens]] = []
        self._waiting_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._seqs)

    @property
    def is_full(self) -> bool:
        return self._batch.bytes >= _MOST_BYTES or len(self._seqs) >= segment.MOST_DOCUMENTS

    def add(
        self,
        batch: Batch,
        seqs: Iterable[int],
        added: Iterable[int],
        meanwhile: Callable[[], Any] = lambda: None,
    ) -> None:
        """`meanwhile` is called on this thread."""
        self._batch.extend(batch)
        self._seqs += seqs
        self._added += added
        self._waiting_bytes += batch.bytes
        if batch.bytes < OVERLAP_BYTES and self._waiting_bytes < PART_BYTES:
            meanwhile()
        else:
            self._parts += all_at_once([meanwhile, *self._jobs()])[1:]

    def take(self) -> Iterator[Arrivals]:
        """All the documents, in groups that each fit a segment."""
        parts = self._parts + [job() for job in self._jobs()]
        batch, seqs, added, start = self._batch, self._seqs, self._added, 0
        self._batch, self._seqs, self._added, self._parts = Batch(), [], [], []
        while parts:
            count = size = 0
            for end, tokens in parts:
                size += len(tokens.numbers)
                if count and (end - start > segment.MOST_DOCUMENTS or size > MOST_TOKENS):
                    break
                count += 1
            (ends, group), parts = zip(*parts[:count], strict=True), parts[count:]
            rows, start = slice(start, ends[-1]), ends[-1]
            built = columns.build(batch.metadata[rows], batch.labels[rows], np.array(added[rows], np.int64))
            yield Arrivals(np.array(seqs[rows], np.int64), batch.ids[rows], arrivals.joined(group), built)

    def _jobs(self) -> list[Callable[[], tuple[int, Tokens]]]:
        batch, first, self._waiting_bytes = self._batch, self._parts[-1][0] if self._parts else 0, 0

        def tokenise(start: int, end: int) -> tuple[int, Tokens]:
            return end, arrivals.tokenise(self._settings, batch.texts[start:end], batch.metadata[start:end])

        return [
            partial(tokenise, first + start, first + end) for start, end in _even_parts(batch.sizes[first:])
        ]


def _even_parts(sizes: list[int]) -> Iterator[tuple[int, int]]:
    """Ranges of documents with equal shares of the text, about PART_BYTES at most, that fit a segment."""
    total, cuts = sum(sizes), {*range(0, len(sizes), segment.MOST_DOCUMENTS), len(sizes)}
    if total > PART_BYTES:
        shares = np.linspace(0, total, -(-total // PART_BYTES), endpoint=False)
        cuts.update(np.searchsorted(offsets(np.array(sizes)), shares).tolist())
    return pairwise(sorted(cuts))
