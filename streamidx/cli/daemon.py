"""The `daemon` command, and `rejects`, which lists what was set aside."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from streamidx import open_files
from streamidx.cli.command import command
from streamidx.cli.opening import Location
from streamidx.cli.options import POSITIVE
from streamidx.cli.output import Output
from streamidx.cli.reading import (
    creation_options,
    reading_options,
    replace_option,
    selection_options,
    skip_duplicates_option,
)
from streamidx.cli.signals import stop_on_signals
from streamidx.cli.terminal import notice, one_line
from streamidx.errors import InputError
from streamidx.ingest import databases
from streamidx.ingest.daemon.runner import Daemon, Plan
from streamidx.ingest.funnel import Funnel
from streamidx.ingest.reading import where
from streamidx.ingest.sources.folder import SETTLE_SECONDS
from streamidx.ingest.sources.kafka_settings import KafkaSettings
from streamidx.ingest.sources.source import log
from streamidx.ingest.sources.table import Poll
from streamidx.times import duration
from streamidx.wording import counted


@command("--cache-mb", formats=False)
@click.option("--watch", metavar="DIR", multiple=True, help="Keep the index equal to a folder. Repeatable.")
@click.option("--tail", metavar="GLOB", multiple=True, help="Follow growing files; quote it. Repeatable.")
@click.option("--poll", metavar="URL", help="Follow a database's rows; it takes --query and --cursor.")
@click.option("--query", metavar="SQL", help="The rows to follow.")
@click.option("--cursor", metavar="COLUMN", help="Of the query: one that grows as rows are added or changed.")
@click.option("--kafka", metavar="HOST:PORT/TOPIC", multiple=True, help="Follow a topic. Repeatable.")
@click.option("--kafka-config", metavar="FILE", help="Credentials and other properties, as NAME=VALUE lines.")
@click.option("--stdin", is_flag=True, help="Read JSON Lines or plain lines from standard input.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen (127.0.0.1).")
@click.option("--port", type=click.IntRange(0, 65535), default=8750, metavar="N", help="0 for any (8750).")
@click.option(
    "--token",
    envvar="STREAMIDX_TOKEN",
    help="Needed beyond loopback. Safer in the variable STREAMIDX_TOKEN, which other users cannot see.",
)
@click.option("--no-http", is_flag=True, help="Serve nothing.")
@click.option("--max-age", metavar="SPAN", help="Delete documents older than this, such as 30d.")
@click.option(
    "--time-field", metavar="FIELD", help="For --max-age: go by this time. Documents without one stay."
)
@click.option("--keep-last", type=POSITIVE, help="Delete all but the newest N documents.")
@click.option(
    "--settle",
    metavar="SPAN",
    default=f"{SETTLE_SECONDS:g}s",
    help=f"How long a watched file must lie still before it is read ({SETTLE_SECONDS:g}s).",
)
@reading_options
@selection_options
@replace_option
@skip_duplicates_option
@creation_options
def daemon(
    db: Location,
    poll: str | None,
    query: str | None,
    cursor: str | None,
    kafka: tuple[str, ...],
    kafka_config: str | None,
    host: str,
    port: int,
    token: str | None,
    no_http: bool,
    max_age: str | None,
    settle: str,
    skip_duplicates: float | None,
    settings: dict[str, Any],
    **more: Any,
) -> None:
    """Keep DB up to date from folders, growing files, tables, topics and pipes, and serve it over HTTP.

    It runs until SIGTERM or Ctrl-C, and then commits what it has read. Bad records are set aside for
    'streamidx rejects'.

    \b
    Example:
      streamidx daemon news.db --watch inbox/ --tail 'logs/*.jsonl'
      streamidx daemon posts.db --poll sqlite:///app.db --query 'SELECT * FROM posts' --cursor updated
      streamidx daemon events.db --kafka localhost:9092/events
    """
    if kafka_config and not kafka:
        raise InputError("--kafka-config needs --kafka")
    plan = Plan(
        poll=_poll(poll, query, cursor),
        topics=[KafkaSettings.parse(address, kafka_config) for address in kafka],
        serving=not no_http,
        settle=duration(settle).total_seconds(),
        max_age=None if max_age is None else duration(max_age),
        **more,
    )
    is_new = not os.path.exists(db.path)
    # Once there is an index, a folder that it knows may be missing for a while.
    for root in plan.watch if is_new else ():
        if not os.path.isdir(root):
            raise InputError(f"--watch {root}: no such folder")
    open_files.raise_limit()
    with ExitStack() as stack:
        stop = stack.enter_context(stop_on_signals())
        stack.enter_context(_logging())
        index = stack.enter_context(db.open("create", **settings))
        if is_new:
            log.info("created %s, a new and empty index", db.path)
        funnel = stack.enter_context(Funnel(index, skip_duplicates=skip_duplicates))
        if plan.serving:
            from streamidx.web import serve

            url = stack.enter_context(
                serve(index, funnel, host=host, port=port, token=token, folders=plan.watch)
            )
            log.info("serving %s at %s", db.path, url)
        Daemon(index, funnel, plan, stop).run()
        log.info("stopping")


def _poll(url: str | None, query: str | None, cursor: str | None) -> Poll | None:
    if url and query and cursor:
        databases.public_url(url)
        return Poll(url, query, cursor)
    if url or query or cursor:
        raise InputError("--poll URL, --query SQL and --cursor COLUMN go together")
    return None


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # File names and bad records come from outside, and must not forge lines of the log.
        return one_line(super().formatMessage(record))


@contextmanager
def _logging() -> Iterator[None]:
    handler, logger = logging.StreamHandler(), logging.getLogger("streamidx")
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@command()
@click.option("--clear", is_flag=True, help="Forget them all instead.")
def rejects(db: Location, clear: bool, output: Output) -> None:
    """List the records that `add` or the daemon could not index, each with its source and the reason.

    A line from a tailed file or from standard input is kept, and is in the --json, --nl and --csv output.

    \b
    Example:
      streamidx rejects news.db
    """
    with db.open("write" if clear else "read") as index:
        if clear:
            notice(f"Forgot {counted(index.sources.clear_rejects(), 'record')}")
            return
        records = index.sources.rejects()
        lines = (one_line(f"{r['added']} {where(r['source'], r['place'])}: {r['reason']}") for r in records)
        output.rows(["added", "source", "place", "reason", "record"], records, lines)
