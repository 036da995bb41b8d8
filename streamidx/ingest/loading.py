"""Whole files into an index: the work of `streamidx add`, and of a watched folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from streamidx.index import Index
from streamidx.ingest import folders
from streamidx.ingest.batches import SourceBatch, deliver, grouped
from streamidx.ingest.databases import is_url
from streamidx.ingest.folders import Home
from streamidx.ingest.numbering import Earlier
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Rows
from streamidx.ingest.reading import STDIN_NAME, Input, read_all
from streamidx.ingest.report import Report
from streamidx.ingest.selection import Selection
from streamidx.segments.batch import BULK_BYTES, BULK_DOCUMENTS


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


def commits_of(
    inputs: list[Input],
    options: ReadOptions,
    known: set[str],
    earlier_of: Callable[[str], Earlier],
    on_bytes: Callable[[int], object] | None,
) -> Iterator[list[SourceBatch]]:
    """The rows of all inputs, a commit's worth at a time. `known` names the sources that the index has."""
    batches = chain.from_iterable(
        batches_of(input, rows, earlier_of, seen_before=input.name in known)
        for input, rows in read_all(inputs, options, on_bytes)
    )
    return grouped(batches, BULK_DOCUMENTS, BULK_BYTES)


def load(
    index: Index,
    inputs: list[Input],
    options: ReadOptions,
    report: Report,
    on_bytes: Callable[[int], object] | None = None,
    **rules: Any,
) -> None:
    """Add every input, under the `rules` of `deliver`."""
    for group in commits_of(inputs, options, index.sources.names(), partial(Earlier, index), on_bytes):
        with index.transaction():
            receipts = [deliver(index, batch, **rules) for batch in group]
        for batch, receipt in zip(group, receipts, strict=True):
            report.count(batch, receipt)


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


def labels_alike(index: Index) -> list[list[str]]:
    """Groups of the index's labels that differ only in letter case."""
    groups: dict[str, list[str]] = {}
    for label in index.labels():
        groups.setdefault(label.casefold(), []).append(label)
    return [group for group in groups.values() if len(group) > 1]
