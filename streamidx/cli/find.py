"""`find`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from streamidx.cli.command import command
from streamidx.cli.conditions import review_fields, review_queries, review_where, where_option
from streamidx.cli.hits import HitPrinter, include_option, paging_options
from streamidx.cli.opening import Location
from streamidx.cli.options import SCORINGS, text_or_stdin, weights_by_name
from streamidx.cli.output import Output
from streamidx.cli.terminal import notice, one_line, say, table
from streamidx.wording import counted

if TYPE_CHECKING:
    from streamidx.find import Results


@command("--scheduler", "--cache-mb", syntax=True)
@click.argument("query", nargs=-1)
@paging_options
@where_option
@click.option(
    "--words",
    type=click.Choice(["auto", "all", "any"], case_sensitive=False),
    default="auto",
    help="Which words a match needs (auto: all, or any if no document has all).",
)
@click.option("--prefix", is_flag=True, help="The last word may be unfinished.")
@click.option("--typos/--no-typos", default=True, help="Allow for typos and missing accents (on).")
@click.option("--sort", multiple=True, metavar="FIELD", help="Order by a field; -FIELD falls. Repeatable.")
@click.option("--facet", "facets", multiple=True, metavar="FIELD", help="Count its values. Repeatable.")
@click.option("--distinct", metavar="FIELD", help="Only the best hit for each of its values.")
@click.option("--count/--no-count", default=True, help="Count all matches (on).")
@click.option("--rerank", is_flag=True, help="Reorder the best 100 by what they have in common.")
@click.option("--scoring", type=SCORINGS, default="bm25", help="How to rank (bm25).")
@click.option(
    "--weight",
    "weights",
    multiple=True,
    metavar="FIELD=N",
    callback=weights_by_name,
    help="Of a searched field. Repeatable.",
)
@include_option
def find(
    db: Location, query: tuple[str, ...], include: tuple[str, ...], output: Output, **options: Any
) -> None:
    """Search as in a search box, with a total, sorting and facets.

    QUERY has words, "a phrase", -word, word*, field:word, AND, OR, NOT and brackets. Without one, every
    document matches, the newest first. --json prints all the results, and --nl and --csv the hits.

    \b
    Example:
      streamidx find news.db '"hot dog" -mustard title:recip*'
      streamidx find news.db homework --where 'year>=2020' --sort -year --facet _label
    """
    with db.open_any() as index:
        review_where(index, options["where"])
        sorts = [name.removeprefix("-") for name in options["sort"]]
        review_fields(index, [*sorts, *options["facets"], options["distinct"]])
        printer = HitPrinter(output, include, index.store_text)
        results = index.find(text := text_or_stdin(" ".join(query)), include=printer.include, **options)
        review_queries(index, [text])
    if output.format == "json":
        output.record(results.to_dict(printer.include))
        return
    for remark in _remarks(results):
        notice(remark)
    if not output.format and (results.total is not None or not results.hits):
        total = results.total or 0
        say(f"{total:,} match{'es' * (total != 1)}")
    printer.one(results.hits)
    for line in () if output.format else _facet_lines(results):
        say(line)


def _remarks(results: "Results") -> Iterator[str]:
    for word, likeliest in results.corrections.items():
        yield f'No document has "{word}". Did you mean "{likeliest}"? Words like it are shown.'
    if results.ignored:
        yield f"Ignored {counted(len(results.ignored), 'word')}: {' '.join(results.ignored)}"
    if results.relaxed:
        yield "No document has all the words, so these have some of them."


def _facet_lines(results: "Results") -> Iterator[str]:
    for name, counts in results.to_dict()["facets"].items():
        yield from ("", one_line(name))
        yield from ("  " + line for line in table((), ((count, value) for value, count in counts.items())))
