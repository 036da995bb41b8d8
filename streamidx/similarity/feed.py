"""The near-duplicates of documents as they arrive."""

import time
from collections.abc import Iterator
from datetime import datetime

from streamidx.errors import InputError
from streamidx.scoring.weighting import Weighting
from streamidx.segments.readers import Readers
from streamidx.similarity.duplicates import Pair, duplicates
from streamidx.store import documents

_POLL_SECONDS = 0.2


def follow_duplicates(
    readers: Readers,
    threshold: float,
    since: datetime | None,
    weighting: Weighting | None,
    threads: int | None,
) -> Iterator[list[Pair]]:
    if since is not None and (not isinstance(since, datetime) or since.utcoffset() is None):
        raise InputError(f"since must be a datetime with a zone, not {since!r}")
    with readers.open() as reader:
        seen, ids = reader.snapshot.state.arrivals, None
        if since is not None:
            ids = documents.ids_arrived(reader.connection, since=documents.microseconds(since))
        pairs = duplicates(reader, threshold, ids, weighting, threads)
    yield pairs
    while True:
        time.sleep(_POLL_SECONDS)
        # One snapshot, so that no arrival is deleted between being listed and being compared.
        with readers.open() as reader:
            ids = documents.ids_arrived(reader.connection, after=seen)
            pairs = duplicates(reader, threshold, ids, weighting, threads) if ids else []
            seen = reader.snapshot.state.arrivals
        if pairs:
            yield pairs
