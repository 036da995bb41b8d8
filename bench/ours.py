"""streamidx as the suites use it. A document's id is its position in the corpus."""

import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import xxhash

import streamidx
from bench import CACHE, corpora
from bench.trial import Trial
from streamidx import Document, Hit, Index, kernels

BUCKETS = 10_000

# Left alone, a process interprets each kernel for a while first. The startup suite times that.
kernels.mode = "compiled"


class Streamidx:
    """An Index behind the methods that the peers have."""

    def __init__(self, path: Path) -> None:
        self.index = Index(path)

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


def index_file(corpus: str) -> Path:
    """A corpus as `add_many` leaves it, not compacted, with a `bucket` to filter on and four labels.

    It is cached until the package's source changes. Do not write to it.
    """

    def build(path: Path) -> None:
        for stale in CACHE.glob(f"streamidx-{corpus}-*"):
            stale.unlink()
        with Index(path) as index:
            index.add_many(
                Document(str(n), text, {"bucket": n % BUCKETS}, "abcd"[n % 4])
                for n, text in enumerate(corpora.stream(corpora.file(corpus)))
            )

    return corpora.cached(f"streamidx-{corpus}-{_source_hash()}.db", build)


def own_copy(trial: Trial) -> Path:
    """The trial's corpus in an index that it may write to."""
    return Path(shutil.copy(index_file(trial.corpus), trial.scratch / "ours.db"))


@cache
def _source_hash() -> str:
    files = sorted(Path(streamidx.__file__).parent.rglob("*.py"))
    return xxhash.xxh32_hexdigest(b"".join(file.read_bytes() for file in files))
