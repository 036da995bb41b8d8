"""PISA, a static C++ engine, timed in a process of its own."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.harness import corpora
from bench.harness.processes import command, environment
from bench.harness.timing import SelfTimed
from bench.harness.trial import check
from bench.peers.inputs import segmented


class Pisa:
    def __init__(self, corpus: str) -> None:
        # -P keeps this folder off the path, where its modules would hide the standard library's.
        worker = [environment("pyterrier-pisa"), "-P", Path(__file__).with_name("pisa_worker.py")]

        def build(path: Path) -> None:
            words = path.with_name("words.txt")
            corpora.write(words, map(segmented, corpora.stream(corpora.file(corpus))))
            command(*worker, path, words, input="")

        folder = corpora.cached(f"pisa-words-{corpus}", build)
        self.process = subprocess.Popen(
            [*worker, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.version, self.variants = json.loads(self.process.stdout.readline())

    def rival(self, variant: str) -> SelfTimed:
        return SelfTimed(lambda batches: [self._search_many(variant, queries) for queries in batches])

    def _search_many(self, variant: str, queries: Sequence[str]) -> float:
        print(json.dumps([variant, list(map(segmented, queries))]), file=self.process.stdin, flush=True)
        hits, seconds = json.loads(self.process.stdout.readline())
        check(hits > 9 * len(queries), "PISA found too few hits")
        return seconds
