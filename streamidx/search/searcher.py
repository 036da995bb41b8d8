"""The one search path: from queries and checked options to ranked documents and their hits."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import TypeVar

import numpy as np

from streamidx.arrays import I64, U8
from streamidx.checks import checked_text, checked_texts
from streamidx.records import Hit
from streamidx.search.hits import bare_hits, filled_hits, highlighter
from streamidx.search.matching import EVERYTHING, Program
from streamidx.search.options import TOLERANCE, Options
from streamidx.search.scoring import Scoring, scoring
from streamidx.search.top_k import top_k
from streamidx.search.work import RESULTS, Found, Queries
from streamidx.search.workspace import search_space
from streamidx.segments.dictionary import END_OF_TEXT
from streamidx.segments.reader import Reader
from streamidx.threads import thread_count

Taken = TypeVar("Taken")

_QUERIES_PER_CALL = 64
_RESULTS_PER_CALL = 1 << 16
# From this least score on, a few rare terms give all candidates, so norms that are not stored are not needed.
_HIGH_SCORE = 0.5


def search(reader: Reader, query: str, options: Options) -> list[Hit]:
    searcher = Searcher(reader, options)
    found = searcher.of_stream(reader, reader.analyzer.stream((checked_text("the query", query),)), 1)
    return searcher.hits(found, (query,))


def search_many(
    reader: Reader, queries: Iterable[str], options: Options, threads: int | None
) -> list[list[Hit]]:
    return hits_of_each(Searcher(reader, options), checked_texts("queries", queries), threads)


def hits_of_each(searcher: "Searcher", texts: Sequence[str], threads: int | None) -> list[list[Hit]]:
    if searcher.options.include:
        groups = [
            _by_query(searcher.hits(found, group), found) for group, found in searcher.many(texts, threads)
        ]
    else:
        groups = searcher.map_groups(
            texts, threads, lambda own, _, found: _by_query(bare_hits(own, found), found)
        )
    return list(chain.from_iterable(groups))


def similar(reader: Reader, id: str | int, options: Options) -> list[Hit]:
    number, searcher = reader.number_of(id), Searcher(reader, options)
    text = reader.text(number) if "snippet" in options.include else ""
    return searcher.hits(searcher.like(number), (text or "",))


def best(
    reader: Reader, formula: Scoring, program: Program, queries: Queries, items: int, depth: int, floor: float
) -> Found:
    """The best `depth` for each query, of up to `items` terms, as views into the reader's workspace."""
    snapshot = reader.snapshot
    depth = min(depth, snapshot.manifest.documents)
    if not depth:
        return Found(np.zeros(queries.size, np.int64), np.zeros(0), np.zeros(0, np.int64))
    ids = max(snapshot.manifest.ids, len(formula.weights.by_id))
    work = search_space(reader).fit(ids, items, queries.size, depth, program.depth)
    work.state.fill(0)
    reader.run(top_k, snapshot.table, formula, program, queries, work, depth, floor)
    (sizes, scores, numbers), size = work.found, work.state[RESULTS]
    return Found(sizes[: queries.size], scores[:size], numbers[:size])


class Searcher:
    """Ranks under one set of options."""

    __slots__ = ("_depth", "_floor", "options", "program", "reader", "scoring")

    def __init__(self, reader: Reader, options: Options) -> None:
        self.reader, self.options = reader, options
        weighting = None if options.scoring == "bm25" else reader.chosen(options.weighting)
        self.scoring = scoring(reader, weighting, options.min_score < _HIGH_SCORE)
        self._depth = options.k and options.k + options.offset
        self._floor = float(min(max(options.min_score, 0), 1e30)) - TOLERANCE if options.min_score else 0.0
        if "snippet" in options.include:
            reader.need_text("a snippet")
        self.program = EVERYTHING
        if options.where is not None or options.require or options.exclude:
            # Imported here, since a command that searches once should not wait for what it does not use.
            from streamidx.search.compiler import compiled
            from streamidx.search.restrictions import restrictions

            self.program = compiled(reader, restrictions(reader, options), for_ranking=True)

    def of_stream(self, reader: Reader, stream: U8, texts: int) -> Found:
        """The results for each text of a token stream, as views into the reader's workspace."""
        ids, counts, sections, _ = search_space(reader).fit_plain(len(stream))
        reader.token_ids(stream, ids[: len(stream)])
        queries = Queries(ids, counts, sections, texts)
        return self._page(
            best(reader, self.scoring, self.program, queries, len(stream), self._depth, self._floor)
        )

    def like(self, number: int) -> Found:
        """The results for a stored document, without itself."""
        reader = self.reader
        _, terms, counts = reader.entries(np.array([number]))
        ids, _, sections, _ = search_space(reader).fit_plain(len(terms) + 1)
        ids[: len(terms)], ids[len(terms)] = terms, END_OF_TEXT
        query = Queries(ids, counts.astype(float), sections, 1)
        found = best(reader, self.scoring, self.program, query, len(terms), self._depth + 1, self._floor)
        kept = (found.numbers != number).nonzero()[0][: self._depth]
        return self._page(Found(np.array([len(kept)]), found.scores[kept], found.numbers[kept]))

    def many(self, texts: Sequence[str], threads: int | None) -> list[tuple[Sequence[str], Found]]:
        """The results of the texts, in order, a group at a time."""
        return self.map_groups(
            texts, threads, lambda _, group, found: (group, Found._make(map(np.copy, found)))
        )

    def map_groups(
        self, texts: Sequence[str], threads: int | None, take: Callable[[Reader, Sequence[str], Found], Taken]
    ) -> list[Taken]:
        """`take` runs on the thread that answered a group, with that thread's reader, and must use no SQL."""
        workers = thread_count(threads)
        fitting = min(_QUERIES_PER_CALL, _RESULTS_PER_CALL // (self._depth + 1), len(texts) // (8 * workers))
        groups = [texts[start : start + max(1, fitting)] for start in range(0, len(texts), max(1, fitting))]

        def answer(own: Reader, number: int) -> Taken:
            group = groups[number]
            return take(own, group, self.of_stream(own, own.analyzer.stream(group), len(group)))

        return self.reader.on_threads(answer, len(groups), workers)

    def hits(self, found: Found, queries: Sequence[str]) -> list[Hit]:
        """Hits with the fields asked for. Snippets match the query that each hit answers."""
        reader, include = self.reader, self.options.include
        if not include:
            return bare_hits(reader, found)
        hits, texts = filled_hits(reader, found, include)
        if "snippet" in include:
            pairs = zip(hits, texts, strict=True)
            for query, size in zip(queries, found.sizes.tolist(), strict=True):
                marker = highlighter(reader, self.scoring.weights, query)
                for hit, text in islice(pairs, size):
                    hit.snippet = marker.snippet(text)
        return hits

    def _page(self, found: Found) -> Found:
        if not self.options.offset:
            return found
        offset = min(self.options.offset, len(found.numbers))
        ranks: I64 = np.arange(len(found.numbers)) - np.repeat(
            found.sizes.cumsum() - found.sizes, found.sizes
        )
        return Found(
            np.maximum(found.sizes - offset, 0), found.scores[ranks >= offset], found.numbers[ranks >= offset]
        )


def _by_query(hits: list[Hit], found: Found) -> list[list[Hit]]:
    return [hits[start:end] for start, end in pairwise(accumulate(found.sizes.tolist(), initial=0))]
