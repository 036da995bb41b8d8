"""Machine code on disk. A file that is missing, damaged or cannot be written costs only time."""

import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import xxhash

from streamidx.kernels.loader import MachineCode

SUFFIX = ".kernel"
_INSTALL = Path(__file__).parents[1] / "__pycache__" / "kernels"
_CHECKSUM_BYTES = 16
# Other installs and processors may share the folder, so files that are not ours get some grace.
_STALE_SECONDS = 7 * 24 * 3600


def read(name: str) -> MachineCode | None:
    """Look in each place up to the first writable one: a read-only install may have been compiled."""
    for place in _places():
        with suppress(OSError):
            data = (place / name).read_bytes()
            checksum, body = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
            if checksum == _checksum(name, body):
                symbols, _, object_file = body.partition(b"\n")
                entry, *imports = symbols.decode().split()
                return MachineCode(entry, imports, object_file)
        if _is_writable(place):
            break
    return None


def write(name: str, code: MachineCode) -> bool:
    """Whether the code could be saved."""
    if (place := folder()) is None:
        return False
    body = " ".join([code.entry, *code.imports]).encode() + b"\n" + code.object_file
    unfinished = place / f"{name}.{os.urandom(4).hex()}"
    try:
        unfinished.write_bytes(_checksum(name, body) + body)
        unfinished.replace(place / name)
    except OSError:
        with suppress(OSError):
            unfinished.unlink()
        return False
    return True


def remove_stale(prefix: str, current: Collection[str]) -> None:
    """Remove the files that start with `prefix`, are not current and have lain unused for a while."""
    place = folder()
    for file in place.glob(f"{prefix}*{SUFFIX}*") if place else ():
        with suppress(OSError):
            status = file.stat()
            if (
                file.name not in current
                and time.time() - max(status.st_atime, status.st_mtime) > _STALE_SECONDS
            ):
                file.unlink()


def folder() -> Path | None:
    """Where new files go."""
    return next(filter(_is_writable, _places()), None)


def _places() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "streamidx").absolute()
    yield _INSTALL
    import platformdirs

    yield platformdirs.user_cache_path("streamidx")


def _is_writable(place: Path) -> bool:
    with suppress(OSError):
        place.mkdir(parents=True, exist_ok=True)
        return os.access(place, os.W_OK)
    return False


def _checksum(name: str, body: bytes) -> bytes:
    return xxhash.xxh3_128_digest(name.encode() + body)
