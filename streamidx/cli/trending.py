"""`trending`."""

from typing import Any

import click

from streamidx import times
from streamidx.cli.command import command
from streamidx.cli.conditions import review_queries, review_where, where_option
from streamidx.cli.opening import Location
from streamidx.cli.options import limit_option
from streamidx.cli.output import Output
from streamidx.cli.terminal import notice
from streamidx.wording import counted


@command(syntax=True)
@click.argument("words", metavar="[QUERY]", nargs=-1)
@click.option("--since", metavar="AGE", help="Only documents that arrived since: 1h, 30d, or a date or time.")
@where_option
@limit_option("terms")
def trending(
    db: Location, words: tuple[str, ...], since: str | None, where: Any, k: int, output: Output
) -> None:
    """List the terms that mark some documents off from all the others, by their log-likelihood ratio.

    They are those that match QUERY, as for 'streamidx find' with all words, and pass --since and --where.

    \b
    Example:
      streamidx trending news.db --since 1h
      streamidx trending news.db homework --where 'year>=2020' -k 5 --json
    """
    query, conditions = " ".join(words), [where] if where else []
    if since is not None:
        conditions.append({"_added": {"$gte": times.since(since)}})
    if not (query or conditions):
        raise click.UsageError("give a QUERY, --since or --where")
    chosen = {"$and": conditions} if conditions else None
    with db.open() as index:
        review_where(index, where)
        review_queries(index, [query])
        terms = index.trending(query, k, where=chosen)
        output.rows(["term", "score"], ({"term": term, "score": score} for term, score in terms))
        if k and not terms and not output.format:
            total = index.find(query, 0, where=chosen, words="all", typos=False).total
            notice(f"No term stands out: {total:,} of {counted(len(index), 'document')} were chosen.")
