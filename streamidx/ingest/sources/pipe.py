"""Lines on standard input: the one source that has no position to go back to."""

import os
import select
import threading
from collections.abc import Sequence

from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers import decoding
from streamidx.ingest.reading import STDIN_NAME
from streamidx.ingest.sources import lines
from streamidx.ingest.sources.source import Deliveries, Delivery, Source, log


class Pipe(Source):
    name = STDIN_NAME

    def __init__(self, descriptor: int, options: ReadOptions) -> None:
        self._descriptor = descriptor
        self._options = options
        self._position = lines.new_position(STDIN_NAME)
        self._pending = bytearray()
        self._has_line = False

    def wait(self, stop: threading.Event) -> None:
        arrived = bytearray()
        while not self.ended and len(arrived) < lines.BLOCK and self._is_readable(0 if arrived else 0.2):
            arrived += (chunk := os.read(self._descriptor, lines.BLOCK))
            self.ended = not chunk
        self._pending += arrived
        self._has_line |= b"\n" in arrived or len(self._pending) > decoding.MAX_RECORD

    def read(self) -> Deliveries:
        while self._pending and (self._has_line or self.ended):
            before = self._position
            batch, after = lines.take_lines(bytes(self._pending), before, self._options, final=self.ended)
            if after == before:
                break
            del self._pending[: after.bytes - before.bytes]
            self._position = after
            lines.name_rows(batch, after)
            yield Delivery([batch])
        self._has_line = False

    def close(self) -> Sequence[Delivery]:
        last = list(self.read())
        if self.ended:
            log.info("standard input has ended")
        if self._pending.strip() and not self._position.skipping:
            cut = (self._position.line + 1, "the daemon stopped before the line's end")
            last.append(
                Delivery([SourceBatch(STDIN_NAME, bad=[cut], original=lambda _: bytes(self._pending))])
            )
        return last

    def _is_readable(self, timeout: float) -> bool:
        if os.name == "nt":
            # Windows cannot poll a pipe: there, each read waits for data and is committed alone.
            return timeout > 0
        return bool(select.select([self._descriptor], [], [], timeout)[0])
