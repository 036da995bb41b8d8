"""Parsing a file's next block while the last one commits."""

from concurrent.futures import Future, ThreadPoolExecutor

from streamidx.ingest.batches import SourceBatch
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.sources import lines
from streamidx.store.sources import Position


class ParseAhead:
    """A guess is used only for the very bytes and position that it was made for, so it changes no result."""

    def __init__(self) -> None:
        self._guess: tuple[tuple[object, ...], Future[tuple[SourceBatch, Position]]] | None = None

    def start(self, data: bytes, at: Position, options: ReadOptions, final: bool) -> None:
        thread = ThreadPoolExecutor(1, "streamidx-parse")
        self._guess = (data, at, final), thread.submit(lines.take_lines, data, at, options, final=final)
        thread.shutdown(wait=False)

    def take_lines(
        self, data: bytes, at: Position, options: ReadOptions, final: bool
    ) -> tuple[SourceBatch, Position]:
        guess, self._guess = self._guess, None
        if guess and guess[0] == (data, at, final):
            return guess[1].result()
        return lines.take_lines(data, at, options, final=final)
