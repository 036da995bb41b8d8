"""The arrivals that standing queries match, each with a cursor to resume from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamidx.arrays import I64
from streamidx.checks import whole_number
from streamidx.errors import InputError, LimitError
from streamidx.records import DEFAULT_FIELDS, Match
from streamidx.search.compiler import compiled
from streamidx.search.hits import filled_hits
from streamidx.search.options import Options
from streamidx.search.restrictions import restrictions
from streamidx.search.tree import And
from streamidx.search.work import Found
from streamidx.segments import segment
from streamidx.segments.reader import Reader
from streamidx.segments.readers import Readers
from streamidx.segments.segment import LAST, ROWS, SEQS
from streamidx.streams.feed import Feed
from streamidx.streams.percolator import MOST_MATCHES
from streamidx.streams.standing import StandingQueries

# A cursor is the last seq that is done, times this, plus the queries that are done for the next seq.
MOST_QUERIES = 100_000
# These bound how long one read lasts, and the texts that it holds.
_MOST_DOCUMENTS = 4096
_MOST_ROW_BYTES = 4 << 20


class Follower(Feed[Match]):
    def __init__(
        self, readers: Readers, queries: str | Mapping[Any, str], where: Any, after: int | None
    ) -> None:
        self._standing = StandingQueries(_named(queries))
        with readers.open() as reader:
            latest = reader.snapshot.state.arrivals * MOST_QUERIES
            self._after = latest if after is None else whole_number("after", after)
            if self._after > latest:
                raise InputError(
                    f"the cursor {after} is past the last arrival in {readers.database.name}:"
                    " it comes from another index, or this one was put back from a backup"
                )
            restrictions(reader, Options(where=where))
            self._standing.refresh(reader)
        super().__init__(readers, self._after // MOST_QUERIES)
        self._options = Options(where=where)

    @property
    def cursor(self) -> int:
        """What resumes after all that it has given, and after the arrivals that matched nothing."""
        return max(self._after, self.seen * MOST_QUERIES)

    def _take(self, reader: Reader) -> tuple[list[Match], int]:
        self._standing.refresh(reader)
        where = compiled(reader, [And(tuple(restrictions(reader, self._options)))])
        records, found = reader.snapshot.segments, list[Match]()
        documents = size = 0
        for place in range(int(np.searchsorted(records[:, LAST], self.seen, "right")), len(records)):
            record = records[place]
            seqs = segment.seqs_of(record, reader.array(record, SEQS))
            new = range(int(np.searchsorted(seqs, self.seen, "right")), len(seqs))
            if not new:
                continue
            numbers, queries, done = self._standing.percolator.matches(
                reader, where, place, new[:_MOST_DOCUMENTS]
            )
            found += self._matches(reader, numbers, seqs[numbers & segment.PLACE], queries)
            documents += len(done)
            size += (record[ROWS + 1] - record[ROWS]) * len(done) // len(seqs)
            if (
                done != new
                or documents >= _MOST_DOCUMENTS
                or size >= _MOST_ROW_BYTES
                or len(found) >= MOST_MATCHES
            ):
                return found, int(seqs[done[-1]])
        return found, reader.snapshot.state.arrivals

    def _matches(self, reader: Reader, numbers: I64, seqs: I64, queries: I64) -> list[Match]:
        if not len(numbers):
            return []
        # A document's last match closes it, so that its cursor also serves for other queries.
        is_last = np.append(numbers[1:] != numbers[:-1], True)
        cursors = (seqs - 1) * MOST_QUERIES + np.where(is_last, MOST_QUERIES, queries + 1)
        distinct = numbers[is_last]
        hits, _ = filled_hits(reader, Found(distinct[:0], np.zeros(len(distinct)), distinct), DEFAULT_FIELDS)
        kept = (seqs - 1) * MOST_QUERIES + queries >= self._after
        names = map(self._standing.names.__getitem__, queries[kept].tolist())
        own_hits = map(hits.__getitem__, (is_last.cumsum() - is_last)[kept].tolist())
        return list(map(Match, names, own_hits, cursors[kept].tolist()))


def _named(queries: Any) -> Mapping[Any, str]:
    if isinstance(queries, str):
        return {queries: queries}
    if not isinstance(queries, Mapping) or not queries:
        raise InputError("queries must be one query, or a mapping of one or more names to queries")
    if len(queries) > MOST_QUERIES:
        raise LimitError(f"queries is over the limit of {MOST_QUERIES:,}")
    return queries
