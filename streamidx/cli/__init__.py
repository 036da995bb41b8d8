"""The command line: the list of commands, and how a run ends."""

import atexit
import gc
import os
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import click

from streamidx.cli.terminal import notice
from streamidx.errors import StreamidxError

# Each command's module and summary. The summaries are here so that `--help` loads none of the modules.
COMMANDS = {
    "add": ("add", "Add or replace documents from files, folders or standard input."),
    "daemon": ("daemon", "Keep an index up to date, and serve it over HTTP."),
    "rejects": ("daemon", "List the records that were set aside as bad."),
    "find": ("find", "Search as in a search box, with a total, sorting and facets."),
    "search": ("search", "Rank the documents by their likeness to a plain text."),
    "similar": ("search", "Find the documents most like a given one."),
    "match": ("match", "Link the rows of a table to their closest documents."),
    "duplicates": ("duplicates", "List pairs or groups of near-duplicates."),
    "follow": ("follow", "Print the documents that match a query as they arrive."),
    "trending": ("trending", "List the terms that mark recent or matching documents."),
    "keywords": ("weights", "List the heaviest terms of a document or a text."),
    "explain": ("weights", "Break a document's score down by term."),
    "classify": ("classify", "Label new texts from the labelled documents."),
    "class-terms": ("classify", "List the terms that mark a label."),
    "evaluate": ("evaluate", "Measure search or classification on your own data."),
    "get": ("documents", "Print documents by id."),
    "update": ("documents", "Change a document's metadata or label."),
    "delete": ("documents", "Delete documents by id or by filter."),
    "expire": ("documents", "Delete the oldest documents."),
    "export": ("export", "Write out the documents, the matrix or SQL tables."),
    "stats": ("maintenance", "Print an index's size and settings."),
    "verify": ("maintenance", "Check an index for damage, or repair it."),
    "reindex": ("maintenance", "Change the analyzer or the searched fields, in place."),
    "compact": ("maintenance", "Erase deleted documents and shrink the file."),
    "backup": ("maintenance", "Copy an index safely, even while it is in use."),
}

# What other programs call them.
_SYNONYMS = {"serve": "daemon", "watch": "daemon", "index": "add", "import": "add", "query": "find"}

# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class Commands(click.Group):
    """Loads a command when it is called, and ends every failure with one line and status 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            from difflib import get_close_matches

            if ctx.resilient_parsing:
                return None
            guesses = [_SYNONYMS[name]] if name in _SYNONYMS else get_close_matches(name, COMMANDS, 1)
            ctx.fail(f"no command {name!r}" + "".join(f": did you mean {guess!r}?" for guess in guesses))
        return getattr(import_module(f"{__name__}.{COMMANDS[name][0]}"), name.replace("-", "_"))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> None:
        # The readers warn of odd rows, in words that may quote a file.
        ctx.with_resource(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: notice(str(message))
        # click would answer these two itself, with a blank line and status 1.
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)
        except BrokenPipeError:
            ctx.exit(PIPE_CLOSED)

    def main(self, *args: Any, **options: Any) -> NoReturn:
        # Starting BLAS's threads and collecting garbage at exit would each slow a short command noticeably.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        atexit.register(gc.freeze)
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            # A service may be started with these closed.
            if getattr(sys, name) is None:
                setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        options["standalone_mode"] = False
        try:
            status = super().main(*args, **options) or 0
        except click.Abort:
            status = INTERRUPTED
        except (click.ClickException, StreamidxError, OSError, MemoryError) as error:
            notice(f"Error: {_describe(error)}")
            status = 1
        try:
            sys.stdout.flush()
        except OSError:
            # Python flushes once more as it exits, and would print a traceback.
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(status)


def _describe(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        message = " ".join(error.format_message().split())
        context = getattr(error, "ctx", None)
        return f"{message.removesuffix('.')} (see '{context.command_path} --help')" if context else message
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)


@click.group(
    "streamidx",
    cls=Commands,
    invoke_without_command=True,
    subcommand_metavar="COMMAND DB [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="streamidx", message="%(prog)s %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """A live TF-IDF index in one SQLite file, DB. Each command has its own --help.

    \b
    Example:
      streamidx add news.db articles.jsonl notes/
      streamidx find news.db 'homework -cat' --facet year
      streamidx search news.db "dog homework"
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
