"""Opening a tailed file, or a rotation of it that has been compressed."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from typing import Any

import zstandard

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstandard.ZstdError)


class _ZstdFile(io.RawIOBase):
    """The library's reader cannot go back, so this one begins again."""

    _file: Any = None

    def __init__(self, path: str) -> None:
        self._file = open(path, "rb")  # noqa: SIM115
        self.fileno = self._file.fileno  # type: ignore[method-assign]
        self._rewind()

    def _rewind(self) -> None:
        self._file.seek(0)
        self._reader = zstandard.ZstdDecompressor().stream_reader(
            self._file, read_across_frames=True, closefd=False
        )

    def readinto(self, buffer: Any) -> int:
        data = self._reader.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset = 1 << 62
        elif offset < self._reader.tell():
            self._rewind()
        return self._reader.seek(offset)

    def close(self) -> None:
        if self._file:
            self._file.close()


_OPENERS: dict[str, Any] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
    ".zst": _ZstdFile,
}
_SUFFIXES = tuple(_OPENERS)


def is_compressed(path: str) -> bool:
    return path.endswith(_SUFFIXES)


def plain_name(name: str) -> str:
    return name.rpartition(".")[0] if is_compressed(name) else name


def open_file(path: str) -> Any:
    if is_compressed(path):
        return _OPENERS[path[path.rindex(".") :]](path)
    # Unbuffered, or a read after a truncation could return the old bytes.
    return open(path, "rb", 0)
