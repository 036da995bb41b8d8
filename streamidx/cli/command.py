"""What all commands have in common: DB, the output formats, and the order of their options."""

import re
from collections.abc import Callable
from itertools import pairwise

import click

from streamidx.cli.opening import Location
from streamidx.cli.options import POSITIVE, Command, option_group
from streamidx.cli.output import output_options
from streamidx.cli.terminal import notice

_OPENING = {
    "--scheduler": click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="Of a Dask cluster: DB is then the folder of a sharded index on its workers.",
    ),
    "--shards": click.option(
        "--shards", type=int, metavar="N", help="With --scheduler: create the index with this many shards."
    ),
    "--cache-mb": click.option(
        "--cache-mb", type=POSITIVE, help="The most megabytes of the index to keep in memory."
    ),
}

# --help lists these after a command's everyday options, in this order.
_LISTED_LAST = """
    --json --nl --csv --offset --typos --count --rerank --weight --max-pairs --kafka-config --settle
    --default-label --id-prefix --encoding --date-format --format --no-text
    --tf --idf --norm --min-df --max-df --threads --scheduler --shards --cache-mb
""".split()  # noqa: SIM905
_RANKS = {flag: rank for rank, flag in enumerate(_LISTED_LAST, 1)}

_EXCLUDED_WORD = re.compile(r"-(?!-|h$|k[0-9]*$).+", re.DOTALL)


def command(*opening: str, formats: bool = True, syntax: bool = False) -> Callable[[Command], click.Command]:
    """Make a command of a function, which gets DB and the `opening` options as `db`, a Location.

    With `formats` it gets --json, --nl and --csv as `output`. With `syntax` its query is one of `find`.
    """
    path = click.argument("path", metavar="DB", type=click.Path(readable=False))
    location = option_group("db", Location, path, *(_OPENING[flag] for flag in opening))

    def decorate(function: Command) -> click.Command:
        function = location(output_options(function) if formats else function)
        made = click.command(cls=_TakesExcludedWords if syntax else click.Command)(function)
        made.params.sort(key=lambda parameter: _RANKS.get(parameter.opts[0], 0))
        return made

    return decorate


class _TakesExcludedWords(click.Command):
    """-word belongs to the query. Behind a space it no longer looks like an option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [one for one in self.params if isinstance(one, click.Option) and not one.is_flag]
        takes_value = {flag for option in options for flag in option.opts}
        spaced = [
            " " + word if _EXCLUDED_WORD.fullmatch(word) and before not in takes_value else word
            for before, word in zip(["", *args], args, strict=False)
        ]
        for word, following in pairwise(spaced):
            if re.fullmatch(" -[a-z]", word) and following.isdecimal():
                notice(f"Took{word} as a word to exclude, since there is no such option; see --help.")
        return super().parse_args(ctx, spaced)
