"""The options that say how to read texts that are asked about, and not added.

Unlike those of reading.py they import no reader until a file is read, which spares a plain `search`.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import click

from streamidx.cli.options import option_group
from streamidx.records import Document


class QueryFile(NamedTuple):
    text: tuple[str, ...]
    encoding: str
    format: str | None
    query: str | None

    def documents(self, inputs: Iterable[str], db: str, **more: Any) -> Iterator[Document]:
        """As `add` would read them. `more` goes to ReadOptions."""
        from streamidx.checks import check_choice
        from streamidx.ingest.options import ReadOptions
        from streamidx.ingest.readers.formats import FORMATS
        from streamidx.ingest.reading import read_documents

        if format := self.format and self.format.lower():
            check_choice("format", format, FORMATS)
        options = ReadOptions(self.text or ("text",), encoding=self.encoding, format=format, **more)
        return read_documents(inputs, options, db, self.query)


query_file_options = option_group(
    "query_file",
    QueryFile,
    click.option(
        "--text", metavar="FIELD", multiple=True, help="The field with the text (text). Repeatable."
    ),
    click.option("--encoding", default="utf-8", metavar="NAME", help="Of what is read, such as gbk (utf-8)."),
    click.option("--format", metavar="NAME", help="Read the file as this, whatever its name; as in `add`."),
    click.option("--query", metavar="SQL", help="The rows to read from a database URL."),
)
