"""`keywords` and `explain`."""

from dataclasses import asdict, astuple, fields

import click

from streamidx.cli.command import command
from streamidx.cli.opening import Location
from streamidx.cli.options import (
    SCORINGS_AND_FIND,
    WeightingFlags,
    cosine_options,
    limit_option,
    text_or_stdin,
    weighting_options,
)
from streamidx.cli.output import Output
from streamidx.cli.terminal import notice, table
from streamidx.records import TermShare


@command("--scheduler")
@click.argument("id", required=False)
@click.option("--text", help="Weigh this text, without adding it; - is standard input.")
@limit_option("terms")
@weighting_options
def keywords(
    db: Location, id: str | None, text: str | None, k: int, weighting: WeightingFlags, output: Output
) -> None:
    """List the heaviest terms of the document with this ID, or of a text.

    The weighting is the index's, with --tf log unless another is given.

    \b
    Example:
      streamidx keywords news.db 1 -k 5
      streamidx keywords news.db --text "The dog ate the sandwich" --tf count
    """
    if (id is None) == (text is None):
        raise click.UsageError("give either an ID or --text")
    with db.open_any() as index:
        terms = index.keywords(
            id, k, text=text and text_or_stdin(text), weighting=weighting.over(index.weighting.damped())
        )
    output.rows(["term", "weight"], ({"term": term, "weight": weight} for term, weight in terms))
    if not terms and not output.format:
        notice("No term has a weight in this index.")


@command("--scheduler")
@click.argument("query")
@click.argument("id")
@click.option("--scoring", type=SCORINGS_AND_FIND, default="cosine", help="Which score (cosine).")
@cosine_options
def explain(
    db: Location, query: str, id: str, scoring: str, weighting: WeightingFlags, output: Output
) -> None:
    """Show what each term of QUERY adds to the score of the document with this ID.

    tf is the term's count in the document, and df the number of documents that have it.

    \b
    Example:
      streamidx explain news.db "dog homework" 1
    """
    with db.open_any() as index:
        found = index.explain(
            text_or_stdin(query), id, scoring=scoring, weighting=weighting.over(index.weighting)
        )
    if output.format == "json":
        output.record(asdict(found))
    else:
        columns = [field.name for field in fields(TermShare)]
        total = ("= score", None, None, None, found.score)
        output.rows(columns, map(asdict, found.terms), table(columns, [*map(astuple, found.terms), total]))
