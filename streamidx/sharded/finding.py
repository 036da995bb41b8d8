"""`find` over shards. They first pool what their dictionaries have for the query's words, so that each gives
those the same meanings and weights. Then each answers for its own documents, and the client merges."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.find import distinct, explain, facets, rerank, sorting
from streamidx.find.finder import Finder
from streamidx.find.lexicon import Lexicon
from streamidx.find.query import Interpretation
from streamidx.find.request import Request
from streamidx.find.results import Results
from streamidx.records import Explanation, Hit
from streamidx.scoring.weighting import Weighting
from streamidx.segments.dictionary_walk import Walked
from streamidx.segments.reader import Reader
from streamidx.sharded.cluster import ViewReader
from streamidx.sharded.shard import Shard, arrivals_of

# For a token and the options of its walk: the terms that were found, and their edits.
Walks = dict[tuple[str, int, bool, bool], dict[str, int]]


class _Row(NamedTuple):
    hit: Hit
    arrival: int
    sort_keys: list[bytes | None]
    distinct_keys: list[bytes]
    text: rerank.Vectors | None


class _Part(NamedTuple):
    """One shard's answer. All shards agree on what follows `facets`."""

    rows: list[_Row]
    total: int
    facets: dict[str, list[tuple[bytes, int]]]
    corrections: dict[str, str]
    ignored: tuple[list[str], list[str]]  # if all words are needed, and if any will do
    can_relax: bool
    has_words: bool


def find(view: ViewReader, request: Request, weighting: Weighting) -> Results:
    ask = partial(_answer, request=request, weighting=weighting, walks=_pooled_walks(view, request))
    any_word, relaxed = request.words == "any", False
    parts: list[_Part] = view.ask_all(partial(ask, any_word=any_word))
    if request.words == "auto" and not any(part.rows for part in parts):
        any_word = True
        if parts[0].can_relax:
            parts = view.ask_all(partial(ask, any_word=any_word))
            relaxed = any(part.rows for part in parts)
    return Results(
        _merged_hits(parts, request)[request.offset : request.offset + request.k],
        sum(part.total for part in parts) if request.count else None,
        {name: _merged_facet([part.facets[name] for part in parts]) for name in request.facets},
        parts[0].corrections,
        parts[0].ignored[any_word],
        relaxed,
    )


def explained(view: ViewReader, request: Request, holder: int, id: str | int) -> Explanation:
    return view.ask_one(holder, partial(_explain, request=request, id=id, walks=_pooled_walks(view, request)))


def _pooled_walks(view: ViewReader, request: Request) -> Walks:
    pooled: Walks = {}
    if (request.typos or request.prefix or "*" in request.query) and request.query:
        for walks in view.ask_all(partial(_walks, request=request)):
            for key, found in walks.items():
                pooled.setdefault(key, {}).update(found)
    return pooled


def _merged_hits(parts: Sequence[_Part], request: Request) -> list[Hit]:
    direction = 1 if parts[0].has_words or request.sort else -1
    rows = sorted(
        (row for part in parts for row in part.rows),
        key=lambda row: (-row.hit.score, direction * row.arrival),
    )
    for place, name in reversed(list(enumerate(request.sort))):
        present = [row for row in rows if row.sort_keys[place] is not None]
        present.sort(key=lambda row: row.sort_keys[place] or b"", reverse=name.startswith("-"))
        rows = present + [row for row in rows if row.sort_keys[place] is None]
    rows = [rows[place] for place in distinct.unseen([row.distinct_keys for row in rows], set())]
    hits = [row.hit for row in rows]
    if texts := [row.text for row in rows[: rerank.DEPTH] if row.text]:
        places = np.repeat(np.arange(len(texts)), [len(text.terms) for text in texts])
        joined = rerank.Vectors(*map(np.concatenate, zip(*texts, strict=True)))._replace(rows=places)
        order, scores = rerank.reranked(np.array([hit.score for hit in hits[: len(texts)]]), joined)
        hits[: len(texts)] = [hits[place] for place in order]
        for hit, score in zip(hits, scores.tolist(), strict=False):
            hit.score = score
    return hits


def _merged_facet(parts: Sequence[list[tuple[bytes, int]]]) -> dict[object, int]:
    counts = Counter[bytes]()
    for part in parts:
        counts.update(dict(part))
    return facets.by_value(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[: facets.MOST_VALUES])


# On the workers, with the statistics of all shards


class _RecordingLexicon(Lexicon):
    """A shard that finds less walks further, so it makes every walk that the pooled findings call for."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader)
        self.walks: Walks = {}

    def _walk(self, tokens: list[str], edits: int, is_prefix: bool, any_accents: bool) -> Walked:
        found = super()._walk(tokens, edits, is_prefix, any_accents)
        for token, term, away in zip(
            found.tokens.tolist(), self.reader.terms(found.ids.copy()), found.edits.tolist(), strict=True
        ):
            self.walks.setdefault((tokens[token], edits, is_prefix, any_accents), {})[term] = away
        return found


class _PooledLexicon(Lexicon):
    def __init__(self, reader: Reader, walks: Walks) -> None:
        super().__init__(reader)
        self._walks = walks

    def _walk(self, tokens: list[str], edits: int, is_prefix: bool, any_accents: bool) -> Walked:
        found = [self._walks.get((token, edits, is_prefix, any_accents), {}) for token in tokens]
        ids = self.reader.term_ids(Terms.of([term for terms in found for term in terms]))
        return Walked(
            np.array([token for token, terms in enumerate(found) for _ in terms], np.int64),
            ids.astype(np.int64),
            np.array([away for terms in found for away in terms.values()], np.int64),
            np.abs(self.reader.df(ids)).astype(np.int64),
        )


def _walks(_: Shard, reader: Reader, request: Request) -> Walks:
    Interpretation(lexicon := _RecordingLexicon(reader), request)
    return lexicon.walks


def _explain(_: Shard, reader: Reader, request: Request, id: str | int, walks: Walks) -> Explanation:
    return explain.explain(_PooledLexicon(reader, walks), request, id)


def _answer(
    _: Shard, reader: Reader, request: Request, weighting: Weighting, walks: Walks, any_word: bool
) -> _Part:
    reader.weighting = weighting
    finder = Finder(_PooledLexicon(reader, walks), request)
    ranked, total, matches = finder.answer(any_word)
    numbers, interpretation = ranked.numbers, finder.interpretation
    arrivals = arrivals_of(reader, numbers).tolist()
    sort_keys = [sorting.keys(reader, numbers, name) for name in request.sort]
    distinct_keys = (
        distinct.keys(reader, numbers, request.distinct) if request.distinct else [[]] * len(numbers)
    )
    rows = []
    for place, hit in enumerate(finder.hits(ranked)):
        is_reranked = finder.reranks and place < rerank.DEPTH
        text = (
            rerank.vectors(reader, numbers[place : place + 1], interpretation.weights)
            if is_reranked
            else None
        )
        rows.append(
            _Row(hit, arrivals[place], [keys[place] for keys in sort_keys], distinct_keys[place], text)
        )
    return _Part(
        rows,
        total,
        {name: facets.counts(reader, matches, name, None) for name in request.facets} if matches else {},
        interpretation.corrections(),
        (interpretation.ignored(False), interpretation.ignored(True)),
        interpretation.can_relax,
        bool(interpretation.wanted),
    )
