"""What every source is: something that yields records with a position.

Records and their position commit in one transaction, and a source starts from its committed position. So each
record lands exactly once, whenever the process dies.
"""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field

from streamidx.errors import StreamidxError
from streamidx.ingest.batches import Receipt, SourceBatch
from streamidx.sources import Sources

log = logging.getLogger("streamidx.daemon")


class Unavailable(StreamidxError):
    """A source cannot be reached just now."""


@dataclass
class Delivery:
    """One commit. It may be repeated, so every row has its id. `save_position` may use the `receipts`."""

    batches: Sequence[SourceBatch] = ()
    save_position: Callable[[Sources], object] | None = None
    receipts: list[Receipt] = field(default_factory=list)


Deliveries = Generator[Delivery, None, None]


class Source(ABC):
    """`name` is for the log. A source that has `ended` is not read again."""

    name: str
    ended = False

    @abstractmethod
    def read(self) -> Deliveries:
        """What has arrived. The generator is resumed only once its last delivery is durable.

        After an OSError, a StorageError or Unavailable it is called again, and must have skipped nothing.
        """

    @abstractmethod
    def wait(self, stop: threading.Event) -> None:
        """Return when there may be more to read."""

    def close(self) -> Sequence[Delivery]:
        """Let go of the source, and give what has been taken from it and cannot be read again."""
        return ()
