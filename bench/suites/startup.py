"""Whole commands.

Each is a new process, with three-word queries; the time is the median of five, and the memory their peak.
On 2,000 documents `streamidx search` faces `sqlite-utils search` on FTS5, with the words joined by OR and
without pandas, which doubles its start-up. It imports numpy if that is there, so it is timed both ways.
"""

import json
import os
from functools import partial
from pathlib import Path

import sqlite_utils

from bench import peers
from bench.harness import corpora, oracle, ours
from bench.harness.commands import compare_commands
from bench.harness.processes import STREAMIDX, command, environment
from bench.harness.timing import race
from bench.harness.trial import Trial
from streamidx import Hit

CORPORA = ("small", "million")


def run(trial: Trial) -> None:
    path, queries = ours.own_copy(trial), corpora.queries(trial.texts, 3, 6)
    command(STREAMIDX, "search", path, queries[0], env=os.environ | {"STREAMIDX_KERNELS": "compiled"})
    printed = json.loads(command(STREAMIDX, "search", path, queries[0], "--json").stdout)
    oracle.fitted(trial.corpus).check(queries[0], [Hit(hit["id"], hit["score"]) for hit in printed])
    if trial.corpus == "small":
        _against_sqlite_utils(trial, path, queries)
    else:
        compare_commands(trial, path, trial.texts, within=1.5)


def _against_sqlite_utils(trial: Trial, path: Path, queries: list[str]) -> None:
    database = corpora.cached(f"sqlite-utils-{trial.corpus}.db", partial(_build_fts, trial.texts))

    def sqlite_utils_search(python: Path, query: str) -> None:
        command(
            python, "-m", "sqlite_utils", "search", database, "documents", peers.any_word(query), "--limit=10"
        )

    rivals = {
        "ours": partial(command, STREAMIDX, "search", path),
        "with numpy": partial(sqlite_utils_search, environment("sqlite-utils", "numpy")),
        "alone": partial(sqlite_utils_search, environment("sqlite-utils")),
        "help": lambda _: command(STREAMIDX, "--help"),
    }
    seconds = race(rivals, queries, limit=60)
    record = partial(trial.record, "`search`", seconds["ours"])
    record(peer="sqlite-utils beside numpy", theirs=seconds["with numpy"], target=1)
    record(peer="sqlite-utils alone", theirs=seconds["alone"])
    trial.record("`--help`", seconds["help"])


def _build_fts(texts: list[str], path: Path) -> None:
    with sqlite_utils.Database(path) as database:
        table = database["documents"].insert_all(({"id": n, "text": t} for n, t in enumerate(texts)), pk="id")
        table.enable_fts(["text"]).optimize()
