"""The `add` command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from streamidx.cli.conditions import review_fields
from streamidx.cli.opening import (
    cache_option,
    index_argument,
    is_sharded,
    open_any_index,
    scheduler_option,
    shards_option,
)
from streamidx.cli.output import Output, output_options
from streamidx.cli.reading import (
    creation_options,
    reading_options,
    replace_option,
    selection_options,
    skip_duplicates_option,
)
from streamidx.cli.terminal import counted, notice
from streamidx.errors import InputError, StreamidxError
from streamidx.index import Index
from streamidx.ingest import loading, reading
from streamidx.ingest.folders import GONE, Home
from streamidx.ingest.loading import first_few
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.fields import Skipped
from streamidx.ingest.selection import Selection
from streamidx.ingest.sources import moves
from streamidx.protocol import AnyIndex
from streamidx.store.sources import Reject

_BAD_ROWS_SHOWN = 20


@click.command()
@index_argument
@click.argument("inputs", nargs=-1, required=True)
@reading_options
@selection_options
@click.option("--query", metavar="SQL", help="The rows to read from a database URL.")
@replace_option
@click.option("--prune", is_flag=True, help="Delete what the files and folders no longer have.")
@skip_duplicates_option
@creation_options
@output_options
@scheduler_option
@shards_option
@cache_option
def add(
    db: str,
    inputs: tuple[str, ...],
    options: ReadOptions,
    chosen: Selection,
    query: str | None,
    replace: bool,
    prune: bool,
    skip_duplicates: float | None,
    settings: dict[str, Any],
    output: Output,
) -> None:
    """Add or replace documents, creating DB if need be.

    INPUTS are files, folders, SQLAlchemy URLs, or - for standard input. A table (JSON Lines, JSON, CSV, TSV,
    Excel, Parquet) gives a document per row; a text, HTML, PDF, office file or mail is one document. Adding a
    file again changes only what differs. Bad rows are left out and named, and the exit status is then 1.

    \b
    Example:
      streamidx add news.db articles.jsonl notes/
      streamidx add mail.db mail.csv --text subject --text body --id key
      streamidx add desk.db Documents/ --whole-files --prune
    """
    screen = None
    if skip_duplicates is not None:
        from streamidx.similarity.repeats import Screen

        if is_sharded():
            raise InputError("--skip-duplicates needs a single index: shards do not compare their documents")
        screen = Screen(skip_duplicates)
    report = loading.Report()
    unreadable: list[str] = []

    def on_problem(name: str, problem: InputError) -> None:
        if isinstance(problem, Skipped):
            report.skip(name, problem)
        else:
            unreadable.append(name)
            notice(f"{name}: {problem}")

    found = reading.find_inputs(inputs, Home(db), on_problem, query, chosen)
    bad = _BadRows()
    with open_any_index(db, "create", **settings) as index:
        try:
            if isinstance(index, Index):
                home, found = moves.identify(index, found, inputs, options)
                # First, so that the rows of a renamed file can take back their ids.
                loading.note_missing(index, home, inputs, found, chosen, report, prune=prune)
            with _progress(found) as on_bytes:
                _loader()(
                    index,
                    found,
                    options,
                    report,
                    replace=replace,
                    prune=prune,
                    screen=screen,
                    on_reject=bad,
                    on_bytes=on_bytes,
                )
        except StreamidxError as error:
            raise type(error)(f"{error}; committed before that: {_summary(report)}") from error
        except KeyboardInterrupt:
            notice(f"Interrupted; committed before that: {_summary(report)}")
            raise
        for remark in _remarks(index, report, options, prune):
            notice(remark)
        review_fields(index, settings["fields"] or ())
    counts = {name: report.counts[name] for name in ("added", "replaced", "unchanged")}
    removed = sum(report.stale.values()) + sum(sum(sizes.values()) for sizes in report.missing.values())
    extra = {"removed": removed * prune, "rejected": report.counts["rejected"]}
    if screen:
        counts["skipped"] = report.counts["skipped"]
    failure = bad.verdict(db, len(unreadable), any(counts.values()))
    output.record(counts | extra, [] if failure and not any(counts.values()) else [_summary(report)])
    if failure:
        raise InputError(failure)


def _loader() -> Callable[..., None]:
    if is_sharded():
        from streamidx.sharded.files import load

        return load
    return loading.load


class _BadRows:
    """Names what was left out, as it happens. The first line waits: if no other follows, it is the error."""

    def __init__(self) -> None:
        self._rows = self._files = 0
        self._held: str | None = None

    def __call__(self, reject: Reject) -> None:
        self._files += reject.place is None
        self._rows += reject.place is not None
        if reject.place is None or self._rows <= _BAD_ROWS_SHOWN:
            self._release()
            self._held = f"{reading.where(reject.source, reject.place)}: {reject.reason}"
            if self._rows + self._files > 1:
                self._release()

    def _release(self) -> None:
        if self._held:
            notice(self._held)
        self._held = None

    def verdict(self, db: str, unreadable: int, any_committed: bool) -> str | None:
        files = self._files + unreadable
        if self._held and self._rows + files == 1:
            return self._held + "; the rest is committed" * any_committed
        self._release()
        parts = [counted(self._rows, "bad row")] * bool(self._rows)
        parts += [f"all or part of {counted(files, 'file')}"] * bool(files)
        can_list = self._rows > _BAD_ROWS_SHOWN and not is_sharded()
        more = f"; 'streamidx rejects {db}' lists them all" * can_list
        return f"left out {' and '.join(parts)}{more}" if parts else None


@contextmanager
def _progress(inputs: list[reading.Input]) -> Iterator[Callable[[int], object] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    total = sum(input.size for input in inputs) or None
    with tqdm(total=total, unit="B", unit_scale=True, delay=0.5, leave=False) as bar:
        yield bar.update


def _summary(report: loading.Report) -> str:
    done = ", ".join(f"{report.counts[name]:,} {name}" for name in ("added", "replaced", "unchanged"))
    return done + f", {report.counts['skipped']:,} skipped as duplicates" * bool(report.counts["skipped"])


def _remarks(index: AnyIndex, report: loading.Report, options: ReadOptions, pruned: bool) -> Iterator[str]:
    yield from report.notices + report.repeats
    for reason, names in report.skipped.items():
        yield (f"Skipped ({reason}): {first_few(names)}")
    if report.counts["empty"]:
        yield (f"No text in {counted(report.counts['empty'], 'document')}; they are kept, and match nothing")
    for name, count in report.stale.items():
        fate = "deleted" if pruned else "kept; --prune deletes such rows"
        yield (f"{name} no longer has {counted(count, 'row')} added from it earlier: {fate}")
    for reason, sizes in report.missing.items():
        fate = "deleted" if pruned else "kept; --prune deletes them"
        documents = counted(sum(sizes.values()), "document")
        state = "No longer there" if reason == GONE else f"Added earlier, and now skipped ({reason})"
        yield (f"{state}: {first_few(list(sizes))}; {documents} {fate}")
    if options.label and report.labels == {None}:
        yield (
            f"Nothing got a label: --label names a field. To give one, use --default-label {options.label}"
        )
    if report.labels - {None} and isinstance(index, Index):
        for group in loading.labels_alike(index):
            yield (f"These labels differ only in letter case, and stay apart: {', '.join(map(repr, group))}")
    for name in sorted(report.fields - index.fields.keys()):
        if name.casefold() in index.fields:
            yield f"find searches the field {name.casefold()}, not {name}: see 'streamidx reindex --field'"
    if options.id in index.fields and options.id not in options.text:
        yield f"{options.id} gives the ids, which are not searched: give it as a --text too"
