"""`export`."""

from contextlib import closing

import click

from streamidx.cli.command import command
from streamidx.cli.opening import Location
from streamidx.cli.options import WeightingFlags, weighting_options
from streamidx.cli.output import write_data
from streamidx.cli.terminal import notice
from streamidx.errors import InputError
from streamidx.export.formats import FORMATS
from streamidx.wording import counted


@command(formats=False)
@click.argument("file", default="-", type=click.Path(readable=False))
@click.option(
    "--format",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    help="What to write, if the name of FILE does not say.",
)
@weighting_options
def export(db: Location, file: str, format: str | None, weighting: WeightingFlags) -> None:
    """Write one snapshot of the index to FILE, or its documents to standard output.

    \b
    .jsonl  documents, as `add` reads them back (also .jsonl.gz)
    .csv    documents, with a column for each metadata field (also .csv.gz)
    .npz    the TF-IDF matrix for scipy.sparse.load_npz, with its ids and terms
    .db     SQLite tables: documents, terms, and weights (document, term, count, weight)

    An older FILE is replaced only once the new one is complete.

    \b
    Example:
      streamidx export news.db news.jsonl.gz
      streamidx export news.db matrix.npz --tf log --min-df 2
      streamidx export news.db | streamidx add archive.db -
    """
    with db.open() as index:
        chosen = weighting.over(index.weighting)
        if file in ("-", "/dev/stdout"):
            if chosen is not None:
                raise InputError("a weighting applies to the npz and sqlite formats, which need a file")
            with closing(index.export_lines(format or "jsonl")) as lines:
                write_data(lines)
        else:
            count = index.export(file, format=format, weighting=chosen)
            notice(f"Exported {counted(count, 'document')} to {file}.")
