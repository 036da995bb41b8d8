"""`search` and `similar`."""

import re
from typing import TYPE_CHECKING, Any

import click

from streamidx.cli.command import command
from streamidx.cli.conditions import review_where, where_option
from streamidx.cli.hits import HitPrinter, include_option, paging_options
from streamidx.cli.opening import Location
from streamidx.cli.options import (
    SCORINGS,
    WeightingFlags,
    cosine_options,
    min_score_option,
    review_min_score,
    stacked,
    text_or_stdin,
    threads_option,
)
from streamidx.cli.output import Output
from streamidx.cli.query_files import QueryFile, query_file_options
from streamidx.cli.terminal import notice
from streamidx.records import Hit

if TYPE_CHECKING:
    from streamidx.protocol import AnyIndex

_MOST_HINTED_WORDS = 20
# Most queries are spared the import of the parser.
_MAYBE_SYNTAX = re.compile(r"[^\w\s]|AND|OR|NOT")


_search_options = stacked(
    paging_options,
    where_option,
    click.option(
        "--require", multiple=True, metavar="WORDS", help="A word or phrase it must have. Repeatable."
    ),
    click.option(
        "--exclude", multiple=True, metavar="WORDS", help="A word or phrase it must lack. Repeatable."
    ),
    min_score_option,
    click.option("--scoring", type=SCORINGS, default="cosine", help="How to rank (cosine)."),
    cosine_options,
    include_option,
)


@command("--scheduler", "--cache-mb")
@click.argument("words", metavar="QUERY", nargs=-1)
@_search_options
@click.option("--queries", metavar="FILE", help="Run each query in a file: lines, or whatever `add` reads.")
@query_file_options
@click.option("--id", "id_field", metavar="FIELD", help="The field of --queries with a query's id.")
@threads_option
def search(
    db: Location,
    words: tuple[str, ...],
    queries: str | None,
    query_file: QueryFile,
    id_field: str | None,
    threads: int | None,
    output: Output,
    **flags: Any,
) -> None:
    """Rank the documents by their likeness to QUERY, best first.

    A query is plain text: `find` has syntax, typos and fields. - reads it from standard input.

    \b
    Example:
      streamidx search news.db "dog homework" -k 5
      streamidx search news.db dog --where 'year>=2020' --exclude "hot dog" --json
      streamidx search news.db --queries queries.txt --scoring bm25 --csv
    """
    if bool(words) == (queries is not None):
        raise click.UsageError("give either a QUERY or --queries FILE")
    if words and (query_file.text or query_file.format or query_file.query or id_field):
        raise click.UsageError("--text, --id, --format and --query go with --queries")
    with db.open_any() as index:
        printer, options = _prepare(index, output, **flags)
        if queries is None:
            query = text_or_stdin(" ".join(words), query_file.encoding)
            _print(index.search(query, **options), printer, output)
            if not output.format:
                _hint(index, query)
        else:
            from streamidx.ingest.judgements import is_text_file, queries_of, read_queries

            if query_file.text or query_file.format or id_field or not is_text_file(queries):
                texts = queries_of(query_file.documents([queries], db.path, id=id_field))
            else:
                texts = read_queries(queries, query_file.encoding, db.path)
            results = index.search_many(texts.values(), threads=threads, **options)
            printer.many(zip(texts, texts.values(), results, strict=True))


@command("--scheduler", "--cache-mb")
@click.argument("id")
@_search_options
def similar(db: Location, id: str, output: Output, **flags: Any) -> None:
    """Find the documents most like the one with this ID, which is itself left out.

    \b
    Example:
      streamidx similar news.db 1 -k 3 --min-score 0.2
    """
    # One query reads no page twice, and a long one would fill the usual cache.
    with db.open_any(cache_mb=32) as index:
        printer, options = _prepare(index, output, **flags)
        _print(index.similar(id, **options), printer, output)


def _prepare(
    index: "AnyIndex", output: Output, weighting: WeightingFlags, include: tuple[str, ...], **options: Any
) -> tuple[HitPrinter, dict[str, Any]]:
    review_where(index, options["where"])
    if options["scoring"] == "cosine":
        review_min_score(options["min_score"])
    printer = HitPrinter(output, include, index.store_text)
    return printer, options | {"weighting": weighting.over(index.weighting), "include": printer.include}


def _hint(index: "AnyIndex", query: str) -> None:
    """Say where a short query was not taken as it may have been meant."""
    if len(words := query.split()) > _MOST_HINTED_WORDS or len(query) > 50 * _MOST_HINTED_WORDS:
        return
    if ignored := [word for word in dict.fromkeys(words) if not any(map(index.df, index.analyzer(word)))]:
        notice(f"Ignored, as stop words or in no document: {' '.join(ignored)}")
    if _MAYBE_SYNTAX.search(query):
        from streamidx.find.syntax import has_syntax

        if has_syntax(query, index.fields):
            notice("search takes plain text. For phrases, -word, word*, fields and OR, use 'streamidx find'.")


def _print(hits: list[Hit], printer: HitPrinter, output: Output) -> None:
    printer.one(hits)
    if not hits and not output.format:
        notice("No hits.")
