"""The `add` command."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from streamidx.cli.command import command
from streamidx.cli.conditions import review_fields
from streamidx.cli.opening import Location
from streamidx.cli.output import Output
from streamidx.cli.reading import (
    creation_options,
    reading_options,
    replace_option,
    selection_options,
    skip_duplicates_option,
)
from streamidx.cli.terminal import notice
from streamidx.errors import InputError, StreamidxError
from streamidx.index import Index
from streamidx.ingest import loading, reading
from streamidx.ingest.folders import Home
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.report import Report
from streamidx.ingest.selection import Selection
from streamidx.ingest.sources import moves


@command("--scheduler", "--shards", "--cache-mb")
@click.argument("inputs", nargs=-1, required=True)
@reading_options
@selection_options
@click.option("--query", metavar="SQL", help="The rows to read from a database URL.")
@replace_option
@click.option("--prune", is_flag=True, help="Delete what the files and folders no longer have.")
@skip_duplicates_option
@creation_options
def add(
    db: Location,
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

        if db.scheduler is not None:
            raise InputError("--skip-duplicates needs a single index: shards do not compare their documents")
        screen = Screen(skip_duplicates)
    report = Report(notice)
    found = reading.find_inputs(inputs, Home(db.path), report.problem, query, chosen)
    with db.open_any("create", **settings) as index:
        try:
            load: Callable[..., None] = loading.load
            if isinstance(index, Index):
                home, found = moves.identify(index, found, inputs, options)
                # First, so that the rows of a renamed file can take back their ids.
                loading.note_missing(index, home, inputs, found, chosen, report, prune=prune)
            else:
                from streamidx.sharded.files import load
            with _progress(found) as on_bytes:
                load(index, found, options, report, on_bytes, replace=replace, prune=prune, screen=screen)
        except StreamidxError as error:
            raise type(error)(f"{error}; committed before that: {report.summary()}") from error
        except KeyboardInterrupt:
            notice(f"Interrupted; committed before that: {report.summary()}")
            raise
        for remark in report.remarks(options, index.fields, prune):
            notice(remark)
        for group in loading.labels_alike(index) if any(report.labels) and isinstance(index, Index) else ():
            notice(f"These labels differ only in letter case, and stay apart: {', '.join(map(repr, group))}")
        review_fields(index, settings["fields"] or ())
    failure = report.failure(f"streamidx rejects {db.path}" if db.scheduler is None else None)
    counts = {
        name: report.counts[name] for name in ["added", "replaced", "unchanged"] + ["skipped"] * bool(screen)
    }
    counts |= {"removed": report.gone * prune, "rejected": report.counts["rejected"]}
    output.record(counts, [report.summary()] if report.any_committed or not failure else [])
    if failure:
        raise InputError(failure)


@contextmanager
def _progress(inputs: list[reading.Input]) -> Iterator[Callable[[int], object] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from streamidx.progress import Bar

    total = sum(input.size for input in inputs) or None
    with Bar(total=total, unit="B", unit_scale=True, delay=0.5, leave=False) as bar:
        yield bar.update
