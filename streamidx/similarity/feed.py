"""The near-duplicates of documents as they arrive."""

import time
from collections.abc import Iterator
from datetime import datetime

from streamidx.segments.reader import Reader
from streamidx.errors import InputError
from streamidx.similarity.duplicates import Pair, duplicates
from streamidx.scoring.weighting import Weighting
from streamidx.store import documents, segments

_POLL_SECONDS = 0.2


def follow_duplicates(
    reader: Reader, threshold: float, since: datetime | None, weighting: Weighting | None, threads: int | None
) -> Iterator[list[Pair]]:
    if since is not None and (not isinstance(since, datetime) or since.utcoffset() is None):
        raise InputError(f"since must be a datetime with a zone, not {since!r}")
    with reader.snapshot():
        seen, ids = _arrivals(reader), None
        if since is not None:
            ids = documents.ids_arrived(reader.connection, since=documents.microseconds(since))
        pairs = duplicates(reader, threshold, ids, weighting, threads)
    yield pairs
    while True:
        time.sleep(_POLL_SECONDS)
        # One snapshot, so that no arrival is deleted between being listed and being compared.
        with reader.snapshot():
            ids = documents.ids_arrived(reader.connection, after=seen)
            pairs = duplicates(reader, threshold, ids, weighting, threads) if ids else []
            seen = _arrivals(reader)
        if pairs:
            yield pairs


def _arrivals(reader: Reader) -> int:
    """The highest seq ever given out."""
    return segments.load_state(reader.connection).arrivals
