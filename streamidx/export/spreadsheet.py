"""CSV that a spreadsheet shows and never runs."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any

import orjson

# Spreadsheets may skip blanks and invisible characters first, and some take the full-width signs too.
_FORMULA = re.compile("[\t\r]|[\\s\0-\x1f\u200b\ufeff]*[-=+@－＝＋＠]")


def csv_lines(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    """A text that would be read as a formula gets an apostrophe first. Lists and mappings become JSON."""
    line = io.StringIO()
    writer = csv.writer(line)
    for row in chain([header], rows):
        writer.writerow(map(_cell, row))
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def header_with_fields(own: Sequence[str], fields: Collection[str]) -> list[str]:
    """The `own` columns, then one for each metadata field, renamed where it would pass for one of those."""
    header, taken = list(own), {*own, *fields}
    for column in fields:
        if column.strip().casefold() in own:
            column = f"metadata.{column}"
            while column in taken:
                column = f"metadata.{column}"
            taken.add(column)
        header.append(column)
    return header


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if isinstance(value, bool | dict | list | tuple):
        return orjson.dumps(value).decode()
    return value.isoformat() if isinstance(value, datetime) else value
