"""One commit of an index: its manifest, and what is worked out from that alone. It never changes."""

import os
import sqlite3
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import orjson

from streamidx.analysis.vocabulary import Vocabulary
from streamidx.arrays import I32, I64, U8
from streamidx.errors import damaged
from streamidx.segments import dictionary, frequencies, layout, segment, soundness
from streamidx.segments.dictionary import Dictionary
from streamidx.segments.frequencies import Frequencies
from streamidx.segments.settings import Settings
from streamidx.store import pages, state
from streamidx.store.state import State

Value = TypeVar("Value")
_MOST_REMEMBERED = 32


@dataclass
class Manifest:
    """Where the arrays are, besides those of segments, and the sums over the live documents.

    Lists are replaced and never changed, so a shallow copy is a draft of the next.
    """

    seed: int = field(default_factory=lambda: int.from_bytes(os.urandom(6)))
    next_page: int = 1
    documents: int = 0
    tokens: list[int] = field(default_factory=lambda: [0])  # in the texts, then in each field
    terms: int = 0  # of texts, with a df above 0
    ids: int = 0  # above every id
    used_ids: int = 0  # with a df other than 0
    free_ids: int = 0  # how many of the fold's are left
    dictionary: list[list[int]] = field(default_factory=list)  # the layout of each run
    folded: list[int] = field(default_factory=lambda: [0] * (len(frequencies.TYPES) + 1))
    log: list[list[int]] = field(default_factory=list)  # the layouts of its parts, in order
    margin: list[int] = field(default_factory=lambda: [0, 0])  # the anchors hold for N in this range

    def copy(self) -> "Manifest":
        return Manifest(*vars(self).values())

    @property
    def log_bytes(self) -> int:
        return sum(end - start for start, end in self.log)

    @property
    def run_sizes(self) -> list[int]:
        runs: list[Any] = self.dictionary
        return list(map(dictionary.run_size, runs))


class Statistics(NamedTuple):
    """What weights are worked out from. A shard supplies those of all shards in place of its own."""

    documents: int
    tokens: list[int]
    df: I32 | None = None  # by id; None for the file's own
    foreign: Vocabulary | None = (
        None  # terms of all shards: one that the file lacks has the id `ids` + its own
    )


class Snapshot:
    """`segments` has a record for each.

    `memo` keeps what readers derive from this commit, and `lasting` what they carry from one to the next.
    """

    __slots__ = (
        *("checksum", "dictionary", "frequencies", "lasting", "manifest", "memo"),
        *("segments", "settings", "state", "statistics", "table"),
    )

    def __init__(
        self, settings: Settings, manifest: Manifest, segments: I64, frequencies: Frequencies
    ) -> None:
        self.settings, self.manifest, self.frequencies = settings, manifest, frequencies
        self.segments, self.table = segments, segments.ravel()
        self.dictionary = Dictionary(np.array(manifest.dictionary, np.int64).ravel(), manifest.seed)
        self.statistics = Statistics(manifest.documents, manifest.tokens)
        self.memo: dict[Hashable, Any] = {}
        self.lasting: dict[Any, Any] = {}
        # Both are set when it is committed.
        self.state = State()
        self.checksum: int | None = None

    @classmethod
    def empty(cls, settings: Settings) -> "Snapshot":
        manifest = Manifest(tokens=[0] * (1 + len(settings.fields)))
        return cls(settings, manifest, np.zeros((0, segment.WIDTH), np.int64), _folded(manifest))

    @classmethod
    def load(cls, connection: sqlite3.Connection, name: str, previous: "Snapshot | None") -> "Snapshot":
        """The commit that a connection sees. It shares what it can with an earlier one."""
        stored = state.load(connection)
        if previous and previous.state.rebuilt != stored.state.rebuilt:
            previous = None
        settings = previous.settings if previous else Settings.load(connection, name)
        try:
            manifest = Manifest(**orjson.loads(stored.manifest))
            segments = np.frombuffer(stored.segments, "<i8").reshape(-1, segment.WIDTH)
            _check(manifest, segments, stored.state, settings)
            snapshot = cls(settings, manifest, segments, _frequencies(connection, manifest, previous))
        except (ValueError, TypeError, OverflowError) as error:
            raise damaged(f"its manifest is malformed ({error})") from None
        snapshot.state, snapshot.checksum = stored.state, stored.checksum
        if previous:
            snapshot.lasting = previous.lasting
        return snapshot

    def save(self, connection: sqlite3.Connection, counters: State) -> None:
        self.state = counters
        self.checksum = state.save(connection, counters, orjson.dumps(self.manifest), self.segments.tobytes())

    def followed_by(self, manifest: Manifest, segments: I64, frequencies: Frequencies) -> "Snapshot":
        other = Snapshot(self.settings, manifest, segments, frequencies)
        other.state, other.lasting = self.state, self.lasting
        return other

    def with_statistics(self, statistics: Statistics) -> "Snapshot":
        other = self.followed_by(self.manifest, self.segments, self.frequencies)
        other.statistics = statistics
        return other

    def remember(self, key: Hashable, value: Value) -> Value:
        """Put a value in `memo`. Some are as large as the vocabulary, so it holds only so many."""
        if len(self.memo) >= _MOST_REMEMBERED:
            self.memo.clear()
        self.memo[key] = value
        return value

    def extents(self) -> list[tuple[int, int]]:
        """The addresses between which its arrays lie, those that most queries need first."""
        found = [(parts[0], parts[-1]) for parts in (self.manifest.folded, *self.manifest.dictionary)]
        found += chain(*zip(*map(segment.extents, self.segments.tolist()), strict=True))
        return [(start, end) for start, end in found if start < end]

    @property
    def size(self) -> int:
        """About the bytes of its arrays."""
        manifest, segments = self.manifest, self.segments
        others = sum(parts[-1] - parts[0] for parts in (manifest.folded, *manifest.dictionary))
        ends, starts = segments[:, [segment.END, -1]], segments[:, [segment.SEQS, segment.COLUMNS]]
        return others + int((ends - starts).sum()) + 2 * manifest.documents


