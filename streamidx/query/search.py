"""The one search path: `search`, `search_many` and `similar`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Integral, Real
from typing import Any

import numpy as np

from streamidx.arrays import Array
from streamidx.engine.reader import Reader
from streamidx.engine.scorer import Scorer
from streamidx.engine.topk import Found, Scope
from streamidx.engine.workspace import Workspace
from streamidx.errors import InputError
from streamidx.query import restrict
from streamidx.query.shortlist import Shortlist, can_shortlist
from streamidx.records import Hit
from streamidx.scoring.weighting import Weighting
from streamidx.store import documents
from streamidx.text.counts import TEXT_END
from streamidx.text.streams import tokens_of
from streamidx.threads import map_on_threads, thread_count

FIELDS = frozenset(("text", "metadata", "label", "snippet"))
DEFAULT_FIELDS = ("text", "metadata", "label")
# Thresholds allow this much, so that rounding never shuts out a score that equals one.
TOLERANCE = 1e-9
_QUERIES_PER_CALL = 64
_RESULTS_PER_CALL = 1 << 16
_LONGEST_SHORTLIST = 5000
_NO_TEXT = np.array([TEXT_END], np.uint8)


@dataclass(slots=True)
class Options:
    """What a search takes besides its query."""

    k: int = 10
    offset: int = 0
    where: Any = None
    require: Any = ()
    exclude: Any = ()
    min_score: float = 0.0
    scoring: str = "cosine"
    weighting: Weighting | None = None
    include: Any = DEFAULT_FIELDS

    def __post_init__(self) -> None:
        if not (type(self.k) is type(self.offset) is int and self.k >= 0 <= self.offset):
            self.k, self.offset = whole_number("k", self.k), whole_number("offset", self.offset)
        if not isinstance(self.min_score, float | Real) or math.isnan(self.min_score):
            raise InputError(f"min_score must be a number, not {self.min_score!r}")
        if self.scoring not in ("cosine", "bm25"):
            raise InputError(f"unknown scoring {self.scoring!r}: choose 'cosine' or 'bm25'")
        if self.scoring == "bm25" and self.weighting is not None:
            raise InputError("weighting applies to cosine scoring; BM25 has its own formula")
        if self.require != () or self.exclude != ():
            self.require = restrict.as_phrases("require", self.require)
            self.exclude = restrict.as_phrases("exclude", self.exclude)
        if self.include != () and self.include is not DEFAULT_FIELDS:
            self.include = restrict.as_phrases("include", self.include)
            if unknown := set(self.include) - FIELDS - {"id", "score"}:
                raise InputError(f"unknown include {min(unknown)!r}: choose from {', '.join(sorted(FIELDS))}")
        if isinstance(self.where, dict) and not self.where:
            self.where = None

    @property
    def needs_sql(self) -> bool:
        return bool(self.include or self.require or self.exclude) or self.where is not None


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise InputError(f"{name} must be a whole number from 0, not {value!r}")
    return int(value)


def checked_text(name: str, text: Any) -> str:
    if not isinstance(text, str):
        raise InputError(f"{name} must be a string, not {type(text).__name__}")
    return text


def checked_texts(name: str, texts: Any) -> list[str]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise InputError(f"{name} must be a list of strings, not {type(texts).__name__}")
    return [checked_text(f"each of {name}", text) for text in texts]


def search(reader: Reader, query: str, options: Options) -> list[Hit]:
    stream = reader.analyzer.stream((checked_text("the query", query),))
    if reader.searches_once and (hits := _search_shortlist(reader, query, stream, options)) is not None:
        return hits
    with reader.snapshot(sql=options.needs_sql):
        plan = Plan(reader, options, 1, len(stream))
        return plan.hits(plan.one(stream), query)


def _search_shortlist(reader: Reader, query: str, stream: Array, options: Options) -> list[Hit] | None:
    """The hits, if a short list of documents can be shown to hold them all."""
    weighting, depth = reader.chosen(options.weighting), options.k + options.offset
    restricted = options.where is not None or options.require or options.exclude
    if restricted or options.scoring != "cosine" or not can_shortlist(weighting):
        return None
    with reader.snapshot(counts=False):
        reader.checked_state()
        count = 2 * depth + 10
        shortlist = Shortlist(reader.connection, weighting, tokens_of(stream))
        while count <= _LONGEST_SHORTLIST:
            replica, ceiling = shortlist.best(count)
            with reader.standing_in(replica):
                plan = Plan(reader, options, 1, len(stream))
                found = plan.one(stream)
                if not ceiling or (len(found.rows) == options.k and (found.scores > ceiling).all()):
                    return plan.hits(found, query)
            count *= 8
    return None


def similar(reader: Reader, id: str | int, options: Options) -> list[Hit]:
    with reader.snapshot():
        row = reader.row_of(id)
        plan = Plan(reader, options, 1, 0)
        text = None
        if "snippet" in options.include:
            text = documents.fields(reader.connection, [int(reader.replica.seqs[row])], True)[0][0]
        return plan.hits(plan.one(_NO_TEXT, row), text)


def search_many(
    reader: Reader, queries: Iterable[str], options: Options, threads: int | None
) -> list[list[Hit]]:
    texts = checked_texts("queries", queries)
    with reader.snapshot(sql=options.needs_sql):
        plan = Plan(reader, options, len(texts), 0)
        results = []
        for group, found in plan.many(texts, threads):
            hits = iter(plan.hits(found, None, group))
            results += [list(islice(hits, size)) for size in found.sizes.tolist()]
        return results


class Plan:
    """The scorer and the rows in scope for some queries on the reader's open snapshot."""

    __slots__ = ("_depth", "_floor", "_wording", "options", "reader", "scope", "scorer")

    def __init__(self, reader: Reader, options: Options, queries: int, longest: int) -> None:
        self.reader, self.options = reader, options
        self.scorer: Scorer = reader.scorer(
            None if options.scoring == "bm25" else reader.chosen(options.weighting)
        )
        self.scorer.prepare(queries, longest, queries > 1 or not reader.searches_once)
        self._depth = options.k and options.k + options.offset
        self._floor = float(options.min_score) - TOLERANCE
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
        self.scope: Scope = self.scorer.scope(allowed, listed)

    def one(self, stream: Array, like: int = -1) -> Found:
        """The results of one query: a token stream, or else row `like`, which is left out of them."""
        has_phrases = self._wording is not None and self._wording.phrases
        if like < 0 and not has_phrases:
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

    def many(self, texts: Sequence[str], threads: int | None) -> Iterator[tuple[Sequence[str], Found]]:
        """The results of the texts, in order, a group at a time."""
        reader, workers = self.reader, thread_count(threads)
        has_phrases = self._wording is not None and self._wording.phrases
        size = (
            1
            if has_phrases
            else max(
                1, min(_QUERIES_PER_CALL, _RESULTS_PER_CALL // (self._depth + 1), len(texts) // (4 * workers))
            )
        )
        groups = [texts[start : start + size] for start in range(0, len(texts), size)]
        streams = [reader.analyzer.stream(group) for group in groups]
        self.scorer.prepare(0, max(map(len, streams), default=0), False)
        if has_phrases:
            return zip(groups, map(self.one, streams), strict=True)
        reader.workspaces += [Workspace() for _ in range(min(workers, len(groups)) - len(reader.workspaces))]

        def answer(worker: int, number: int) -> Found:
            found = self._page(self._top(worker, streams[number], len(groups[number]), -1, self._depth))
            return Found(*(array.copy() for array in found))

        return zip(groups, map_on_threads(answer, len(groups), workers), strict=True)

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

    def hits(self, found: Found, query: str | None, queries: Sequence[str] = ()) -> list[Hit]:
        """Hits with the fields asked for. Snippets match `query`, or each group's own of `queries`."""
        reader, include = self.reader, self.options.include
        hits = list(map(Hit, reader.replica.ids(found.rows), found.scores.tolist()))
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
            from streamidx.query.snippets import Highlighter

            texts = zip(hits, rows, strict=True)
            for text, size in zip(queries or [query or ""], found.sizes.tolist(), strict=True):
                highlighter = Highlighter(reader, self.scorer.weights, text)
                for hit, row in islice(texts, size):
                    hit.snippet = highlighter.snippet(row[0])
        return hits
