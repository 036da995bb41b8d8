"""Rows of one source that commit together, and the rule that none overwrites a row from another."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import orjson

from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest.numbering import TAILED, content_key, row_key, stem
from streamidx.ingest.readers.fields import Columns, Notice, Passages, Place, Rows, Skipped
from streamidx.ingest.reading import STDIN_NAME, place_name, where
from streamidx.records import PASSAGE_MARK, Tally
from streamidx.segments.batch import Batch
from streamidx.sources import Sources
from streamidx.store.sources import Reject

if TYPE_CHECKING:
    from streamidx.similarity.repeats import Screen

# A set-aside record is kept up to this length.
MAX_KEPT_BYTES = 1 << 20


@dataclass
class SourceBatch:
    """`original` gives a stream's record at a place. A bad one cannot be read again, so it is kept."""

    source: str
    documents: Batch = field(default_factory=Batch)
    places: list[Place] = field(default_factory=list)
    bad: list[tuple[Place, str]] = field(default_factory=list)
    skipped: list[tuple[Place, str]] = field(default_factory=list)
    notices: list[tuple[Place, str]] = field(default_factory=list)
    original: Callable[[Any], bytes] | None = None
    place_name: Callable[[Any], str | None] = place_name
    # Ids that the source has deleted, before these rows.
    deletes: list[str] = field(default_factory=list)
    # Ids of documents that these rows stand in for.
    supersedes: list[str] = field(default_factory=list)
    # For each document here that may have had other passages, the ids that it has now.
    passages: dict[str, list[str]] = field(default_factory=dict)
    # For a file: whether this is its first batch and its last, and in the last, all the ids it now has.
    opens: bool = False
    closes: bool = False
    present: set[str] | None = None
    # For a file that is read again: its ids up to the end of this batch.
    so_far: set[str] | None = None
    # The place of a row that an earlier reading ended with, and that is here again.
    rereads: str | None = None
    # The source has gone, and its documents go with it.
    withdrawn: bool = False

    def fill(self, rows: Rows, most: float = math.inf, most_bytes: float = math.inf) -> bool:
        """Take rows until the batch is full. False if they ran out first."""
        documents, append, places, bad = self.documents, self.documents.append, self.places, self.bad
        for place, row in rows:
            try:
                if isinstance(row, InputError):
                    raise row
                if isinstance(row, Columns):
                    self._take(row)
                elif isinstance(row, Passages):
                    self._take_passages(place, row)
                else:
                    append(*row)
                    places.append(place)
            except Notice as notice:
                self.notices.append((place, str(notice)))
            except InputError as error:
                (self.skipped if isinstance(error, Skipped) else bad).append((place, str(error)))
            if len(places) >= most or documents.bytes >= most_bytes or len(bad) >= most:
                # A fault that ends the source must be in its last batch, or that would pass for complete.
                return not self.failed
        return False

    def _take(self, columns: Columns) -> None:
        places, appending = columns.places, map(self.documents.append, *columns.parts)
        while places:
            before, fault = len(self.documents), None
            try:
                deque(appending, 0)
            except InputError as error:
                fault = str(error)
            taken = len(self.documents) - before
            self.places += places[:taken]
            if fault:
                self.bad.append((places[taken], fault))
            places = places[taken + 1 :]

    def _take_passages(self, place: Place, passages: Passages) -> None:
        checked = Batch()
        for row in passages.rows:
            checked.append(*row)
        self.documents.extend(checked)
        self.places += [place] * len(checked)
        if passages.id is not None:
            self.passages[passages.id] = checked.ids

    def name_rows(self, suffix_of: Callable[[Any], str]) -> None:
        """Give a stream's rows without ids theirs, by their places, so that no repeat can double them."""
        ids, places = self.documents.ids, self.places
        if None in ids:
            prefix, passage = stem(self.source) + TAILED, 1
            for row, place in enumerate(places):
                passage = passage + 1 if row and place == places[row - 1] else 1
                if ids[row] is None:
                    ids[row] = prefix + suffix_of(place) + (f"{PASSAGE_MARK}{passage}" if passage > 1 else "")

    def where(self, place: Place) -> str:
        return where(self.source, self.place_name(place))

    @property
    def failed(self) -> bool:
        """Whether the source could not be read to its end."""
        return bool(self.bad) and self.bad[-1][0] is None


