"""Reading a watched table of lines that grows, at the cost of its new rows.

The usual reader is given the file's top, for its header, and then everything from the last row read before.
That row is read again as it may have been unfinished. A hash of all the earlier bytes shows that they are as
they were.
"""

import io
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np
import orjson
import xxhash

from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.loading import batches_of
from streamidx.ingest.numbering import Earlier, stem
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding, files, formats, tables
from streamidx.ingest.readers.fields import Columns, Rows, one_by_one
from streamidx.ingest.reading import Input, place_name

# A smaller file is read whole in no time.
LEAST_BYTES = 1 << 16
ROWS_PER_COMMIT = 20_000

_BLOCK = 1 << 20
_FORMATS = ("csv", "tsv", "jsonl", "lines")


class Checkpoint(NamedTuple):
    """`top` is the line of a row below all that can be the header, and `last` that of the last row.

    That row has the `ids`. `numbered` is the highest number that was given to a row without an id.
    """

    size: int
    digest: str
    top: int
    last: int
    ids: list[str]
    numbered: int
    date_orders: dict[str, str]


def is_table_of_lines(input: Input, options: ReadOptions) -> bool:
    """Whether its rows end with the byte of a newline. Any fault is left for its reader to report."""
    named = files.named_format(input, options)
    if named in (*_FORMATS, "json") and not options.whole_files:
        with suppress(OSError, InputError), open(input.location, "rb") as file:
            is_plain = formats.unzipped(file) is file and b"\0" not in file.peek(1024)[:1024]
            return is_plain and formats.format_of(file, named, options) in _FORMATS
    return False


