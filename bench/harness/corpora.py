"""The text that the benchmarks run on, and queries drawn from it."""

import fcntl
import gzip
import random
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import count, islice, pairwise
from pathlib import Path

import numpy as np

from bench import CACHE

HAN = "\u4e00-\u9fff"
QUERY_LENGTHS = (3, 10, 40)

# Chinese has no spaces, and most of its words are two characters long.
_QUERY_WORD = re.compile(f"[{HAN}]{{1,2}}|[^\\W_{HAN}]{{2,}}")
_BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_ROFF = re.compile(r'^\.\\".*|^\.\w+|\\f(\(..|.)|\\\*?\(..|\\.', re.MULTILINE)


def load(name: str) -> list[str]:
    """The documents of a corpus, each on one line."""
    return list(stream(file(name)))


def stream(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8") as lines:
        yield from (line[:-1] for line in lines)


def file(name: str) -> Path:
    """A text file that holds a corpus, one document a line."""
    return cached(f"{name}.txt", lambda path: write(path, _SOURCES[name]()))


def write(path: Path, texts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as lines:
        lines.writelines(" ".join(text.split()) + "\n" for text in texts)


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """A file or folder in the cache. It is built aside, so an interrupted build is never taken for whole."""
    path, aside = CACHE / name, CACHE / "unfinished" / name
    aside.parent.mkdir(parents=True, exist_ok=True)
    with (aside.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another run may be building it.
        if not path.exists():
            shutil.rmtree(aside, ignore_errors=True)
            aside.mkdir()
            build(aside / name)
            (aside / name).rename(path)
            shutil.rmtree(aside)
    _read_through(path)
    return path


@cache
def _read_through(path: Path) -> None:
    """The system may have dropped a peer's index from its cache since it was built."""
    for file in filter(Path.is_file, path.rglob("*")):
        with file.open("rb") as stream:
            while stream.read(1 << 20):
                pass


def queries(texts: Sequence[str], words: int, count: int, seed: int = 0) -> list[str]:
    """Distinct queries, each `words` consecutive words of a random document, stop words included."""
    rng = random.Random(f"{seed} {words}")
    found: dict[str, None] = {}
    for _ in range(1000 * count):
        text = rng.choice(texts)
        window = rng.randrange(max(1, len(text) - 2000))
        spans = [word.span() for word in _QUERY_WORD.finditer(text, window, window + 2000)]
        if len(text) > 2000:
            spans = spans[1:-1]  # The window may have cut these.
        if len(spans) >= words:
            first = rng.randrange(len(spans) - words + 1)
            passage = text[spans[first][0] : spans[first + words - 1][1]]
            found[" ".join(re.findall(f"[^\\W_]{{2,}}|[{HAN}]", passage.lower()))] = None
            if len(found) == count:
                return list(found)
    raise ValueError(f"The texts do not hold {count} distinct runs of {words} words")


def phrases(texts: Sequence[str], words: int, count: int, seed: int = 0) -> list[str]:
    """Distinct runs of plain words with only a space between them, which every engine reads as one phrase."""
    rng, found = random.Random(f"{seed} {words}"), dict[str, None]()
    run = re.compile(rf"(?<!\S)(?=([a-z]{{2,}}(?: [a-z]{{2,}}){{{words - 1}}})(?!\S))")
    for _ in range(1000 * count):
        if runs := run.findall(rng.choice(texts).lower()):
            found[rng.choice(runs)] = None
            if len(found) == count:
                return list(found)
    raise ValueError(f"The texts do not hold {count} distinct phrases of {words} words")


def generate(seed: int = 0) -> Iterator[str]:
    """Endless documents with GCIDE's lengths and word frequencies.

    One word in twenty comes from an unbounded Zipf tail, so the vocabulary keeps growing by Heaps' law.
    """
    running_text, lengths, vocabulary = _gcide_words()
    for chunk in count():
        rng = np.random.default_rng([seed, chunk])
        ends = rng.choice(lengths, 5000).cumsum()
        words = rng.choice(running_text, ends[-1])
        rare = np.flatnonzero(rng.random(len(words)) < 0.05)
        ranks = np.minimum(50_000 * rng.pareto(0.43, len(rare)), 1e15).astype(np.int64).tolist()
        words[rare] = [f"{vocabulary[rank % len(vocabulary)]}{rank // len(vocabulary)}" for rank in ranks]
        flat = words.tolist()
        yield from (" ".join(flat[start:end]) for start, end in pairwise([0, *ends.tolist()]))


@cache
def _gcide_words() -> tuple[np.ndarray, np.ndarray, list[str]]:
    vocabulary: dict[str, str] = {}
    entries = [
        [vocabulary.setdefault(word, word) for word in re.findall(r"\w\w+", text.lower())]
        for text in load("gcide")
    ]
    running_text = np.array([word for entry in entries for word in entry], dtype=object)
    return running_text, np.array([len(entry) for entry in entries]), list(vocabulary)


def debian(package: str, path: str) -> Path:
    """The root folder under which a Debian package's `path` lies: installed, or else downloaded."""
    if Path("/", path).exists():
        return Path("/")

    def unpack(folder: Path) -> None:
        fetch = ["apt-get", "download", package]
        if not shutil.which("apt-get") or subprocess.run(fetch, cwd=folder.parent).returncode:
            raise SystemExit(
                f"Could not download Debian's {package}. Run `apt-get update`, or unpack the package "
                f"into {CACHE / package}."
            )
        subprocess.run(["dpkg-deb", "--extract", *folder.parent.glob("*.deb"), folder], check=True)

    return cached(package, unpack)


def _unzip(path: Path) -> str:
    return gzip.decompress(path.read_bytes()).decode(errors="replace")


def _gcide() -> Iterator[str]:
    def number(digits: str) -> int:
        return sum(_BASE64.index(digit) << 6 * place for place, digit in enumerate(reversed(digits)))

    where = "usr/share/dictd/gcide.index"
    index = debian("dict-gcide", where) / where
    data = gzip.decompress(index.with_suffix(".dict.dz").read_bytes())
    lines = index.read_text("latin-1").split("\n")[:-1]
    for start, size in sorted({tuple(map(number, line.split("\t")[1:])) for line in lines}):
        yield data[start : start + size].decode(errors="replace")


def _linux() -> Iterator[str]:
    where = "usr/share/doc/linux-doc-6.1/Documentation"
    for path in sorted((debian("linux-doc-6.1", where) / where).rglob("*.gz")):
        if path.name.endswith((".rst.gz", ".txt.gz", ".yaml.gz")) and not path.is_symlink():
            yield _unzip(path)


def _chinese() -> Iterator[str]:
    """The sections of the simplified and traditional manual pages, without their markup."""
    root = debian("manpages-zh", "usr/share/man/zh_CN/man1/ls.1.gz")
    for path in sorted(root.glob("usr/share/man/zh_*/man*/*.gz")):
        if not path.is_symlink():
            sections = (_ROFF.sub(" ", section) for section in _unzip(path).split("\n.SH")[1:])
            yield from filter(re.compile(f"[{HAN}]").search, sections)


_SOURCES: dict[str, Callable[[], Iterable[str]]] = {
    "small": lambda: random.Random(0).sample(load("gcide"), 2000),
    "gcide": _gcide,
    "linux": _linux,
    "chinese": _chinese,
    "million": lambda: islice(generate(), 1_000_000),
    "ten-million": lambda: islice(generate(), 10_000_000),
}