@dataclass
class Receipt:
    """`stale` counts documents that their source no longer has; `contested`, rows whose id is another's.

    `displaced` names the sources whose documents were overwritten.
    """

    tally: Tally = field(default_factory=Tally)
    rejects: list[Reject] = field(default_factory=list)
    stale: int = 0
    contested: int = 0
    displaced: set[str] = field(default_factory=set)
    # For each row that was skipped as a duplicate: its place, and why.
    repeats: list[tuple[Place, str]] = field(default_factory=list)


def deliver(
    index: Index,
    batch: SourceBatch,
    *,
    replace: bool = False,
    prune: bool = False,
    screen: "Screen | None" = None,
) -> Receipt:
    """Write a batch in the open transaction. If its rows have ids, a failed commit can be repeated."""
    sources, documents, places = index.sources, batch.documents, batch.places
    if batch.withdrawn:
        return Receipt(stale=sources.withdraw(batch.source))
    # Like the API, standard input owns nothing: what it held cannot be told from what it holds now.
    source = None if batch.source == STDIN_NAME else sources.number(batch.source)
    receipt, refused = Receipt(), []
    if batch.deletes:
        receipt.stale = sources.remove(list({seq for seq, _ in sources.passages_of(batch.deletes, source)}))
    owners = sources.other_owners(documents.ids, source)
    if owners and replace:
        sources.take_over(list(owners), source)
        receipt.displaced = set(owners.values())
    elif owners:
        own = [row for row, id in enumerate(documents.ids) if id not in owners]
        receipt.contested, refused = len(documents) - len(own), _clashes(sources, batch, owners)
        documents, places = documents.take(own), [places[row] for row in own]
    if batch.supersedes:
        index.delete(*batch.supersedes)
    _remove_old_passages(sources, batch, source)
    if screen:
        receipt.tally, repeats = sources.put_new(documents, source, batch.so_far, screen)
        receipt.repeats = [(places[row], f"{score:.3f} like {id!r}") for row, id, score in repeats]
    else:
        receipt.tally = sources.put(documents, source)
    # A longer version of a document may have come earlier in this very batch.
    if len(documents) > 1:
        _remove_old_passages(sources, batch, source)
    # A row that equals another source's is no clash.
    receipt.tally.unchanged += receipt.contested - len(refused)
    receipt.rejects = [_reject(batch, place, reason) for place, reason in batch.bad + refused]
    if batch.opens or batch.rereads:
        sources.clear_rereadable_rejects(batch.source, batch.rereads)
    if receipt.rejects:
        sources.add_rejects(receipt.rejects)
    if batch.present is not None and source is not None:
        stale = [seq for seq, id in sources.documents_from(source) if id not in batch.present]
        receipt.stale = sources.remove(stale) if prune else len(stale)
    return receipt


def _remove_old_passages(sources: Sources, batch: SourceBatch, source: int | None) -> None:
    if batch.passages:
        current = {id for ids in batch.passages.values() for id in ids}
        stored = sources.passages_of(list(batch.passages), source)
        sources.remove([seq for seq, id in stored if id not in current])


def _clashes(sources: Sources, batch: SourceBatch, owners: dict[str, str]) -> list[tuple[Place, str]]:
    stored = sources.versions(list(owners))
    clashes = []
    for row, id in enumerate(batch.documents.ids):
        if id in owners and row_key(batch.documents, row) != content_key(*stored[id][1:4]):
            reason = (
                f"the id {orjson.dumps(id).decode()} came from {owners[id]}:"
                " use --replace to overwrite it, or --id-prefix to keep both"
            )
            clashes.append((batch.places[row], reason))
    return clashes


def _reject(batch: SourceBatch, place: Place, reason: str) -> Reject:
    record = batch.original(place)[:MAX_KEPT_BYTES] if batch.original else None
    reason = reason.encode(errors="backslashreplace").decode()
    return Reject(batch.source, batch.place_name(place), reason, record)


def grouped(batches: Iterable[SourceBatch], most: int, most_bytes: int) -> Iterator[list[SourceBatch]]:
    """Batches for one commit each, so that small files share one."""
    group: list[SourceBatch] = []
    rows = size = 0
    for batch in batches:
        group.append(batch)
        # Opening a file takes about as long as writing ten rows.
        rows += len(batch.documents) + len(batch.bad) + 10
        size += batch.documents.bytes
        if rows >= most or size >= most_bytes:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group
