"""The `segment_data` table: the index's arrays, cut into checksummed pages that never change.

A byte's address is its page's number times PAGE, plus its place in the page. No committed number is reused.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence

import orjson
from xxhash import xxh3_64_intdigest

from streamidx.errors import damaged

# Two rows fill one of SQLite's 16 kB pages.
PAGE = 8128
_CHECKSUM_BITS = (1 << 63) - 1


def write(connection: sqlite3.Connection, files: Iterable[tuple[int, bytes]]) -> None:
    """Store each run of bytes from its first page on."""
    connection.executemany("INSERT OR FAIL INTO segment_data VALUES (?, ?, ?)", _rows(files))


def _rows(files: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, int, memoryview]]:
    for first, data in files:
        view = memoryview(data)
        for number, start in enumerate(range(0, len(data), PAGE), first):
            piece = view[start : start + PAGE]
            yield number, xxh3_64_intdigest(piece, number) & _CHECKSUM_BITS, piece


def read(connection: sqlite3.Connection, numbers: Sequence[int]) -> Iterator[bytes]:
    """The pages with these numbers, which rise."""
    if numbers[-1] - numbers[0] == len(numbers) - 1:
        rows = connection.execute(
            "SELECT checksum, data FROM segment_data WHERE number BETWEEN ? AND ?", (numbers[0], numbers[-1])
        )
    else:
        rows = connection.execute(
            "SELECT checksum, data FROM json_each(?) CROSS JOIN segment_data ON number = value",
            (orjson.dumps(numbers).decode(),),
        )
    for number in numbers:
        checksum, data = next(rows, (None, b""))
        if not _is_sound(number, checksum, data):
            raise damaged(f"page {number} is missing or fails its checksum")
        yield data[:PAGE]


def read_all(connection: sqlite3.Connection, first: int, end: int) -> list[tuple[int, bytes]]:
    """The sound pages that are left in a range of numbers, as `write` takes them."""
    files: dict[int, list[bytes]] = {}
    following = 0
    for number, checksum, data in connection.execute(
        "SELECT number, checksum, data FROM segment_data WHERE number >= ? AND number < ?", (first, end)
    ):
        if _is_sound(number, checksum, data):
            first = first if number == following else number
            files.setdefault(first, []).append(data[:PAGE])
            following = number + (len(data) >= PAGE)
    return [(first, b"".join(pieces)) for first, pieces in files.items()]


def _is_sound(number: int, checksum: int | None, data: object) -> bool:
    return type(data) is bytes and checksum == xxh3_64_intdigest(data, number) & _CHECKSUM_BITS


def spanned(start: int, end: int) -> range:
    """The pages that hold the bytes between two addresses."""
    return range(start // PAGE, -(-end // PAGE) if end > start else start // PAGE)


def delete(connection: sqlite3.Connection, spans: Iterable[range]) -> None:
    bounds = [(span.start, span.stop) for span in spans]
    connection.executemany("DELETE FROM segment_data WHERE number >= ? AND number < ?", bounds)


def delete_all(connection: sqlite3.Connection) -> None:
    connection.execute("DELETE FROM segment_data")


def count(connection: sqlite3.Connection) -> int:
    return connection.execute("SELECT count(*) FROM segment_data").fetchall()[0][0]
