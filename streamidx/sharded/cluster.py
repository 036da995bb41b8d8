"""The shards of one index as a client sees them: running jobs on them, and reading on one agreed view."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from streamidx.errors import BusyError
from streamidx.segments.settings import OpenOptions, Settings
from streamidx.sharded.exchange import Agreement, View, agree
from streamidx.sharded.host import Host, ShardError
from streamidx.sharded.placement import Placement, locate
from streamidx.sharded.shard import Job, ReadJob, Shard
from streamidx.sharded.transport import Transport
from streamidx.store.scopes import scoped

Result = TypeVar("Result")

# Under the lock only a write that its client has abandoned, or one made past Dask, can spoil an exchange.
_EXCHANGES = 5


class Cluster:
    def __init__(
        self, transport: Transport, options: OpenOptions, shards: int | None, cache_mb: int | None
    ) -> None:
        self.transport = transport
        self._cache_mb = cache_mb
        self._placement = locate(transport, options, shards, cache_mb)
        self._is_lost = self._has_written = False
        self.numbers = range(len(self._placement.workers))

    @property
    def settings(self) -> Settings:
        return self._placement.settings

    def locate(self) -> None:
        """Look for the shards again, and read their settings."""
        saved, index_id = OpenOptions(None, None, None), self._placement.index_id
        self._placement = locate(self.transport, saved, len(self.numbers), self._cache_mb, index_id)
        self._is_lost = False

    @contextmanager
    def located(self) -> Iterator["Shards"]:
        """Where the shards are. After a loss they are looked for again."""
        if self._is_lost:
            self.locate()
        try:
            yield Shards(self.transport, self._placement)
        except (ShardError, BusyError):
            self._is_lost = True
            raise

    @scoped
    def writing(self, documents: int = 0) -> Iterator[tuple["Shards", int]]:
        """The lock on the index, and the first of the arrivals that are reserved for `documents`."""
        with (
            self.located() as shards,
            self.transport.locked(documents, shards.placement.next_arrival) as first,
        ):
            self._has_written = True
            yield shards, first

    def on_one(self, number: int, job: Job) -> Any:
        """Run a job that needs nothing of the other shards."""
        with self.located() as shards:
            return shards.broadcast({number: job})[0]

    def on_each(self, job: Job) -> list[Any]:
        """`on_one` for every shard, in one round."""
        with self.located() as shards:
            return shards.each(job)

    def read(self, procedure: Callable[["ViewReader"], Result]) -> Result:
        """Run a procedure on one view that has every write acknowledged so far. It may be run again."""
        with self.located() as shards:
            if not self._has_written:
                with suppress(_StaleView):
                    return procedure(ViewReader(shards, None))
            with self.transport.locked():
                self._has_written = False
                for _ in range(_EXCHANGES):
                    with suppress(_StaleView):
                        return procedure(ViewReader(shards, _exchange(shards)))
        raise BusyError(
            f"{self.transport.directory} is busy: a program is writing to a shard's file directly"
        )

    def unload(self) -> None:
        with self.transport.locked():
            self._is_lost = True
            self.transport.send([(self.transport.workers(), partial(Host.open, records=[]))])


class Shards(NamedTuple):
    """The shards where they were last found. Each method is one round."""

    transport: Transport
    placement: Placement

    @property
    def numbers(self) -> range:
        return range(len(self.placement.workers))

    def by_worker(self, numbers: Iterable[int]) -> dict[str, list[int]]:
        held = defaultdict(list)
        for number in numbers:
            held[self.placement.workers[number]].append(number)
        return held

    def work(self, jobs: Mapping[int, Job], together: bool) -> Callable[[Host], Any]:
        return partial(Host.run, index_id=self.placement.index_id, jobs=jobs, together=together)

    def broadcast(self, jobs: Mapping[int, Job], *, together: bool = True) -> list[Any]:
        """Send one message to all workers concerned. `together` lets a worker's shards work at once."""
        replies = self.transport.send([(self.by_worker(jobs), self.work(jobs, together))])
        return self.results(jobs, replies)

    def each(self, job: Job) -> list[Any]:
        return self.broadcast(dict.fromkeys(self.numbers, job))

    def scatter(self, jobs: Mapping[int, Job]) -> list[Any]:
        """Send each worker its own jobs."""
        messages = [
            ([worker], self.work({number: jobs[number] for number in numbers}, True))
            for worker, numbers in self.by_worker(jobs).items()
        ]
        return self.results(jobs, self.transport.send(messages) if jobs else {})

    def results(self, numbers: Iterable[int], replies: Mapping[str, Mapping[int, Any]]) -> list[Any]:
        """Every shard's result, in the order given. This is where a partial answer is refused."""
        results = []
        for number in numbers:
            worker = self.placement.workers[number]
            if number not in replies.get(worker, ()):
                raise ShardError(
                    f"{self.transport.directory}: worker {worker} no longer holds shard {number}"
                )
            results.append(replies[worker][number])
        return results


class ViewReader:
    """Rounds that all see one view. The first may bring the shards the agreement on it."""

    def __init__(self, shards: Shards, agreement: Agreement | None) -> None:
        self._shards = shards
        self._agreement = agreement
        self._view: View | None = None

    def ask_all(self, job: ReadJob) -> list[Any]:
        return self._ask(dict.fromkeys(self._shards.numbers, job))

    def ask_one(self, number: int, job: ReadJob | None) -> Any:
        """The others still confirm the view: a commit on any of them changes the weights."""
        return self._ask({number: job})[number]

    def _ask(self, jobs: Mapping[int, ReadJob | None]) -> list[Any]:
        agreement, self._agreement = self._agreement, None
        answers = self._shards.broadcast(
            {n: partial(Shard.answer, job=jobs.get(n), agreement=agreement) for n in self._shards.numbers},
            together=False,
        )
        self._view = self._view or answers[0].view
        if self._view is None or any(answer.view != self._view for answer in answers):
            raise _StaleView
        return [answer.value for answer in answers]


class _StaleView(Exception):
    """The shards hold no one view that is current."""


def _exchange(shards: Shards) -> Agreement:
    offers = shards.each(Shard.offer)
    # A shard has just been opened, or missed the last agreement.
    if len({offer.base for offer in offers}) > 1:
        offers = shards.each(partial(Shard.offer, from_nothing=True))
    return agree(offers)
