"""Just after installing.

Whole commands with no compiled kernels on disk. They are interpreted, while another process compiles.
"""

import json
import os
import time

from bench.harness import corpora
from bench.harness.processes import STREAMIDX, command
from bench.harness.timing import timed
from bench.harness.trial import Trial

CORPORA = ("small",)
BY_NAME_ONLY = True


def run(trial: Trial) -> None:
    kernels, source, notices = trial.scratch / "kernels", trial.scratch / "small.jsonl", []
    source.write_text("".join(json.dumps({"text": text}) + "\n" for text in trial.texts))
    variables = os.environ | {"NUMBA_CACHE_DIR": str(kernels), "STREAMIDX_KERNELS": "auto"}

    def streamidx(verb: str, argument: object) -> None:
        done = command(STREAMIDX, verb, trial.scratch / "new.db", argument, env=variables)
        notices.append(done.stderr.lower().count("compiling"))

    start = time.perf_counter()
    trial.record("The first `add`", timed(streamidx, "add", source))
    trial.record("The first `search`", timed(streamidx, "search", corpora.queries(trial.texts, 3, 1)[0]))
    trial.record("Waits for compilation in those two", sum(notices), "", peer="limit", theirs=0, target=1)
    # The compiler holds this file while it works.
    while any(kernels.rglob("compiling")) and time.perf_counter() < start + 1800:
        time.sleep(0.2)
    trial.record("Until the background compiler is done", time.perf_counter() - start)
