"""`match`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import click

from streamidx.cli.conditions import review_where
from streamidx.cli.opening import cache_option, index_argument, open_any_index, scheduler_option
from streamidx.cli.options import POSITIVE, WeightingFlags, cosine_options, where_option
from streamidx.cli.output import Output, output_options
from streamidx.cli.query_files import QueryFile, query_file_options
from streamidx.cli.terminal import counted, notice
from streamidx.records import DEFAULT_FIELDS, Document, Hit

Linked = tuple[Document, list[Hit]]

_ROWS_AT_ONCE = 1 << 15
_TEXT_SHOWN = 60
_COLUMNS = ("match_id", "match_score", "match_text")


@click.command()
@index_argument
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@query_file_options
@click.option("-k", "--limit", "k", type=POSITIVE, default=1, metavar="N", help="How many matches a row (1).")
@click.option("--min-score", type=float, default=0.0, metavar="SCORE", help="Leave out lower scores.")
@where_option
@click.option("--threads", type=POSITIVE, metavar="N", help="How many to use (all cores).")
@cosine_options
@output_options
@scheduler_option
@cache_option
def match(
    db: str, inputs: tuple[str, ...], query_file: QueryFile, weighting: WeightingFlags, output: Output,
    **options: Any,
) -> None:  # fmt: skip
    """Link each row of a table, or of anything else that `add` reads, to its closest documents.

    Every row is printed, with --csv, --json or --nl in all its columns, whether it has a match or not. Unlike
    in `search`, words that DB lacks lower the score. For names, create DB with --analyzer char.

    \b
    Example:
      streamidx match news.db articles.jsonl --text text --min-score 0.6 --csv
    """
    tally = Counter[bool]()
    with open_any_index(db) as index:
        review_where(index, options["where"])
        documents = query_file.documents(inputs, db, keep_fields=True)

        def linked() -> Iterator[Linked]:
            while group := list(islice(documents, _ROWS_AT_ONCE)):
                texts = [document.text or "" for document in group]
                results = index.match(texts, weighting=weighting.over(index.weighting), **options)
                tally.update(map(bool, results))
                yield from zip(group, results, strict=True)

        _print(linked(), output)
    if tally[False] or not tally:
        notice(f"{counted(tally[True], 'row')} matched, and {tally[False]:,} did not.")


def _print(linked: Iterable[Linked], output: Output) -> None:
    if output.format == "csv":
        output.csv_with_fields(_COLUMNS, ((cells, _row(row)) for row, cells in _flat(linked)))
    elif output.format:
        fields = ("id", "score", *DEFAULT_FIELDS)
        records = (
            {"row": _row(row), "hits": [{field: getattr(hit, field) for field in fields} for hit in hits]}
            for row, hits in linked
        )
        output.rows([], records)
    else:
        columns = ["text", *_COLUMNS]
        shown = ((_short(row.text), id, score, _short(text)) for row, (id, score, text) in _flat(linked))
        output.rows(columns, (dict(zip(columns, cells, strict=True)) for cells in shown))


def _flat(linked: Iterable[Linked]) -> Iterator[tuple[Document, tuple[Any, Any, Any]]]:
    """Each row with the cells of each of its hits, or once with empty ones."""
    for row, hits in linked:
        yield from ((row, (hit.id, hit.score, hit.text)) for hit in hits)
        if not hits:
            yield row, (None, None, None)


def _row(document: Document) -> dict[str, Any]:
    """A table's row is whole in its metadata. A file has an id, and a plain line nothing but its text."""
    if document.id is None:
        return document.metadata or {"text": document.text}
    return {"id": document.id} | document.metadata


def _short(text: str | None) -> str | None:
    return text and text[:_TEXT_SHOWN]
