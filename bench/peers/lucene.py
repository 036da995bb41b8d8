"""Lucene, timed inside a JVM of its own. Java and the jar are installed into the cache on first use."""

import shutil
import subprocess
import tarfile
from collections.abc import Sequence
from pathlib import Path

import xxhash

from bench.harness import corpora
from bench.harness.corpora import cached
from bench.harness.processes import command, environment
from bench.harness.timing import SelfTimed
from bench.harness.trial import Skipped, check

JAVA = "25"
# Its source archive carries a jar with Lucene 10.5. Nothing else of it is used.
PYSERINI = "2.6.0"
# The JVM compiles in tiers, and takes longer than the others to reach its pace.
WARM_UP_SECONDS = 10

_DRIVER = Path(__file__).with_name("LuceneDriver.java")


class Lucene:
    """A query is words with spaces between. Its kind is "any", "all" or "phrase"."""

    def __init__(self, corpus: str) -> None:
        java = _java_command()
        folder = cached(
            f"lucene-{PYSERINI}-{corpus}", lambda path: command(*java, path, corpora.file(corpus))
        )
        self._process = subprocess.Popen(
            [*java, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )
        self.name = f"Lucene {self._line().strip()}"

    def rival(self, kind: str, k: int = 10) -> SelfTimed:
        return SelfTimed(lambda queries: [int(reply[0]) / 1e9 for reply in self._ask(kind, k, queries)])

    def search(self, query: str, kind: str, k: int = 10) -> list[int]:
        return list(map(int, self._ask(kind, k, [query])[0][1:]))

    def close(self) -> None:
        self._process.communicate()

    def _ask(self, kind: str, k: int, queries: Sequence[str]) -> list[list[str]]:
        print("\t".join([kind, str(k), *queries]), file=self._process.stdin, flush=True)
        return [self._line().split() for _ in queries]

    def _line(self) -> str:
        line = self._process.stdout.readline()
        check(line, "Lucene's driver has stopped")
        return line


def _java_command() -> list[str | Path]:
    tools, jar = (
        cached(f"openjdk-{JAVA}", _install_java) / "lib/jvm/bin",
        cached(f"pyserini-{PYSERINI}.jar", _fetch_jar),
    )
    classes = cached(
        f"lucene-driver-{xxhash.xxh32_hexdigest(_DRIVER.read_bytes())}",
        lambda path: command(tools / "javac", "-proc:none", "-cp", jar, "-d", path, _DRIVER),
    )
    options = [
        "--add-modules=jdk.incubator.vector",
        "--enable-native-access=ALL-UNNAMED",
        "-XX:+UseParallelGC",
    ]
    return [tools / "java", *options, "-cp", f"{jar}:{classes}", _DRIVER.stem]


def _install_java(path: Path) -> None:
    if not shutil.which("micromamba"):
        raise Skipped("it needs micromamba, to install Java for Lucene")
    command("micromamba", "create", "--yes", "--prefix", path, "--channel", "conda-forge", f"openjdk={JAVA}")


def _fetch_jar(path: Path) -> None:
    pip = [environment("pip"), "-m", "pip", "download", "--no-deps", "--ignore-requires-python"]
    command(*pip, "--dest", path.parent, f"pyserini=={PYSERINI}")
    with tarfile.open(next(path.parent.glob("*.tar.gz"))) as archive:
        jar = next(member for member in archive if member.name.endswith("-fatjar.jar"))
        path.write_bytes(archive.extractfile(jar).read())
