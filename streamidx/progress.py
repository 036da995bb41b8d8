"""Progress bars. Import this where one is needed, as tqdm is slow to load."""

import os
import threading
from weakref import WeakSet

from tqdm import tqdm


class Bar(tqdm):
    """tqdm's own lock is shared with forked children, and one that is killed may hold it for ever."""

    monitor_interval = 0


def _forget_other_bars() -> None:
    Bar.set_lock(threading.RLock())
    Bar._instances = WeakSet()


_forget_other_bars()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_bars)