def _folded(manifest: Manifest) -> Frequencies:
    return Frequencies(np.array(manifest.folded, np.int64))


def _frequencies(
    connection: sqlite3.Connection, manifest: Manifest, previous: Snapshot | None
) -> Frequencies:
    """Only the end of the log is read, if the previous snapshot has the rest."""
    known, unread, pieces = _folded(manifest), manifest.log_bytes, list[U8]()
    if previous and previous.manifest.folded == manifest.folded and previous.manifest.log_bytes <= unread:
        known, unread = previous.frequencies, unread - previous.manifest.log_bytes
    for start, end in reversed(manifest.log):
        if unread <= 0:
            break
        pieces.insert(0, layout.read(connection, max(start, end - unread), end))
        unread -= end - start
    return known.after(np.concatenate(pieces).view(np.int32)) if pieces else known


def _check(manifest: Manifest, segments: I64, counters: State, settings: Settings) -> None:
    """Kernels rely on these."""
    counts = [manifest.documents, manifest.terms, manifest.ids, manifest.used_ids, manifest.free_ids]
    layouts = [manifest.folded, *manifest.dictionary, *manifest.log]
    numbers = [
        manifest.seed,
        manifest.next_page,
        *counts,
        *manifest.tokens,
        *manifest.margin,
        *chain(*layouts),
    ]
    widths = (
        [len(frequencies.TYPES) + 1] + [dictionary.WIDTH] * len(manifest.dictionary) + [2] * len(manifest.log)
    )
    end = manifest.next_page * pages.PAGE
    if not (
        set(map(type, numbers)) == {int}
        and 0 <= min(numbers) <= max(*numbers, end) < 1 << 59
        and list(map(len, layouts)) == widths
        and all(parts == sorted(parts) and parts[-1] <= end for parts in layouts)
        and (len(manifest.tokens), len(manifest.margin)) == (1 + len(settings.fields), 2)
        and manifest.documents == counters.documents
        and manifest.documents == soundness.count_live(segments.ravel(), end, segment.MOST_DOCUMENTS)
        and _has_room_for_ids(manifest)
    ):
        raise ValueError("its parts disagree")


def _has_room_for_ids(manifest: Manifest) -> bool:
    """Each id is a term's or is free, and the fold has no more of them."""
    folded: Any = manifest.folded
    return bool(
        manifest.ids <= manifest.free_ids + sum(manifest.run_sizes)
        and layout.size_of(folded, frequencies.DF) <= 4 * manifest.ids
        and layout.size_of(folded, frequencies.ANCHORS) <= 2 * manifest.ids
        and layout.size_of(folded, frequencies.FREE) >= 4 * manifest.free_ids
    )
