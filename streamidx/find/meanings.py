"""What each word or phrase of a query matches, in the text and in the fields."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, groupby, product

import numpy as np

from streamidx.analysis.characters import UNSPACED, standard_kind
from streamidx.analysis.counts import NOT_A_TERM
from streamidx.find.lexicon import Expansion, Lexicon
from streamidx.find.occurrences import occurrences
from streamidx.find.syntax import Word
from streamidx.search.compiler import MOST_ALTERNATIVES
from streamidx.search.tree import And, AnyTerm, Listed, Or, Phrase, Query

NOTHING = Or(())
_NO_TERM, _CLITIC = chr(NOT_A_TERM), chr(NOT_A_TERM) + "'"
# If a phrase can be spelt in more ways, its documents are listed.
_MOST_SPELLINGS = 8
_MOST_MARKED = 64


@dataclass(slots=True)
class Meaning:
    """`every` is what the word requires, and `some` what will do when any word will. None is no effect."""

    word: Word
    is_excluded: bool
    every: Query | None = None
    some: Query | None = None
    # Those of its words in order, and None for one that is no term.
    expansions: list[Expansion | None] = field(default_factory=list)
    phrases: list[tuple[str, ...]] = field(default_factory=list)  # in the text


class Meanings:
    """`weights` are by section. A field of weight 0 is searched only by its name."""

    def __init__(self, lexicon: Lexicon, weights: Sequence[float], prefix: bool, typos: bool) -> None:
        self._lexicon, self._reader, self._prefix, self._typos = lexicon, lexicon.reader, prefix, typos
        snapshot = self._reader.snapshot
        self._analyzer, self._has_positions = snapshot.settings.analyzer, snapshot.settings.store_text
        self.has_lists = False
        self._searched = [section for section, weight in enumerate(weights) if weight]
        self.sections = [s for s in self._searched if snapshot.statistics.tokens[s] or not s]
        # Such a text keeps no words, so a word is found by its n-grams.
        self._by_ngrams = not self._has_positions and (
            self._analyzer.name == "char" or self._analyzer.ngram_range[0] > 1
        )

    def of(self, words: list[tuple[Word, bool]]) -> list[Meaning]:
        analyzer, lexicon, texts = self._analyzer, self._lexicon, [word.text for word, _ in words]
        terms = spellings = analyzer.words(texts)
        if analyzer.rewrites or self._prefix or any(word.is_prefix for word, _ in words):
            spellings = analyzer.words(texts, as_spelt=True)
        distinct = {term for own in terms for term in own}
        lexicon.look_up([lexicon.token(term, section) for section in self.sections for term in distinct])
        if self._typos:
            lexicon.look_up_accented(distinct, self.sections)
        meanings = [Meaning(word, is_excluded) for word, is_excluded in words]
        for meaning, own, spelt in zip(meanings, terms, spellings, strict=True):
            self._fill(meaning, list(zip(own, spelt, strict=True)), len(words) == 1)
        return meanings

    def _fill(self, meaning: Meaning, pairs: list[tuple[str, str]], is_alone: bool) -> None:
        word = meaning.word
        is_prefix = word.is_prefix or (self._prefix and word.is_last and not meaning.is_excluded)
        is_whole = word.is_quoted or word.text.isascii()
        while not word.is_quoted and len(pairs) > 1 and pairs[-1][0].startswith(_CLITIC):
            pairs.pop()
        units = [pairs] if is_whole else list(_units(pairs))
        queries = [self._unit(meaning, unit, is_prefix and unit is units[-1]) for unit in units if unit]
        if (
            len(pairs) == 1
            and pairs[0][0][0] == _NO_TERM
            and not (word.is_prefix or is_alone or word.is_quoted)
        ):
            return  # A stop word may be the start of another word, which then only adds to the score.
        if needed := [query for query in queries if query is not None]:
            meaning.every, meaning.some = joined(And, needed), joined(Or, needed)
        if (
            self._analyzer.name == "jieba"
            and self._has_positions
            and len(pairs) > 1
            and not word.text.isascii()
        ):
            self._add_uncut(meaning)

    def _add_uncut(self, meaning: Meaning) -> None:
        """In a sentence the dictionary may cut the same characters otherwise."""
        mark, uncut = self._analyzer.word_mark, Meaning(meaning.word, meaning.is_excluded)
        tokens = [token.removeprefix(mark) for token in self._analyzer.phrase(meaning.word.text)]
        query = self._unit(uncut, list(zip(tokens, tokens, strict=True)), False)
        if query and not is_nothing(query):
            meaning.phrases += uncut.phrases
            meaning.every = joined(Or, [query, meaning.every or NOTHING])
            meaning.some = joined(Or, [query, meaning.some or NOTHING])

    def _unit(self, meaning: Meaning, pairs: list[tuple[str, str]], is_prefix: bool) -> Query | None:
        """One word, or several that are to follow one another."""
        word, last = meaning.word, pairs[-1]
        if not self._has_positions or (len(pairs) == 1 and not word.is_quoted):
            pairs = [pair for pair in pairs if pair[0][0] != _NO_TERM or (is_prefix and pair is last)]
        if not pairs:
            meaning.expansions.append(None)
            return None
        sections, queries = self._sections_for(word, pairs), list[Query]()
        if self._by_ngrams and not word.field:
            sections, queries = sections[1:], self._ngram_queries(pairs, is_prefix)
        typos = self._typos and len(pairs) == 1 and not (word.is_quoted or word.is_prefix or queries)
        typos = typos and not meaning.is_excluded and not _is_unspaced(last[1])
        expansions = [
            self._lexicon.expand(
                *pair, sections, accents=self._typos, typos=typos, prefix=is_prefix and pair is last
            )
            for pair in pairs
        ]
        for (term, _), expansion in zip(pairs, expansions, strict=True):
            is_stop_word = term[0] == _NO_TERM
            scored = (
                Expansion([], (), expansion.completions, is_stop_word=True) if is_stop_word else expansion
            )
            meaning.expansions.append(scored if scored.completions or not is_stop_word else None)
        if len(pairs) == 1 or not self._has_positions:
            queries.append(joined(And, [joined(Or, expansion.leaves()) for expansion in expansions]))
        else:
            queries += [self._phrase(meaning, pairs, expansions, section) for section in sections]
        return joined(Or, queries)

    def _sections_for(self, word: Word, pairs: list[tuple[str, str]]) -> list[int]:
        if word.field:
            return [list(self._reader.snapshot.settings.fields).index(word.field) + 1]
        # Stop words do not count among a field's tokens.
        return self._searched if all(term[0] == _NO_TERM for term, _ in pairs) else self.sections

    def _ngram_queries(self, pairs: list[tuple[str, str]], is_prefix: bool) -> list[Query]:
        ngrams = self._analyzer(" ".join(spelling for _, spelling in pairs))
        needed = [Phrase((ngram,)) for ngram in ngrams if not (is_prefix and ngram[-1] == " ")]
        return [And(tuple(needed))] if needed else []

    def _phrase(
        self, meaning: Meaning, pairs: list[tuple[str, str]], expansions: list[Expansion], section: int
    ) -> Query:
        """In each way that a section may spell the words."""
        choices = [expansion.ids(section) for expansion in expansions]
        if not all(map(len, choices)):
            return NOTHING
        listed = None
        if not any(one.others or one.completions for one in expansions):
            phrases = [tuple(self._lexicon.token(term, section) for term, _ in pairs)]
        else:
            sequences: Iterable[Sequence[int]]
            if math.prod(map(len, choices)) > _MOST_SPELLINGS:
                listed, sequences = occurrences(self._reader, choices, _MOST_MARKED)
                self.has_lists = True
            else:
                sequences = product(*choices)
            phrases = [tuple(self._reader.terms(np.array(ids))) for ids in sequences]
        meaning.phrases += [] if section else phrases
        return joined(Or, list(map(Phrase, phrases))) if listed is None else Listed(listed)


def joined(kind: type[And] | type[Or], parts: Sequence[Query]) -> Query:
    """Without needless levels, and NOTHING wherever that is plain to see."""
    if len(parts) == 1:
        return parts[0]
    children = [child for part in parts for child in (part.children if isinstance(part, kind) else (part,))]
    if kind is And and any(map(is_nothing, children)):
        return NOTHING
    if kind is Or and len(words := list(filter(_is_word, children))) > 1:
        ids = np.concatenate([word.ids for word in words if isinstance(word, AnyTerm)])
        children = [AnyTerm(ids), *filterfalse(_is_word, children)]
    return children[0] if len(children) == 1 else kind(tuple(children))


def _is_word(query: Query) -> bool:
    """A larger union stays as it is, since its counts may be summed already."""
    return isinstance(query, AnyTerm) and len(query.ids) <= MOST_ALTERNATIVES


def is_nothing(query: Query | None) -> bool:
    return isinstance(query, Or) and not query.children


def _is_unspaced(spelling: str) -> bool:
    return not spelling.isascii() and standard_kind(spelling.lstrip(_NO_TERM)[0]) == UNSPACED


def _units(pairs: list[tuple[str, str]]) -> Iterator[list[tuple[str, str]]]:
    """A script without spaces gives each of its neighbouring pairs, or a character that stands alone."""
    for is_unspaced, run in groupby(pairs, lambda pair: _is_unspaced(pair[1])):
        own = list(run)
        if not is_unspaced:
            yield own
            continue
        spelt = [spelling.lstrip(_NO_TERM) for _, spelling in own]
        joins = {i for i in range(1, len(own) - 1) if spelt[i] == spelt[i - 1] + spelt[i + 1]}
        yield from ([pair] for i, pair in enumerate(own) if i - 1 not in joins and i + 1 not in joins)
