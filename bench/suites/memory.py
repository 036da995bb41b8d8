"""Memory while ingesting.

The peak resident size of a fresh process that reads its text from a file. Ingesting GCIDE over and over adds
text but no words.
"""

from contextlib import closing
from pathlib import Path

from bench.harness import corpora
from bench.harness.ours import Streamidx
from bench.harness.processes import in_new_process, peak_memory
from bench.harness.trial import Trial

CORPORA = ("gcide",)


def run(trial: Trial) -> None:
    peaks = in_new_process(_ingest, trial.scratch / "ours.db", corpora.file(trial.corpus))
    trial.record("Ingesting 8 copies", peaks[7], "B", peer="2 copies", theirs=peaks[1], target=1 / 1.5)


def _ingest(path: Path, source: Path) -> list[int]:
    with closing(Streamidx(path)) as engine:
        peaks = []
        for _ in range(8):
            engine.write(enumerate(corpora.stream(source), len(engine)))
            peaks.append(peak_memory())
    return peaks
