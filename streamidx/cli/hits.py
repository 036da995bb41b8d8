"""Search results as records and as lines for a person."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
import orjson

from streamidx.cli.options import COUNT, limit_option, stacked
from streamidx.cli.output import Output
from streamidx.cli.terminal import one_line, printable
from streamidx.records import DEFAULT_FIELDS, HIT_FIELDS, Hit, Snippet

_INDENT = " " * 8
_TITLES = ("title", "subject", "name")

include_option = click.option(
    "--include",
    multiple=True,
    metavar="FIELDS",
    help=f"What to print beside id and score, by commas: {', '.join(HIT_FIELDS)}; or none.",
)


paging_options = stacked(
    limit_option("hits"),
    click.option("--offset", type=COUNT, default=0, metavar="N", help="Skip this many of the best hits."),
)


class HitPrinter:
    """Prints the fields that were asked for; by default, those that suit the output."""

    def __init__(self, output: Output, include: Sequence[str], has_text: bool) -> None:
        self._output = output
        asked: Sequence[str] = [
            name for name in " ".join(include).lower().replace(",", " ").split() if name != "none"
        ]
        if not include:
            for_person = ("label", "snippet") if has_text else ("label", "metadata")
            asked = DEFAULT_FIELDS if output.format else for_person
        self._fields = [field for field in HIT_FIELDS if field in asked]
        # Only the text tells whether it goes on after the snippet.
        self.include = [*asked, "text"] if "snippet" in asked and not output.format else list(asked)
        self.include += ["metadata"] * (not output.format)  # for the title
        self._colours = (
            sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )

    def one(self, hits: Sequence[Hit]) -> None:
        self._output.rows(["id", "score", *self._fields], map(self._record, hits), self._lines(hits))

    def many(self, results: Iterable[tuple[str, str, Sequence[Hit]]]) -> None:
        """For each query its id, text and hits. CSV has a row per hit, and JSON an object per query."""
        if self._output.format == "csv":
            records = (
                {"query_id": id, "query": query, "rank": rank} | self._record(hit)
                for id, query, hits in results
                for rank, hit in enumerate(hits, 1)
            )
        else:
            records = (
                {"query_id": id, "query": query, "hits": list(map(self._record, hits))}
                for id, query, hits in results
            )
        columns = ["query_id", "query", "rank", "id", "score", *self._fields]
        self._output.rows(columns, records, self._sections(results))

    def _record(self, hit: Hit) -> dict[str, Any]:
        record = hit.to_dict(self._fields)
        if hit.snippet:
            record["snippet"] = hit.snippet.text if self._output.format == "csv" else hit.snippet._asdict()
        return record

    def _sections(self, results: Iterable[tuple[str, str, Sequence[Hit]]]) -> Iterator[str]:
        for number, (id, query, hits) in enumerate(results):
            if number:
                yield ""
            yield self._styled(one_line(f"Query {id}: {query}"), underline=True)
            yield from self._lines(hits) if hits else ["No hits."]

    def _lines(self, hits: Sequence[Hit]) -> Iterator[str]:
        for hit in hits:
            label = "" if hit.label is None else f"  [{one_line(hit.label)}]"
            yield f"{hit.score:<7.4f} {self._title(hit)}{self._styled(one_line(hit.id), fg='cyan')}{label}"
            if hit.metadata and "metadata" in self._fields:
                yield _INDENT + printable(orjson.dumps(hit.metadata).decode())
            if hit.snippet:
                yield _INDENT + self._passage(hit.snippet, len(hit.text or ""))
            if hit.text and "text" in self._fields:
                yield from (_INDENT + printable(line, "\t") for line in hit.text.splitlines())

    def _title(self, hit: Hit) -> str:
        for title in map((hit.metadata or {}).get, _TITLES):
            if isinstance(title, str) and title.strip() and title != hit.id:
                return self._styled(one_line(title.strip()), bold=True) + "  "
        return ""

    def _passage(self, snippet: Snippet, length: int) -> str:
        text, pieces, done = snippet.text, [], 0
        for begin, end in snippet.matches:
            pieces += [
                one_line(text[done:begin]),
                self._styled(one_line(text[begin:end]), fg="red", bold=True),
            ]
            done = end
        passage = "".join([*pieces, one_line(text[done:])]).strip(" ")
        return "... " * (snippet.start > 0) + passage + " ..." * (snippet.start + len(text) < length)

    def _styled(self, text: str, **style: Any) -> str:
        return click.style(text, **style) if self._colours else text
