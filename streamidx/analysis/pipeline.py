"""The steps from text to tokens: fold, split, join compounds, turn words into terms, make n-grams."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from streamidx.analysis.characters import UNSPACED
from streamidx.analysis.compounds import Compounds
from streamidx.analysis.counts import NOT_A_TERM, SPELLING, TOKEN_END
from streamidx.analysis.folding import Folding
from streamidx.analysis.places import Placed
from streamidx.analysis.rewriting import Rewriter
from streamidx.analysis.settings import Settings
from streamidx.analysis.splitting import Splitter, WordRule
from streamidx.analysis.streams import TOKEN_END_BYTE, parted, tokens_of
from streamidx.arrays import U8
from streamidx.errors import InputError

# Anything longer is not a word of any language, and some stemmers would take quadratic time over it.
_LONGEST_STEMMED = 1000
# A stop word such as 's, which matches only straight after another word.
_CLITIC = re.compile("'[a-z]")


@cache
def _shared_folding(kind: type[Folding], strip_accents: bool) -> Folding:
    return kind(strip_accents)


class Pipeline:
    def __init__(self, settings: Settings, splitter: Splitter) -> None:
        recipe = settings.recipe
        self._settings, self._split, self._ngrams = settings, splitter, recipe.ngrams
        self.fold = _shared_folding(recipe.folding, settings.strip_accents)
        self._stop_words = frozenset(self.fold.string(word).strip() for word in settings.stop_words)
        clitics = [word[1] for word in self._stop_words if settings.rules > 1 and _CLITIC.fullmatch(word)]
        self._every_word = splitter.rule(1, clitics=clitics)
        self._concepts = self._concepts_by_words()
        single = sorted(word for word in self._concepts if " " not in word)
        self._concepts_by_stem = dict(zip(self._stems(single), map(self._concepts.get, single), strict=True))
        compounds = self._concepts.keys() - single
        self._compounds = Compounds(compounds) if compounds else None
        stop_letters = {word for word in self._stop_words if len(word) == 1 and word.isascii()}
        has_rules = self._stop_words - stop_letters or settings.stemmer or settings.synonyms
        # Short words are best dropped at once, but a synonym may be or hold one.
        self._dropping = (
            self._every_word if self._concepts else splitter.rule(settings.min_length, stop_letters, clitics)
        )
        self._marking = self._every_word if has_rules else self._dropping._replace(keep=True)
        self._to_terms = Rewriter(self._terms) if has_rules else None
        self._to_sequence = Rewriter(self._terms_or_marked) if has_rules else None
        self._to_spelt_sequence = Rewriter(self._terms_and_spellings)

    def stream(self, texts: Sequence[str]) -> U8:
        stream = self._words(self.fold(texts), self._dropping)
        if self._to_terms:
            stream = self._to_terms(stream)
        low, high = self._settings.ngram_range
        return self._ngrams.stream(stream, low, high)

    def placed_words(self, folded: bytes) -> Placed:
        """The `word_stream` of one folded text."""
        words = self._split.placed(folded, self._words(folded, self._marking))
        return words._replace(stream=self._to_sequence(words.stream)) if self._to_sequence else words

    def placed_terms(self, words: Placed) -> Placed:
        """The `stream` of the text with these words."""
        body = words.stream[:-1]
        token_ends = np.flatnonzero(body == TOKEN_END) + 1
        sizes = np.diff(token_ends, prepend=0)
        is_term = body[token_ends - sizes] != NOT_A_TERM
        lengths = np.diff(np.cumsum(body & 0xC0 != 0x80)[token_ends - 1], prepend=0) - 1
        terms = np.append(body[np.repeat(is_term, sizes)], words.stream[-1:])
        low, high = self._settings.ngram_range
        firsts, lasts = self._ngrams.sources(lengths[is_term], low, high)
        starts, ends = words.starts[is_term][firsts], words.ends[is_term][lasts]
        return Placed(self._ngrams.stream(terms, low, high), starts, ends, words.length)

    def word_stream(self, texts: Sequence[str]) -> U8:
        """Each word's term, or else the word behind NOT_A_TERM."""
        return self.as_terms(self._words(self.fold(texts), self._marking))

    def as_terms(self, spelt: U8) -> U8:
        """The `word_stream` of words that are `spelt`."""
        return self._to_sequence(spelt) if self._to_sequence else spelt

    def spelt(self, texts: Sequence[str]) -> U8:
        """The words of the `word_stream`, only folded."""
        return self._words(self.fold(texts), self._every_word)

    def with_spellings(self, texts: Sequence[str]) -> tuple[U8, U8]:
        """The `word_stream`, and behind SPELLING the `spelt` words whose terms are spelt otherwise."""
        return parted(self._to_spelt_sequence(self.spelt(texts)))

    def sequence(self, text: str) -> bytes:
        """A text as phrases see it: every word, term or not, with TOKEN_END on both sides."""
        return TOKEN_END_BYTE + self.word_stream([text])[:-1].tobytes()

    def is_word(self, phrase: str) -> bool:
        """Whether a text that has all the phrase's tokens must have its sequence."""
        words = tokens_of(self._words(self.fold([phrase]), self._every_word))
        is_pair = (
            len(words) == 3 and words[0] + words[2] == words[1] and self._split.kind(words[1]) == UNSPACED
        )
        if len(words) != 1 and not (is_pair and not self._concepts):
            return False
        tokens = tokens_of(self.stream([phrase]))
        return all(term and self._ngrams.whole.format(term) in tokens for term in self._terms(words))

    def _words(self, folded: bytes, rule: WordRule) -> U8:
        stream = self._split(folded, rule)
        if self._compounds:
            self._compounds.join(stream)
        return stream

    def _terms(self, words: list[str]) -> list[str]:
        """Each word's term, or "" if it has none. A listed synonym always has one."""
        stop_words, least, is_short = self._stop_words, self._settings.min_length, self._split.is_short
        terms = [
            "" if word in stop_words or (len(word) < least and is_short(word, least)) else stem
            for word, stem in zip(words, self._stems(words), strict=True)
        ]
        if not self._concepts:
            return terms
        by_word, by_stem = self._concepts.get, self._concepts_by_stem.get
        return [by_word(word) or by_stem(term) or term for word, term in zip(words, terms, strict=True)]

    def _terms_or_marked(self, words: list[str]) -> list[str]:
        return [term or chr(NOT_A_TERM) + word for word, term in zip(words, self._terms(words), strict=True)]

    def _terms_and_spellings(self, words: list[str]) -> list[str]:
        return [
            token if token == word or token[0] == chr(NOT_A_TERM) else f"{token}\0{SPELLING}{word}"
            for word, token in zip(words, self._terms_or_marked(words), strict=True)
        ]

    def _stems(self, words: list[str]) -> list[str]:
        if not self._settings.stemmer:
            return words
        import Stemmer

        # A stemmer may not be shared by threads, and costs next to nothing without its cache.
        stem = Stemmer.Stemmer(self._settings.stemmer, 0).stemWord
        return [(len(word) <= _LONGEST_STEMMED and stem(word)) or word for word in words]

    def _concepts_by_words(self) -> dict[str, str]:
        """The synonyms, keyed by their words joined with spaces. A concept is also a synonym of itself."""
        pairs = [*self._settings.synonyms, *sorted({(c, c) for _, c in self._settings.synonyms})]
        concepts: dict[str, str] = {}
        for synonym, concept in pairs:
            words = " ".join(tokens_of(self._split(self.fold([synonym]), self._every_word)))
            if not words and synonym != concept:
                raise InputError(f"synonyms: {synonym!r} holds no word")
            if words and concepts.setdefault(words, concept) != concept:
                raise InputError(f"synonyms: {synonym!r} would mean both {concepts[words]!r} and {concept!r}")
        return concepts
