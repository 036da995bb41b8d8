"""A command's results on standard output: for a person, or as --json, --nl or --csv."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
import orjson

from streamidx.cli.options import option_group
from streamidx.cli.terminal import printable, say, table

Record = Mapping[str, Any]

_FORMATS = {"json": "Print one JSON value.", "nl": "Print a JSON object per line.", "csv": "Print CSV."}


class Output:
    """`format` is "json", "nl", "csv", or None for a person.

    `lines`, where given, are what a person sees in place of a table. They must be safe: see terminal.py.
    """

    def __init__(self, format: str | None = None) -> None:
        self.format = format

    def rows(
        self, columns: Sequence[str], records: Iterable[Record], lines: Iterable[str] | None = None
    ) -> None:
        """Many results. JSON has each record whole; the table and CSV have `columns`."""
        cells = ([record.get(column) for column in columns] for record in records)
        if self.format == "json":
            _write(["["])
            _write(",\n " * bool(number) + _json(record) for number, record in enumerate(records))
            _write(["]\n"])
        elif self.format == "nl":
            _write(_json(record) + "\n" for record in records)
        elif self.format == "csv":
            from streamidx.export.spreadsheet import csv_lines

            write_data(csv_lines(columns, cells))
        else:
            for line in table(columns, cells) if lines is None else lines:
                say(line)

    def csv_with_fields(self, own: Sequence[str], rows: Iterable[tuple[Sequence[Any], Record]]) -> None:
        """Each row's `own` cells, then its fields. Any row may bring a new field, so rows wait on disk."""
        import pickle
        import tempfile

        from streamidx.export.spreadsheet import csv_lines, header_with_fields

        fields: dict[str, None] = {}
        with tempfile.TemporaryFile() as waiting:
            count = 0
            for row in rows:
                fields.update(dict.fromkeys(row[1]))
                pickle.dump(row, waiting)
                count += 1
            waiting.seek(0)
            kept = (pickle.load(waiting) for _ in range(count))
            header = header_with_fields(own, list(fields))
            write_data(csv_lines(header, ([*cells, *map(more.get, fields)] for cells, more in kept)))

    def record(self, record: Record, lines: Iterable[str] | None = None) -> None:
        """A single result: in JSON an object, not an array."""
        if self.format == "json":
            _write([_json(record) + "\n"])
        else:
            self.rows(list(record), [record], table((), record.items()) if lines is None else lines)


def write_data(lines: Iterable[str]) -> None:
    """Lines for a program, as they are; only a terminal gets their unsafe characters spelt out."""
    if sys.stdout.isatty():
        lines = (printable(line.replace("\r\n", "\n"), "\n") for line in lines)
    _write(lines)


def _write(pieces: Iterable[str]) -> None:
    # Data is UTF-8 whatever the locale.
    sys.stdout.flush()
    sys.stdout.buffer.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
    sys.stdout.buffer.flush()


def _json(value: Any) -> str:
    return printable(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode())


def _output(**flags: bool) -> Output:
    if len(asked := [format for format in _FORMATS if flags[f"as_{format}"]]) > 1:
        raise click.UsageError(f"choose one of --{' and --'.join(asked)}")
    return Output(*asked)


output_options = option_group(
    "output",
    _output,
    *(click.option(f"--{name}", f"as_{name}", is_flag=True, help=help) for name, help in _FORMATS.items()),
)
