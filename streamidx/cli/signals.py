"""How a command that runs without end is asked to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    stop = threading.Event()

    def on_signal(number: int, frame: object) -> None:
        # A second signal ends the process at once, which loses nothing that was committed.
        signal.signal(number, signal.SIG_DFL)
        if not stop.is_set():
            stop.set()

    before = {number: signal.signal(number, on_signal) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
