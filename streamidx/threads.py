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
    """`job(worker, number)` for each number. No two jobs run at once with the same `worker`."""
    threads = min(threads, jobs)
    if threads <= 1:
        return [job(0, number) for number in range(jobs)]
    from concurrent.futures import ThreadPoolExecutor

    numbers, stopped = count(), threading.Event()
    results: dict[int, Result] = {}

    def work(worker: int) -> None:
        try:
            while (number := next(numbers)) < jobs and not stopped.is_set():
                results[number] = job(worker, number)
        except BaseException:
            stopped.set()
            raise

    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work, worker) for worker in range(1, threads)]
        work(0)
        for other in others:
            other.result()
    return [results[number] for number in range(jobs)]