class GrowingTable:
    """One reading of an input, up to its size. Unless the file has `settled`, an unfinished row waits.

    By the last batch, `position` is set if another reading can go on from this one.
    """

    def __init__(self, index: Index, input: Input, options: ReadOptions, *, settled: bool) -> None:
        self.position: str | None = None
        self.appended = False
        self._index = index
        self._input = input
        self._size = input.size
        self._options = options
        self._settled = settled
        # For each block of the file, the number of newlines before it.
        self._newlines = [0]

    def batches(self, position: str | None, *, seen_before: bool) -> Iterator[SourceBatch]:
        checkpoint = Checkpoint(*orjson.loads(position)) if position else None
        try:
            with open(self._input.location, "rb") as self._file:
                if not self._settled:
                    self._size = self._end_of_last_line()
                digest, self.appended = self._hash(checkpoint)
                for batch in self._read(checkpoint, digest, seen_before=False) if self.appended else ():
                    yield batch
                    if batch.closes:
                        return
                self.appended = False
                if self._size or self._settled:
                    yield from self._read(None, digest, seen_before=seen_before)
        except OSError as error:
            yield SourceBatch(self._input.name, bad=[(None, error.strerror or str(error))], closes=True)

    def _end_of_last_line(self) -> int:
        for end in range(self._size, max(0, self._size - decoding.MAX_RECORD), -_BLOCK):
            start = self._file.seek(max(0, end - _BLOCK))
            if found := self._file.read(end - start).rfind(b"\n") + 1:
                return start + found
        return 0

    def _hash(self, checkpoint: Checkpoint | None) -> tuple[str, bool]:
        """Count the file's lines, and give its digest and whether it begins with all that a checkpoint saw.

        The digest is empty if no reading can go on from this one.
        """
        hashed, extends, returns = xxhash.xxh3_128(ascii(self._options).encode()), False, 0
        previous = b""
        self._file.seek(0)
        for start in range(0, self._size, _BLOCK):
            block = self._file.read(min(_BLOCK, self._size - start))
            if checkpoint and start < checkpoint.size <= start + len(block):
                (before := hashed.copy()).update(block[: checkpoint.size - start])
                extends = before.hexdigest() == checkpoint.digest
            hashed.update(block)
            codes = np.frombuffer(block, np.uint8)
            ends = codes == ord("\n")
            self._newlines.append(self._newlines[-1] + int(np.count_nonzero(ends)))
            if b"\r" in block:
                returns += int(np.count_nonzero((codes[:-1] == ord("\r")) & ~ends[1:]))
            returns += previous == b"\r" and not block.startswith(b"\n")
            previous = block[-1:]
        # Readers count a lone carriage return as a line, so their line numbers lead to no offsets.
        return ("", False) if returns else (hashed.hexdigest(), extends)

    def _offset(self, line: int) -> int:
        block = bisect_left(self._newlines, line - 1) - 1
        start = self._file.seek(block * _BLOCK)
        data = self._file.read(_BLOCK)
        return start + len(data) - len(data.split(b"\n", line - 1 - self._newlines[block])[-1])

    def _read(self, before: Checkpoint | None, digest: str, *, seen_before: bool) -> Iterator[SourceBatch]:
        """After a checkpoint, it ends without a last batch where only a whole reading will do."""
        input, ranges, orders = self._input, [(0, self._size)], {}
        if before:
            ranges = [(0, self._offset(before.top)), (self._offset(before.last), self._size)]
            orders = dict(before.date_orders)
            earlier = Earlier(self._index, input.name, "", self._numbered(before), before.numbered)
        else:
            earlier = Earlier(self._index, input.name)
        rows = files.file_rows(input, self._options, None, _Excerpt(self._file, ranges), orders)
        if before:
            rows = _renumbered(rows, before.top, before.last - before.top)
        top, last, ids = before.top if before else 0, 0, []
        batches = batches_of(input, rows, lambda _: earlier, seen_before=seen_before, most=ROWS_PER_COMMIT)
        for batch in batches:
            if before and not self._continue(batch, before, orders):
                return
            lines = cast(list[int], batch.places)
            if ends := lines[-1:] + [line for line, _ in batch.bad[-1:] if isinstance(line, int)]:
                last = max(ends)
                ids = batch.documents.ids[bisect_left(lines, last) :]
            top = top or next((line for line in lines if line > 2 * tables.TOP_ROWS), 0)
            if batch.closes and not self._settled:
                # Its quoted cell may go on in lines that are yet to come.
                batch.bad = [bad for bad in batch.bad if bad[0] != last]
            if batch.closes and digest and 0 < top <= last and not batch.failed:
                checkpoint = Checkpoint(self._size, digest, top, last, ids, earlier.last, orders)
                self.position = orjson.dumps(tuple(checkpoint)).decode()
            yield batch

    def _numbered(self, before: Checkpoint) -> list[str]:
        return [id for id in before.ids if id.startswith(stem(self._input.name))]

    def _continue(self, batch: SourceBatch, before: Checkpoint, orders: dict[str, str]) -> bool:
        """Make a batch one that follows the checkpoint. False if the new rows put earlier ones in doubt."""
        if batch.failed or any(orders[column] != order for column, order in before.date_orders.items()):
            return False
        if batch.opens:
            batch.opens, batch.rereads = False, place_name(before.last)
            batch.supersedes = list(set(before.ids) - set(batch.documents.ids))
        # An id that was cut short may have overwritten the row that really has it.
        return set(batch.supersedes) <= set(self._numbered(before))


def _renumbered(rows: Rows, top: int, skipped: int) -> Rows:
    """The rows below the top, at their lines in the file."""
    for place, row in rows:
        if isinstance(row, Columns) and row.places.start < top:
            yield from _renumbered(one_by_one(iter([(place, row)])), top, skipped)
        elif isinstance(row, Columns):
            places = range(row.places.start + skipped, row.places.stop + skipped)
            yield places.start, row._replace(places=places)
        elif not isinstance(place, int):
            yield place, row
        elif place >= top:
            yield place + skipped, row


class _Excerpt(io.RawIOBase):
    """Some ranges of a file, as one stream."""

    def __init__(self, file: Any, ranges: list[tuple[int, int]]) -> None:
        self._file = file
        self._ranges = ranges

    def readinto(self, buffer: Any) -> int:
        if not self._ranges:
            return 0
        start, end = self._ranges.pop(0)
        self._file.seek(start)
        count = self._file.readinto(memoryview(buffer)[: end - start])
        if start + count < end:
            if not count:
                raise OSError("the file was cut short while it was read")
            self._ranges.insert(0, (start + count, end))
        return count
