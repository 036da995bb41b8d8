"""What a user can say about how files are read."""

import codecs
from dataclasses import dataclass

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

    def __post_init__(self) -> None:
        try:
            "\n".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(f"unknown encoding {self.encoding!r}; try gbk, utf-16 or cp1252") from None

    @property
    def codec(self) -> str:
        """The encoding, in the form that drops a byte order mark."""
        name = codecs.lookup(self.encoding).name
        return "utf-8-sig" if name == "utf-8" else name
