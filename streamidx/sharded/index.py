"""The public face of a sharded index: which shards each call goes to, and how their results combine."""

import heapq
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from operator import methodcaller
from typing import Any, Self

from distributed import Client

from streamidx import vectors
from streamidx.analysis.analyzer import Analyzer
from streamidx.checks import check_timeout, checked_text, checked_texts, is_path, whole_number
from streamidx.errors import InputError
from streamidx.find import Request, Results
from streamidx.find.explain import request_for
from streamidx.protocol import Id, Where
from streamidx.records import Document, Explanation, Hit
from streamidx.scoring.weighting import CLASS_AWARE, Weighting, checked_weighting
from streamidx.search import review
from streamidx.search.options import Options
from streamidx.search.searcher import Searcher
from streamidx.segments.batch import Batch, checked_name, is_name, possible_ids
from streamidx.segments.settings import OpenOptions
from streamidx.segments.writer import UNCHANGED
from streamidx.sharded import finding, ranking, writes
from streamidx.sharded.cluster import Cluster
from streamidx.sharded.routing import shard_of
from streamidx.sharded.shard import Shard
from streamidx.sharded.transport import Transport
from streamidx.similarity.match import Matcher
from streamidx.stored import Stats

MOST_SHARDS = 10_000
# From this many queries on, a round that brings the shards up to date first costs less than a wasted batch,
# and the batch need not run under the lock, while writers wait.
_LONG_BATCH = 64
_SUMMED = ("documents", "tokens", "generation", "arrivals", "segments", "bytes")


