"""The one search path, from checked options to ranked rows and their hits."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from streamidx.arrays import Array
from streamidx.segments.reader import Reader
from streamidx.engine.scorer import Scorer
from streamidx.engine.topk import Found, Scope
from streamidx.engine.workspace import Workspace
from streamidx.query import restrict
from streamidx.search.options import TOLERANCE, Options
from streamidx.records import Hit
from streamidx.store import documents
from streamidx.threads import map_on_threads, thread_count

Taken = TypeVar("Taken")

_QUERIES_PER_CALL = 64
_RESULTS_PER_CALL = 1 << 16


class Plan:
    """The scorer and the rows in scope for some queries on the reader's open snapshot."""

    __slots__ = ("_depth", "_floor", "_has_phrases", "_wording", "options", "reader", "scope", "scorer")

    def __init__(self, reader: Reader, options: Options, queries: int, longest: int) -> None:
        self.reader, self.options = reader, options
        self.scorer: Scorer = reader.scorer(
            None if options.scoring == "bm25" else reader.chosen(options.weighting)
        )
        self.scorer.prepare(queries, longest, queries > 1 or not reader.searches_once)
        self._depth = options.k and options.k + options.offset
        self._floor = float(min(max(options.min_score, 0), 1e30)) - TOLERANCE
        self._wording: restrict.Wording | None = None
        if "snippet" in options.include:
            reader.need_text("a snippet")
        allowed = listed = None
        if options.where is not None:
            matches = restrict.matches(reader, options.where)
            allowed, listed = matches.mask, matches.rows
        if options.require or options.exclude:
            self._wording = restrict.Wording(reader, self.scorer, options.require, options.exclude)
            mask = self._wording.mask
            allowed = mask if allowed is None else mask & allowed[: len(mask)]
        self._has_phrases = self._wording is not None and bool(self._wording.phrases)
        self.scope: Scope = self.scorer.scope(allowed, listed)

    def one(self, stream: Array, like: int = -1) -> Found:
        """The results of one query: a token stream, or else row `like`, which is left out of them."""
        if like < 0 and not self._has_phrases:
            return self._page(self._top(0, stream, 1, like, self._depth))
        # Some of the best rows may be turned down, so look ever deeper until enough remain.
        depth, passed = self._depth + 1, dict[int, bool]({like: False})
        while True:
            found = self._top(0, stream, 1, like, depth)
            kept: list[int] = []
            for place, row in enumerate(found.rows.tolist()):
                if len(kept) == self._depth:
                    break
                if row not in passed:
                    passed[row] = self._wording is None or self._wording.passes(row)
                if passed[row]:
                    kept.append(place)
            if len(kept) == self._depth or len(found.rows) < depth:
                return self._page(Found(np.array([len(kept)]), found.scores[kept], found.rows[kept]))
            depth *= 8

    def many(self, texts: Sequence[str], threads: int | None) -> list[tuple[Sequence[str], Found]]:
        """The results of the texts, in order, a group at a time."""
        return self.map_groups(texts, threads, lambda group, found: (group, Found(*map(np.copy, found))))

    def map_groups(
        self, texts: Sequence[str], threads: int | None, take: Callable[[Sequence[str], Found], Taken]
    ) -> list[Taken]:
        """`take` runs on the thread that answered a group, beside the kernels, and must use no SQL."""
        reader, workers = self.reader, thread_count(threads)
        fitting = min(_QUERIES_PER_CALL, _RESULTS_PER_CALL // (self._depth + 1), len(texts) // (8 * workers))
        size = 1 if self._has_phrases else max(1, fitting)
        groups = [texts[start : start + size] for start in range(0, len(texts), size)]
        streams = [reader.analyzer.stream(group) for group in groups]
        self.scorer.prepare(0, max(map(len, streams), default=0), False)
        if self._has_phrases:
            return list(map(take, groups, map(self.one, streams)))
        reader.workspaces += [Workspace() for _ in range(min(workers, len(groups)) - len(reader.workspaces))]

        def answer(worker: int, number: int) -> Taken:
            found = self._top(worker, streams[number], len(groups[number]), -1, self._depth)
            return take(groups[number], self._page(found))

        return map_on_threads(answer, len(groups), workers)

    def _top(self, worker: int, stream: Array, queries: int, like: int, depth: int) -> Found:
        depth = min(depth, self.reader.replica.size)
        if not depth:
            return Found(np.zeros(queries, np.int64), np.zeros(0), np.zeros(0, np.int64))
        space = self.reader.workspaces[worker]
        return self.scorer.search(space, self.scope, stream, queries, like, depth, self._floor)

    def _page(self, found: Found) -> Found:
        if not self.options.offset:
            return found
        offset = min(self.options.offset, len(found.rows))
        ranks = np.arange(len(found.rows)) - np.repeat(found.sizes.cumsum() - found.sizes, found.sizes)
        return Found(
            np.maximum(found.sizes - offset, 0), found.scores[ranks >= offset], found.rows[ranks >= offset]
        )

    def bare_hits(self, found: Found) -> list[Hit]:
        return list(map(Hit, self.reader.replica.ids(found.rows), found.scores.tolist()))

    def hits(self, found: Found, queries: Sequence[str]) -> list[Hit]:
        """Hits with the fields asked for. Snippets match the query that each hit answers."""
        reader, include, hits = self.reader, self.options.include, self.bare_hits(found)
        if not include or not hits:
            return hits
        wants_text, wants_snippet = "text" in include, "snippet" in include
        rows = documents.fields(
            reader.connection, reader.replica.seqs[found.rows].tolist(), wants_text or wants_snippet
        )
        for hit, (text, metadata, label) in zip(hits, rows, strict=True):
            if wants_text:
                hit.text = text
            if "metadata" in include:
                hit.metadata = documents.parse_metadata(metadata)
            if "label" in include:
                hit.label = label
        if wants_snippet:
            from streamidx.search.snippets import Highlighter

            texts = zip(hits, rows, strict=True)
            for text, size in zip(queries, found.sizes.tolist(), strict=True):
                highlighter = Highlighter(reader, self.scorer.weights, text)
                for hit, row in islice(texts, size):
                    hit.snippet = highlighter.snippet(row[0])
        return hits
