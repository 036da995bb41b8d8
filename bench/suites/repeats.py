"""Skipping duplicates while adding.

One entry in ten is followed, some way later, by a copy with a word left out. streamidx also indexes and
stores what it keeps, durably; datasketch only fills its tables in memory, and its answers are estimates.
"""

import random
from collections import Counter
from math import log

import numpy as np
from datasketch import MinHash, MinHashLSH

from bench.harness.timing import timed
from bench.harness.trial import Trial, check
from streamidx import Analyzer, Document, Index

CORPORA = ("gcide",)

THRESHOLD = 0.9
CHECKED = 3000


def run(trial: Trial) -> None:
    texts = with_copies(trial.texts)
    _add(texts[:100], trial, "warm", THRESHOLD)
    ours, plain = timed(_add, texts, trial, "skipping", THRESHOLD), timed(_add, texts, trial, "plain", None)
    with Index(trial.scratch / "skipping.db") as index:
        kept = [int(document.id or 0) for document in index.documents()]
    check([n for n in kept if n < CHECKED] == _brute_force(texts[:CHECKED]), "other entries were skipped")
    work = f"Add {len(texts):,} entries with `skip_duplicates={THRESHOLD}`"
    trial.record(work, ours, peer="datasketch's MinHashLSH", theirs=timed(_min_hash, texts), target=5)
    trial.record(work, ours, peer="without it", theirs=plain)
    trial.record("Entries skipped", len(texts) - len(kept), "")


def with_copies(texts: list[str]) -> list[str]:
    rng, placed = random.Random(0), list(enumerate(texts))
    for place, text in placed[::10]:
        words = text.split()
        del words[rng.randrange(len(words))]
        placed.append((place + int(10 ** rng.uniform(0, 5)), " ".join(words)))
    return [text for _, text in sorted(placed)]


def _add(texts: list[str], trial: Trial, name: str, threshold: float | None) -> None:
    with Index(trial.scratch / f"{name}.db") as index:
        index.add_many((Document(str(n), text) for n, text in enumerate(texts)), skip_duplicates=threshold)


def _min_hash(texts: list[str]) -> None:
    tables = MinHashLSH(THRESHOLD)
    sets = (set(text.lower().encode().split()) for text in texts)
    for number, sketch in enumerate(MinHash.generator(sets)):
        if not tables.query(sketch):
            tables.insert(number, sketch, check_duplication=False)


def _brute_force(texts: list[str]) -> list[int]:
    """Each text against all that were kept, under weights that are worked out anew for it."""
    analyzer, ids = Analyzer(), dict[str, int]()
    kept, rows, terms, tf = [], np.zeros(0, int), np.zeros(0, int), np.zeros(0)
    for number, text in enumerate(texts):
        counts = {ids.setdefault(term, len(ids)): 1 + log(n) for term, n in Counter(analyzer(text)).items()}
        query = np.zeros(len(ids))
        query[list(counts)] = list(counts.values())
        idf = np.log((len(kept) + 2) / (np.bincount(terms, minlength=len(ids)) + (query > 0) + 1)) + 1
        query, values = query * idf, tf * idf[terms]
        products = np.bincount(rows, values * query[terms])
        norms = np.sqrt(np.bincount(rows, values**2) * (query @ query))
        if not np.any((products > 0) & (products >= (THRESHOLD - 1e-9) * norms)):
            rows = np.append(rows, np.full(len(counts), len(kept)))
            terms, tf = np.append(terms, np.array(list(counts), int)), np.append(tf, list(counts.values()))
            kept.append(number)
    return kept
