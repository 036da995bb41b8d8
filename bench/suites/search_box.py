"""The search box's quality.

`Index.find` at its defaults. The share of queries whose first hit is the right one: a page of Debian's
python3.11-doc for the first three words of its title, and a package in apt's list for its name. FTS5 weighs
titles ten times. nDCG@10 is the mean over Cranfield, CACM and SciFact, with `english` and any
word, and needs `--data`. The ranking's few settings were chosen on those sets.
Some of CACM's questions quote a title that it lacks, and a quoted phrase is required.
"""

import gzip
import json
import random
import re
import sqlite3
import statistics
import subprocess
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial

from bench.harness import corpora, ours  # noqa: F401  It fixes the kernels' mode.
from bench.harness.trial import Skipped, Trial
from bench.suites.quality import ENGLISH_SETS, Collection
from streamidx import Document, Index
from streamidx.ingest.reading import read_documents

PACKAGES_ASKED = 2000
# Whether to rerank, and what a question's quotation marks become.
RANKINGS = {
    "without quotes": (False, " "),
    "reranked, without quotes": (True, " "),
    "reranked, as written": (True, '"'),
}


def pages() -> list[Document]:
    where = "usr/share/doc/python3.11/html/library"

    def build(path):
        files = sorted((corpora.debian("python3.11-doc", where) / where).parent.rglob("*.html"))
        found = [[page.text, page.metadata] for page in read_documents(list(map(str, files)))]
        path.write_text(json.dumps(found))

    found = json.loads(corpora.cached("python-pages.json", build).read_text())
    return [Document(str(id), *page) for id, page in enumerate(found)]


def title_queries(documents: list[Document]) -> dict[str, str]:
    """By the page's id. Words that begin several titles have no one right page."""
    titles = {page.id: page.metadata.get("title", "").rpartition(" — Python")[0] for page in documents}
    asked = {id: " ".join(re.findall("[a-z]{2,}", title.lower())[:3]) for id, title in titles.items()}
    uses = Counter(asked.values())
    return {id: query for id, query in asked.items() if query and uses[query] == 1}


def unfinished(query: str) -> str:
    last = query.split()[-1]
    return query[: len(query) - len(last)] + last[: max(3, (len(last) + 1) // 2)]


def mistyped(query: str, rng: random.Random) -> str | None:
    """With a letter of the longest word dropped, changed, added or swapped."""
    word = max(query.split(), key=len)
    if len(word) < 6:
        return None
    at = rng.randrange(1, len(word) - 1)
    head, letter, tail = (
        word[:at],
        rng.choice(sorted(set("abcdefghijklmnopqrstuvwxyz") - {word[at]})),
        word[at:],
    )
    edits = {tail[1:], letter + tail[1:], letter + tail, tail[1] + tail[0] + tail[2:]} - {tail}
    return query.replace(word, head + rng.choice(sorted(edits)), 1)


def packages() -> list[Document]:
    try:
        listing = subprocess.run(
            ["apt-cache", "dumpavail"], capture_output=True, text=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        listing = ""
    found = dict(re.findall(r"^Package: (.*)\n(?:.+\n)*?Description(?:-en)?: (.*)", listing, re.MULTILINE))
    if len(found) < PACKAGES_ASKED:
        raise Skipped("it needs apt's package list: run `apt-get update`")
    return [Document(name, text, {"name": name}) for name, text in found.items()]


def first_share(first: Callable[[str], str | None], queries: Mapping[str, str]) -> float:
    return statistics.fmean(first(query) == id for id, query in queries.items())


def first_of(index: Index, query: str, prefix: bool = False) -> str | None:
    return next((hit.id for hit in index.find(query, 1, prefix=prefix, count=False, include=()).hits), None)


def fts5_first(connection: sqlite3.Connection, query: str, prefix: bool = False) -> str | None:
    written = " ".join(f'"{word}"' for word in query.split()) + "*" * prefix
    sql = "SELECT rowid FROM pages WHERE pages MATCH ? ORDER BY bm25(pages, 10, 1) LIMIT 1"
    return next((str(id) for (id,) in connection.execute(sql, [written])), None)


def ndcgs(trial: Trial, name: str) -> list[float]:
    """For each of RANKINGS."""
    collection, lines = Collection(trial.dataset(name)), (trial.dataset(name) / "docs.jsonl.gz").read_bytes()
    with Index(":memory:", analyzer="english") as index:
        records = enumerate(map(json.loads, gzip.decompress(lines).splitlines()))
        index.add_many(Document(str(row), one["text"], {"title": one["title"]}) for row, one in records)

        def rows(text: str, rerank: bool, quote: str) -> list[int]:
            found = index.find(text.replace('"', quote), words="any", rerank=rerank, count=False, include=())
            return [int(hit.id) for hit in found.hits]

        texts = collection.queries.values()
        return [collection.ndcg(rows(text, *options) for text in texts) for options in RANKINGS.values()]


def run(trial: Trial) -> None:
    record, documents, rng = partial(trial.record, unit="", higher_is_better=True), pages(), random.Random(0)
    whole = title_queries(documents)
    cases = [
        ("words of its title", whole, False, 0.93),
        ("the last one unfinished", {id: unfinished(query) for id, query in whole.items()}, True, 0.87),
        (
            "with one typo",
            {id: typo for id, query in whole.items() if (typo := mistyped(query, rng))},
            False,
            0.85,
        ),
    ]
    with Index(":memory:") as index, closing(sqlite3.connect(":memory:")) as connection:
        index.add_many(documents)
        connection.execute("CREATE VIRTUAL TABLE pages USING fts5(title, text)")
        rows = [(int(page.id), page.metadata.get("title"), page.text) for page in documents]
        connection.executemany("INSERT INTO pages(rowid, title, text) VALUES (?, ?, ?)", rows)
        for name, queries, prefix, floor in cases:
            share = first_share(partial(first_of, index, prefix=prefix), queries)
            theirs = first_share(partial(fts5_first, connection, prefix=prefix), queries)
            record(f"A page first: {name}", share, peer="floor", theirs=floor, target=1)
            record(f"A page first: {name}", share, peer="FTS5", theirs=theirs)

    with Index(":memory:") as index:
        index.add_many(documents := packages())
        names = {package.id: package.id for package in rng.sample(documents, PACKAGES_ASKED)}
        share = first_share(partial(first_of, index), names)
        record("A package first for its name", share, peer="floor", theirs=0.98, target=1)

    by_ranking = zip(*(ndcgs(trial, name) for name in ENGLISH_SETS), strict=True)
    for (name, (rerank, _)), figures in zip(RANKINGS.items(), by_ranking, strict=True):
        floor = {"peer": "floor", "theirs": 0.54, "target": 1} if rerank else {}
        record(f"nDCG@10, {name}", statistics.mean(figures), **floor)
