"""Forked children, which start at once and share the test's patches."""

import os
import signal
import traceback
from contextlib import contextmanager

from bench.scenarios.crashes import FORK

NOBODY = 65534


class Child:
    """Runs `work()` in a forked process. It can talk to the test through `work`'s `pipe`, if it takes one."""

    def __init__(self, work, *, talks=False):
        self.pipe, theirs = FORK.Pipe()

        def run():
            signal.alarm(120)
            try:
                theirs.send((True, work(theirs) if talks else work()))
            except BaseException:
                theirs.send((False, traceback.format_exc()))

        self.process = FORK.Process(target=run, daemon=True)
        self.process.start()
        theirs.close()

    def result(self):
        succeeded, value = self.pipe.recv()
        self.process.join()
        assert succeeded, value
        return value


def in_child(work):
    return Child(work).result()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def drop_privileges():
    """Root may write anywhere."""
    if os.geteuid() == 0:
        os.setgid(NOBODY)
        os.setuid(NOBODY)


@contextmanager
def read_only(folder):
    def set_modes(folder_mode, file_mode):
        for file in folder.iterdir():
            file.chmod(file_mode)
        folder.chmod(folder_mode)

    set_modes(0o555, 0o444)
    try:
        yield
    finally:
        set_modes(0o755, 0o644)
