"""The true cause of whatever stops a file from being read."""

import gzip
import zipfile
import zlib

from streamidx.errors import InputError, LimitError, missing_extra
from streamidx.ingest.readers.content import damaged

MAX_MEMORY_BYTES = 4 << 30


def explain(error: Exception, extra: str | None = None) -> InputError:
    """`extra` is the one that the file's format needs."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, ImportError) and extra:
        return InputError(str(missing_extra("reading this format", extra)))
    if isinstance(error, gzip.BadGzipFile | zipfile.BadZipFile | zlib.error | EOFError):
        return damaged(error)
    if isinstance(error, OSError):
        return InputError(error.strerror or str(error))
    if isinstance(error, MemoryError):
        return LimitError(
            f"reading it ran out of memory, of which a file may take {MAX_MEMORY_BYTES >> 30} GB"
        )
    if isinstance(error, RecursionError):
        return LimitError("the file is nested too deeply")
    return InputError(f"a fault in streamidx, not in the file: {type(error).__name__}: {str(error)[:200]}")
