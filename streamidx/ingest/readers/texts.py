"""Plain text, Markdown and Jupyter notebooks."""

import json
import re
from typing import IO, Any

from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.readers.content import Content, Section, damaged, one_line

_EMBEDDED_FILE = re.compile(r"data:[\w.+/-]{1,80};base64,[A-Za-z0-9+/=]+")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n(.*?\n)\1[ \t]*$", re.DOTALL | re.MULTILINE)
_TITLE_FIELD = re.compile(
    r"""^title[ \t]*[:=][ \t]*(["']?)(\S.{0,500}?)\1[ \t]*$""", re.MULTILINE | re.IGNORECASE
)
# Fenced code is matched so that a comment in it is not taken for a heading.
_HEADING = re.compile(
    r"""^(?: [ ]{0,3} (?P<fence>`{3}|~{3}) (?![`~]*\n\S.*\n[`~]{4}) (?s:.*?) (?: \n[ ]{0,3}(?P=fence) | \Z )
        | (?P<marks>\#{1,6}) [ \t]+ (?P<marked>\S.*)
        | (?P<underlined>[ ]{0,3}[^\s=~-].{0,200}) \n (?P<line>={3,}|-{3,}|~{4,}) [ \t]*$ )""",
    re.MULTILINE | re.VERBOSE,
)
_LINK = re.compile(r"(!?)\[([^\[\]]*)\]\([^()]*\)")


def read_text(file: IO[bytes], options: ReadOptions) -> Content:
    return Content(decoding.without_colours(decoding.whole_text(file, options)))


def read_markdown(file: IO[bytes], options: ReadOptions) -> Content:
    return _from_markdown(decoding.whole_text(file, options))


def _from_markdown(text: str) -> Content:
    """The text stays as it was typed, but for embedded pictures."""
    text = _EMBEDDED_FILE.sub("", text)
    content = Content(text)
    front = _FRONT_MATTER.match(text)
    if front and (title := _TITLE_FIELD.search(front[2])):
        content.describe(title=title[2])
    for found in _HEADING.finditer(text, front.end() if front else 0):
        if heading := _plain(found["marked"] or found["underlined"] or ""):
            content.sections.append(Section(found.start(), heading=heading))
            if found["marks"] == "#" or (found["line"] or " ")[0] == "=":
                content.describe(title=heading)
    content.describe(title=content.sections and content.sections[0].heading)
    return content


def _plain(heading: str) -> str:
    heading = one_line(heading)
    for _ in range(2):  # A badge is a picture inside a link.
        heading = _LINK.sub(lambda link: "" if link[1] else link[2], heading)
    return one_line(re.sub(r"[*`]| #+$|\{#[^{}]*\}", "", heading))


def read_notebook(file: IO[bytes], options: ReadOptions) -> Content:
    """The cells, and those of their outputs that are text."""
    try:
        notebook = json.loads(decoding.decode(decoding.whole_file(file), options))
        cells = [cell for sheet in notebook.get("worksheets", [notebook]) for cell in sheet["cells"]]
        sources = [(cell["cell_type"], _source(cell), cell.get("outputs", ())) for cell in cells]
        parts = [(kind, source, [*map(_output, outputs)]) for kind, source, outputs in sources]
        content = Content(title=str(notebook.get("metadata", {}).get("title") or ""))
    except (json.JSONDecodeError, RecursionError, AttributeError, KeyError, TypeError) as error:
        raise damaged(f"not a notebook: {error}") from None
    for kind, source, outputs in parts:
        cell = _from_markdown(source) if kind == "markdown" else Content(source)
        content.extend(cell)
        content.describe(**cell.metadata)
        for output in outputs:
            content.add(decoding.without_colours(output))
    return content


def _source(cell: dict[str, Any]) -> str:
    return "".join(cell.get("source", cell.get("input", "")))


def _output(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    if any(kind.startswith("image/") for kind in data):
        return ""
    return "".join(
        output.get("text") or data.get("text/markdown") or data.get("text/plain") or output.get("evalue", "")
    )
