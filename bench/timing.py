"""Clocks. Rivals take turns, so that a noisy moment falls on all of them."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def timed(work: Callable[..., object], *arguments: Any) -> float:
    """The seconds that one call takes."""
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def race(
    rivals: Mapping[str, Callable[[Any], object]],
    inputs: Sequence[Any],
    *,
    rounds: int = 5,
    limit: float = 1.5,
    between: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """Each rival's seconds per input: the median, over the rounds, of a round's mean.

    The inputs are dealt into one share per round and one to warm up on, so no rival sees an input twice.
    A slow rival skips the rest of a share once it is on course to take over `limit` seconds in all.
    `between` runs before each call, off the clock.
    """
    means: dict[str, list[float]] = {name: [] for name in rivals}
    for turn in range(rounds + 1):
        for name, work in rivals.items():
            spent, calls = 0.0, 0
            for item in inputs[turn :: rounds + 1]:
                between()
                seconds = timed(work, item)
                # The very first call may compile, which must not cut the warm-up short.
                spent += seconds if turn or calls else 0
                calls += 1
                if spent > limit / rounds:
                    break
            means[name].append(spent / calls)
    return {name: statistics.median(seconds[1:]) for name, seconds in means.items()}


def best_of(repeats: int, rivals: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Each rival's shortest time for a job too long to repeat often."""
    turns = [{name: timed(work) for name, work in rivals.items()} for _ in range(repeats)]
    return {name: min(turn[name] for turn in turns) for name in rivals}
