"""When a watched folder is scanned: where the system reports a change, and as a whole on a timer.

Reports are lost without notice when they come fast, and some file systems make none.
"""

import os
import threading
import time
from collections.abc import Generator
from contextlib import closing

from streamidx.ingest import folders
from streamidx.ingest.daemon.sink import log
from streamidx.ingest.daemon.watch import Watcher

_TICK_SECONDS = 0.25
_SHORTEST_PERIOD = 5.0
# The period of whole scans, as a multiple of the processor time that one takes.
_REST = 250
# From so many reports at once, some may have been lost.
_FLOOD = 500
_LONGEST_PAUSE = 600


def keep_watching(watcher: Watcher, stop: threading.Event) -> None:
    pause = _TICK_SECONDS
    while not stop.is_set():
        watcher.root_moved()
        root, began = watcher.root_inode, time.monotonic()
        # Reports begin before the first scan, so that no change falls between the two.
        with closing(_reports(watcher, stop, pause)) as reports:
            due = 0.0
            for paths in reports:
                watcher.root_moved()
                if watcher.root_inode != root:
                    break
                if paths is None or len(paths) > _FLOOD or time.monotonic() >= due:
                    start = time.thread_time()
                    watcher.scan()
                    due = time.monotonic() + max(_SHORTEST_PERIOD, _REST * (time.thread_time() - start))
                elif paths:
                    watcher.scan(paths)
                watcher.step()
        # Reports break off at a name that is not UTF-8. They begin anew, ever later if that recurs.
        recurs = watcher.root_inode == root and time.monotonic() - began < pause + _LONGEST_PAUSE
        pause = min(4 * pause, _LONGEST_PAUSE) if recurs else _TICK_SECONDS


def _reports(
    watcher: Watcher, stop: threading.Event, pause: float
) -> Generator[list[str] | None, None, None]:
    """At each tick, the paths that changed; None if that is not known. It ends when it should begin anew."""
    import watchfiles

    def wanted(path: str) -> bool:
        parts = os.path.relpath(path, watcher.root).split(os.sep)
        return path not in watcher.home.own_paths and not any(map(folders.unwanted, parts))

    try:
        for changes in watchfiles.watch(
            watcher.root,
            watch_filter=None,
            debounce=int(1000 * _TICK_SECONDS),
            step=125,
            rust_timeout=int(1000 * _TICK_SECONDS),
            yield_on_timeout=True,
            stop_event=stop,
            ignore_permission_denied=True,
        ):
            paths = {path for _, path in changes}
            # A scan does not enter a linked folder, so neither may a report.
            yield (
                None if len(paths) > _FLOOD else [p for p in paths if wanted(p) and folders.absolute(p) == p]
            )
    except (OSError, RuntimeError, ValueError) as error:
        if os.path.isdir(watcher.root):
            log.warning("change reports for %s broke off; scans go on: %s", watcher.root, error)
        yield None
        for _ in range(int(pause / _TICK_SECONDS)):
            if stop.wait(_TICK_SECONDS):
                return
            yield []
