"""Where the system says that a folder has changed.

Reports are lost without notice when they come fast, and some file systems make none. So they only tell a scan
where to look, and the whole folder is scanned on a timer too.
"""

import os
import threading
import time
from collections.abc import Generator

from streamidx.ingest.sources.source import log

TICK_SECONDS = 0.25
# From so many reports at once, some may have been lost.
_FLOOD = 500
_LONGEST_PAUSE = 600


def change_reports(root: str, stop: threading.Event) -> Generator[set[str] | None, None, None]:
    """At each tick, the paths that changed; None if any may have. They begin before the first tick."""
    pause = TICK_SECONDS
    while not stop.is_set():
        began = time.monotonic()
        try:
            yield from _until_broken(root, stop)
        except (OSError, RuntimeError, ValueError) as error:
            if os.path.isdir(root):
                log.warning("change reports for %s broke off; scans go on: %s", root, error)
            yield None
            for _ in range(int(pause / TICK_SECONDS)):
                if stop.wait(TICK_SECONDS):
                    return
                yield set()
        # They break off at a name that is not UTF-8, and begin anew ever later if that recurs.
        recurs = time.monotonic() - began < pause + _LONGEST_PAUSE
        pause = min(4 * pause, _LONGEST_PAUSE) if recurs else TICK_SECONDS


def _until_broken(root: str, stop: threading.Event) -> Generator[set[str] | None, None, None]:
    import watchfiles

    ticks = watchfiles.watch(
        root,
        watch_filter=None,
        debounce=int(1000 * TICK_SECONDS),
        step=125,
        rust_timeout=int(1000 * TICK_SECONDS),
        yield_on_timeout=True,
        stop_event=stop,
        ignore_permission_denied=True,
    )
    for number, changes in enumerate(ticks):
        yield {path for _, path in changes} if number and len(changes) <= _FLOOD else None
