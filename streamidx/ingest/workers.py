"""Reading files in other processes: on all cores, and where a hang or a crash stops only one file.

A worker is a plain subprocess. One from `multiprocessing` would either fork this process, with its SQLite
connections, or run the user's main script again.
"""

import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
from weakref import WeakSet

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.faults import MAX_MEMORY_BYTES, explain
from streamidx.ingest.readers.fields import Rows
from streamidx.ingest.readers.files import Input, file_rows

# A worker that has nothing to send for this long has hung.
TIMEOUT_SECONDS, TIMEOUT_SECONDS_PER_MB = 30.0, 5.0

COMMAND = [sys.executable, "-P", "-m", __name__]

# A worker answers with lists of rows, of about this size, and an empty one at the end of the file.
_MESSAGE_BYTES = 1 << 18
_MESSAGES_AHEAD = 4
_POLL_SECONDS = 0.1
# How faulthandler's report of a timeout starts, and no pickle does.
_WATCHDOG = b"T"


class Job:
    """One file's rows on their way from a worker."""

    def __init__(self, input: Input, options: ReadOptions, stop: threading.Event | None) -> None:
        size = 0
        with suppress(OSError):
            size = os.path.getsize(input.location)
        self.input, self.options = input, options
        self.timeout = TIMEOUT_SECONDS + TIMEOUT_SECONDS_PER_MB * size / 1e6
        self.dropped = False
        self._stop = stop
        self._messages: queue.Queue[list[Any]] = queue.Queue(_MESSAGES_AHEAD)

    def put(self, message: list[Any]) -> None:
        while not self.dropped:
            with suppress(queue.Full):
                return self._messages.put(message, timeout=_POLL_SECONDS)

    def rows(self) -> Rows:
        while not (self._stop and self._stop.is_set()):
            with suppress(queue.Empty):
                if not (message := self._messages.get(timeout=_POLL_SECONDS)):
                    return
                yield from message
        yield None, InputError("the daemon stopped before the file was read")


@contextmanager
def pool(size: int) -> Iterator[Callable[[Job], Job]]:
    """Gives a function that queues a job. Jobs start in that order, and those left at the end are dropped."""
    waiting, jobs = queue.SimpleQueue[Job | None](), WeakSet[Job]()
    workers: list[_Worker] = []

    def submit(job: Job) -> Job:
        jobs.add(job)
        waiting.put(job)
        if len(workers) < size:
            workers.append(_Worker(waiting))
        return job

    try:
        yield submit
    finally:
        for job in jobs:
            job.dropped = True
        for _ in workers:
            waiting.put(None)
        for worker in workers:
            worker.close()


class _Worker(threading.Thread):
    """Takes jobs from a queue up to a None, and has its process read them. That starts when it is needed."""

    def __init__(self, jobs: queue.SimpleQueue[Job | None]) -> None:
        super().__init__(name="streamidx-read", daemon=True)
        self._jobs = jobs
        self._process: subprocess.Popen[bytes] | None = None
        self.start()

    def run(self) -> None:
        for job in iter(self._jobs.get, None):
            try:
                if not job.dropped:
                    self._relay(job)
            except Exception as error:
                self._end_process()
                job.put([(None, explain(error))])
            job.put([])
        self._end_process()

    def close(self) -> None:
        while self.is_alive():
            if process := self._process:
                process.kill()
            self.join(_POLL_SECONDS)

    def _relay(self, job: Job) -> None:
        process: Any = self._process or _start_process()
        self._process = process
        with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            _send(process.stdin, (job.input, job.options, job.timeout))
            while not process.stdout.peek(1).startswith(_WATCHDOG):
                if not (message := pickle.load(process.stdout)):
                    return
                if job.dropped:
                    return self._end_process()
                job.put(message)
            raise LimitError(f"reading it was given up after the limit of {job.timeout:.0f} seconds")
        raise InputError(
            f"the library that reads it crashed, or ran out of its {MAX_MEMORY_BYTES >> 30} GB of memory"
            f" (exit status {process.wait()})"
        )

    def _end_process(self) -> None:
        if process := self._process:
            with suppress(OSError), process:
                process.kill()
            self._process = None


def _start_process() -> subprocess.Popen[bytes]:
    variables = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    # In a process group of its own, Ctrl-C does not reach it and pass for a crash.
    return subprocess.Popen(
        COMMAND,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | variables,
        process_group=0,
    )


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _messages(rows: Rows) -> Iterator[list[Any]]:
    message, size = [], 0
    for place, row in rows:
        message.append((place, row))
        parts = getattr(row, "rows", [row] if type(row) is tuple else ())
        size += 200 + sum(len(part[0]) for part in parts if type(part[0]) is str)
        if size >= _MESSAGE_BYTES:
            yield message
            message, size = [], 0
    if message:
        yield message


def work() -> None:
    """A worker's whole life: answer requests until standard input ends."""
    # A service manager signals every process of the daemon, which then ends its workers itself.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    # What a library prints must not get among the answers.
    with open(os.dup(1), "wb") as answers, suppress(EOFError):
        os.dup2(2, 1)
        while True:
            input, options, timeout = pickle.load(sys.stdin.buffer)
            messages, message = _messages(file_rows(input, options)), None
            while message != []:
                # This watchdog needs neither the GIL nor a parent that is still alive.
                faulthandler.dump_traceback_later(timeout, file=answers, exit=True)
                message = next(messages, [])
                faulthandler.cancel_dump_traceback_later()
                _send(answers, message)


if __name__ == "__main__":
    work()
