"""The shards of one index that one worker finds on its disk, and those that it holds open."""

import asyncio
import math
import os
import pickle
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from streamidx.errors import InputError, StorageError, StreamidxError
from streamidx.segments.settings import Settings
from streamidx.sharded.shard import Job, Shard, ShardFile
from streamidx.store import shards
from streamidx.store.permissions import PRIVATE_FOLDER
from streamidx.threads import map_on_threads

_FILE = re.compile(r"shard-\d+\.db")


class ShardError(StorageError):
    """A shard or its worker cannot be reached. The next call looks for the shards again."""


class ShardCopy(NamedTuple):
    """A shard's file as one worker sees it."""

    record: shards.Record
    generation: int
    settings: dict[str, Any]
    is_open: bool


def file_name(number: int) -> str:
    return f"shard-{number:03}.db"


class Host:
    """Shards stay open between clients, so that a short-lived one finds them ready to search."""

    def __init__(self, directory: str, threads: int) -> None:
        self._directory = directory
        self._threads = threads
        self._open: dict[int, Shard] = {}
        self._opening = threading.Lock()

    def list_copies(self) -> list[ShardCopy]:
        with self._opening:
            for number in [number for number, shard in self._open.items() if not shard.is_on_disk]:
                self._open.pop(number).close()
            names = os.listdir(self._directory) if os.path.lexists(self._directory) else []
            copies = (self._describe(name) for name in sorted(names) if _FILE.fullmatch(name))
            return [copy for copy in copies if copy]

    def _describe(self, name: str) -> ShardCopy | None:
        path = os.path.join(self._directory, name)
        if not os.path.getsize(path):
            return None
        # This migrates an old file. Workers that share a disk wait for the one that got there first.
        with ShardFile(path, timeout=math.inf) as file:
            record, generation, settings = file.describe()
        if record is None and generation == 0:
            return None  # Its creation was cut short.
        if record is None or name != file_name(record.number):
            what = f"holds shard {record.number}" if record else "is an index, but no shard"
            raise InputError(f"{path} {what}")
        return ShardCopy(record, generation, settings, record.number in self._open)

    def create(self, records: list[shards.Record], saved: dict[str, Any]) -> None:
        os.makedirs(self._directory, PRIVATE_FOLDER, exist_ok=True)
        settings = Settings.from_dict(saved, self._directory)
        for record in records:
            with ShardFile(self._path(record)) as file:
                file.become(record, settings)

    def open(self, records: list[shards.Record], cache_mb: int | None = None) -> None:
        """Hold these shards and no others. All shards of the index exist by now."""
        with self._opening:
            for number in self._open.keys() - {record.number for record in records}:
                self._open.pop(number).close()
            for record in records:
                if record.number not in self._open:
                    os.stat(self._path(record))  # Index would create a file that has gone.
                    self._open[record.number] = Shard(self._path(record), record, self._threads)
                if cache_mb:
                    self._open[record.number].limit_cache(cache_mb)
                if not record.complete:
                    self._open[record.number].mark_complete()

    def run(self, index_id: str, jobs: Mapping[int, Job], together: bool) -> dict[int, Any]:
        """The results of those jobs whose shards are held here."""
        held = [shard for number, shard in self._open.copy().items() if number in jobs]
        held = [shard for shard in held if shard.index_id == index_id and shard.is_on_disk]
        threads = self._threads if together else 1
        results = map_on_threads(lambda _, i: jobs[held[i].number](held[i]), len(held), threads)
        return {shard.number: result for shard, result in zip(held, results, strict=True)}

    def _path(self, record: shards.Record) -> str:
        return os.path.join(self._directory, file_name(record.number))


# By worker as well as by directory, since workers may be threads of one process.
_hosts: dict[tuple[str, str], Host] = {}


def perform(worker: Any, directory: str, work: Callable[[Host], Any]) -> Any:
    """The work's result, or our error as a value: Dask would log a raised one, with the user's text."""
    host = _hosts.setdefault((worker.id, directory), Host(directory, worker.state.nthreads))
    try:
        return work(host)
    except StreamidxError as error:
        return error
    except OSError as error:
        return StorageError(f"on worker {worker.address}: {error}")


async def serve(request: bytes, dask_worker: Any) -> bytes:
    """What `Client.run` calls. The work goes to a thread, or the worker would miss its heartbeats."""
    return await asyncio.to_thread(lambda: pickle.dumps(perform(dask_worker, *pickle.loads(request))))
