"""Running kernels on all cores, on plain threads: numba's own would kill forked children."""

import os
import threading
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, TypeVar

from streamidx import deadlines
from streamidx.checks import whole_number

Result = TypeVar("Result")


def thread_count(asked: int | None) -> int:
    if asked is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return whole_number("threads", asked, 1)


def map_on_threads(job: Callable[[int, int], Result], jobs: int, threads: int) -> list[Result]:
    """`job(worker, number)` for each number. No two jobs run at once with the same `worker`.

    Job 0 runs on the calling thread, so no interrupt can leave that one running. The caller's deadline
    holds on every thread, and is checked before each job.
    """
    threads, token = min(threads, jobs), deadlines.current()

    def run(worker: int, number: int) -> Result:
        deadlines.check()
        return job(worker, number)

    if threads <= 1:
        return [run(0, number) for number in range(jobs)]
    from concurrent.futures import ThreadPoolExecutor

    numbers, stopped, starting = count(1), False, threading.Lock()
    results: dict[int, Result] = {}

    def work(worker: int) -> None:
        nonlocal stopped
        # The pool does not wait for a thread whose start was interrupted, so none begins until all can.
        with starting:
            pass
        try:
            with deadlines.cancellable(token):
                if worker == 0:
                    results[0] = run(0, 0)
                while not stopped and (number := next(numbers)) < jobs:
                    results[number] = run(worker, number)
        except BaseException:
            stopped = True
            raise

    with ThreadPoolExecutor(threads - 1) as pool:
        with starting:
            stopped = True
            others = [pool.submit(work, worker) for worker in range(1, threads)]
            stopped = False
        work(0)
        for other in others:
            other.result()
    return [results[number] for number in range(jobs)]


def all_at_once(jobs: Sequence[Callable[[], Any]]) -> list[Any]:
    """The results of some calls, made on all cores. The first runs on the calling thread."""
    return map_on_threads(lambda _, number: jobs[number](), len(jobs), thread_count(None))
