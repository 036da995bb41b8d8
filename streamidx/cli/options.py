"""Options that several commands share."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any

import click

from streamidx.cli.terminal import notice
from streamidx.errors import InputError

if TYPE_CHECKING:
    from streamidx.analysis.analyzer import Analyzer
    from streamidx.scoring.weighting import Weighting

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class _Count(click.ParamType):
    name = "n"

    def __init__(self, least: int) -> None:
        self._least = least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", str(value)) or int(value) < self._least:
            self.fail(f"{value!r} is not a whole number from {self._least}", param, ctx)
        return int(value)


COUNT = _Count(0)
POSITIVE = _Count(1)
SCORINGS = click.Choice(["cosine", "bm25"], case_sensitive=False)
SCORINGS_AND_FIND = click.Choice([*SCORINGS.choices, "find"], case_sensitive=False)

min_score_option = click.option(
    "--min-score", type=float, default=0.0, metavar="SCORE", help="Leave out lower scores."
)
threads_option = click.option("--threads", type=POSITIVE, help="How many to use for a batch (all cores).")

ANALYZERS = 'standard, sklearn, english, jieba, char, or JSON: {"stemmer": "german"}.'

_WEIGHTING = {
    "tf": ("NAME", "Term frequency: count, relative, log or binary."),
    "idf": ("NAME", "Inverse document frequency: smooth, unsmoothed, classic, textbook, none, di or igm."),
    "norm": ("NAME", "Vector length: l2, l1 or none."),
    "min_df": ("N", "Ignore terms in fewer documents: a count (2) or a share (0.01)."),
    "max_df": ("N", "Ignore terms in more documents: a count (500) or a share (0.9)."),
}


class WeightingFlags(dict[str, Any]):
    """The fields of a weighting that the user gave."""

    def over(self, saved: "Weighting") -> "Weighting | None":
        """`saved` with those fields changed, or None if there are none."""
        return replace(saved, **self) if self else None


def option_group(name: str, make: Callable[..., Any], *options: Decorator) -> Decorator:
    """Gives a command some options as one argument, which `make` builds from their values."""
    names = [parameter.name for parameter in click.command()(stacked(*options)(lambda: None)).params]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(**arguments: Any) -> None:
            made = make(**{str(own): arguments.pop(str(own)) for own in names})
            command(**arguments, **{name: made})

        return stacked(*options)(call)

    return decorate


def stacked(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def limit_option(what: str, default: int = 10, type: click.ParamType = COUNT) -> Decorator:
    help = f"How many {what} ({default})."
    return click.option("-k", "--limit", "k", type=type, default=default, metavar="N", help=help)


def weighting_flags(**given: str | None) -> WeightingFlags:
    return WeightingFlags(
        {name: _weighting_field(name, text) for name, text in given.items() if text is not None}
    )


def formula_options(*hidden: str, lead: str = "") -> list[Decorator]:
    return [
        click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=lead + help, hidden=name in hidden)
        for name, (metavar, help) in _WEIGHTING.items()
    ]


weighting_options = option_group("weighting", weighting_flags, *formula_options())
# No norm changes a cosine.
cosine_options = option_group("weighting", weighting_flags, *formula_options("norm"))


def _weighting_field(name: str, text: str) -> str | float | None:
    if not name.endswith("_df"):
        return None if (name, text.lower()) == ("norm", "none") else text.lower()
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        flag = name.replace("_", "-")
        raise click.UsageError(
            f"--{flag} takes a count such as 2 or a share such as 0.5, not {text!r}"
        ) from None


def review_min_score(score: float) -> None:
    """Tools for fuzzy matching count to 100."""
    if score > 1:
        notice(f"Nothing can reach --min-score {score:g}: a cosine is at most 1, and 80% is 0.8.")


def weights_by_name(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    fields = {}
    for text in given:
        name, _, weight = text.rpartition("=") if "=" in text else (text, "", "1")
        try:
            fields[name] = float(weight)
        except ValueError:
            raise click.BadParameter(f"the weight in {text!r} is not a number") from None
    return fields or None


def field_option(purpose: str) -> Decorator:
    """Gives a command --field as `fields`: weights by name, or None."""
    help = f"{purpose} The text weighs 1, and so does a field by default. Repeatable."
    return click.option(
        "--field", "fields", metavar="NAME[=WEIGHT]", multiple=True, callback=weights_by_name, help=help
    )


def analyzer_named(text: str) -> "Analyzer":
    """The value of --analyzer: a name, or an Analyzer's arguments as JSON."""
    import orjson

    from streamidx.analysis.analyzer import Analyzer

    try:
        analyzer = Analyzer(**orjson.loads(text)) if text.lstrip().startswith("{") else Analyzer(text.lower())
    except (orjson.JSONDecodeError, TypeError) as error:
        raise InputError(f"--analyzer: {error}") from None
    # A missing extra shows now, before an index is made that cannot be used.
    analyzer.fingerprint()
    return analyzer


def text_or_stdin(text: str, encoding: str = "utf-8") -> str:
    """The text itself, or all of standard input for "-"."""
    if text != "-":
        return text
    from streamidx.ingest.options import ReadOptions
    from streamidx.ingest.readers.decoding import whole_text

    try:
        return whole_text(sys.stdin.buffer, ReadOptions(encoding=encoding))
    except InputError as error:
        raise type(error)(f"standard input: {error}") from None
