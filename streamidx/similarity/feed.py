"""The near-duplicates of documents as they arrive."""

import time
from collections.abc import Iterator

from streamidx.segments.readers import Readers
from streamidx.similarity.duplicates import Pair, Request, duplicates
from streamidx.store import documents

_POLL_SECONDS = 0.2


def follow_duplicates(readers: Readers, request: Request, max_pairs: int) -> Iterator[list[Pair]]:
    with readers.open() as reader:
        seen, pairs = reader.snapshot.state.arrivals, duplicates(reader, request, max_pairs)
    yield pairs
    while True:
        time.sleep(_POLL_SECONDS)
        # One snapshot, so that no arrival is deleted between being listed and being compared.
        with readers.open() as reader:
            ids = documents.ids_arrived(reader.connection, after=seen)
            pairs = duplicates(reader, request._replace(ids=ids, since=None), max_pairs) if ids else []
            seen = reader.snapshot.state.arrivals
        if pairs:
            yield pairs
