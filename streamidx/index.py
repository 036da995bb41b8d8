"""The public face of one index file. It only passes calls on."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from streamidx import stored, vectors
from streamidx.analysis.analyzer import Analyzer
from streamidx.checks import whole_number
from streamidx.maintenance import bulk
from streamidx.protocol import Id, Where
from streamidx.records import DEFAULT_FIELDS, MAX_PAIRS, Document, Explanation, Hit
from streamidx.scoring.weighting import Weighting
from streamidx.search import searcher
from streamidx.search.options import Options
from streamidx.segments.batch import Batch, batches, checked_name, possible_ids
from streamidx.segments.readers import Readers
from streamidx.segments.settings import OpenOptions
from streamidx.segments.shared_cache import DEFAULT_MB
from streamidx.segments.writer import UNCHANGED, Transaction, Writer, Written
from streamidx.store.connection import Connection
from streamidx.store.database import Database
from streamidx.store.scopes import scoped

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

    from streamidx.classify.results import Classification
    from streamidx.find import Results
    from streamidx.sources import Sources
    from streamidx.streams.follower import Follower


class Index:
    """A live TF-IDF index in one SQLite file, which is created if it is missing.

    The analyzer, the default weighting and `store_text` are saved in the file. Threads may share an
    Index, and a writer waits up to `timeout` seconds for another.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        analyzer: Analyzer | str | None = None,
        weighting: Weighting | None = None,
        store_text: bool | None = None,
        fields: Mapping[str, float] | None = None,
        readonly: bool = False,
        timeout: float = 30,
        cache_mb: int = DEFAULT_MB,
    ) -> None:
        options = OpenOptions(analyzer, weighting, store_text, fields)
        cache_bytes = whole_number("cache_mb", cache_mb, 1) << 20

        def fill(database: Database, connection: Connection, version: int) -> None:
            from streamidx.maintenance import upgrade

            upgrade.fill(options, database, connection, version)

        self.database = Database(path, fill, readonly=readonly, timeout=timeout)
        try:
            kind = Readers
            if self.database.is_behind:
                from streamidx.maintenance import format_1_readers

                kind = format_1_readers.Format1Readers
            self.readers = kind(self.database, options, cache_bytes)
        except BaseException:
            self.database.close()
            raise
        self.writer = Writer(self.readers)

    @property
    def path(self) -> str:
        """The file's real path."""
        return self.database.path

    @cached_property
    def sources(self) -> "Sources":
        """Where documents came from, how far each source is read, and the records that were rejected."""
        from streamidx.sources import Sources

        return Sources(self.writer)

    @property
    def analyzer(self) -> Analyzer:
        return self.readers.settings.analyzer

    @property
    def weighting(self) -> Weighting:
        return self.readers.weighting

    @property
    def store_text(self) -> bool:
        return self.readers.settings.store_text

    @property
    def fields(self) -> dict[str, float]:
        return dict(self.readers.settings.fields)

    def close(self) -> None:
        self.readers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Index({self.database.name!r})"

    # Writing

    def add(
        self,
        text: str,
        *,
        id: Id | None = None,
        metadata: Mapping[str, Any] | None = None,
        label: Id | None = None,
        skip_duplicates: float | None = None,
        weighting: Weighting | None = None,
    ) -> str:
        """Add a document, or replace the one with this id. Returns the id; durable on return.

        If its cosine with another reaches `skip_duplicates`, nothing changes and the other's id is returned.
        """
        batch = Batch()
        batch.append(text, id, metadata, label)
        return self.add_batch(batch, skip_duplicates=skip_duplicates, weighting=weighting)[0]

    def add_batch(
        self,
        documents: Batch | Iterable[str | Document | Mapping[str, Any]],
        *,
        skip_duplicates: float | None = None,
        weighting: Weighting | None = None,
    ) -> list[str]:
        """Add documents in one commit, all or none, and return what `add` would for each."""
        put = _putting(skip_duplicates, weighting)
        if not isinstance(documents, Batch):
            documents = next(batches(documents, sys.maxsize), Batch())
        with self.writer.transaction() as transaction:
            return put(transaction, documents).ids

    def add_many(
        self,
        documents: Iterable[str | Document | Mapping[str, Any]],
        *,
        batch_size: int | None = None,
        progress: bool = False,
        skip_duplicates: float | None = None,
        weighting: Weighting | None = None,
    ) -> int:
        """Add documents with one commit per batch, and return how many were not skipped."""
        put = _putting(skip_duplicates, weighting)
        return bulk.add_many(self.writer, documents, batch_size, progress, put)

    def update(
        self, id: Id, *, metadata: Mapping[str, Any] | None = None, label: Id | None = UNCHANGED
    ) -> None:
        """Merge metadata, in which None removes a key, or relabel. All else stays, its place in line too."""
        with self.writer.transaction() as transaction:
            transaction.update(checked_name("id", id), {} if metadata is None else metadata, label)

    def delete(self, *ids: Id) -> int:
        """Delete documents, and return how many there were."""
        names = possible_ids(ids)
        with self.writer.transaction() as transaction:
            return transaction.delete(names)

    def delete_where(self, where: Where, *, dry_run: bool = False) -> int:
        """Delete the documents that match a filter, and return how many. A dry run only counts them."""
        from streamidx.maintenance import deletion

        return deletion.delete_where(self.writer, where, dry_run)

    def expire(
        self,
        older_than: timedelta | date | None = None,
        keep_last: int | None = None,
        *,
        by: str | None = None,
        dry_run: bool = False,
    ) -> int:
        """Delete documents by age, or all but the newest `keep_last`, and return how many.

        Age goes by arrival, or `by` a time in the metadata. A document without that time stays.
        """
        from streamidx.maintenance import deletion

        return deletion.expire(self.writer, older_than, keep_last, by, dry_run)

    def review_filter(self, where: Where, *, deleting: bool = False) -> list[str]:
        """A sentence for each condition that does not fit the documents, such as a misspelt field.

        With `deleting`, one that all documents pass for that reason is an InputError.
        """
        from streamidx.search import review

        return review.remarks([review.findings(self.readers, where)], deleting)

    @scoped
    def transaction(self) -> Iterator[Self]:
        """All or nothing. In this thread `get`, `in` and `len` see its writes; searches see commits only."""
        with self.writer.atomic():
            yield self

    # Documents

    def get(self, id: Id) -> Document | None:
        """The document with this id, or None."""
        return stored.get(self.writer, id)

    def __contains__(self, id: Id) -> bool:
        return stored.contains(self.writer, id)

    def __len__(self) -> int:
        return stored.size(self.writer)

    def documents(self) -> Iterator[Document]:
        """Every document of one snapshot, in order of arrival."""
        return stored.all_documents(self.database)

    def last_added(self) -> datetime | None:
        """When the newest document arrived."""
        return stored.last_added(self.writer)

    # Searching

    def search(
        self,
        query: str,
        k: int = 10,
        *,
        offset: int = 0,
        where: Where | None = None,
        require: str | Sequence[str] = (),
        exclude: str | Sequence[str] = (),
        min_score: float = 0.0,
        scoring: str = "cosine",
        weighting: Weighting | None = None,
        include: Sequence[str] = DEFAULT_FIELDS,
    ) -> list[Hit]:
        """The best k documents for a plain-text query; equal scores come in order of arrival."""
        options = Options(k, offset, where, require, exclude, min_score, scoring, weighting, include)
        with self.readers.open() as reader:
            return searcher.search(reader, query, options)

    def find(
        self,
        query: str = "",
        k: int = 10,
        *,
        offset: int = 0,
        where: Where | None = None,
        words: str = "auto",
        prefix: bool = False,
        typos: bool = True,
        sort: str | Sequence[str] | None = None,
        facets: str | Sequence[str] = (),
        distinct: str | None = None,
        count: bool = True,
        rerank: bool = False,
        scoring: str = "bm25",
        weights: Mapping[str, float] | None = None,
        include: Sequence[str] = DEFAULT_FIELDS,
    ) -> "Results":
        """A search box: words, "a phrase", -word, word*, field:word, AND, OR, NOT and brackets."""
        from streamidx import find

        request = find.Request(
            query, k, offset, where, words, prefix, typos, sort, facets, distinct, count, rerank, scoring,
            weights, include,
        )  # fmt: skip
        with self.readers.open() as reader:
            return find.find(reader, request)

    def search_many(
        self, queries: Iterable[str], k: int = 10, *, threads: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        """`search` for each query, with the same options, on one snapshot and on all cores."""
        with self.readers.open() as reader:
            return searcher.search_many(reader, queries, Options.named(k, options), threads)

    def similar(self, id: Id, k: int = 10, **options: Any) -> list[Hit]:
        """The documents most like this one, without it. Takes the options of `search`."""
        with self.readers.open() as reader:
            return searcher.similar(reader, id, Options.named(k, options))

    def match(
        self, texts: Iterable[str], k: int = 1, *, threads: int | None = None, **options: Any
    ) -> list[list[Hit]]:
        """Like `search_many`, but words that the index lacks count in a text's norm."""
        from streamidx.similarity.match import match

        with self.readers.open() as reader:
            return match(reader, texts, Options.named(k, options), threads)

    def duplicates(
        self,
        threshold: float = 0.8,
        *,
        ids: Iterable[Id] | None = None,
        where: Where | None = None,
        weighting: Weighting | None = None,
        threads: int | None = None,
        max_pairs: int = MAX_PAIRS,
    ) -> list[tuple[str, str, float]]:
        """Every `(earlier id, later id, cosine)` at or above the threshold, best first, then by arrival.

        `ids` keeps the pairs that touch those documents; for a few, that costs a search each. Both documents
        of a pair pass `where`. The default weighting is the index's, with log tf.
        """
        from streamidx.similarity.duplicates import Request, duplicates

        with self.readers.open() as reader:
            return duplicates(reader, Request(threshold, ids, None, where, weighting, threads), max_pairs)

    def duplicate_groups(
        self,
        threshold: float = 0.8,
        *,
        ids: Iterable[Id] | None = None,
        since: datetime | None = None,
        where: Where | None = None,
        weighting: Weighting | None = None,
        threads: int | None = None,
    ) -> list[list[str]]:
        """Disjoint lists of ids, in each of which every two are duplicates. The largest come first."""
        from streamidx.similarity.duplicates import Request, groups

        with self.readers.open() as reader:
            return groups(reader, Request(threshold, ids, since, where, weighting, threads))

    def follow_duplicates(
        self,
        threshold: float = 0.8,
        *,
        since: datetime | None = None,
        where: Where | None = None,
        weighting: Weighting | None = None,
        threads: int | None = None,
        max_pairs: int = MAX_PAIRS,
    ) -> Iterator[list[tuple[str, str, float]]]:
        """The pairs there are, or those of arrivals `since` a time; then, without end, the new ones."""
        from streamidx.similarity.duplicates import Request
        from streamidx.similarity.feed import follow_duplicates

        return follow_duplicates(
            self.readers, Request(threshold, None, since, where, weighting, threads), max_pairs
        )

    def explain(
        self,
        query: str,
        id: Id,
        *,
        scoring: str = "cosine",
        weighting: Weighting | None = None,
        **options: Any,
    ) -> Explanation:
        """A document's score for a query, term by term.

        `scoring="find"` gives that of `find`, and takes its `prefix`, `typos` and `weights`.
        """
        with self.readers.open() as reader:
            if scoring == "find" or options:
                from streamidx.find.explain import Lexicon, explain, request_for

                return explain(Lexicon(reader), request_for(query, scoring, weighting, options), id)
            return vectors.explain(reader, query, id, Options(scoring=scoring, weighting=weighting))

    def compare(self, id: Id, other: Id, k: int = 10, *, weighting: Weighting | None = None) -> Explanation:
        """The cosine of two documents, and the k shared terms that add most to it."""
        with self.readers.open() as reader:
            return vectors.compare(reader, id, other, k, weighting)

    def excerpt(
        self, id: Id, query: str = "", *, prefix: bool = False, at: int | None = None, size: int = 10_000
    ) -> dict[str, Any]:
        """`size` characters of a document, around `at` or its best passage, with what `find` would mark."""
        from streamidx.browsing.excerpts import excerpt

        with self.readers.open() as reader:
            return excerpt(reader, id, query, prefix, at, size)

    def suggest_fields(self) -> dict[str, list[str]]:
        """The metadata that suits `find` as "facets" and as "sorts", going by a sample of the documents."""
        from streamidx.browsing.menus import menus

        with self.readers.open() as reader:
            return menus(reader)

    # Streams

    def follow(
        self, queries: str | Mapping[str, str], *, where: Where | None = None, after: int | None = None
    ) -> "Follower":
        """Without end, a Match for each arrival and each `find` query that it matches (all words, no typos).

        It starts at the call, or `after` a Match's cursor; 0 is the beginning.
        """
        from streamidx.streams.follower import Follower

        return Follower(self.readers, queries, where, after)

    def trending(
        self, query: str = "", k: int = 10, *, where: Where | None = None
    ) -> list[tuple[str, float]]:
        """The k terms that best mark the matching documents off from the rest, by log-likelihood ratio."""
        from streamidx.streams.trending import trending

        with self.readers.open() as reader:
            return trending(reader, query, k, where)

    # Weights

    def keywords(
        self,
        id: Id | None = None,
        k: int = 10,
        *,
        text: str | None = None,
        weighting: Weighting | None = None,
    ) -> list[tuple[str, float]]:
        """The k heaviest terms of a document or a text, by default under the index's idf with log tf."""
        with self.readers.open() as reader:
            return vectors.keywords(reader, id, text, k, weighting)

    def vector(self, id: Id, *, weighting: Weighting | None = None) -> dict[str, float]:
        """A document's weights by term, without those that are 0."""
        with self.readers.open() as reader:
            return vectors.vector(reader, id, weighting)

    def counts(self, id: Id) -> dict[str, int]:
        """A document's counts by term."""
        with self.readers.open() as reader:
            return vectors.counts(reader, id)

    def matrix(self, *, weighting: Weighting | None = None) -> vectors.Matrix:
        """`(X, ids, terms)`: all vectors as SciPy CSR, rows by arrival and columns sorted."""
        with self.readers.open() as reader:
            return vectors.matrix(reader, weighting)

    def transform(
        self, texts: Iterable[str], *, terms: Iterable[str] | None = None, weighting: Weighting | None = None
    ) -> "csr_matrix":
        """Vectors of texts that are not added, over `terms` or today's sorted vocabulary."""
        with self.readers.open() as reader:
            return vectors.transform(reader, texts, terms, weighting)

    def df(self, term: str) -> int:
        """How many documents have the term, as the analyzer spells it."""
        with self.readers.open() as reader:
            return vectors.df(reader, term)

    def idf(self, term: str, *, weighting: Weighting | None = None) -> float:
        """A term's weight; 0 if no document has it or the df limits leave it out."""
        with self.readers.open() as reader:
            return vectors.idf(reader, term, weighting)

    def export(
        self, path: str | os.PathLike[str], *, format: str | None = None, weighting: Weighting | None = None
    ) -> int:
        """Write one snapshot as "jsonl", "csv", "npz" or "sqlite", by default as the path's ending says.

        Returns the number of documents. An older file is replaced only by a complete one.
        """
        from streamidx.export.formats import export

        return export(self.readers, path, format, weighting)

    def export_lines(self, format: str = "jsonl") -> Generator[str, None, None]:
        """What `export` writes as "jsonl" or "csv", line by line."""
        from streamidx.export.formats import export_lines

        return export_lines(self.readers, format)

    # Classes

    def classify(
        self, text: str, *, method: str = "blend", weighting: Weighting | None = None, min_score: float = 0.0
    ) -> "Classification":
        """The label that suits a text, going by the documents that have one now.

        `method` is "blend", "naive_bayes", "complement", "knn" or "centroid". Under `min_score` it is None.
        """
        from streamidx.classify import methods

        with self.readers.open() as reader:
            return methods.classify(reader, text, method, weighting, min_score)

    def classify_many(
        self,
        texts: Iterable[str],
        *,
        method: str = "blend",
        weighting: Weighting | None = None,
        min_score: float = 0.0,
    ) -> list["Classification"]:
        """`classify` for each text, on one snapshot."""
        from streamidx.classify import methods

        with self.readers.open() as reader:
            return methods.classify_many(reader, texts, method, weighting, min_score)

    def class_terms(
        self, label: Id, k: int = 10, *, scheme: str = "di", weighting: Weighting | None = None
    ) -> list[tuple[str, float]]:
        """The k terms that best mark a class, by "di", "tfidf" or "ctfidf", without those that weigh 0."""
        from streamidx.classify import classes

        with self.readers.open() as reader:
            return classes.class_terms(reader, label, k, scheme, weighting)

    def labels(self) -> dict[str, int]:
        """How many documents have each label, in the labels' sorted order."""
        from streamidx.classify import classes

        with self.readers.open() as reader:
            return classes.labels(reader)

    # Maintenance

    def stats(self) -> stored.Stats:
        """Figures about the last commit: `documents`, `terms` and more."""
        with self.readers.open() as reader:
            return stored.stats(reader)

    def verify(self) -> None:
        """Recount everything, and raise CorruptionError on any mismatch."""
        from streamidx.segments.verify import verify

        with self.readers.open(check_tokeniser=False) as reader:
            verify(reader)

    def repair(self) -> list[str]:
        """Rebuild all counts from the stored documents. Returns the ids of any that had been altered."""
        from streamidx.maintenance.repair import repair

        return repair(self.writer)

    def reindex(
        self,
        analyzer: Analyzer | str | None = None,
        fields: Mapping[str, float] | None = None,
        *,
        progress: bool = False,
    ) -> None:
        """Count the stored texts anew, under today's token rules or another analyzer, in one commit."""
        from streamidx.maintenance.reindex import reindex

        reindex(self.writer, analyzer, fields, progress)

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the last commit to a file, which is an index like any other. Writers can carry on."""
        from streamidx.maintenance.backup import backup

        backup(self.database, path)

    def compact(self) -> None:
        """Erase every trace of deleted documents and shrink the file. Searches never need it."""
        bulk.compact(self.writer)


def _putting(
    skip_duplicates: float | None, weighting: Weighting | None
) -> Callable[[Transaction, Batch], Written]:
    if skip_duplicates is None and weighting is None:
        return Transaction.put
    from streamidx.similarity.repeats import Screen

    return Screen(skip_duplicates, weighting).put
