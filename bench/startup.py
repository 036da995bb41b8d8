"""Whole processes.

A three-word `streamidx search` against `sqlite-utils search` on FTS5 with the same words joined by OR.
pandas, which doubles sqlite-utils' start-up, is not installed. It also imports numpy if that is there, so it
is timed both ways. "After installing" means with no compiled kernels on disk.
"""

import json
import os
from functools import partial
from pathlib import Path

import sqlite_utils

from bench import corpora, oracle, ours, peers
from bench.processes import STREAMIDX, command, environment
from bench.timing import race, timed
from bench.trial import Trial, check
from streamidx import Hit

CORPORA = ("small", "million")


def run(trial: Trial) -> None:
    small = trial.corpus == "small"
    search = partial(command, STREAMIDX, "search", ours.index_file(trial.corpus))
    database = corpora.cached(f"sqlite-utils-{trial.corpus}.db", partial(_build_fts, trial.texts))

    def sqlite_utils_search(python: Path, query: str) -> None:
        command(
            python, "-m", "sqlite_utils", "search", database, "documents", peers.any_word(query), "--limit=10"
        )

    rivals = {
        "ours": search,
        "with numpy": partial(sqlite_utils_search, environment("sqlite-utils", "numpy")),
    }
    if small:
        rivals["alone"] = partial(sqlite_utils_search, environment("sqlite-utils"))
        rivals["help"] = lambda _: command(STREAMIDX, "--help")
    queries = corpora.queries(trial.texts, 3, 12)
    seconds = race(rivals, queries, limit=60)
    hits = [Hit(hit["id"], hit["score"]) for hit in json.loads(search(queries[0], "--json").stdout)]
    oracle.fitted(trial.corpus).check(queries[0], hits)

    record = partial(trial.record, "`streamidx search`", seconds["ours"])
    record(peer="sqlite-utils beside numpy", theirs=seconds["with numpy"], target=1 / 1.5 if small else 1)
    if small:
        record(peer="sqlite-utils alone", theirs=seconds["alone"])
        trial.record(
            "`streamidx --help`", seconds["help"], peer="that search", theirs=seconds["ours"], target=3
        )
        _after_installing(trial, queries[0])


def _build_fts(texts: list[str], path: Path) -> None:
    with sqlite_utils.Database(path) as database:
        table = database["documents"].insert_all(({"id": n, "text": t} for n, t in enumerate(texts)), pk="id")
        table.enable_fts(["text"]).optimize()


def _after_installing(trial: Trial, query: str) -> None:
    variables = os.environ | {"NUMBA_CACHE_DIR": str(trial.scratch / "kernels")}
    notices = []

    def streamidx(verb: str, name: str, argument: object) -> None:
        done = command(STREAMIDX, verb, trial.scratch / name, argument, env=variables)
        notices.append(done.stderr.lower().count("compiling"))

    for corpus in ("small", "gcide"):
        lines = (json.dumps({"text": text}) + "\n" for text in corpora.load(corpus))
        (trial.scratch / f"{corpus}.jsonl").write_text("".join(lines))

    trial.record(
        "First `add` after installing", timed(streamidx, "add", "a.db", trial.scratch / "small.jsonl")
    )
    trial.record("First `search` after installing", timed(streamidx, "search", "a.db", query))
    trial.record("Waits for compilation in those two", sum(notices), "", peer="limit", theirs=0, target=1)
    large = trial.scratch / "gcide.jsonl"
    trial.record("First `add` of GCIDE, which compiles", timed(streamidx, "add", "b.db", large))
    trial.record("Second `add` of GCIDE, to a new file", timed(streamidx, "add", "c.db", large))
    check(notices[2:] == [1, 0], f"the two large jobs gave {notices[2:]} notices of compiling")
