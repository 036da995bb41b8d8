"""`duplicates`."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from streamidx import times
from streamidx.cli.command import command
from streamidx.cli.conditions import review_where, where_option
from streamidx.cli.opening import Location
from streamidx.cli.options import COUNT, WeightingFlags, cosine_options, threads_option
from streamidx.cli.output import Output
from streamidx.cli.terminal import notice, one_line, shortened
from streamidx.index import Index
from streamidx.records import MAX_PAIRS
from streamidx.similarity.duplicates import Pair
from streamidx.wording import counted

_TEXT_SHOWN = 90


@command("--cache-mb")
@click.option(
    "--threshold", type=float, default=0.8, metavar="SCORE", help="The lowest cosine of a pair (0.8)."
)
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only pairs with this document. Repeatable.")
@click.option(
    "--since", metavar="AGE", help="Only pairs with a document this new: 12h, 30d, or a date or time."
)
@click.option("-f", "--follow", is_flag=True, help="Go on, and print the pairs of documents as they arrive.")
@click.option(
    "--groups", "grouped", is_flag=True, help="List groups in which every two are a pair, largest first."
)
@where_option
@click.option("--max-pairs", type=COUNT, default=MAX_PAIRS, metavar="N", help=f"Refuse more ({MAX_PAIRS}).")
@threads_option
@cosine_options
def duplicates(
    db: Location,
    threshold: float,
    ids: tuple[str, ...],
    since: str | None,
    follow: bool,
    grouped: bool,
    where: Any,
    max_pairs: int,
    threads: int | None,
    weighting: WeightingFlags,
    output: Output,
) -> None:
    """List every pair of documents that are at least as alike as the threshold.

    The weighting is the index's, with --tf log unless another is given.

    \b
    Example:
      streamidx duplicates news.db --threshold 0.9
      streamidx duplicates news.db --groups --csv
      streamidx duplicates news.db --since 1h --follow --nl
    """
    if ids and (since or follow):
        raise click.UsageError("--id goes with neither --since nor --follow")
    if follow and (grouped or output.format == "json"):
        raise click.UsageError("--follow never ends, so it cannot give --groups or --json; use --nl or --csv")
    with db.open() as index:
        review_where(index, where)
        how = {"where": where, "weighting": weighting.over(index.weighting.damped()), "threads": threads}
        start = None if since is None else times.since(since)
        found: list[Any]
        if grouped:
            found = index.duplicate_groups(threshold, ids=ids or None, since=start, **how)
            _print_groups(index, found, output)
        elif since or follow:
            feed = index.follow_duplicates(threshold, since=start, max_pairs=max_pairs, **how)
            found = next(feed)
            _print_pairs(index, _as_they_come(found, feed) if follow else found, output)
        else:
            found = index.duplicates(threshold, ids=ids or None, max_pairs=max_pairs, **how)
            _print_pairs(index, found, output)
    if not found and not output.format:
        notice(f"No pairs at or above {threshold:g}.")


def _as_they_come(pairs: list[Pair], feed: Iterator[list[Pair]]) -> Iterator[Pair]:
    while True:
        yield from pairs
        sys.stdout.flush()
        pairs = next(feed)


def _print_pairs(index: Index, pairs: Iterable[Pair], output: Output) -> None:
    def lines() -> Iterator[str]:
        for a, b, score in pairs:
            yield f"{score:<7.4f} {_glimpse(index, a)}"
            yield f"{'':7} {_glimpse(index, b)}"

    output.rows(["a", "b", "score"], ({"a": a, "b": b, "score": score} for a, b, score in pairs), lines())


def _print_groups(index: Index, groups: list[list[str]], output: Output) -> None:
    numbered = list(enumerate(groups, 1))

    def lines() -> Iterator[str]:
        for number, group in numbered:
            yield f"Group {number}: {counted(len(group), 'document')}"
            yield from (f"  {_glimpse(index, id)}" for id in group)

    members = ({"group": number, "id": id} for number, group in numbered for id in group)
    whole = ({"group": number, "ids": group} for number, group in numbered)
    output.rows(["group", "id"], members if output.format == "csv" else whole, lines())


def _glimpse(index: Index, id: str) -> str:
    """An id and how its text begins, if that is stored and still there."""
    document = index.get(id)
    return f"{one_line(id)}  {shortened(document.text if document else None, _TEXT_SHOWN)}".rstrip()
