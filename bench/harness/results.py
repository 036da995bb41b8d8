"""Recorded figures: one JSON file per suite and corpus, with the machine and versions that gave them."""

import json
import os
import platform
import re
import sqlite3
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from bench import CACHE
from bench.harness.trial import Row, Trial

FOLDER = CACHE / "results"

_PACKAGES = [
    "bm25s",
    "dask",
    "datasketch",
    "numba",
    "numpy",
    "scikit-learn",
    "sparse-dot-topn",
    "sqlite-utils",
    "streamidx",
    "tantivy",
]


def save(suite: str, trial: Trial) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    record = {"hardware": _hardware(), "versions": _versions(), "rows": [asdict(row) for row in trial.rows]}
    _path(suite, trial.corpus).write_text(json.dumps(record, indent=1))


def forget(suite: str, corpus: str) -> None:
    _path(suite, corpus).unlink(missing_ok=True)


def load(suite: str, corpus: str) -> dict[str, Any] | None:
    path = _path(suite, corpus)
    if not path.exists():
        return None
    record = json.loads(path.read_text())
    return record | {"rows": [Row(**row) for row in record["rows"]]}


def _path(suite: str, corpus: str) -> Path:
    return FOLDER / f"{suite}-{corpus or 'all'}.json"


def _hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"


def _versions() -> dict[str, str]:
    found = {package.name.lower().replace("_", "-"): package.version for package in distributions()}
    versions = {name: found[name] for name in _PACKAGES if name in found}
    return {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version, **versions}
