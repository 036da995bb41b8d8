"""Rows of one source that commit together, and the rule that none overwrites a row from another."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from streamidx.engine.batch import Batch
from streamidx.engine.writer import Transaction
from streamidx.errors import InputError
from streamidx.ingest.numbering import content_key, row_key
from streamidx.ingest.readers.fields import Columns, Notice, Place, Rows, Skipped
from streamidx.ingest.reading import STDIN_NAME, spelt
from streamidx.records import Tally
from streamidx.store import documents, sources
from streamidx.store.sources import Reject

# A set-aside record is kept up to this length.
MAX_KEPT_BYTES = 1 << 20


@dataclass
class Parcel:
    """`lines` are a stream's bytes from `first_line` on. A bad one cannot be read again, so it is kept."""

    source: str
    batch: Batch = field(default_factory=Batch)
    places: list[Place] = field(default_factory=list)
    bad: list[tuple[Place, str]] = field(default_factory=list)
    skipped: list[tuple[Place, str]] = field(default_factory=list)
    notices: list[tuple[Place, str]] = field(default_factory=list)
    lines: bytes | None = None
    first_line: int = 1
    # Ids of documents that these rows stand in for.
    supersedes: list[str] = field(default_factory=list)
    # For a file: whether this is its first parcel and its last, and in the last, all the ids it now has.
    opens: bool = False
    closes: bool = False
    present: set[str] | None = None

    def fill(self, rows: Rows, most: float = math.inf, most_bytes: float = math.inf) -> bool:
        """Take rows until the parcel is full. False if they ran out first."""
        batch, append, places, bad = self.batch, self.batch.append, self.places, self.bad
        for place, row in rows:
            try:
                if isinstance(row, InputError):
                    raise row
                if isinstance(row, Columns):
                    self._take(row)
                else:
                    append(*row)
                    places.append(place)
            except Notice as notice:
                self.notices.append((place, str(notice)))
            except InputError as error:
                (self.skipped if isinstance(error, Skipped) else bad).append((place, str(error)))
            if len(places) >= most or batch.bytes >= most_bytes or len(bad) >= most:
                return True
        return False

    def _take(self, columns: Columns) -> None:
        places, appending = columns.places, map(self.batch.append, *columns.parts)
        while places:
            before, fault = len(self.batch), None
            try:
                deque(appending, 0)
            except InputError as error:
                fault = str(error)
            taken = len(self.batch) - before
            self.places += places[:taken]
            if fault:
                self.bad.append((places[taken], fault))
            places = places[taken + 1 :]

    @property
    def failed(self) -> bool:
        """Whether the source could not be read to its end."""
        return bool(self.bad) and self.bad[-1][0] is None


@dataclass
class Receipt:
    """`stale` counts documents that their file no longer has; `contested`, rows whose id is another's."""

    tally: Tally
    rejects: list[Reject]
    stale: int = 0
    contested: int = 0


def deliver(transaction: Transaction, parcel: Parcel, *, replace: bool, prune: bool) -> Receipt:
    """Write a parcel. Doing so twice is harmless if its rows have ids, so a failed commit can be repeated."""
    sql, batch = transaction.connection, parcel.batch
    # Like the API, standard input owns nothing: what it held cannot be told from what it holds now.
    source = None if parcel.source == STDIN_NAME else sources.number(sql, parcel.source)
    owners = sources.other_owners(sql, batch.ids, source)
    refused, twins = [], 0
    if owners and replace:
        sources.take_over(sql, list(owners), source)
    elif owners:
        refused = _clashes(transaction, parcel, owners)
        batch = batch.take(row for row, id in enumerate(batch.ids) if id not in owners)
        twins = len(parcel.batch) - len(batch) - len(refused)
    if parcel.supersedes:
        transaction.delete(parcel.supersedes)
    receipt = Receipt(transaction.put(batch, source).tally, _rejects(parcel, parcel.bad + refused))
    receipt.tally.unchanged += twins
    receipt.contested = twins + len(refused)
    if parcel.opens:
        sources.clear_rereadable_rejects(sql, parcel.source)
    if receipt.rejects:
        sources.add_rejects(sql, receipt.rejects)
    if parcel.present is not None and source is not None:
        stale = [seq for seq, id in sources.documents_from(sql, source) if id not in parcel.present]
        receipt.stale = transaction.remove(stale) if prune else len(stale)
    return receipt


def withdraw(transaction: Transaction, name: str) -> int:
    """Remove a source and its documents, and return how many those were."""
    sql = transaction.connection
    removed = transaction.remove([seq for seq, _ in sources.documents_from(sql, sources.number(sql, name))])
    sources.forget(sql, name)
    return removed


def _clashes(transaction: Transaction, parcel: Parcel, owners: dict[str, str]) -> list[tuple[Place, str]]:
    stored = documents.versions(transaction.connection, list(owners))
    clashes = []
    for row, id in enumerate(parcel.batch.ids):
        if id in owners and row_key(parcel.batch, row) != content_key(*stored[id][1:4]):
            reason = (
                f"the id {orjson.dumps(id).decode()} came from {owners[id]}:"
                " use --replace to overwrite it, or --id-prefix to keep both"
            )
            clashes.append((parcel.places[row], reason))
    return clashes


def _rejects(parcel: Parcel, bad: list[tuple[Any, str]]) -> list[Reject]:
    lines = parcel.lines.split(b"\n") if bad and parcel.lines is not None else None
    return [
        Reject(
            parcel.source,
            spelt(place),
            reason.encode(errors="backslashreplace").decode(),
            lines[place - parcel.first_line][:MAX_KEPT_BYTES] if lines else None,
        )
        for place, reason in bad
    ]


def grouped(parcels: Iterable[Parcel], most: int, most_bytes: int) -> Iterator[list[Parcel]]:
    """Parcels for one commit each, so that small files share one."""
    group: list[Parcel] = []
    rows = size = 0
    for parcel in parcels:
        group.append(parcel)
        # Opening a file takes about as long as writing ten rows.
        rows += len(parcel.batch) + len(parcel.bad) + 10
        size += parcel.batch.bytes
        if rows >= most or size >= most_bytes:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group
