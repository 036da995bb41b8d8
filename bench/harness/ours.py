"""streamidx as the suites use it. A document's id is its position in the corpus."""

import shutil
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from bench import CACHE, ROOT
from bench.harness import corpora
from bench.harness.trial import Trial
from streamidx import Document, Hit, Index, kernels

BUCKETS = 10_000

# The code that decides what an index file holds.
_FORMAT_FOLDERS = ("streamidx/segments", "streamidx/store", "streamidx/analysis", "migrations")

# Left alone, a process interprets each kernel for a while first. The startup suite times that.
kernels.mode = "compiled"


class Streamidx:
    """An Index behind the methods that the peers have."""

    def __init__(self, path: Path, **options: Any) -> None:
        self.index = Index(path, **options)

    def write(self, documents: Iterable[tuple[int, str]], batch: int | None = None) -> None:
        if batch == 1:
            for id, text in documents:
                self.index.add(text, id=id)
        else:
            options = {"batch_size": batch} if batch else {}
            self.index.add_many((Document(str(id), text) for id, text in documents), **options)

    def refresh(self) -> None:
        """Every search sees the latest commit."""

    def search(self, query: str, k: int = 10) -> list[Hit]:
        return self.index.search(query, k, include=())

    def __len__(self) -> int:
        return len(self.index)

    def close(self) -> None:
        self.index.close()


def documents(corpus: str) -> Iterator[Document]:
    """A corpus with a `bucket` to filter on and four labels."""
    for n, text in enumerate(corpora.stream(corpora.file(corpus))):
        yield Document(str(n), text, {"bucket": n % BUCKETS}, "abcd"[n % 4])


def index_file(corpus: str) -> Path:
    """A corpus as `add_many` leaves it, not compacted.

    It is cached until the code that decides its format changes. Do not write to it.
    """

    def build(path: Path) -> None:
        for stale in CACHE.glob(f"streamidx-{corpus}-*"):
            stale.unlink()
        with Index(path) as index:
            index.add_many(documents(corpus))

    return corpora.cached(f"streamidx-{corpus}-{_format_hash()}.db", build)


def own_copy(trial: Trial) -> Path:
    """The trial's corpus in an index that it may write to."""
    return Path(shutil.copy(index_file(trial.corpus), trial.scratch / "ours.db"))


@cache
def _format_hash() -> str:
    files = sorted(file for folder in _FORMAT_FOLDERS for file in (ROOT / folder).rglob("*.py"))
    return xxhash.xxh32_hexdigest(b"".join(file.read_bytes() for file in files))
