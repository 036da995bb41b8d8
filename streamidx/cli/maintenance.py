"""`stats`, `verify`, `reindex`, `compact` and `backup`."""

import os
import sys
from typing import Any

import click

from streamidx.cli.command import command
from streamidx.cli.conditions import review_fields
from streamidx.cli.opening import Location
from streamidx.cli.options import ANALYZERS, analyzer_named, field_option
from streamidx.cli.output import Output
from streamidx.cli.terminal import one_line, table
from streamidx.wording import counted


@command("--scheduler")
def stats(db: Location, output: Output) -> None:
    """Print how many documents and terms the index has, its size, and its saved settings.

    \b
    Example:
      streamidx stats news.db --json
    """
    with db.open_any() as index:
        figures = index.stats()
    output.record(figures, table((), [(name, _readable(value)) for name, value in figures.items()]))


def _readable(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={_readable(part)}" for name, part in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else "none" if value is None else str(value)


@command()
@click.option("--repair", is_flag=True, help="First rebuild all counts from the stored documents.")
def verify(db: Location, repair: bool, output: Output) -> None:
    """Recount everything, and fail with a description of any damage.

    \b
    Example:
      streamidx verify news.db
      streamidx verify news.db --repair
    """
    with db.open("write" if repair else "read") as index:
        if repair:
            index.repair()
        index.verify()
        count = len(index)
    verdict = f"{db.path} is {'rebuilt and ' * repair}sound: {counted(count, 'document')}."
    output.record({"ok": True, "documents": count}, [one_line(verdict)])


@command("--scheduler")
@click.option("--analyzer", metavar="NAME", help=ANALYZERS)
@field_option("Metadata that find searches, in place of today's fields.")
@click.option("--no-fields", is_flag=True, help="Let find search the text alone.")
def reindex(
    db: Location, analyzer: str | None, fields: dict[str, float] | None, no_fields: bool, output: Output
) -> None:
    """Count the stored texts anew, in place and in one commit.

    Without --analyzer, the saved one moves to the latest token rules. Documents, their sources and the
    positions in tailed files stay. Searches carry on meanwhile, and other writers wait.

    \b
    Example:
      streamidx reindex news.db --analyzer english
      streamidx reindex news.db --field title=3 --field author
    """
    if fields and no_fields:
        raise click.UsageError("give either --field or --no-fields")
    chosen = None if analyzer is None else analyzer_named(analyzer)
    with db.open_any("write") as index:
        index.reindex(chosen, {} if no_fields else fields, progress=sys.stderr.isatty())
        review_fields(index, fields or ())
        figures = index.stats()
    documents, terms = counted(figures.documents, "document"), counted(figures.terms, "term")
    line = f"Reindexed {documents} with {figures.analyzer}: {terms}."
    output.record({name: figures[name] for name in ("documents", "terms", "analyzer", "fields")}, [line])


@command()
def compact(db: Location, output: Output) -> None:
    """Erase every trace of deleted documents, and shrink the file. Searches never need it.

    \b
    Example:
      streamidx compact news.db
    """
    with db.open("write") as index:
        before = _bytes_on_disk(db.path)
        index.compact()
    after = _bytes_on_disk(db.path)
    output.record(
        {"bytes_before": before, "bytes": after},
        [one_line(f"Compacted {db.path} from {before:,} to {after:,} bytes.")],
    )


def _bytes_on_disk(db: str) -> int:
    return sum(os.path.getsize(path) for path in (db, f"{os.path.realpath(db)}-wal") if os.path.exists(path))


@command()
@click.argument("file", type=click.Path(readable=False))
def backup(db: Location, file: str, output: Output) -> None:
    """Copy one commit of the index to FILE, which is then an index like any other.

    Writers can carry on meanwhile. A plain copy of a live index, as by cp, can lose data.

    \b
    Example:
      streamidx backup news.db news-backup.db
    """
    with db.open() as index:
        index.backup(file)
    size = os.path.getsize(file)
    output.record({"path": file, "bytes": size}, [one_line(f"Copied {db.path} to {file}: {size:,} bytes.")])
