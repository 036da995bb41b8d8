"""Options that several commands share."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from streamidx.errors import InputError

if TYPE_CHECKING:
    from streamidx.analysis.analyzer import Analyzer
    from streamidx.scoring.weighting import Weighting

Command = Callable[..., None]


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

scoring_option = click.option("--scoring", type=SCORINGS, default="cosine", help="How to rank (cosine).")

ANALYZERS = 'standard, sklearn, english, jieba, char, or JSON: {"stemmer": "german"}.'

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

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


def weighting_options(command: Command, *, lists_norm: bool = True) -> Command:
    """Gives a command --tf, --idf, --norm, --min-df and --max-df as one `weighting` argument."""

    @wraps(command)
    def with_weighting(**arguments: Any) -> None:
        given = {name: text for name in _WEIGHTING if (text := arguments.pop(name)) is not None}
        flags = WeightingFlags({name: _weighting_field(name, text) for name, text in given.items()})
        command(weighting=flags, **arguments)

    for name, (metavar, help) in reversed(_WEIGHTING.items()):
        hidden = name == "norm" and not lists_norm
        click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=help, hidden=hidden)(with_weighting)
    return with_weighting


def cosine_options(command: Command) -> Command:
    """`weighting_options` for a command that gives cosines, which no norm changes."""
    return weighting_options(command, lists_norm=False)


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


def where_option(command: Command) -> Command:
    """Gives a command --where as `where`: a filter, or None."""

    def parse(context: click.Context, option: click.Parameter, conditions: tuple[str, ...]) -> Any:
        if not conditions:
            return None
        from streamidx.cli.conditions import parse_conditions

        return parse_conditions(conditions)

    return click.option(
        "--where",
        metavar="CONDITION",
        multiple=True,
        callback=parse,
        help="Only documents that pass, such as 'year>=2020' (= != > >= < <=), or a JSON filter. Repeatable.",
    )(command)


def field_option(purpose: str) -> Callable[[Command], Command]:
    """Gives a command --field as `fields`: weights by name, or None."""

    def parse(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
        fields = {}
        for text in given:
            name, _, weight = text.rpartition("=") if "=" in text else (text, "", "1")
            try:
                fields[name] = float(weight)
            except ValueError:
                raise click.BadParameter(f"the weight in {text!r} is not a number") from None
        return fields or None

    help = f"{purpose} The text weighs 1, and so does a field by default. Repeatable."
    return click.option(
        "--field", "fields", metavar="NAME[=WEIGHT]", multiple=True, callback=parse, help=help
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


def duration(text: str) -> timedelta:
    """A span of time such as 90m, 1.5h or "30 days"."""
    parts = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) *([a-z]+)", text.strip().replace("M", "?").lower())
    # A capital M could mean months.
    if (
        parts
        and (unit := _UNITS.get(parts[2][0]))
        and (unit.startswith(parts[2]) or parts[2] in ("mins", "secs"))
    ):
        return timedelta(**{unit: float(parts[1])})
    raise InputError(f"{text!r} is not a span of time such as 45s, 90m, 12h, 30d or 2w")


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
