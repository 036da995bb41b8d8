"""One request on one snapshot: its matches, their order, and the page of hits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamidx.arrays import I64
from streamidx.find import rerank
from streamidx.find.lexicon import Lexicon
from streamidx.find.meanings import is_nothing
from streamidx.find.query import Interpretation
from streamidx.find.ranking import NO_HITS, Ranked, Ranker
from streamidx.find.request import Request
from streamidx.find.results import Results
from streamidx.records import Hit
from streamidx.search import collectors
from streamidx.search.collectors import Matches
from streamidx.search.hits import bare_hits, filled_hits
from streamidx.search.tree import Marked, Query
from streamidx.search.work import Found
from streamidx.segments.reader import Reader

if TYPE_CHECKING:
    from streamidx.analysis.snippets import Highlighter


class Answer(NamedTuple):
    ranked: Ranked  # to the end of the page, and at least one if there is a match
    total: int  # if it was asked for
    matches: Matches | None  # if facets were


def find(reader: Reader, request: Request) -> Results:
    finder = Finder(Lexicon(reader), request)
    any_word, relaxed = request.words == "any", False
    ranked, total, matches = finder.answer(any_word)
    if request.words == "auto" and not len(ranked.numbers):
        any_word = True
        if finder.interpretation.can_relax:
            ranked, total, matches = finder.answer(any_word)
            relaxed = len(ranked.numbers) > 0
    if finder.reranks:
        top = ranked.take(slice(rerank.DEPTH))
        order, scores = rerank.reranked(
            top.scores, rerank.vectors(reader, top.numbers, finder.interpretation.weights)
        )
        ranked = Ranked(top.numbers[order], scores).then(ranked.take(slice(rerank.DEPTH, None)))
    results = Results(
        finder.hits(ranked.take(slice(request.offset, request.offset + request.k))),
        total if request.count else None,
        {},
        finder.interpretation.corrections(),
        finder.interpretation.ignored(any_word),
        relaxed,
    )
    if matches and request.facets:
        from streamidx.find.facets import MOST_VALUES, by_value, counts

        results.facets = {
            name: by_value(counts(reader, matches, name, MOST_VALUES)) for name in request.facets
        }
    return results


class Finder:
    def __init__(self, lexicon: Lexicon, request: Request) -> None:
        self.reader, self.request = lexicon.reader, request
        if "snippet" in request.include:
            self.reader.need_text("a snippet")
        self.interpretation = Interpretation(lexicon, request)
        self.ranker = Ranker(self.interpretation, request.scoring)
        self.reranks = bool(request.rerank and request.k and not request.sort)
        self._filters: list[Query] = []
        if request.where is not None:
            from streamidx.search import filters

            self._filters.append(filters.parse(request.where, self.reader))

    def answer(self, any_word: bool) -> Answer:
        request, query, ranker = self.request, self.interpretation.query(any_word), self.ranker
        parts, depth = [query, *self._filters], max(request.k and request.offset + request.k, 1)
        depth = min(max(depth, rerank.DEPTH * self.reranks), self.reader.snapshot.manifest.documents)
        matches = (
            collectors.marked(self.reader, parts)
            if request.facets or request.sort or not ranker.tokens
            else None
        )
        # Working out a phrase or a filter again would cost more than reading the marks.
        is_settled = matches and (self._filters or any(one.phrases for one in self.interpretation.meanings))
        settled = [Marked(matches.marks)] if matches and is_settled else parts

        def first(more: list[Query], size: int) -> Ranked:
            if request.sort:
                from streamidx.find import sorting

                own = matches if matches and not more else collectors.marked(self.reader, parts + more)
                return sorting.first(ranker, own, request.sort, size)
            if ranker.scores_just_matches(any_word):
                return ranker.scored(parts[1:] + more, size)
            if ranker.scores_all_matches():
                return ranker.scored(settled + more, size)
            return ranker.best(
                settled + more, size, None if more else matches, not self.interpretation.wanted
            )

        if not depth or is_nothing(query):
            return Answer(NO_HITS, 0, matches)
        if request.distinct in (None, "_id"):
            ranked = first([], depth)
            if len(ranked.numbers) < depth:
                return Answer(ranked, len(ranked.numbers), matches)
        else:
            from streamidx.find import distinct

            ranked = distinct.best(self.reader, str(request.distinct), depth, first)
        if matches:
            return Answer(ranked, matches.total, matches)
        return Answer(ranked, collectors.count(self.reader, parts) if request.count else 0, None)

    def hits(self, ranked: Ranked) -> list[Hit]:
        include, found = self.request.include, Found(ranked.numbers[:0], ranked.scores, ranked.numbers)
        if not include:
            return bare_hits(self.reader, found)
        hits, texts = filled_hits(self.reader, found, include)
        if "snippet" in include and hits:
            marker = self.highlighter(ranked.numbers)
            for hit, text in zip(hits, texts, strict=True):
                hit.snippet = marker.snippet(text)
        return hits

    def highlighter(self, numbers: I64) -> "Highlighter":
        """For the phrases, and for the words as the texts have them: completed, corrected or accented."""
        from streamidx.analysis.snippets import Highlighter

        wanted = self.interpretation.wanted
        phrases: Sequence[Sequence[str]] = [phrase for meaning in wanted for phrase in meaning.phrases]
        loose = [meaning for meaning in wanted if not (meaning.phrases and meaning.word.text.isascii())]
        expansions = [
            one
            for meaning in loose
            if not (meaning.phrases and meaning.word.is_quoted)
            for one in meaning.expansions
            if one
        ]
        leaves = [one.ids(0) for one in expansions]
        if any(one.completions for one in expansions):
            is_in_hits = np.zeros(self.reader.snapshot.manifest.ids + 1, bool)
            is_in_hits[self.reader.entries(numbers).terms] = True
            leaves = [ids[is_in_hits.take(ids, mode="clip")] for ids in leaves]
        ids = np.concatenate([numbers[:0], *leaves])
        weights = (np.abs(self.reader.df(ids)) ** -0.25).tolist()
        return Highlighter(
            self.reader.analyzer, dict(zip(self.reader.terms(ids), weights, strict=True)), phrases
        )
