"""`duplicates`."""

from collections.abc import Iterator

import click

from streamidx.cli.opening import index_argument, open_index
from streamidx.cli.options import POSITIVE, WeightingFlags, weighting_options
from streamidx.cli.output import Output, output_options
from streamidx.cli.terminal import counted, notice, one_line
from streamidx.query.duplicates import groups


@click.command()
@index_argument
@click.option(
    "--threshold", type=float, default=0.8, metavar="SCORE", help="The lowest cosine of a pair (0.8)."
)
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only pairs with this document. Repeatable.")
@click.option(
    "--groups", "grouped", is_flag=True, help="Join pairs that share a document, largest group first."
)
@click.option("--threads", type=POSITIVE, metavar="N", help="How many to use (all cores).")
@weighting_options
@output_options
def duplicates(
    db: str,
    threshold: float,
    ids: tuple[str, ...],
    grouped: bool,
    threads: int | None,
    weighting: WeightingFlags,
    output: Output,
) -> None:
    """List every pair of documents that are at least as alike as the threshold.

    \b
    Example:
      streamidx duplicates news.db --threshold 0.9
      streamidx duplicates news.db --groups --csv
    """
    with open_index(db, once=len(ids) == 1) as index:
        chosen = weighting.over(index.weighting)
        pairs = index.duplicates(threshold, ids=ids or None, weighting=chosen, threads=threads)
    if not grouped:
        output.rows(["a", "b", "score"], ({"a": a, "b": b, "score": score} for a, b, score in pairs))
    else:
        numbered = list(enumerate(groups(pairs), 1))
        members = ({"group": number, "id": id} for number, group in numbered for id in group)
        whole = ({"group": number, "ids": group} for number, group in numbered)
        output.rows(["group", "id"], members if output.format == "csv" else whole, _lines(numbered))
    if not pairs and not output.format:
        notice(f"No pairs at or above {threshold:g}.")


def _lines(numbered: list[tuple[int, list[str]]]) -> Iterator[str]:
    for number, group in numbered:
        yield f"Group {number}: {counted(len(group), 'document')}"
        yield from (f"  {one_line(id)}" for id in group)
