"""Running kernels on all cores, on plain threads: numba's own would kill forked children."""

import os
import threading
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from streamidx.checks import whole_number

Result = TypeVar("Result")


def thread_count(asked: int | None) -> int:
    if asked is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return whole_number("threads", asked, 1)


def map_on_threads(job: Callable[[int, int], Result], jobs: int, threads: int) -> list[Result]:
    """`job(worker, number)` for each number. No two jobs run at once with the same `worker`.

    Job 0 runs on the calling thread, so no interrupt can leave that one running.
    """
    threads = min(threads, jobs)
    if threads <= 1:
        return [job(0, number) for number in range(jobs)]
    from concurrent.futures import ThreadPoolExecutor

    numbers, stopped, starting = count(1), False, threading.Lock()
    results: dict[int, Result] = {}

    def work(worker: int) -> None:
        nonlocal stopped
        # The pool does not wait for a thread whose start was interrupted, so none begins until all can.
        with starting:
            pass
        try:
            if worker == 0:
                results[0] = job(0, 0)
            while not stopped and (number := next(numbers)) < jobs:
                results[number] = job(worker, number)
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
