"""What a user can say about how files are read."""

import codecs
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from streamidx.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """`text`, `id` and `label` name fields. Left unset, fields of those very names are used if present."""

    text: tuple[str, ...] = ("text",)
    id: str | None = None
    label: str | None = None
    encoding: str = "utf-8"
    format: str | None = None
    id_prefix: str = ""
    label_from_folder: bool = False
    default_label: str | None = None
    whole_files: bool = False
    date_format: str | None = None

    def __post_init__(self) -> None:
        try:
            "\n".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(f"unknown encoding {self.encoding!r}; try gbk, utf-16 or cp1252") from None
        if self.date_format not in (None, "excel") and not _is_date_format(self.date_format):
            raise InputError(
                f"--date-format {self.date_format!r} needs a day, a month and a year as strptime has them,"
                " such as %d/%m/%Y or %m/%d/%Y"
            )

    @property
    def codec(self) -> str:
        """The encoding, in the form that drops a byte order mark."""
        name = codecs.lookup(self.encoding).name
        return "utf-8-sig" if name == "utf-8" else name


def _is_date_format(pattern: Any) -> bool:
    moment = datetime(2024, 11, 25, tzinfo=UTC)
    try:
        return datetime.strptime(moment.strftime(pattern), pattern).date() == moment.date()
    except (ValueError, TypeError, re.error):
        return False
