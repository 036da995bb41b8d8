"""The steps from text to tokens: fold, split, join compounds, turn words into terms, make n-grams."""

import re
from collections.abc import Sequence
from functools import cache

from streamidx.analysis.characters import UNSPACED
from streamidx.analysis.compounds import Compounds
from streamidx.analysis.counts import NOT_A_TERM
from streamidx.analysis.folding import Folding
from streamidx.analysis.rewriting import Rewriter
from streamidx.analysis.settings import Settings
from streamidx.analysis.splitting import Splitter, WordRule
from streamidx.analysis.streams import TOKEN_END_BYTE, stream_of, tokens_of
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
        self._fold = _shared_folding(recipe.folding, settings.strip_accents)
        self._stop_words = frozenset(self._fold.string(word).strip() for word in settings.stop_words)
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

    def stream(self, texts: Sequence[str]) -> U8:
        stream = self._words(texts, self._dropping)
        if self._to_terms:
            stream = self._to_terms(stream)
        low, high = self._settings.ngram_range
        return self._ngrams.stream(stream, low, high)

    def spans(self, text: str) -> list[tuple[str, int, int]]:
        stream = self._split(self._fold([text]), self._every_word)
        places = self._split.places(self._fold.string(text), tokens_of(stream))
        if self._compounds:
            self._compounds.join(stream)
        words = tokens_of(stream)
        distinct = list(set(words))
        term_of = dict(zip(distinct, self._terms(distinct), strict=True))
        terms, starts, ends = [], [], []
        after = 0
        for word in words:
            first, after = after, after + 1 + word.count(" ")
            if term := term_of[word]:
                terms.append(term)
                starts.append(places[first][0])
                ends.append(places[after - 1][1])
        if terms and not text.isascii():
            source_starts, source_ends = self._fold.origins(text)
            starts, ends = source_starts[starts].tolist(), source_ends[[end - 1 for end in ends]].tolist()
        low, high = self._settings.ngram_range
        tokens = tokens_of(self._ngrams.stream(stream_of([terms]), low, high))
        sources = self._ngrams.sources(terms, low, high)
        return [(token, starts[a], ends[b]) for token, (a, b) in zip(tokens, sources, strict=True)]

    def word_stream(self, texts: Sequence[str]) -> U8:
        """Each word's term, or else the word behind NOT_A_TERM."""
        stream = self._words(texts, self._marking)
        return self._to_sequence(stream) if self._to_sequence else stream

    def sequence(self, text: str) -> bytes:
        """A text as phrases see it: every word, term or not, with TOKEN_END on both sides."""
        return TOKEN_END_BYTE + self.word_stream([text])[:-1].tobytes()

    def is_word(self, phrase: str) -> bool:
        """Whether a text that has all the phrase's tokens must have its sequence."""
        words = tokens_of(self._words([phrase], self._every_word))
        is_pair = (
            len(words) == 3 and words[0] + words[2] == words[1] and self._split.kind(words[1]) == UNSPACED
        )
        if len(words) != 1 and not (is_pair and not self._concepts):
            return False
        tokens = tokens_of(self.stream([phrase]))
        return all(term and self._ngrams.whole.format(term) in tokens for term in self._terms(words))

    def _words(self, texts: Sequence[str], rule: WordRule) -> U8:
        stream = self._split(self._fold(texts), rule)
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
            words = " ".join(tokens_of(self._split(self._fold([synonym]), self._every_word)))
            if not words and synonym != concept:
                raise InputError(f"synonyms: {synonym!r} holds no word")
            if words and concepts.setdefault(words, concept) != concept:
                raise InputError(f"synonyms: {synonym!r} would mean both {concepts[words]!r} and {concept!r}")
        return concepts
