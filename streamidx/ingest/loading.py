"""Whole files into an index: the work of `streamidx add`, and of a watched folder."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from streamidx.index import Index
from streamidx.ingest import folders
from streamidx.ingest.batches import Receipt, SourceBatch, deliver, grouped
from streamidx.ingest.databases import is_url
from streamidx.ingest.folders import Home
from streamidx.ingest.numbering import Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Rows, Skipped
from streamidx.ingest.reading import STDIN_NAME, Input, read_all, where
from streamidx.ingest.selection import Selection
from streamidx.segments.batch import BULK_BYTES, BULK_DOCUMENTS
from streamidx.store.documents import parse_metadata
from streamidx.store.sources import Reject

if TYPE_CHECKING:
    from streamidx.similarity.repeats import Screen

_REPEATS_SHOWN = 20

_NAMES_SHOWN = 5


def home_of(index: Index) -> Home:
    return Home(index.path, index.sources.locations())


def whole_files_in(index: Index) -> set[str]:
    """The names of the files, less tailed ones: those are deleted by rotation, and their lines stay."""
    tailed = {position.source for position in index.sources.positions()}
    return {name for name in index.sources.names() - tailed if not is_url(name)}


def batches_of(
    input: Input,
    rows: Rows,
    earlier_of: Callable[[str], Earlier],
    *,
    seen_before: bool,
    most: int = BULK_DOCUMENTS,
) -> Iterator[SourceBatch]:
    """An input's rows, in one batch or more. Only for one `seen_before` are its ids gathered."""
    earlier = None
    present: set[str] = set()
    any_bad = False
    batch = SourceBatch(input.name, opens=True)
    while True:
        batch.closes = not batch.fill(rows, most, BULK_BYTES)
        any_bad |= bool(batch.bad)
        if input.name != STDIN_NAME and None in batch.documents.ids:
            earlier = earlier or earlier_of(input.name)
            earlier.name_rows(batch.documents)
        if seen_before:
            present.update(batch.documents.ids)
            batch.so_far = present
        # A file that cannot be read says nothing about which documents it has.
        if batch.closes and seen_before and not batch.failed and (present or not any_bad):
            batch.present = present
        yield batch
        if batch.closes:
            return
        batch = SourceBatch(input.name)


@dataclass
class Report:
    """What a load has committed so far.

    `skipped` maps a reason to the names that it applies to, and `missing` to their numbers of documents too.
    """

    counts: Counter[str] = field(default_factory=Counter)
    skipped: dict[str, list[str]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    stale: dict[str, int] = field(default_factory=dict)
    missing: dict[str, dict[str, int]] = field(default_factory=dict)
    labels: set[str | None] = field(default_factory=set)
    fields: set[str] = field(default_factory=set)  # of each batch's first document
    repeats: list[str] = field(default_factory=list)  # the first few

    def skip(self, name: str, why: Skipped | str) -> None:
        self.skipped.setdefault(str(why), []).append(name)

    def count(self, batch: SourceBatch, receipt: Receipt) -> None:
        self.counts.update(
            asdict(receipt.tally), rejected=len(receipt.rejects), empty=batch.documents.sizes.count(0)
        )
        self.counts["skipped"] += len(receipt.repeats)
        shown = receipt.repeats[: _REPEATS_SHOWN - len(self.repeats)]
        self.repeats += [f"{where(batch.source, place)}: skipped, {why}" for place, why in shown]
        self.fields.update(*map(parse_metadata, batch.documents.metadata[:1]))
        self.labels.update(batch.documents.labels)
        if receipt.stale:
            self.stale[batch.source] = receipt.stale
        self.notices += [f"{where(batch.source, place)}: {notice}" for place, notice in batch.notices]
        for place, why in batch.skipped:
            self.skip(where(batch.source, place), why)


def load(
    index: Index,
    inputs: list[Input],
    options: ReadOptions,
    report: Report,
    *,
    replace: bool = False,
    prune: bool = False,
    screen: "Screen | None" = None,
    on_reject: Callable[[Reject], object],
    on_bytes: Callable[[int], object] | None = None,
) -> None:
    """Add every input. `report` is filled as commits return, so it is right after an error too."""
    known, earlier_of = index.sources.names(), partial(Earlier, index)
    batches = chain.from_iterable(
        batches_of(input, rows, earlier_of, seen_before=input.name in known)
        for input, rows in read_all(inputs, options, on_bytes)
    )
    for group in grouped(batches, BULK_DOCUMENTS, BULK_BYTES):
        with index.transaction():
            receipts = [deliver(index, batch, replace=replace, prune=prune, screen=screen) for batch in group]
        for batch, receipt in zip(group, receipts, strict=True):
            report.count(batch, receipt)
            for reject in receipt.rejects:
                on_reject(reject)


def note_missing(
    index: Index,
    home: Home,
    arguments: Iterable[str],
    inputs: list[Input],
    chosen: Selection,
    report: Report,
    *,
    prune: bool,
) -> None:
    """Count, and with `prune` delete, the documents of files that these folders no longer give."""
    # An empty folder may be a drive that is not mounted.
    roots = [os.path.realpath(a) for a in arguments if os.path.isdir(a) and os.listdir(a)]
    if not roots:
        return
    absent = {home.path(name): name for name in whole_files_in(index) - {input.name for input in inputs}}
    reasons: dict[str, str] = {}
    # The innermost folder decides.
    for root in sorted(roots, key=len, reverse=True):
        own = {path: absent.pop(path) for path in list(absent) if folders.is_under(path, root)}
        reasons |= {own[path]: why for path, why in folders.recheck(root, home, chosen, own)[1].items()}
    if not reasons:
        return
    sizes = index.sources.sizes()
    if prune:
        with index.transaction():
            sizes = {name: index.sources.withdraw(name) for name in reasons}
    for name, reason in sorted(reasons.items()):
        if sizes.get(name):
            report.missing.setdefault(reason, {})[name] = sizes[name]


def first_few(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
    return ", ".join(names[:_NAMES_SHOWN]) + more


def labels_alike(index: Index) -> list[list[str]]:
    """Groups of the index's labels that differ only in letter case."""
    groups: dict[str, list[str]] = {}
    for label in sorted(index.sources.labels()):
        groups.setdefault(label.casefold(), []).append(label)
    return [group for group in groups.values() if len(group) > 1]
