"""Ids for rows that have none.

A file's rows are `stem.1`, `stem.2`, ... and a tailed file's `stem_position-line`, the stem being a hash of
its name. When a file is read again, a row takes the id of an earlier row with the same content, each earlier
row serving once. So the same file changes nothing, twins stay two, and a new first row overwrites nothing.
"""

from base64 import b32encode
from collections.abc import Sequence

import orjson
import xxhash

from streamidx.index import Index
from streamidx.segments.batch import Batch
from streamidx.segments.writer import digest
from streamidx.store import documents

NUMBERED, TAILED = ".", "_"


def stem(source: str) -> str:
    return b32encode(xxhash.xxh3_64_digest(source.encode())[:5]).decode().lower()


def content_key(content: str | bytes, metadata: str, label: str | None) -> int:
    """Equal for documents that differ in nothing. `content` is a text, or the digest stored in its place."""
    hashed = digest(content) if isinstance(content, str) else content
    rest = orjson.dumps((documents.parse_metadata(metadata), label), option=orjson.OPT_SORT_KEYS)
    return xxhash.xxh3_128_intdigest(hashed + rest)


def row_key(batch: Batch, row: int) -> int:
    return content_key(batch.texts[row], batch.metadata[row], batch.labels[row])


class Earlier:
    """The documents that a source's rows without ids have become so far.

    It takes those with these `marks` in their ids, or `only` some if the `last` number is known.
    """

    def __init__(
        self,
        index: Index,
        source: str,
        marks: str = NUMBERED + TAILED,
        only: Sequence[str] = (),
        last: int = 0,
    ) -> None:
        self._prefix = stem(source) + NUMBERED
        self._ids: dict[int, list[str]] = {}
        self.last = last
        for id, version in index.sources.versions(only).items() if only else ():
            self._ids.setdefault(content_key(*version[1:4]), []).append(id)
        for mark in marks:
            for id, content, metadata, label in index.sources.documents_starting(stem(source) + mark):
                number = id[len(self._prefix) :]
                if mark == NUMBERED and number.isdecimal() and len(number) < 19:
                    self.last = max(self.last, int(number))
                self._ids.setdefault(content_key(content, metadata, label), []).append(id)

    def absorb(self, other: "Earlier") -> None:
        """Take in the same source's documents from another shard. Those here are claimed first."""
        self.last = max(self.last, other.last)
        for key, ids in other._ids.items():
            self._ids[key] = ids + self._ids.get(key, [])

    def claim(self, batch: Batch) -> dict[int, str]:
        """For the rows without ids that were seen before, the ids they had."""
        claimed = {}
        for row, id in enumerate(batch.ids if self._ids else ()):
            if id is None and (twins := self._ids.get(key := row_key(batch, row))):
                claimed[row] = twins.pop()
                if not twins:
                    del self._ids[key]
        return claimed

    def name_rows(self, batch: Batch) -> None:
        ids, prefix = batch.ids, self._prefix
        for row, id in self.claim(batch).items():
            ids[row] = id
        for row, id in enumerate(ids):
            if id is None:
                self.last += 1
                ids[row] = f"{prefix}{self.last}"
