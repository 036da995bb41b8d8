"""Totals, facets, sorting, prefixes and typos.

The top 10 for one word through `Index.find`, with an exact total from both engines. The facet has 20 values,
and the sort is by a number that each document has to itself. tantivy's fields are fast, and it scores the
matches of a prefix or a typo all alike, where streamidx ranks them.
"""

import random
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np
import tantivy
from tantivy import Query

from bench.harness import corpora, ours  # noqa: F401  It fixes the kernels' mode.
from bench.harness.timing import race, warm_up
from bench.harness.trial import Trial, check
from streamidx import Document, Index

CORPORA = ("gcide", "million")

GROUPS = 20
FACET = {"group": {"terms": {"field": "group", "size": 100}}}


def _metadata(size: int) -> list[dict[str, int]]:
    return [
        {"rank": rank, "group": rank % GROUPS} for rank in np.random.default_rng(0).permutation(size).tolist()
    ]


def _tantivy(trial: Trial) -> tantivy.Index:
    def build(path: Path) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("text")
        for name in ("id", "rank", "group"):
            builder.add_unsigned_field(name, fast=True)
        path.mkdir()
        schema = builder.build()
        writer = tantivy.Index(schema, str(path)).writer(1 << 30, 1)
        for id, (text, metadata) in enumerate(zip(trial.texts, _metadata(len(trial.texts)), strict=True)):
            writer.add_document(tantivy.Document.from_dict({"id": id, "text": text, **metadata}, schema))
        writer.commit()
        writer.wait_merging_threads()

    return tantivy.Index.open(
        str(corpora.cached(f"tantivy-{version('tantivy')}-fields-{trial.corpus}", build))
    )


def _ours(trial: Trial) -> Index:
    index, rows = Index(trial.scratch / "ours.db"), zip(trial.texts, _metadata(len(trial.texts)), strict=True)
    index.add_many(Document(str(id), *row) for id, row in enumerate(rows))
    return index


def run(trial: Trial) -> None:
    peer = _tantivy(trial)
    searcher, schema, rng = peer.searcher(), peer.schema, random.Random(0)
    words = corpora.phrases(trial.texts, 1, 3000)
    rng.shuffle(words)
    prefixes = list(dict.fromkeys(word[:4] for word in words if len(word) > 4))

    def term(word: str) -> Query:
        return Query.term_query(schema, "text", word) if word else Query.all_query()

    def top(query: Query, **order: str) -> tuple[int, list[int]]:
        found = searcher.search(query, 10, count=True, **order)
        return found.count, searcher.fast_field_values("id", [address for _, address in found.hits])

    def their_facet(word: str) -> tuple[int, dict[int, int]]:
        buckets = searcher.aggregate(term(word), FACET)["group"]["buckets"]
        return top(term(word))[0], {int(bucket["key"]): bucket["doc_count"] for bucket in buckets}

    with closing(_ours(trial)) as index:

        def find(query: str, **options: object) -> tuple[int, list[int]]:
            found = index.find(query, include=(), **options)
            return found.total, [int(hit.id) for hit in found.hits]

        def facet(word: str) -> tuple[int, dict[int, int]]:
            found = index.find(word, facets="group", include=())
            return found.total, found.facets["group"]

        typos = [word[:3] + word[4] + word[3] + word[5:] for word in words if 5 <= len(word) <= 8]
        typos = [word for word in typos if not index.df(word)]
        sort = lambda word: find(word, sort="-rank"), lambda word: top(term(word), order_by_field="rank")
        cases = {
            "A total": (words, find, lambda word: top(term(word))),
            "Facets of a word's matches": (words, facet, their_facet),
            "Facets of all documents": ([""] * 300, facet, their_facet),
            "A word's matches, sorted": (words, *sort),
            "All documents, sorted": ([""] * 300, *sort),
            "A prefix of four letters": (
                prefixes,
                lambda start: find(start, prefix=True),
                lambda start: top(Query.regex_query(schema, "text", f"{start}.*")),
            ),
            "A word with one typo": (
                typos,
                find,
                lambda word: top(Query.fuzzy_term_query(schema, "text", word)),
            ),
        }
        warm_up([find], corpora.queries(trial.texts, 3, 600), 3)
        for work, (inputs, mine, theirs) in cases.items():
            warm_up([mine, theirs], inputs[: len(inputs) // 3], 0.5)
            timed = inputs[len(inputs) // 3 :]
            seconds = race({"ours": mine, "tantivy": theirs}, timed)
            # The engines rank differently, and tantivy gives no accents for a plain letter.
            part = slice(2 if mine in (facet, sort[0]) else 1)
            agreed = sum(mine(one)[part] == theirs(one)[part] for one in timed[:50])
            check(agreed >= 48, f"{work}: the engines agree on only {agreed} of 50 answers")
            trial.compare(work, seconds, target=2)
