"""A follower's place, kept between runs."""

import re
from pathlib import Path

from streamidx.errors import InputError
from streamidx.store.atomic_write import atomic_write


class CursorFile:
    """The file of --state, if there is one. It holds the cursor's digits."""

    def __init__(self, path: str | None, index_path: str) -> None:
        self._path, self._index_path = path, index_path
        self.cursor: int | None = None
        if path is not None and Path(path).is_file():
            with open(path, encoding="utf-8-sig", errors="replace") as file:
                text = file.read(100).strip()
            if not re.fullmatch(r"[0-9]{0,18}", text):
                raise InputError(f"--state {path} holds something other than a cursor: choose another file")
            self.cursor = int(text) if text else None

    def save(self, cursor: int) -> None:
        if self._path is not None and cursor != self.cursor:
            with atomic_write(self._path, self._index_path) as scratch:
                Path(scratch).write_text(f"{cursor}\n", encoding="utf-8")
            self.cursor = cursor
