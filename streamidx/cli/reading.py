"""The options that say how files are read and how a new index is made."""

from dataclasses import fields
from functools import wraps
from typing import Any

import click

from streamidx.cli.options import (
    ANALYZERS,
    Command,
    WeightingFlags,
    analyzer_named,
    field_option,
    weighting_options,
)
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.formats import FORMATS
from streamidx.scoring.weighting import Weighting

_READING = [
    click.option(
        "--text", metavar="FIELD", multiple=True, help="The field with the text (text). Repeatable."
    ),
    click.option("--id", metavar="FIELD", help="The field with the id (id, if there is one)."),
    click.option("--label", metavar="FIELD", help="The field with the label (label, if there is one)."),
    click.option("--label-from-folder", is_flag=True, help="Label each document with its folder's name."),
    click.option("--default-label", metavar="NAME", help="The label of documents that have none."),
    click.option("--whole-files", is_flag=True, help="Read tables and JSON as one document a file."),
    click.option(
        "--passages",
        type=click.IntRange(1),
        metavar="WORDS",
        help="Cut long documents into passages of at most this many words.",
    ),
    click.option("--id-prefix", metavar="TEXT", help="Put this before every id read."),
    click.option("--encoding", metavar="NAME", help="Of the files, such as gbk, utf-16 or cp1252 (utf-8)."),
    click.option("--date-format", metavar="F", help="How dates are spelt, such as %d/%m/%Y or %m/%d/%Y."),
    click.option(
        "--format",
        type=click.Choice(list(FORMATS), case_sensitive=False),
        metavar="NAME",
        help=f"Read as this, whatever the name: {', '.join(FORMATS)}.",
    ),
]

skip_duplicates_option = click.option(
    "--skip-duplicates",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SCORE",
    help="Leave out documents that are this like another, such as 0.9.",
)
replace_option = click.option("--replace", is_flag=True, help="Let a row overwrite one from another file.")


def reading_options(command: Command) -> Command:
    """Gives a command --text, --id, --label, --encoding and the rest as one `options` argument."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        given = {
            field.name: value for field in fields(ReadOptions) if (value := arguments.pop(field.name, None))
        }
        command(options=ReadOptions(**given), **arguments)

    for option in reversed(_READING):
        option(with_options)
    return with_options


def creation_options(command: Command) -> Command:
    """Gives a command the flags that shape a new index as `settings`, which go to Index."""

    @click.option("--analyzer", metavar="NAME", help=f"For a new index: {ANALYZERS}")
    @field_option("For a new index: metadata that find searches beside the text.")
    @click.option("--no-text", is_flag=True, help="For a new index: store term counts but not the text.")
    @weighting_options
    @wraps(command)
    def with_settings(
        analyzer: str | None,
        fields: dict[str, float] | None,
        no_text: bool,
        weighting: WeightingFlags,
        **arguments: Any,
    ) -> None:
        settings = {
            "analyzer": analyzer and analyzer_named(analyzer),
            "weighting": weighting.over(Weighting()),
            "fields": fields,
            "store_text": False if no_text else None,
        }
        command(settings=settings, **arguments)

    return with_settings
