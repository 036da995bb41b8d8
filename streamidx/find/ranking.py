"""What a query's words weigh, and the best matches by those weights."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F64, I64, U8
from streamidx.find.lexicon import Completions, Expansion, Token
from streamidx.find.query import Interpretation
from streamidx.find.syntax import Excluded, Word
from streamidx.scoring.weighting import BM25_B, BM25_K1, idf_of
from streamidx.search import collectors, scoring, searcher
from streamidx.search.collectors import Matches
from streamidx.search.compiler import compiled
from streamidx.search.scoring import UNIONS
from streamidx.search.tree import AnyTerm, Query
from streamidx.search.unions import back_to_back, counts_of
from streamidx.search.work import Queries
from streamidx.segments.arrivals import field_prefix, value_token
from streamidx.segments.dictionary import END_OF_TEXT

# Two words side by side score as one more word would, with this share of the lesser IDF.
_PAIR_SHARE = 0.3
_MOST_PAIRS = 64
# The completions count as one word, which weighs this share of the whole word if the index has that.
_COMPLETIONS_SHARE = 0.2
# A short query may name a field's value, and a long one describes a topic. Past this many words the weights
# of fields fall, down to a least share, and a word's IDF moves to that of the section where it is commonest.
_SHORT_QUERY, _LEAST_FIELD_SHARE = 3, 1 / 6
_OTHER_SPELLING_SHARE = 0.9
# A field that few documents have would otherwise seem very long in each of them.
_LEAST_MEAN_LENGTH = 3


class Ranked(NamedTuple):
    numbers: I64
    scores: F64

    def take(self, places: I64 | slice) -> "Ranked":
        return Ranked(self.numbers[places], self.scores[places])

    def then(self, other: "Ranked") -> "Ranked":
        return Ranked(
            np.concatenate([self.numbers, other.numbers]), np.concatenate([self.scores, other.scores])
        )


NO_HITS = Ranked(np.zeros(0, np.int64), np.zeros(0))


class Ranker:
    """The term `tokens[i]` counts `boosts[i]` times. Under cosine those are just the terms of the text."""

    def __init__(self, interpretation: Interpretation, formula: str) -> None:
        self.reader = reader = interpretation.lexicon.reader
        self._interpretation = interpretation
        self.tokens: list[Token] = []
        self.boosts: list[float] = []
        self.completed: dict[int, AnyTerm] = {}  # by the id that stands for them
        analyzer = reader.analyzer
        self._are_words_terms = not analyzer.word_mark and analyzer.name != "jieba"
        self._is_by_words = formula == "bm25" and self._are_words_terms
        self.scoring = scoring.scoring(reader, None if formula == "bm25" else reader.weighting)
        self._has_values = False
        self._are_all_scored = self._is_by_words
        if not self._is_by_words:
            self._add_text()
        if formula == "bm25":
            self._add_words()
            self._add_values()
            self._adjust_scoring()

    def scores_just_matches(self, any_word: bool) -> bool:
        """Whether the documents with a score are just those that match, which then need no test."""
        interpretation = self._interpretation
        return (
            self._are_all_scored
            and bool(self.tokens)
            and not self._has_values
            and (any_word or len(interpretation.meanings) == 1)
            and all(
                isinstance(node, Word) and not (node.is_quoted or node.field)
                for node in interpretation.tree.children
            )
            and all(len(meaning.expansions) == 1 for meaning in interpretation.meanings)
        )

    def scores_all_matches(self) -> bool:
        """Whether each match has a score. A phrase of stop words gives none, nor does the lack of a word."""
        clauses, wanted = self._interpretation.tree.children, self._interpretation.wanted
        return (
            self._are_all_scored
            and bool(wanted)
            and all(self.boosts)
            and all(isinstance(node.child if isinstance(node, Excluded) else node, Word) for node in clauses)
            and all(
                any(meaning.expansions) and (meaning.word.is_quoted or meaning.word.text.isascii())
                for meaning in wanted
                if meaning.every
            )
        )

    def scored(self, parts: Sequence[Query], depth: int) -> Ranked:
        """The best of the documents that match all the parts and have a score."""
        if not self.tokens or not depth:
            return NO_HITS
        ids, sections, _, _ = zip(*self.tokens, (END_OF_TEXT, 0, 0, 0), strict=True)
        query = Queries(np.array(ids), np.array(self.boosts), np.array(sections), 1)
        program = compiled(self.reader, parts, for_ranking=True)
        found = searcher.best(self.reader, self.scoring, program, query, len(ids), depth, 0.0)
        return Ranked(found.numbers.copy(), found.scores.copy())

    def best(
        self, parts: Sequence[Query], depth: int, matches: Matches | None = None, from_newest: bool = False
    ) -> Ranked:
        """Matches without a score come last. `matches` are those of the parts, if they are at hand."""
        found = self.scored(parts, depth)
        if len(found.numbers) == depth:
            return found
        matches = matches or collectors.marked(self.reader, parts)
        if len(found.numbers) == matches.total:
            return found
        others = collectors.numbers_of(self.reader, matches, depth, from_newest)
        if len(found.numbers):
            others = others[~np.isin(others, found.numbers)][: depth - len(found.numbers)]
        return found.then(Ranked(others, np.zeros(len(others))))

    def _idf(self, df: int) -> float:
        return idf_of(self.scoring.weights.curve, df)

    def _add(self, token: Token, boost: float) -> None:
        self.tokens.append(token)
        self.boosts.append(boost)

    def _add_text(self) -> None:
        """The terms that `search` would take from the words, and those of words that the texts lack."""
        lexicon, wanted = (
            self._interpretation.lexicon,
            [one for one in self._interpretation.wanted if not one.word.field],
        )
        terms = self.reader.analyzer(" ".join(meaning.word.text for meaning in wanted))
        for expansion in (one for meaning in wanted for one in meaning.expansions if one):
            if all(token.section for token in expansion.own) and self.reader.analyzer.name != "char":
                mark = lexicon.token("", 0)
                terms += [term.removeprefix(mark) for term in self.reader.terms(expansion.ids(0))]
        for token in lexicon.live(terms, [0] * len(terms)):
            self._add(token, 1.0)

    def _add_words(self) -> None:
        weights, wanted = self._interpretation.weights, self._interpretation.wanted
        expansions = [one for meaning in wanted for one in meaning.expansions if one]
        brevity = (_SHORT_QUERY / max(len(expansions), _SHORT_QUERY)) ** 2
        field_share = max(brevity, _LEAST_FIELD_SHARE)
        for expansion in expansions:
            for token, boost in self._shares(expansion, brevity):
                if token.section or self._is_by_words:
                    self._add(token, boost * (weights[token.section] * field_share if token.section else 1))
            for some in expansion.completions:
                if some.section or self._is_by_words:
                    self._add_completions(
                        expansion, some, weights[some.section] * field_share if some.section else 1
                    )
            self._are_all_scored &= not expansion.is_stop_word

    def _shares(self, expansion: Expansion, brevity: float) -> list[tuple[Token, float]]:
        """What stands for a word weighs as its commonest form does, so that a rare one does not lead."""
        shares = [(token, 1.0) for token in expansion.own]
        if len(shares) > 1 and brevity < 1:
            idf = self._idf(max(token.df for token in expansion.own))
            shares = [(token, brevity + (1 - brevity) * idf / self._idf(token.df)) for token in expansion.own]
        whole = [*expansion.own, *expansion.others]
        if expansion.others:
            commonest, fewest = _commonest(whole), min(token.edits for token in whole)
            for token in expansion.others:
                share = _OTHER_SPELLING_SHARE if expansion.own else 1.0
                if token.edits:
                    share = (1 + token.df / commonest[token.section]) / 2 ** (1 + token.edits - fewest)
                shares.append((token, share * self._idf(commonest[token.section]) / self._idf(token.df)))
        return shares

    def _add_completions(self, expansion: Expansion, completions: Completions, boost: float) -> None:
        idf, whole = self._idf(completions.df), [*expansion.own, *expansion.others]
        if whole:
            idf = min(idf, _COMPLETIONS_SHARE * self._idf(max(token.df for token in whole)))
        start = sum(map(len, self._union_counts()))
        self._add(Token(UNIONS + start, completions.section, completions.df), boost * idf)
        self.completed[UNIONS + start] = completions.union

    def _union_counts(self) -> list[U8]:
        return [counts_of(self.reader, union) for union in self.completed.values()]

    def _add_values(self) -> None:
        """A field that equals the query is like one more word of that field."""
        interpretation = self._interpretation
        named = {meaning.word.field for meaning in interpretation.wanted}
        if not interpretation.wanted or (len(interpretation.sections) == 1 and named == {None}):
            return
        fields = [None, *self.reader.snapshot.settings.fields]
        sections = interpretation.sections[1:] if None in named else sorted(map(fields.index, named))
        corrections = interpretation.corrections()
        value = value_token(
            " ".join(corrections.get(one.word.text, one.word.text) for one in interpretation.wanted)
        )
        for token in interpretation.lexicon.live(
            [field_prefix(section) + value for section in sections], sections
        ):
            self._add(token, interpretation.weights[token.section])
            self._has_values = True

    def _adjust_scoring(self) -> None:
        pairs: list[int] = []
        weights: list[float] = []
        if self._is_by_words and len(self._interpretation.wanted) > 1:
            words = [
                None if meaning.word.field or not one else _in_text(one)
                for meaning in self._interpretation.wanted
                for one in meaning.expansions or [None]
            ]
            for one, other in dict.fromkeys(pairwise(words)):
                if one and other and len(weights) < _MOST_PAIRS:
                    pairs += one.id, other.id
                    weights.append(_PAIR_SHARE * self._idf(max(one.df, other.df)))
        if pairs and self.reader.snapshot.settings.store_text:
            self.scoring = self.scoring._replace(pairs=np.array(pairs), pair_weights=np.array(weights))
        if self.completed:
            self.scoring = self.scoring._replace(unions=back_to_back(self._union_counts()))
        if any(token.section for token in self.tokens):
            per_token = np.minimum(self.scoring.per_token, BM25_K1 * BM25_B / _LEAST_MEAN_LENGTH)
            per_token[0] = self.scoring.per_token[0]
            self.scoring = self.scoring._replace(per_token=per_token)


def _commonest(tokens: Sequence[Token]) -> dict[int, int]:
    """The highest df in each section."""
    highest: dict[int, int] = {}
    for _, section, df, _ in tokens:
        if df > highest.get(section, 0):
            highest[section] = df
    return highest


def _in_text(expansion: Expansion) -> Token | None:
    """The likeliest whole word, if one is."""
    for token in expansion.own:
        if not token.section:
            return token
    others = sorted((token.edits, -token.df, token) for token in expansion.others if not token.section)
    return others[0][2] if others and (len(others) == 1 or others[0][:2] != others[1][:2]) else None
