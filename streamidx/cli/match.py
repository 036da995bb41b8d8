"""`match`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import click

from streamidx.cli.command import command
from streamidx.cli.conditions import review_fields, review_where, where_option
from streamidx.cli.opening import Location
from streamidx.cli.options import (
    POSITIVE,
    WeightingFlags,
    cosine_options,
    limit_option,
    min_score_option,
    review_min_score,
    threads_option,
)
from streamidx.cli.output import Output
from streamidx.cli.query_files import QueryFile, query_file_options
from streamidx.cli.terminal import notice, shortened
from streamidx.records import Document, Hit
from streamidx.wording import counted

Linked = tuple[Document, list[Hit]]

_ROWS_AT_ONCE = 1 << 15
_TEXT_SHOWN = 60


@command("--scheduler", "--cache-mb")
@click.argument("inputs", metavar="FILE...", nargs=-1, required=True)
@query_file_options
@limit_option("matches a row", 1, POSITIVE)
@min_score_option
@click.option(
    "--column",
    "columns",
    metavar="FIELD",
    multiple=True,
    help="Also print this field of the match. Repeatable.",
)
@where_option
@threads_option
@cosine_options
def match(
    db: Location, inputs: tuple[str, ...], query_file: QueryFile, weighting: WeightingFlags, output: Output,
    columns: tuple[str, ...], **options: Any,
) -> None:  # fmt: skip
    """Link each row of a table, or of anything else that `add` reads, to its closest documents.

    Every row is printed, with --csv, --json or --nl in all its columns, whether it has a match or not. Unlike
    in `search`, words that DB lacks lower the score. For names, create DB with --analyzer char.

    \b
    Example:
      streamidx match news.db articles.jsonl --text text --min-score 0.6 --csv
    """
    review_min_score(options["min_score"])
    tally = Counter[bool]()
    with db.open_any() as index:
        review_where(index, options["where"])
        review_fields(index, columns)
        documents = query_file.documents(inputs, db.path, keep_fields=True)

        def linked() -> Iterator[Linked]:
            while group := list(islice(documents, _ROWS_AT_ONCE)):
                texts = [document.text or "" for document in group]
                results = index.match(texts, weighting=weighting.over(index.weighting), **options)
                tally.update(map(bool, results))
                yield from zip(group, results, strict=True)

        _print(linked(), columns, output)
    if tally[False] or not tally:
        notice(f"{counted(tally[True], 'row')} matched, and {tally[False]:,} did not.")


def _print(linked: Iterable[Linked], more: Sequence[str], output: Output) -> None:
    header = [f"match_{name}" for name in ("id", "score", "text", *more)]
    if output.format == "csv":
        output.csv_with_fields(header, ((cells, _row(row)) for row, cells in _flat(linked, more)))
    elif output.format:
        output.rows([], ({"row": _row(row), "hits": [hit.to_dict() for hit in hits]} for row, hits in linked))
    else:
        columns = ["text", *header]
        shown = (
            (shortened(row.text, _TEXT_SHOWN), id, score, shortened(text, _TEXT_SHOWN), *rest)
            for row, (id, score, text, *rest) in _flat(linked, more)
        )
        output.rows(columns, (dict(zip(columns, cells, strict=True)) for cells in shown))


def _flat(linked: Iterable[Linked], more: Sequence[str]) -> Iterator[tuple[Document, tuple[Any, ...]]]:
    """Each row with the cells of each of its hits, or once with empty ones."""
    for row, hits in linked:
        yield from (
            (row, (hit.id, hit.score, hit.text, *map((hit.metadata or {}).get, more))) for hit in hits
        )
        if not hits:
            yield row, (None,) * (3 + len(more))


def _row(document: Document) -> dict[str, Any]:
    """A table's row is whole in its metadata. A file has an id, and a plain line nothing but its text."""
    if document.id is None:
        return document.metadata or {"text": document.text}
    return {"id": document.id} | document.metadata
