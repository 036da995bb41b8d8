"""The options that say how files are read and how a new index is made."""

from typing import Any

import click

from streamidx.cli.options import (
    ANALYZERS,
    Decorator,
    analyzer_named,
    field_option,
    formula_options,
    option_group,
    weighting_flags,
)
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.formats import FORMATS
from streamidx.ingest.selection import Selection
from streamidx.scoring.weighting import Weighting


def _reading(*hidden: str) -> Decorator:
    def option(flag: str, **settings: Any) -> Decorator:
        return click.option(flag, hidden=flag in hidden, **settings)

    return option_group(
        "options",
        lambda **given: ReadOptions(**{n: v for n, v in given.items() if v}),
        option("--text", metavar="FIELD", multiple=True, help="The field with the text (text). Repeatable."),
        option("--id", metavar="FIELD", help="The field with the id (id, if there is one)."),
        option("--label", metavar="FIELD", help="The field with the label (label, if there is one)."),
        option("--label-from-folder", is_flag=True, help="Label each document with its folder's name."),
        option("--default-label", metavar="NAME", help="The label of documents that have none."),
        option("--whole-files", is_flag=True, help="Read tables and JSON as one document a file."),
        option(
            "--passages",
            type=click.IntRange(1),
            metavar="WORDS",
            help="Cut long documents into passages of at most this many words.",
        ),
        option("--id-prefix", metavar="TEXT", help="Put this before every id read."),
        option("--encoding", metavar="NAME", help="Of the files, such as gbk, utf-16 or cp1252 (utf-8)."),
        option("--date-format", metavar="F", help="How dates are spelt, such as %d/%m/%Y or %m/%d/%Y."),
        option(
            "--format",
            type=click.Choice(list(FORMATS), case_sensitive=False),
            metavar="NAME",
            help=f"Read as this, whatever the name: {', '.join(FORMATS)}.",
        ),
    )


reading_options = _reading()
# For documents that are judged by their text and label alone.
labelled_options = _reading("--id", "--id-prefix", "--date-format")
selection_options = option_group(
    "chosen",
    Selection,
    click.option("--include", metavar="GLOB", multiple=True, help="In folders, only such files. Repeatable."),
    click.option("--exclude", metavar="GLOB", multiple=True, help="In folders, no such files. Repeatable."),
)

skip_duplicates_option = click.option(
    "--skip-duplicates",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SCORE",
    help="Leave out documents that are this like another, such as 0.9.",
)
replace_option = click.option("--replace", is_flag=True, help="Let a row overwrite one from another file.")


def _settings(analyzer: str | None, fields: Any, no_text: bool, **formulas: str | None) -> dict[str, Any]:
    return {
        "analyzer": analyzer and analyzer_named(analyzer),
        "weighting": weighting_flags(**formulas).over(Weighting()),
        "fields": fields,
        "store_text": False if no_text else None,
    }


creation_options = option_group(
    "settings",
    _settings,
    click.option("--analyzer", metavar="NAME", help=f"For a new index: {ANALYZERS}"),
    field_option("For a new index: metadata that find searches, in place of title, name and the like."),
    click.option("--no-text", is_flag=True, help="For a new index: store term counts but not the text."),
    *formula_options(lead="Saved in a new index. "),
)
