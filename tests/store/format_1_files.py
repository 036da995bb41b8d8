"""Files that release 0.1.0 wrote, and what it answered from them.

Run this file with that release's Python to write them again.
"""

import gzip
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from streamidx import Analyzer, Index, InputError

FOLDER = Path(__file__).parent / "formats"
LINES = "".join(json.dumps({"text": f"line {n} of the log"}) + "\n" for n in range(5)) + "{broken\n"
_WORDS = [
    "the",
    "a",
    "of",
    "dog",
    "dogs",
    "running",
    "ran",
    "café",
    "C++",
    "hepatitis",
    "B",
    "x_y",
    "北京",
    "大学",
    "owl",
    "den",
    "red",
    "fox",
    "quoted",
]


def unpack(name, path):
    path.write_bytes(gzip.decompress((FOLDER / f"{name}.db.gz").read_bytes()))
    return path


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def answers(index):
    """As JSON would give them back."""

    def hits(query, **options):
        try:
            return [(hit.id, round(hit.score, 9)) for hit in index.search(query, 8, **options)]
        except InputError:
            return "refused"

    X, ids, terms = index.matrix()
    found = {
        "documents": [(d.id, d.text, d.metadata, d.label, d.added.isoformat()) for d in index.documents()],
        "size": (len(index), index.stats().terms, index.stats().tokens, index.stats().arrivals),
        "matrix": (ids, terms, X.sum(axis=0).round(8).tolist()),
        "counts": index.counts(ids[-1]),
        "cosine": hits("dogs running café w3 北京"),
        "bm25": hits("red fox w1", scoring="bm25"),
        "filter": hits("dog fox owl", where={"year": {"$gte": 2003}, "_label": "b"}),
        "word": hits("dog fox owl", require="red", exclude="den"),
        "phrase": hits("dog fox owl", require="the dog"),
        "similar": [(hit.id, round(hit.score, 9)) for hit in index.similar(ids[0], 3)],
        "labels": (index.labels(), index.classify("red fox").label),
    }
    return json.loads(json.dumps(found))


def change(index, step, count=12):
    rng = random.Random(step)
    words = _WORDS + [f"w{n}" for n in range(count)]
    with index.transaction():
        for number in rng.sample(range(3 * count), count):
            text = " ".join(rng.choices(words, k=rng.randrange(12))) + " the dog" * (number % 5 == 0)
            metadata = {"year": 2000 + number % 7} | ({"title": f"Title{number}"} if number % 2 else {})
            index.add(text, id=f"d{number}", metadata=metadata, label="ab"[number % 2])
        index.add("zqxword " + "owl " * 300, id=f"zqx{step}", metadata={"zqxkey": 1}, label="zqxlabel")
    index.delete(f"zqx{step}", f"d{step}")


def _save(name, path, index=None):
    if index is not None:
        (FOLDER / f"{name}.json").write_text(json.dumps(answers(index)) + "\n")
    with closing(sqlite3.connect(path)) as live, closing(sqlite3.connect(f"{path}.{name}")) as copy:
        live.backup(copy)
    (FOLDER / f"{name}.db.gz").write_bytes(gzip.compress(Path(f"{path}.{name}").read_bytes(), mtime=0))


def _make(folder):
    from streamidx.sklearn import StreamingTfidfVectorizer

    for name, options in {
        "1-text": {"analyzer": "english"},
        "1-counts": {"analyzer": Analyzer("english", ngram_range=(1, 2)), "store_text": False},
    }.items():
        with Index(path := folder / name, **options) as index:
            for step in range(5):
                change(index, step)
                if step == 2:
                    _save(name, path, index)
            _save(f"{name}-later", path, index)
    vectorizer = StreamingTfidfVectorizer(n_features=8, path=(path := folder / "columns"))
    vectorizer.partial_fit(["red fox"]).partial_fit(["ant den"])
    _save("1-columns", path)
    (folder / "log.jsonl").write_text(LINES)
    daemon = [sys.executable, "-m", "streamidx", "daemon", "index.db", "--tail", "log.jsonl", "--no-http"]
    with Index(path := folder / "index.db") as index, subprocess.Popen(daemon, cwd=folder) as process:
        while len(index) < 5:
            time.sleep(0.1)
        time.sleep(1)
        process.terminate()
    _save("1-tailed", path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _make(Path(scratch))
