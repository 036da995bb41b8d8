"""Whole commands on a large index, against their time on 2,000 documents."""

import compileall
import os
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench import ROOT
from bench.harness import corpora, ours
from bench.harness.processes import STREAMIDX, Usage, measured
from bench.harness.trial import Trial, check

RUNS = 5
MEMORY = 150e6

# Root may write anywhere, until it gives up that right.
_OBEYING_MODES = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def compare_commands(trial: Trial, large: Path, sample: Sequence[str], within: float) -> None:
    """`large` is alone in a folder of the trial's own, and starts with the documents of `sample`."""
    compileall.compile_dir(ROOT / "streamidx", quiet=1)  # As pip does, for the peer too.
    small, runs = ours.index_file("small"), _runs(sample)
    small_runs, printed, usual = _runs(corpora.load("small")), {}, {}
    for name in runs[0]:
        _run(large, runs[0][name], ["env", "STREAMIDX_KERNELS=compiled"])  # Compile off the clock.
        pairs = [
            (_run(large, run[name]), _run(small, few[name]))
            for run, few in zip(runs, small_runs, strict=True)
        ]
        on_large, on_small = zip(*pairs, strict=True)
        printed[name], usual[name] = [usage.output for usage in on_large], _median(on_small)
        trial.compare(name, {"ours": _median(on_large), "on 2,000 documents": usual[name]}, 1 / within)
        peak = max(usage.memory for usage in on_large)
        trial.compare(f"{name}: peak memory", {"ours": peak, "limit": MEMORY}, 1, "B")

    with _read_only(large):
        for name in runs[0]:
            usages = [_run(large, run[name], _OBEYING_MODES) for run in runs]
            check([usage.output for usage in usages] == printed[name], f"{name} differs when read-only")
            seconds = {"ours": _median(usages), "on 2,000 documents": usual[name]}
            trial.compare(f"{name}: from a read-only folder", seconds, 1 / within)


def _runs(texts: Sequence[str]) -> list[dict[str, tuple[str, ...]]]:
    """For each run, each command's verb and arguments."""
    runs = []
    for id in range(100, 100 * RUNS + 1, 100):
        (query,) = corpora.queries(texts, 3, 1, seed=id)
        runs.append(
            {
                "`search`": ("search", query),
                "`search --scoring bm25`": ("search", query, "--scoring", "bm25"),
                "`search --where`": ("search", query, "--where", f"bucket<{ours.BUCKETS // 2}"),
                "`similar`": ("similar", str(id)),
                "`keywords`": ("keywords", str(id)),
                "`explain`": ("explain", " ".join(texts[id].split()[-3:]).lstrip("-"), str(id)),
                "`stats`": ("stats",),
            }
        )
    return runs


def _run(path: Path, arguments: tuple[str, ...], prefix: Sequence[str] = ()) -> Usage:
    return measured(*prefix, STREAMIDX, arguments[0], path, *arguments[1:])


def _median(usages: Sequence[Usage]) -> float:
    return statistics.median(usage.seconds for usage in usages)


@contextmanager
def _read_only(path: Path) -> Iterator[None]:
    path.chmod(0o400)
    path.parent.chmod(0o500)
    try:
        measured(*_OBEYING_MODES, "test", "!", "-w", path.parent)
        yield
    finally:
        path.parent.chmod(0o700)
        path.chmod(0o600)
