"""The daemon: a thread for each source, all writing through one funnel."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest.daemon import events, rotations, streams
from streamidx.ingest.daemon.sink import Sink, log
from streamidx.ingest.daemon.tail import Tailer
from streamidx.ingest.daemon.watch import SETTLE_SECONDS, Watcher
from streamidx.ingest.funnel import Funnel
from streamidx.ingest.options import ReadOptions
from streamidx.segments.writer import Transaction
from streamidx.store import sources
from streamidx.store.lock import daemon_lock

_EXPIRY_SECONDS = 1.0


@dataclass(frozen=True)
class Plan:
    """What a daemon reads and keeps. One that has nothing to do but read standard input ends with it."""

    watch: Sequence[str] = ()
    tail: Sequence[str] = ()
    stdin: bool = False
    serving: bool = False
    options: ReadOptions = field(default_factory=ReadOptions)
    replace: bool = False
    settle: float = SETTLE_SECONDS
    max_age: timedelta | None = None
    keep_last: int | None = None

    def __post_init__(self) -> None:
        if not (self.watch or self.tail or self.stdin or self.serving):
            raise InputError("nothing to do: give --watch, --tail or --stdin, or leave out --no-http")
        if self.tail or self.stdin:
            streams.check_options(self.options)


class Daemon:
    """`run` returns once `stop` is set and the batches in hand are committed. A fault sets `stop` too."""

    def __init__(self, index: Index, funnel: Funnel, plan: Plan, stop: threading.Event) -> None:
        self._plan = plan
        self._stop = stop
        self._sink = Sink(index, funnel, stop, replace=plan.replace)
        self._faults: list[Exception] = []

    def run(self) -> None:
        with ExitStack() as stack:
            if (self._plan.watch or self._plan.tail) and not self._sink.index.database.in_memory:
                stack.enter_context(self._sole_follower())
            threads = [threading.Thread(target=self._guarded, args=(task,)) for task in self._tasks()]
            for thread in threads:
                thread.start()
                stack.callback(thread.join)
            stack.callback(self._stop.set)
            # Polled: a signal handler sets it in this thread, and could deadlock inside its `wait`.
            while not self._stop.is_set():
                time.sleep(0.2)
                self._sink.summarise()
        if not self._faults:
            self._expire()
        self._sink.summarise(now=True)
        if self._faults:
            raise self._faults[0]

    def _sole_follower(self) -> ExitStack:
        """Two daemons that followed one file would each add its lines."""
        database, stack = self._sink.index.database, ExitStack()
        stack.enter_context(daemon_lock(database.path, database.name))
        return stack

    def _tasks(self) -> list[Callable[[], None]]:
        plan, sink = self._plan, self._sink
        patterns = rotations.Patterns(plan.tail)
        tasks: list[Callable[[], None]] = []
        for root in _outermost(plan.watch):
            watcher = Watcher(sink, root, plan.options, plan.settle, patterns)
            tasks.append(partial(events.keep_watching, watcher, self._stop))
            log.info("watching %s", watcher.root)
        if plan.tail:
            tasks.append(Tailer(sink, patterns, plan.options).run)
            log.info(
                "tailing %s%s",
                ", ".join(plan.tail),
                "" if patterns.survey((), ()) else " (no file matches yet)",
            )
        if plan.stdin:
            tasks.append(self._read_stdin)
        if plan.max_age is not None or plan.keep_last is not None:
            tasks.append(self._keep_expiring)
        return tasks

    def _guarded(self, task: Callable[[], None]) -> None:
        try:
            task()
        except Exception as fault:
            self._faults.append(fault)
            self._stop.set()

    def _read_stdin(self) -> None:
        plan = self._plan
        streams.follow_pipe(sys.stdin.fileno(), self._sink, plan.options)
        if not self._stop.is_set():
            log.info("standard input has ended")
        if not (plan.watch or plan.tail or plan.serving):
            self._stop.set()

    def _keep_expiring(self) -> None:
        while not self._stop.wait(_EXPIRY_SECONDS):
            self._expire()

    def _expire(self) -> None:
        age, keep_last = self._plan.max_age, self._plan.keep_last
        if age is None and keep_last is None:
            return

        def write(transaction: Transaction) -> int:
            before = None if age is None else max(0, int(1e6 * (time.time() - age.total_seconds())))
            sources.expire_rejects(transaction.connection, before, keep_last)
            return self._sink.index.expire(age, keep_last)

        self._sink.count(expired=self._sink.commit(write))


def _outermost(roots: Sequence[str]) -> list[str]:
    """A folder inside another is watched already."""
    real = {os.path.join(os.path.realpath(root), ""): root for root in roots}
    return [
        root
        for path, root in real.items()
        if not any(path != other and path.startswith(other) for other in real)
    ]
