"""Following 10,000 standing queries.

Each query has a word that is in at most one entry in 2,000: alone, with another word, in a phrase, as a
prefix, or with a word to exclude. Another process commits. Latency runs from its `add_many` returning to the
match being handed over, and the matches of a sample of queries are checked against `find`.
"""

import random
import re
import statistics
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.harness.processes import SPAWN
from bench.harness.trial import Trial, check
from streamidx import Document, Index
from streamidx.streams.follower import Follower

CORPORA = ("gcide",)

QUERIES = 10_000
RATE = 20_000
_FORMS = {"{rare}": 35, "{rare} {other}": 30, '"{before} {rare}"': 25, "{rare} -{other}": 8, "{rare}*": 2}
_LAST = "thelastdocument"


def run(trial: Trial) -> None:
    texts, path = trial.texts, trial.scratch / "followed.db"
    queries, third = standing_queries(texts), len(texts) // 3
    with Index(path) as index:
        index.add_many(texts[:third])
        next(index.follow({"all": "", "prefix": "a*"}, after=0))  # It may compile.
        _throughput(trial, index, queries, texts[third : 2 * third])
        for name, some, batch, rate in [
            ("100 commits of one entry a second", texts[:600], 1, 100),
            (f"{RATE:,} entries a second, 500 a commit", texts[2 * third :] + texts[:third], 500, RATE),
        ]:
            p99, written = _latency(index, queries, some, batch, rate)
            trial.record(f"Commit to match at p99: {name}", p99, peer="limit", theirs=0.05, target=1)
            trial.record(f"The writer's real rate: {name}", written, "a second")
        feed, start, end = Follower(index.readers, queries, None, None), time.process_time(), time.time() + 3
        check(not list(feed.batches(lambda: time.time() > end)), "an idle follower gave matches")
        trial.record(
            "Idle", (time.process_time() - start) / 0.03, "% of a core", peer="limit", theirs=1, target=1
        )


def standing_queries(texts: list[str]) -> dict[str, str]:
    rng, words = random.Random(0), [re.findall(r"\b[a-z]{2,}\b", text.lower()) for text in texts]
    df, found = Counter(word for own in words for word in set(own)), dict[str, str]()
    while len(found) < QUERIES:
        own = rng.choice(words)
        if places := [i for i in range(1, len(own)) if len(own[i]) > 4 and df[own[i]] <= len(texts) / 2000]:
            place, (form,) = rng.choice(places), rng.choices(list(_FORMS), list(_FORMS.values()))
            query = form.format(rare=own[place], before=own[place - 1], other=rng.choice(own))
            found[query] = query
    return found


def _throughput(trial: Trial, index: Index, queries: dict[str, str], texts: list[str]) -> None:
    """Each commit is taken by itself, as by a follower that never falls behind."""
    found, seconds = defaultdict[str, set[str]](set), 0.0
    with Index(index.database.path, readonly=True) as other:
        start = time.process_time()
        feed = Follower(other.readers, queries, None, None)
        trial.record(f"Start to follow {QUERIES:,} queries", time.process_time() - start)
        for first in range(0, len(texts), 1000):
            index.add_many(Document(None, text, {"new": 1}) for text in texts[first : first + 1000])
            start = time.process_time()
            matches = feed.poll()
            seconds += time.process_time() - start
            check(not feed.is_behind, "one poll did not cover a commit")
            for match in matches:
                found[match.name].add(match.hit.id)
    for query in list(queries)[:500]:
        hits = index.find(query, len(texts), where={"new": 1}, words="all", typos=False, include=()).hits
        check(found[query] == {hit.id for hit in hits}, f"follow and find differ on {query!r}")
    work, rate = "Entries followed on one core, 1,000 a commit", len(texts) / seconds
    trial.record(work, rate, "a second", peer="limit", theirs=RATE, target=1, higher_is_better=True)
    trial.record("Matches an entry", sum(map(len, found.values())) / len(texts), "")


def _latency(
    index: Index, queries: dict[str, str], texts: list[str], batch: int, rate: int
) -> tuple[float, float]:
    feed, received = index.follow(queries | {_LAST: _LAST}), []
    with ProcessPoolExecutor(1, SPAWN) as pool:
        writing = pool.submit(_write, Path(index.database.path), texts, batch, rate)
        while (match := next(feed)).name != _LAST:
            received.append((match.hit.metadata["commit"], time.monotonic()))
        committed = writing.result()
    delays = [max(0, moment - committed[commit]) for commit, moment in received]
    written = batch * (len(committed) - 1) / (committed[-1] - committed[0])
    return statistics.quantiles(delays, n=100, method="inclusive")[-1], written


def _write(path: Path, texts: list[str], batch: int, rate: int) -> list[float]:
    """When each commit returned."""
    with Index(path) as index:
        start, committed = time.monotonic(), []
        try:
            for commit, first in enumerate(range(0, len(texts), batch)):
                time.sleep(max(0, start + first / rate - time.monotonic()))
                index.add_many(
                    Document(None, text, {"commit": commit}) for text in texts[first : first + batch]
                )
                committed.append(time.monotonic())
        finally:
            index.add(_LAST, metadata={"commit": -1})
    return committed
