"""The loop of everything that follows arrivals."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

from streamidx.segments.reader import Reader
from streamidx.segments.readers import Readers
from streamidx.store import state

Item = TypeVar("Item")

# SQLite tells no process of another's commit, so it is asked: less and less often, between these limits.
_POLL_SECONDS = (0.002, 0.03)


def pause(idle_seconds: float) -> float:
    """How long to wait before the next look, when the last arrival was this long ago."""
    return min(max(idle_seconds / 8, _POLL_SECONDS[0]), _POLL_SECONDS[1])


class Feed(Iterator[Item]):
    """Has dealt with the arrivals up to the seq `seen`.

    A read ends before its items are handed on, so that no consumer can keep the log from starting over.
    """

    def __init__(self, readers: Readers, seen: int) -> None:
        self._readers, self.seen, self.is_behind = readers, seen, True
        self._items = chain.from_iterable(self.batches())

    @abstractmethod
    def _take(self, reader: Reader) -> tuple[list[Item], int]:
        """The items for some of the arrivals after `seen`, and the last seq that they cover."""

    def last_arrival(self) -> int:
        with self._readers.database.read_outside_transaction() as connection:
            return state.arrivals(connection)

    def poll(self) -> list[Item]:
        """The next items, without waiting. There may be none even while it `is_behind`."""
        with self._readers.open() as reader:
            arrivals = reader.snapshot.state.arrivals
            items, seen = self._take(reader) if arrivals > self.seen else ([], self.seen)
        self.seen, self.is_behind = seen, seen < arrivals
        return items

    def batches(self, is_stopped: Callable[[], bool] = bool) -> Iterator[list[Item]]:
        """Lists that are not empty, by default without end."""
        active = time.monotonic()
        while not is_stopped():
            if self.is_behind or self.last_arrival() > self.seen:
                if items := self.poll():
                    yield items
                active = time.monotonic()
            else:
                time.sleep(pause(time.monotonic() - active))

    def __next__(self) -> Item:
        return next(self._items)
