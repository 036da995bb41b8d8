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
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from streamidx.errors import InputError, LimitError
from streamidx.ingest.options import ReadOptions
from streamidx.ingest.readers.faults import MAX_MEMORY_BYTES, explain
from streamidx.ingest.readers.fields import Rows
from streamidx.ingest.readers.files import Input, file_rows

# A worker that sends nothing for this long has hung.
PATIENCE_SECONDS, PATIENCE_SECONDS_PER_MB = 30.0, 5.0

COMMAND = [sys.executable, "-P", "-m", __name__]

# A worker answers with lists of rows, of about this size, and an empty one at the end of the file.
_MESSAGE_BYTES = 1 << 18
_MESSAGES_AHEAD = 4
_POLL_SECONDS = 0.1


class Job:
    """One file's rows on their way from a worker."""

    def __init__(self, input: Input, options: ReadOptions, stop: threading.Event | None) -> None:
        size = 0
        with suppress(OSError):
            size = os.path.getsize(input.location)
        self.request = input, options, PATIENCE_SECONDS + PATIENCE_SECONDS_PER_MB * size / 1e6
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


class Pool:
    """Jobs start in the order given. Each thread has a worker, which it starts when it first needs one."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._workers: set[subprocess.Popen[bytes]] = set()

    def submit(self, job: Job) -> None:
        self._jobs.put(job)
        if len(self._threads) < self._size:
            self._threads.append(threading.Thread(target=self._serve, name="streamidx-read", daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """Every job must have been read to its end, or dropped."""
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            while thread.is_alive():
                for worker in list(self._workers):
                    worker.kill()
                thread.join(_POLL_SECONDS)

    def _serve(self) -> None:
        worker = None
        for job in iter(self._jobs.get, None):
            if job.dropped:
                continue
            finished = False
            try:
                worker = worker or self._start()
                finished = _relay(worker, job)
            except Exception as error:
                job.put([(None, explain(error))])
            job.put([])
            if worker and not finished:
                self._end(worker)
                worker = None
        if worker:
            self._end(worker)

    def _start(self) -> subprocess.Popen[bytes]:
        variables = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        # In a process group of its own, Ctrl-C does not reach it and pass for a crash.
        worker = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | variables,
            process_group=0,
        )
        self._workers.add(worker)
        return worker

    def _end(self, worker: subprocess.Popen[bytes]) -> None:
        with suppress(OSError), worker:
            worker.kill()
        worker.wait()
        self._workers.discard(worker)


def _relay(worker: subprocess.Popen[bytes], job: Job) -> bool:
    """Pass a worker's rows to the job. False if that was dropped before their end."""
    assert worker.stdin and worker.stdout
    patience, hung = job.request[-1], threading.Event()

    def give_up() -> None:
        hung.set()
        worker.kill()

    try:
        _send(worker.stdin, job.request)
        while not job.dropped:
            timer = threading.Timer(patience, give_up)
            timer.daemon = True
            timer.start()
            try:
                message = pickle.load(worker.stdout)
            finally:
                timer.cancel()
            if not message:
                return True
            job.put(message)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        if hung.is_set():
            raise LimitError(f"reading it was given up after the limit of {patience:.0f} seconds") from None
        raise InputError(
            f"the library that reads it crashed, or ran out of its {MAX_MEMORY_BYTES >> 30} GB of memory"
            f" (exit status {worker.wait()})"
        ) from None
    return False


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
    yield from [message, []] if message else [[]]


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
            input, options, patience = pickle.load(sys.stdin.buffer)
            # This ends a hung worker whose parent was killed.
            faulthandler.dump_traceback_later(2 * patience, exit=True)
            for message in _messages(file_rows(input, options)):
                faulthandler.cancel_dump_traceback_later()
                _send(answers, message)
                if message:
                    faulthandler.dump_traceback_later(2 * patience, exit=True)


if __name__ == "__main__":
    work()
