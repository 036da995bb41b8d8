"""Failing the Nth write or sync of each kind of work, for growing N, by strace.

strace counts each thread's calls apart, and fails number `_DOOMED`. So each attempt runs on a new thread,
which first wastes as many calls as it takes for the Nth real one to have that number.
"""

import errno
import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from bench import ROOT
from bench.harness.processes import command
from bench.harness.trial import check
from bench.scenarios.crashes import History, check_migrated, format_1_file, frequent_merges, step_of, write
from streamidx import Index, StorageError

_DOOMED = 200
# A full disk stays full; an I/O error strikes once.
_FAULTS = {"pwrite64": "ENOSPC:when={}+", "fdatasync": "EIO:when={}", "fsync": "EIO:when={}"}
_WASTE: dict[str, Callable[[], object]] = {
    "pwrite64": partial(os.pwrite, 1 << 20, b"", 0),
    "fdatasync": partial(os.fdatasync, 1 << 20),
    "fsync": partial(os.fsync, 1 << 20),
}


def fail_each_call(folder: Path, stride: int = 1) -> Counter[str]:
    """Returns how many errors each kind of work reported. Only every `stride`-th write is failed."""
    faults = [f"--inject={call}:error={fault.format(_DOOMED)}" for call, fault in _FAULTS.items()]
    strace = ["strace", "-f", "--seccomp-bpf", "-o", os.devnull, f"--trace={','.join(_FAULTS)}", *faults]
    done = command(*strace, sys.executable, "-m", __name__, folder, stride, cwd=ROOT)
    return Counter(json.loads(done.stdout))


def _on_new_thread(work: Callable[..., Any], *arguments: Any) -> Any:
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def _is_failed(call: str) -> bool:
    try:
        _WASTE[call]()
    except OSError as error:
        return error.errno != errno.EBADF
    raise AssertionError("the descriptor was meant to be invalid")


def _attempt(work: Callable[[], object], call: str, nth: int) -> tuple[StorageError | None, bool]:
    """The work's error, and whether it made too few calls to meet the fault."""
    for _ in range(_DOOMED - nth):
        _is_failed(call)
    try:
        work()
    except StorageError as error:
        return error, False
    return None, _is_failed(call) != _FAULTS[call].endswith("+")


class _Subject:
    """One handle, which must stay right through every fault."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._history, self._made = folder, History(), 0
        self.index = Index(folder / "index.db")
        write(self.index, 1)
        self.backup()
        self._step = 1

    def write(self) -> None:
        write(self.index, self._step + 1)
        self._step += 1

    def backup(self) -> None:
        self.index.backup(self._folder / "backup.db")

    def create(self) -> None:
        self._made += 1
        Index(self._folder / f"new{self._made}.db").close()

    def migrate(self) -> None:
        self._made += 1
        Index(format_1_file(self._folder / "old.db", self._made)).close()

    def check(self, work: str) -> None:
        check(step_of(self.index) == self._step, "a write was not as its result said")
        self.write()
        self._history.check(self.index)
        for readonly in (True, False) if work == "migrate" else ():
            # Both write, and together could meet the fault.
            _on_new_thread(check_migrated, self._folder / "old.db", self._made, [readonly])
        if other := {"backup": "backup.db", "create": f"new{self._made}.db"}.get(work):
            with Index(self._folder / other) as index:
                self._history.check(index)


def _main(folder: Path, stride: int) -> None:
    subject, errors = _on_new_thread(_Subject, folder), Counter[str]()
    works = {"write": subject.write, "backup": subject.backup, "create": subject.create}
    works |= {"compact": subject.index.compact, "repair": subject.index.repair}
    works |= {"reindex": subject.index.reindex, "migrate": subject.migrate}
    for name, work in works.items():
        for call in _FAULTS:
            for nth in count(1, stride if call == "pwrite64" else 1):
                check(nth < _DOOMED, f"{name} never got past the fault")
                error, is_past = _on_new_thread(_attempt, work, call, nth)
                if name == "write" and call != "pwrite64" and error:
                    check("may yet prove saved" in str(error), f"a failed sync was reported as: {error}")
                errors[name] += error is not None
                _on_new_thread(subject.check, name)
                if is_past:
                    break
    _on_new_thread(subject.index.close)
    print(json.dumps(errors))


if __name__ == "__main__":
    with frequent_merges():
        _main(Path(sys.argv[1]), int(sys.argv[2]))
