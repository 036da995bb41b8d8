"""Searching: each shard ranks its own documents with global weights, and the client merges the lists."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from streamidx.analysis.streams import TEXT_END_BYTE, TOKEN_END_BYTE
from streamidx.arrays import Array, offsets, with_room
from streamidx.engine.topk import Found
from streamidx.query.plan import Plan
from streamidx.records import HIT_FIELDS, Hit
from streamidx.search.options import Options
from streamidx.segments.reader import Reader
from streamidx.sharded.cluster import Reading
from streamidx.sharded.shard import Shard
from streamidx.store import shards


class Ranking(NamedTuple):
    """One shard's hits by column, which travels far faster than objects. Query q has `sizes[q]` of them."""

    sizes: Array
    scores: Array
    arrivals: Array
    columns: dict[str, list[Any]]


def search(reading: Reading, queries: list[str], options: Options, threads: int | None) -> list[list[Hit]]:
    job = partial(_rank_texts, queries=queries, options=_from_the_top(options, 0), threads=threads)
    return _merge(reading.ask_all(job), options.offset, options.k)


def similar(reading: Reading, holder: int, id: str, options: Options) -> list[Hit]:
    tokens, text = reading.ask_one(holder, partial(_as_query, id=id, with_text="snippet" in options.include))
    deeper = _from_the_top(options, 1)
    (hits,) = _merge(
        reading.ask_all(partial(_rank_tokens, tokens=tokens, text=text, options=deeper)), 0, deeper.k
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


# On the workers, inside a snapshot


def _rank_texts(shard: Shard, queries: list[str], options: Options, threads: int | None) -> Ranking:
    plan = Plan(shard.index.reader, options, len(queries), 0)
    return _ranking(plan, plan.many(queries, shard.threads if threads is None else threads))


def _as_query(shard: Shard, id: str, with_text: bool) -> tuple[bytes, str]:
    """A stored document as a token stream, which needs no stored text."""
    counts = shard.index.counts(id)
    tokens = b"".join((term.encode() + TOKEN_END_BYTE) * count for term, count in counts.items())
    document = shard.index.get(id) if with_text else None
    return tokens + TEXT_END_BYTE, (document and document.text) or ""


def _rank_tokens(shard: Shard, tokens: bytes, text: str, options: Options) -> Ranking:
    plan = Plan(shard.index.reader, options, 1, len(tokens))
    return _ranking(plan, [([text], plan.one(np.frombuffer(bytearray(tokens), np.uint8)))])


def _ranking(plan: Plan, groups: Iterable[tuple[Sequence[str], Found]]) -> Ranking:
    reader, parts, hits = plan.reader, [], []
    fields = [name for name in HIT_FIELDS if name in plan.options.include]
    for queries, found in groups:
        parts.append([array.copy() for array in found])
        if fields:
            hits += plan.hits(found, queries)
    sizes, scores, rows = map(np.concatenate, zip(*parts, strict=True))
    columns = {name: [getattr(hit, name) for hit in hits] for name in fields}
    arrivals = reader.derived("arrivals", None, _Arrivals).of(reader, rows)
    return Ranking(sizes, scores, arrivals, columns | {"id": reader.replica.ids(rows)})


class _Arrivals:
    """Each row's place in the order of all shards, which settles ties."""

    def __init__(self) -> None:
        self._by_row = np.zeros(0, np.int64)
        self._known = 0

    def of(self, reader: Reader, rows: Array) -> Array:
        replica = reader.replica
        if self._known < replica.size:
            pairs = shards.arrivals_from(reader.connection, int(replica.seqs[self._known]))
            seqs, arrivals = np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2).T
            self._by_row = with_room(self._by_row, replica.size)
            self._by_row[replica.rows_of(seqs)] = arrivals
            self._known = replica.size
        return self._by_row[rows]
