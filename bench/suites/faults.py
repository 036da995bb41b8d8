"""Crashes, faults, damage and a long run.

Any lost write, wrong answer or unclear error fails the run, so the counts are of cases that ended well.
docs/reliability.md says what each one checks. The window holds 100,000 generated documents and moves by
1,000 with each commit; sizes are peaks and times are medians. Its process has also loaded scikit-learn.
"""

import shutil
from functools import partial
from pathlib import Path

from bench.harness.processes import in_new_process
from bench.harness.trial import Skipped, Trial
from bench.scenarios import crashes, damage, injection, malformed, window

BY_NAME_ONLY = True

KILLS = 1000
DAMAGED_FILES = 2000
MALFORMED_FILES = 2000
STREAM, WINDOW, BATCH = 5_000_000, 100_000, 1000

_FIGURES = {
    "file": ("File", "B"),
    "log": ("WAL", "B"),
    "memory": ("Resident memory", "B"),
    "segments": ("Segments", ""),
    "commit": ("A commit", "s"),
    "first search": ("First search after a commit", "s"),
    "search": ("Later searches", "s"),
}


def run(trial: Trial) -> None:
    if not shutil.which("strace"):
        raise Skipped("it needs strace")

    def folder(name: str) -> Path:
        (trial.scratch / name).mkdir()
        return trial.scratch / name

    for work, kills in crashes.kill_repeatedly(folder("kills"), KILLS).most_common():
        trial.record(f"Killed during {work}", kills, "")
    for work, errors in injection.fail_each_call(folder("faults")).most_common():
        trial.record(f"A write or sync failed during {work}", errors, "")
    for outcome, files in damage.damage_repeatedly(folder("damage"), DAMAGED_FILES).most_common():
        trial.record(f"Damaged files: {outcome}", files, "")
    old = partial(crashes.format_1_file, number=0)
    for outcome, files in damage.damage_repeatedly(folder("old"), DAMAGED_FILES // 4, make=old).most_common():
        trial.record(f"Damaged files of format 1: {outcome}", files, "")
    for outcome, files in malformed.malform_repeatedly(folder("malformed"), MALFORMED_FILES).most_common():
        trial.record(f"Malformed files with valid checksums: {outcome}", files, "")
    periods = in_new_process(window.stream, trial.scratch / "window.db", STREAM, WINDOW, BATCH)
    for figure, (name, unit) in _FIGURES.items():
        for number, period in enumerate(periods, 1):
            reached = number * STREAM / window.PERIODS / 1e6
            trial.record(name, period[figure], unit, column=f"to {reached:g}M documents")
