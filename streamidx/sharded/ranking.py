"""Searching: each shard ranks its own documents with global weights, and the client merges the lists."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from streamidx import vectors
from streamidx.analysis.streams import TEXT_END_BYTE, TOKEN_END_BYTE
from streamidx.arrays import Array, offsets
from streamidx.records import HIT_FIELDS, Hit
from streamidx.search.options import Options
from streamidx.search.searcher import Searcher
from streamidx.search.work import Found
from streamidx.segments.reader import Reader
from streamidx.sharded.cluster import ViewReader
from streamidx.sharded.shard import Shard, arrivals_of


class Ranking(NamedTuple):
    """One shard's hits by column, which travels far faster than objects. Query q has `sizes[q]` of them."""

    sizes: Array
    scores: Array
    arrivals: Array
    columns: dict[str, list[Any]]


def search(
    view: ViewReader, queries: list[str], options: Options, threads: int | None, kind: type[Searcher]
) -> list[list[Hit]]:
    job = partial(_rank_texts, queries=queries, options=_from_the_top(options, 0), threads=threads, kind=kind)
    return _merge(view.ask_all(job), options.offset, options.k)


def similar(view: ViewReader, holder: int, id: str, options: Options) -> list[Hit]:
    tokens, text = view.ask_one(holder, partial(_as_query, id=id, with_text="snippet" in options.include))
    deeper = _from_the_top(options, 1)
    (hits,) = _merge(
        view.ask_all(partial(_rank_tokens, tokens=tokens, text=text, options=deeper)), 0, deeper.k
    )
    return [hit for hit in hits if hit.id != id][options.offset : options.offset + options.k]


def _from_the_top(options: Options, spare: int) -> Options:
    """Any one shard may hold the whole page and all before it."""
    return replace(options, k=options.k and options.k + options.offset + spare, offset=0)


def _merge(rankings: Sequence[Ranking], offset: int, k: int) -> list[list[Hit]]:
    queries = np.concatenate([np.repeat(np.arange(len(part.sizes)), part.sizes) for part in rankings])
    scores = np.concatenate([part.scores for part in rankings])
    order = np.lexsort((np.concatenate([part.arrivals for part in rankings]), -scores, queries))
    sizes = np.sum([part.sizes for part in rankings], axis=0)
    ranks = np.arange(len(order)) - np.repeat(offsets(sizes)[:-1], sizes)
    kept = order[(ranks >= offset) & (ranks < offset + k)]
    chosen = kept.tolist()

    def column(name: str) -> Iterable[Any]:
        if name not in rankings[0].columns:
            return repeat(None)
        return map([*chain.from_iterable(part.columns[name] for part in rankings)].__getitem__, chosen)

    hits = map(Hit, column("id"), scores[kept].tolist(), *map(column, HIT_FIELDS))
    return [list(islice(hits, size)) for size in np.bincount(queries[kept], minlength=len(sizes)).tolist()]


# On the workers, with the statistics of all shards


def _rank_texts(
    shard: Shard,
    reader: Reader,
    queries: list[str],
    options: Options,
    threads: int | None,
    kind: type[Searcher],
) -> Ranking:
    searcher = kind(reader, options)
    return _ranking(searcher, searcher.many(queries, shard.threads if threads is None else threads))


def _as_query(_: Shard, reader: Reader, id: str, with_text: bool) -> tuple[bytes, str]:
    """A stored document as a token stream, which needs no stored text."""
    counts = vectors.counts(reader, id)
    tokens = b"".join((term.encode() + TOKEN_END_BYTE) * count for term, count in counts.items())
    return tokens + TEXT_END_BYTE, (with_text and reader.text(reader.number_of(id))) or ""


def _rank_tokens(_: Shard, reader: Reader, tokens: bytes, text: str, options: Options) -> Ranking:
    searcher = Searcher(reader, options)
    return _ranking(searcher, [([text], searcher.of_stream(reader, np.frombuffer(tokens, np.uint8), 1))])


def _ranking(searcher: Searcher, groups: Sequence[tuple[Sequence[str], Found]]) -> Ranking:
    reader = searcher.reader
    found = Found(*map(np.concatenate, zip(*(found for _, found in groups), strict=True)))
    columns = {"id": reader.ids(found.numbers)}
    if fields := [name for name in HIT_FIELDS if name in searcher.options.include]:
        hits = searcher.hits(found, [query for queries, _ in groups for query in queries])
        columns |= {name: [getattr(hit, name) for hit in hits] for name in fields}
    return Ranking(found.sizes, found.scores, arrivals_of(reader, found.numbers), columns)
