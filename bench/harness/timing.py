"""Clocks. Rivals take turns, so that a noisy moment falls on all of them."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple, Self

# With fewer calls, the 99th percentile would be a guess.
_CALLS_FOR_P99 = 100


class Seconds(float):
    """A typical time, with the 99th percentile of the calls behind it if they are enough."""

    p99: float | None = None

    @classmethod
    def of(cls, typical: float, calls: Sequence[float]) -> Self:
        seconds = cls(typical)
        if len(calls) >= _CALLS_FOR_P99:
            seconds.p99 = statistics.quantiles(calls, n=100, method="inclusive")[-1]
        return seconds


class SelfTimed(NamedTuple):
    """A rival in another process, which holds its own clock so that the pipe is not on it."""

    seconds_for_each: Callable[[Sequence[Any]], list[float]]

    def on(self, convert: Callable[[Any], Any]) -> "SelfTimed":
        """The same rival, for inputs that need converting."""
        return SelfTimed(lambda inputs: self.seconds_for_each(list(map(convert, inputs))))


Rival = Callable[[Any], object] | SelfTimed


def timed(work: Callable[..., object], *arguments: Any) -> float:
    """The seconds that one call takes."""
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def race(
    rivals: Mapping[str, Rival],
    inputs: Sequence[Any],
    *,
    rounds: int = 5,
    limit: float = 1.5,
    between: Callable[[], object] = lambda: None,
) -> dict[str, Seconds]:
    """Each rival's seconds per input: the median, over the rounds, of a round's mean.

    The inputs are dealt into one share per round and one to warm up on, so no rival sees an input twice.
    All are timed on the same inputs: as many as the slowest, at its warm-up's pace, gets through in `limit`
    seconds. `between` runs before each call, off the clock.
    """
    first, *shares = (inputs[turn :: rounds + 1] for turn in range(rounds + 1))
    slowest = max(_pace(rival, first, limit / rounds, between) for rival in rivals.values())
    size = max(1, int(min(len(inputs), limit / rounds / slowest)))
    turns = [{name: _run(rival, share[:size], between) for name, rival in rivals.items()} for share in shares]
    return {
        name: Seconds.of(
            statistics.median(statistics.fmean(turn[name]) for turn in turns),
            [seconds for turn in turns for seconds in turn[name]],
        )
        for name in rivals
    }


def warm_up(rivals: Iterable[Rival], inputs: Sequence[Any], seconds: float = 1.5) -> None:
    """Keep each rival busy for a while, to fill its caches. Time it on other inputs afterwards."""
    for rival in rivals:
        _run(rival, inputs[:1])  # It may compile.
        end, starts = time.perf_counter() + seconds, cycle(range(0, len(inputs), 20))
        while time.perf_counter() < end:
            start = next(starts)
            _run(rival, inputs[start : start + 20])


def _pace(rival: Rival, inputs: Sequence[Any], budget: float, between: Callable[[], object]) -> float:
    calls, spent = [], 0.0
    for item in inputs:
        calls += _run(rival, [item], between)
        # The very first call may compile, which must not cut the warm-up short.
        spent += calls[-1] if len(calls) > 1 else 0
        if spent > budget:
            break
    return max(1e-9, statistics.fmean(calls[len(calls) // 2 :]))


def _run(rival: Rival, inputs: Sequence[Any], between: Callable[[], object] = lambda: None) -> list[float]:
    if isinstance(rival, SelfTimed):
        return rival.seconds_for_each(inputs)
    calls = []
    for item in inputs:
        between()
        calls.append(timed(rival, item))
    return calls


def best_of(repeats: int, rivals: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Each rival's shortest time for a job too long to repeat often."""
    turns = [{name: timed(work) for name, work in rivals.items()} for _ in range(repeats)]
    return {name: min(turn[name] for turn in turns) for name in rivals}