class ShardedIndex:
    """An Index spread over the workers of a Dask cluster, with the scores of a single one.

    `directory` is a path on each worker's own disk. With `shards`, the index is created if no worker has
    any of it; without, it must exist. `client` is a Dask Client or a scheduler's address, by default the
    current client. A call waits up to `timeout` seconds for other clients. Methods mean what Index's do.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        shards: int | None = None,
        *,
        client: Client | str | None = None,
        analyzer: Analyzer | str | None = None,
        weighting: Weighting | None = None,
        store_text: bool | None = None,
        fields: Mapping[str, float] | None = None,
        timeout: float = 120,
        cache_mb: int | None = None,
    ) -> None:
        if not is_path(directory):
            raise InputError(f"directory must name a folder, not {directory!r}")
        if shards is not None:
            shards = whole_number("shards", shards, 1, MOST_SHARDS)
        check_timeout(timeout)
        if cache_mb is not None:
            cache_mb = whole_number("cache_mb", cache_mb, 1)
        options = OpenOptions(analyzer, weighting and _shardable(weighting), store_text, fields)
        self.directory = os.path.abspath(directory)
        transport = Transport(client, self.directory, timeout)
        try:
            self.cluster = Cluster(transport, options, shards, cache_mb)
        except BaseException:
            transport.close()
            raise
        self.weighting = options.weighting or self.cluster.settings.weighting
        self.store_text = self.cluster.settings.store_text
        self.shards = len(self.cluster.numbers)

    @property
    def analyzer(self) -> Analyzer:
        return self.cluster.settings.analyzer

    @property
    def fields(self) -> dict[str, float]:
        return dict(self.cluster.settings.fields)

    def close(self) -> None:
        """Close this handle. The workers keep the shards in memory for the next one; see `unload`."""
        self.cluster.transport.close()

    def unload(self) -> None:
        """Have the workers close the shards' files and free their memory."""
        self.cluster.unload()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"ShardedIndex({self.directory!r}, shards={self.shards})"

    # Writing

    def add(
        self,
        text: str,
        *,
        id: Id | None = None,
        metadata: Mapping[str, Any] | None = None,
        label: Id | None = None,
    ) -> str:
        batch = Batch()
        batch.append(text, id, metadata, label)
        writes.put(self.cluster, batch)
        return batch.ids[0]

    def add_many(
        self, documents: Iterable[Any], *, batch_size: int | None = None, progress: bool = False
    ) -> int:
        """Also takes a Dask bag of documents, or a Dask dataframe with a column `text`."""
        return writes.add_many(self.cluster, documents, batch_size, progress)

    def update(
        self, id: Id, *, metadata: Mapping[str, Any] | None = None, label: Id | None = UNCHANGED
    ) -> None:
        job = partial(Shard.update, id=id, metadata=metadata, label=label)
        with self.cluster.writing() as (shards, _):
            shards.scatter({self._holder(id): job})

    def delete(self, *ids: Id) -> int:
        held = defaultdict(list)
        for id in possible_ids(ids):
            held[shard_of(id, self.shards)].append(id)
        with self.cluster.writing() as (shards, _):
            return sum(shards.scatter({number: methodcaller("delete", *held[number]) for number in held}))

    def delete_where(self, where: Where, *, dry_run: bool = False) -> int:
        with self.cluster.writing() as (shards, _):
            return writes.delete_on_each(shards, dry_run, partial(Shard.delete_where, where=where))

    def expire(
        self,
        older_than: timedelta | date | None = None,
        keep_last: int | None = None,
        *,
        by: str | None = None,
        dry_run: bool = False,
    ) -> int:
        return writes.expire(self.cluster, older_than, keep_last, by, dry_run)

    def review_filter(self, where: Where, *, deleting: bool = False) -> list[str]:
        return review.remarks(self.cluster.on_each(partial(Shard.findings, where=where)), deleting)

    # Documents

    def get(self, id: Id) -> Document | None:
        return self._look_up("get", id) if is_name(id) else None

    def __contains__(self, id: Id) -> bool:
        return is_name(id) and self._look_up("__contains__", id)

    def __len__(self) -> int:
        with self.cluster.located() as shards, shards.transport.locked():
            return sum(shards.each(len))

    def documents(self) -> Iterator[Document]:
        """Every document, in order of arrival. It is read in pages, so writes made meanwhile may show."""
        return (document for _, _, document in heapq.merge(*map(self._documents_in, self.cluster.numbers)))

    def _documents_in(self, number: int) -> Iterator[Any]:
        """One shard's (arrival, seq, document), in order."""
        seq = 0
        while rows := self.cluster.on_one(number, partial(Shard.page, after_seq=seq)):
            yield from rows
            seq = rows[-1][1]

    # Searching

    def search(self, query: str, k: int = 10, **options: Any) -> list[Hit]:
        return self.search_many([checked_text("the query", query)], k, **options)[0]

    def find(self, query: str = "", k: int = 10, **options: Any) -> Results:
        request = Request.named(query, k, options)
        return self.cluster.read(partial(finding.find, request=request, weighting=self.weighting))

    def search_many(
        self, queries: Iterable[str], k: int = 10, *, threads: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        """`threads` are each worker's; by default as many as Dask gave it."""
        return self._rank(checked_texts("queries", queries), self._options(k, **options), threads, Searcher)

    def match(
        self, texts: Iterable[str], k: int = 1, *, threads: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        return self._rank(checked_texts("texts", texts), self._options(k, **options), threads, Matcher)

    def similar(self, id: Id, k: int = 10, **options: Any) -> list[Hit]:
        name, checked = checked_name("id", id), self._options(k, **options)
        return self.cluster.read(partial(ranking.similar, holder=self._holder(id), id=name, options=checked))

    def explain(
        self, query: str, id: Id, *, scoring: str = "cosine", weighting: Weighting | None = None, **more: Any
    ) -> Explanation:
        if scoring == "find" or more:
            request = request_for(query, scoring, weighting, more)
            return self.cluster.read(
                partial(finding.explained, request=request, holder=self._holder(id), id=id)
            )
        options = self._options(scoring=scoring, weighting=weighting)
        return self._weigh(self._holder(id), vectors.explain, checked_text("the query", query), id, options)

    # Weights

    def keywords(
        self,
        id: Id | None = None,
        k: int = 10,
        *,
        text: str | None = None,
        weighting: Weighting | None = None,
    ) -> list[tuple[str, float]]:
        holder = 0 if id is None else self._holder(id)
        weighting = self.weighting.damped() if weighting is None else weighting
        return self._weigh(holder, vectors.keywords, id, text, k, self._chosen(weighting))

    def vector(self, id: Id, *, weighting: Weighting | None = None) -> dict[str, float]:
        return self._weigh(self._holder(id), vectors.vector, id, self._chosen(weighting))

    def counts(self, id: Id) -> dict[str, int]:
        return self._look_up("counts", id)

    def df(self, term: str) -> int:
        return self._weigh(0, vectors.df, checked_text("the term", term))

    def idf(self, term: str, *, weighting: Weighting | None = None) -> float:
        return self._weigh(0, vectors.idf, checked_text("the term", term), self._chosen(weighting))

    # Maintenance

    def stats(self) -> Stats:
        """The figures of Index.stats over all shards, and the number of `shards`."""
        parts = self.cluster.read(lambda view: view.ask_all(Shard.stats_in_view))
        sums = {name: sum(part[name] for part in parts) for name in _SUMMED}
        return Stats(parts[0] | sums, weighting=self.weighting.to_dict(), shards=len(parts))

    def reindex(
        self,
        analyzer: Analyzer | str | None = None,
        fields: Mapping[str, float] | None = None,
        *,
        progress: bool = False,
    ) -> None:
        """A commit on each shard, with no progress bar. If only some commit, searches ask for a rerun."""
        self.cluster.locate()
        analyzer = self.analyzer.under_latest_rules() if analyzer is None else Analyzer.of(analyzer)
        with self.cluster.writing() as (shards, _):
            shards.each(methodcaller("reindex", analyzer, self.fields if fields is None else fields))
        self.cluster.locate()

    def compact(self) -> None:
        with self.cluster.writing() as (shards, _):
            shards.each(Shard.compact)

    def _rank(
        self, texts: list[str], options: Options, threads: int | None, kind: type[Searcher]
    ) -> list[list[Hit]]:
        if len(texts) >= _LONG_BATCH:
            self.cluster.read(lambda view: view.ask_one(0, None))
        job = partial(ranking.search, queries=texts, options=options, threads=threads, kind=kind)
        return self.cluster.read(job) if texts else []

    def _holder(self, id: Id) -> int:
        return shard_of(checked_name("id", id), self.shards)

    def _look_up(self, method: str, id: Id) -> Any:
        return self.cluster.on_one(self._holder(id), methodcaller(method, id))

    def _weigh(self, holder: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """A call on one shard, with the counts of all."""
        job = partial(Shard.weigh, function=function, arguments=arguments)
        return self.cluster.read(lambda view: view.ask_one(holder, job))

    def _chosen(self, weighting: Weighting | None) -> Weighting:
        # Handles share the workers' shards, so each call names its weighting.
        return _shardable(self.weighting if weighting is None else weighting)

    def _options(self, k: int = 10, **given: Any) -> Options:
        options = Options.named(k, given)
        if options.scoring == "bm25":
            return options
        return replace(options, weighting=self._chosen(options.weighting))


def _shardable(weighting: Weighting) -> Weighting:
    if checked_weighting(weighting).idf in CLASS_AWARE:
        raise InputError(
            f"a sharded index has no idf={weighting.idf!r}: shards do not exchange counts by class"
        )
    return weighting
