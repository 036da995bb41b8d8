"""Starts the process that compiles every kernel while small jobs carry on uncompiled."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from streamidx.kernels import cache

# The compiler renews its lease after each kernel and removes it on success, so one that fails or is
# killed is not started again for this long.
LEASE_SECONDS = 15 * 60

_has_tried = False
_child: subprocess.Popen[bytes] | None = None


def start() -> None:
    """Tries once per process, and only if no other compiler is at work and the result can be saved."""
    global _has_tried, _child
    if _has_tried:
        return
    _has_tried = True
    folder = cache.folder()
    # In a frozen or embedding program, sys.executable is that program.
    if folder is None or not Path(sys.executable or "").name.lower().startswith("python"):
        return
    lease = folder / "compiling"
    with suppress(OSError):
        if lease.exists() and abs(time.time() - lease.stat().st_mtime) > LEASE_SECONDS:
            lease.unlink()
        lease.touch(exist_ok=False)
        environment = dict(os.environ)
        if environment.get("NUMBA_CACHE_DIR"):
            environment["NUMBA_CACHE_DIR"] = os.path.abspath(environment["NUMBA_CACHE_DIR"])
        _child = subprocess.Popen(
            [sys.executable, "-m", "streamidx.kernels", "--lease", lease],
            cwd=Path(__file__).parents[2],  # So that it imports this copy of the package.
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0)
            | getattr(subprocess, "DETACHED_PROCESS", 0),
        )
        if hasattr(os, "setpriority"):
            os.setpriority(os.PRIO_PROCESS, _child.pid, 19)
            # Desktop Linux shares the processor between sessions first, and this is a new one.
            Path(f"/proc/{_child.pid}/autogroup").write_text("19")
