"""What a reader gives for a file that is one document."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from streamidx.errors import InputError
from streamidx.ingest.readers import decoding
from streamidx.records import MAX_TEXT_BYTES

_LONGEST_FIELD = 1000


class Section(NamedTuple):
    """Where a page or a heading begins in the text."""

    start: int
    page: int | None = None
    heading: str | None = None


class Content:
    """A text as it is built up. `notices` tell the user of whatever could not be read."""

    def __init__(self, text: str = "", **metadata: Any) -> None:
        self.metadata: dict[str, Any] = {}
        self.sections: list[Section] = []
        self.notices: list[str] = []
        self._pieces = [text] if text else []
        self._size = len(text)
        self.describe(**metadata)

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def describe(self, **metadata: Any) -> None:
        """Set the fields that have a value, and had none."""
        for name, value in metadata.items():
            if value := one_line(value) if isinstance(value, str) else value:
                self.metadata.setdefault(name, value)

    def add(
        self, text: str, gap: str = "\n\n", *, page: int | None = None, heading: str | None = None
    ) -> None:
        if not (text := text.strip()):
            return
        gap = gap if self._size else ""
        if page or heading:
            self.sections.append(Section(self._size + len(gap), page, heading and one_line(heading)))
        self._pieces += gap, text
        self._size += len(gap) + len(text)
        if self._size > MAX_TEXT_BYTES:
            raise decoding.too_long("its text")

    def extend(self, other: "Content", heading: str | None = None) -> None:
        """Append another document, whose sections keep their pages and headings."""
        text = other.text
        self.add(text, heading=heading)
        shift = self._size - len(text.rstrip())
        self.sections += [
            s._replace(start=s.start + shift, heading=s.heading or heading) for s in other.sections
        ]
        self.notices += [f"{heading}: {notice}" if heading else notice for notice in other.notices]


def of_lines(lines: Iterable[str]) -> Content:
    content = Content()
    for line in lines:
        content.add(line, "\n")
    return content


def one_line(text: str) -> str:
    # A faulty font or header can yield half of a surrogate pair.
    return " ".join(text[:_LONGEST_FIELD].replace("\0", " ").split()).encode(errors="replace").decode()


def damaged(error: object) -> InputError:
    return InputError(f"the file is damaged, or is not what its name says: {str(error)[:200]}")


def needs_password() -> InputError:
    return InputError("the file needs a password: save a copy without one")
