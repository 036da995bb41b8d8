"""`follow`."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from streamidx.cli.command import command
from streamidx.cli.conditions import review_queries, review_where, where_option
from streamidx.cli.opening import Location
from streamidx.cli.options import COUNT
from streamidx.cli.output import Output
from streamidx.cli.signals import stop_on_signals
from streamidx.cli.terminal import one_line, shortened
from streamidx.ingest.judgements import read_standing_queries
from streamidx.records import DEFAULT_FIELDS, Match
from streamidx.streams.cursor_file import CursorFile

_TEXT_SHOWN = 200


@command(syntax=True)
@click.argument("words", metavar="QUERY", nargs=-1)
@click.option("--queries", metavar="FILE", help="Follow each query in a file: plain lines, JSON, CSV or TSV.")
@click.option("--encoding", default="utf-8", metavar="NAME", help="Of that file, such as gbk (utf-8).")
@where_option
@click.option("--state", metavar="FILE", help="Keep the cursor here, and resume from it.")
@click.option(
    "--after", type=COUNT, metavar="CURSOR", help="Start here, unless --state has one; 0 is the beginning."
)
def follow(
    db: Location,
    words: tuple[str, ...],
    queries: str | None,
    encoding: str,
    where: Any,
    state: str | None,
    after: int | None,
    output: Output,
) -> None:
    """Print each document that matches QUERY as it arrives, until SIGTERM or Ctrl-C.

    A query is as for 'streamidx find', with all words and no typos; "" matches every document.

    \b
    Example:
      streamidx follow news.db '"interest rates" -football'
      streamidx follow news.db --queries alerts.txt --state alerts.cursor --nl
    """
    if bool(words) == (queries is not None):
        raise click.UsageError("give either a QUERY or --queries FILE")
    if output.format == "json":
        raise click.UsageError("follow never ends, so it cannot give --json; use --nl or --csv")
    with db.open() as index:
        review_where(index, where)
        saved = CursorFile(state, index.path)
        query = " ".join(map(str.strip, words))
        named = {} if queries is None else read_standing_queries(queries, encoding, db.path)
        review_queries(index, [query, *named.values()])
        standing = query if queries is None else named
        follower = index.follow(standing, where=where, after=after if saved.cursor is None else saved.cursor)
        with stop_on_signals() as stop:

            def matches() -> Iterator[Match]:
                """A batch has been written out by the time that the next is asked for."""
                saved.save(follower.cursor)
                sys.stdout.flush()
                for batch in follower.batches(stop.is_set):
                    yield from batch
                    sys.stdout.flush()
                    saved.save(follower.cursor)
                saved.save(follower.cursor)

            _print(matches(), output, named)


def _print(matches: Iterator[Match], output: Output, queries: dict[str, str]) -> None:
    def record(match: Match) -> dict[str, Any]:
        whole = match.to_dict()
        return whole | whole["hit"] if output.format == "csv" else whole

    def line(match: Match) -> str:
        # A file's unnamed queries go by their numbers, which tell a person nothing.
        name = queries.get(match.name) if match.name.isdecimal() else match.name
        parts = [f"[{name}]"] * bool(queries) + [match.hit.id, shortened(match.hit.text, _TEXT_SHOWN)]
        return "  ".join(map(one_line, parts)).rstrip()

    output.rows(["name", "cursor", "id", *DEFAULT_FIELDS], map(record, matches), map(line, matches))
