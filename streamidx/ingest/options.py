"""What a user can say about how files are read."""

import codecs
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import webencodings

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
    passages: int | None = None
    # A row's metadata is then the whole record as it is spelt, and it has no id or label.
    keep_fields: bool = False

    def __post_init__(self) -> None:
        if encoding_named(self.encoding) is None:
            raise InputError(f"unknown encoding {self.encoding!r}; try gbk, utf-16 or cp1252")
        if self.passages is not None and (type(self.passages) is not int or self.passages < 1):
            raise InputError(f"passages must be a number of words, 1 or more, not {self.passages!r}")
        if self.date_format not in (None, "excel") and not _is_date_format(self.date_format):
            raise InputError(
                f"--date-format {self.date_format!r} needs a day, a month and a year as strptime has them,"
                " such as %d/%m/%Y or %m/%d/%Y"
            )

    @property
    def codec(self) -> str:
        """The encoding, in the form that drops a byte order mark."""
        name = encoding_named(self.encoding).codec_info.name
        return "utf-8-sig" if name == "utf-8" else name


@lru_cache(64)
def encoding_named(label: str) -> Any:
    """What a label means to browsers (shift_jis is cp932), or else to Python. None if it is unknown."""
    try:
        known = webencodings.lookup(label) or webencodings.lookup(codecs.lookup(label).name)
        # Browsers decode GBK as its superset, and refuse the few encodings that they call "replacement".
        if known and known.name != "replacement":
            return webencodings.lookup("gb18030") if known.name == "gbk" else known
        "\n".encode(label)
        return webencodings.Encoding(label, codecs.lookup(label))
    except (LookupError, ValueError):
        return None


def _is_date_format(pattern: Any) -> bool:
    moment = datetime(2024, 11, 25, tzinfo=UTC)
    try:
        return datetime.strptime(moment.strftime(pattern), pattern).date() == moment.date()
    except (ValueError, TypeError, re.error):
        return False
