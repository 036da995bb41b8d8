"""The near-duplicates of documents as they arrive."""

from collections.abc import Iterator

from streamidx.segments.reader import Reader
from streamidx.segments.readers import Readers
from streamidx.similarity.duplicates import Pair, Request, duplicates
from streamidx.store import documents
from streamidx.streams.feed import Feed


def follow_duplicates(readers: Readers, request: Request, max_pairs: int) -> Iterator[list[Pair]]:
    with readers.open() as reader:
        seen, pairs = reader.snapshot.state.arrivals, duplicates(reader, request, max_pairs)
    yield pairs
    yield from _NewPairs(readers, seen, request._replace(since=None), max_pairs).batches()


class _NewPairs(Feed[Pair]):
    def __init__(self, readers: Readers, seen: int, request: Request, max_pairs: int) -> None:
        super().__init__(readers, seen)
        self._request, self._max_pairs = request, max_pairs

    def _take(self, reader: Reader) -> tuple[list[Pair], int]:
        ids = documents.ids_after(reader.connection, self.seen)
        pairs = duplicates(reader, self._request._replace(ids=ids), self._max_pairs) if ids else []
        return pairs, reader.snapshot.state.arrivals
