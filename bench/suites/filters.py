"""Filters.

A ten-word search with a filter that neither engine has seen before. tantivy's fields are indexed and fast,
and its filters do not score.
"""

import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import tantivy
from tantivy import FieldType, Occur, Query

from bench.harness import corpora, oracle, ours  # noqa: F401  It fixes the kernels' mode.
from bench.harness.timing import race, warm_up
from bench.harness.trial import Trial, check
from streamidx import Document, Index

CORPORA = ("gcide", "million")

SHARES = (0.5, 0.01, 0.0001)
BRANCHES = 20
START = datetime(2026, 1, 1, tzinfo=UTC)

# A filter as we take it, a function that builds tantivy's, and a function that says which documents pass.
Case = tuple[dict[str, Any], Callable[[], Query], Callable[[], np.ndarray]]


class Fields:
    """Each document has a random rank, a time that rises with its arrival, and a group for each share."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.ranks = np.random.default_rng(0).permutation(size)
        self.groups = {f"of{n}": n for share in SHARES for n in (round(1 / share), round(BRANCHES / share))}
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("text", index_option="freq")
        schema.add_date_field("ts", indexed=True, fast=True)
        for name in ("id", "rank", *self.groups):
            schema.add_integer_field(name, indexed=True, fast=True)
        self.schema = schema.build()
        self._rng = random.Random(0)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for n, rank in enumerate(self.ranks.tolist()):
            groups = {name: rank % count for name, count in self.groups.items()}
            yield {"rank": rank, "ts": START + timedelta(seconds=n), **groups}

    def equal(self, share: float) -> Case:
        count = round(1 / share)
        name, value = f"of{count}", self._rng.randrange(count)
        return {name: value}, lambda: self._term(name, value), lambda: self.ranks % count == value

    def any_of(self, share: float) -> Case:
        count = round(BRANCHES / share)
        name, values = f"of{count}", self._rng.sample(range(count), BRANCHES)
        return (
            {"$or": [{name: value} for value in values]},
            lambda: Query.boolean_query([(Occur.Should, self._term(name, value)) for value in values]),
            lambda: np.isin(self.ranks % count, values),
        )

    def range(self, share: float) -> Case:
        low, high = self._bounds(share)
        return (
            {"rank": {"$gte": low, "$lte": high}},
            lambda: Query.range_query(self.schema, "rank", FieldType.Integer, low, high),
            lambda: (low <= self.ranks) & (self.ranks <= high),
        )

    def time(self, share: float) -> Case:
        low, high = self._bounds(share)
        start, end = START + timedelta(seconds=low), START + timedelta(seconds=high)
        return (
            {"ts": {"$gte": start, "$lte": end}},
            lambda: Query.range_query(self.schema, "ts", FieldType.Date, start, end),
            lambda: (low <= np.arange(self.size)) & (np.arange(self.size) <= high),
        )

    def _term(self, name: str, value: int) -> Query:
        return Query.term_query(self.schema, name, value)

    def _bounds(self, share: float) -> tuple[int, int]:
        kept = max(1, round(share * self.size))
        low = self._rng.randrange(self.size - kept + 1)
        return low, low + kept - 1


def _tantivy_index(path: Path, fields: Fields, texts: list[str]) -> tantivy.Index:
    path.mkdir()
    index = tantivy.Index(fields.schema, str(path))
    writer = index.writer(256 << 20, 1)
    for id, (text, metadata) in enumerate(zip(texts, fields, strict=True)):
        document = tantivy.Document.from_dict({"id": id, "text": text, **metadata}, fields.schema)
        writer.add_document(document)
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    return index


def run(trial: Trial) -> None:
    texts, truth = trial.texts, oracle.fitted(trial.corpus)
    fields = Fields(len(texts))
    peer = _tantivy_index(trial.scratch / "tantivy", fields, texts)
    searcher = peer.searcher()

    def theirs(search: tuple[str, Case]) -> list[int]:
        query, (_, build, _) = search
        words = peer.parse_query(query.replace("_", " "), ["text"])
        both = Query.boolean_query([(Occur.Must, words), (Occur.Must, Query.const_score_query(build(), 0))])
        hits = searcher.search(both, 10, count=False).hits
        return searcher.fast_field_values("id", [address for _, address in hits])

    with Index(trial.scratch / "ours.db") as index:
        index.add_many(Document(str(id), *row) for id, row in enumerate(zip(texts, fields, strict=True)))

        def mine(search: tuple[str, Case]) -> list[Any]:
            return index.search(search[0], where=search[1][0], include=())

        kinds = {
            "Equal": fields.equal,
            "Range": fields.range,
            "Time": fields.time,
            "`$or` of 20": fields.any_of,
        }
        others = corpora.queries(texts, 10, 600, len(kinds))
        warm_up([mine, theirs], [(query, fields.range(0.5)) for query in others], 3)
        for seed, (kind, make) in enumerate(kinds.items()):
            for share in SHARES:
                searches = [(query, make(share)) for query in corpora.queries(texts, 10, 300, seed)]
                seconds = race({"ours": mine, "tantivy": theirs}, searches)
                for search in searches[:5]:
                    query, (_, _, passing) = search
                    truth.check(query, mine(search), keep=passing())
                    check(passing()[theirs(search)].all(), "tantivy's filter means something else")
                trial.compare(f"{kind}, keeping {100 * share:g}%", seconds, target=2)
