"""The daemon: a thread for each source, all writing through one sink."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from streamidx.errors import InputError
from streamidx.index import Index
from streamidx.ingest import databases
from streamidx.ingest.daemon.sink import Sink
from streamidx.ingest.funnel import Funnel
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.selection import EVERYTHING, Selection
from streamidx.ingest.sources import lines, moves
from streamidx.ingest.sources.folder import SETTLE_SECONDS, Folder
from streamidx.ingest.sources.kafka_settings import KafkaSettings
from streamidx.ingest.sources.pipe import Pipe
from streamidx.ingest.sources.rotations import Patterns
from streamidx.ingest.sources.source import Source, log
from streamidx.ingest.sources.table import Poll, PolledTable
from streamidx.ingest.sources.tail import Tail
from streamidx.ingest.sources.topic import Topic
from streamidx.maintenance.deletion import check_time_field

_EXPIRY_SECONDS = 1.0
_REVIEW_SECONDS = 600.0


@dataclass(frozen=True)
class Plan:
    """What a daemon reads and keeps. One that has nothing to do but read standard input ends with it."""

    watch: Sequence[str] = ()
    tail: Sequence[str] = ()
    poll: Poll | None = None
    topics: Sequence[KafkaSettings] = ()
    stdin: bool = False
    serving: bool = False
    options: ReadOptions = field(default_factory=ReadOptions)
    chosen: Selection = EVERYTHING
    replace: bool = False
    settle: float = SETTLE_SECONDS
    max_age: timedelta | None = None
    time_field: str | None = None
    keep_last: int | None = None

    def __post_init__(self) -> None:
        if not (self.follows or self.stdin or self.serving):
            raise InputError(
                "nothing to do: give --watch, --tail, --poll, --kafka or --stdin, or leave out --no-http"
            )
        if self.time_field is not None:
            if self.max_age is None:
                raise InputError("--time-field needs --max-age")
            check_time_field("--time-field", self.time_field)
        if self.tail or self.stdin or self.topics:
            lines.check_options(self.options)

    @property
    def follows(self) -> bool:
        """Whether it has a source with a position."""
        return bool(self.watch or self.tail or self.poll or self.topics)

    @property
    def expires(self) -> bool:
        return self.max_age is not None or self.keep_last is not None


class Daemon:
    """`run` returns once `stop` is set and the batches in hand are committed. A fault sets `stop` too."""

    def __init__(self, index: Index, funnel: Funnel, plan: Plan, stop: threading.Event) -> None:
        self._index = index
        self._plan = plan
        self._stop = stop
        self._sink = Sink(funnel, stop, replace=plan.replace)
        self._faults: list[Exception] = []
        self._review_time_field_at = 0.0

    def run(self) -> None:
        plan = self._plan
        with ExitStack() as stack:
            if plan.follows:
                stack.enter_context(self._index.sources.following())
            tasks: list[Callable[[], None]] = [partial(self._follow, source) for source in self._sources()]
            if plan.expires:
                tasks.append(self._keep_expiring)
            for task in tasks:
                (thread := threading.Thread(target=self._guarded, args=(task,))).start()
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

    def _sources(self) -> list[Source]:
        plan, index = self._plan, self._index
        patterns = Patterns(plan.tail, plan.chosen)
        paths = [*plan.watch, *(folder for folder, *_ in patterns.folders())]
        paths += filter(None, [plan.poll and databases.sqlite_file(plan.poll.url)])
        if paths or plan.tail:
            self._sink.persist(partial(moves.locate, index, paths, plan.options))
        found: list[Source] = []
        roots = {os.path.realpath(folder): folder for folder in plan.watch}
        for root, folder in roots.items():
            found.append(
                Folder(index, folder, plan.options, plan.settle, plan.chosen, patterns, roots, plan.expires)
            )
            log.info("watching %s", root)
        if plan.tail:
            found.append(Tail(index, patterns, plan.options))
            log.info(
                "tailing %s%s", found[-1].name, "" if patterns.scan((), ()) else " (no file matches yet)"
            )
        if plan.poll:
            found.append(PolledTable(index, plan.poll, plan.options, replace=plan.replace))
            log.info("polling %s", found[-1].name)
        for settings in {(topic.servers, topic.topic): topic for topic in plan.topics}.values():
            found.append(Topic(index, settings, plan.options))
            log.info("consuming %s", found[-1].name)
        if plan.stdin:
            found.append(Pipe(sys.stdin.fileno(), plan.options))
        return found

    def _guarded(self, task: Callable[[], None]) -> None:
        try:
            task()
        except Exception as fault:
            self._faults.append(fault)
            self._stop.set()

    def _follow(self, source: Source) -> None:
        self._sink.follow(source)
        if not (self._plan.follows or self._plan.serving):
            self._stop.set()

    def _keep_expiring(self) -> None:
        while not self._stop.wait(_EXPIRY_SECONDS):
            self._expire()

    def _expire(self) -> None:
        age, keep_last = self._plan.max_age, self._plan.keep_last
        if age is None and keep_last is None:
            return

        def write() -> int:
            before = None if age is None else max(0, int(1e6 * (time.time() - age.total_seconds())))
            self._index.sources.expire_rejects(before, keep_last)
            try:
                return self._index.expire(age, keep_last, by=self._plan.time_field)
            except InputError:  # The field holds no time yet, which the review has logged.
                return 0 if keep_last is None else self._index.expire(keep_last=keep_last)

        self._sink.persist(self._review_time_field)
        self._sink.count(expired=self._sink.commit(write))

    def _review_time_field(self) -> None:
        """Documents without a time stay for ever, so a misspelt field must not go unnoticed."""
        field = self._plan.time_field
        if field is None or time.monotonic() < self._review_time_field_at or not len(self._index):
            return
        try:
            remarks = self._index.review_filter({field: {"$lt": datetime.now(UTC)}})
        except InputError as error:
            remarks = [str(error)]
        for remark in remarks:
            log.warning("--time-field: %s", remark)
        self._review_time_field_at = time.monotonic() + _REVIEW_SECONDS
