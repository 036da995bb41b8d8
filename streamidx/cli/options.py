"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from streamidx.scoring.weighting import Weighting

Command = Callable[..., None]

COUNT = click.IntRange(min=0)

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


def weighting_options(command: Command) -> Command:
    """Gives a command --tf, --idf, --norm, --min-df and --max-df as one `weighting` argument."""

    @wraps(command)
    def with_weighting(**arguments: Any) -> None:
        given = {name: text for name in _WEIGHTING if (text := arguments.pop(name)) is not None}
        flags = WeightingFlags({name: _weighting_field(name, text) for name, text in given.items()})
        command(weighting=flags, **arguments)

    for name, (metavar, help) in reversed(_WEIGHTING.items()):
        click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=help)(with_weighting)
    return with_weighting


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
