"""The public face of the text layer."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from streamidx.analysis.counts import NOT_A_TERM, Counts
from streamidx.analysis.folding import Folding
from streamidx.analysis.ngrams import WORD_NGRAMS
from streamidx.analysis.pipeline import Pipeline
from streamidx.analysis.places import Placed
from streamidx.analysis.recipes import LATEST_RULES
from streamidx.analysis.settings import Settings, checked
from streamidx.analysis.streams import count_stream, prefixed, side_by_side, token_lists, tokens_of
from streamidx.arrays import U8
from streamidx.checks import checked_text
from streamidx.errors import InputError

# What comes before each word of a sequence that is stored beside the terms.
_WORD = chr(NOT_A_TERM)
_UNCUT_WORD = _WORD + "\x02"


class Analyzer:
    """Turns text into tokens: `Analyzer("english")("Dogs ran")` is `["dog", "ran"]`.

    The names are "standard", "sklearn", "english", "jieba" and "char". An option left at None takes the
    name's default. An analyzer is immutable and may be shared by threads.
    """

    _settings: Settings
    _pipeline: Pipeline

    def __init__(
        self,
        name: str = "standard",
        *,
        ngram_range: tuple[int, int] | None = None,
        stop_words: str | Iterable[str] | None = None,
        stemmer: str | None = None,
        synonyms: Mapping[str, str | Sequence[str]] | None = None,
        strip_accents: bool = False,
        min_length: int | None = None,
        rules: int = LATEST_RULES,
    ) -> None:
        settings = checked(name, ngram_range, stop_words, stemmer, synonyms, strip_accents, min_length, rules)
        vars(self).update(_settings=settings, _pipeline=Pipeline(settings, settings.recipe.splitter))

    @classmethod
    def of(cls, analyzer: "str | Analyzer") -> "Analyzer":
        return analyzer if isinstance(analyzer, Analyzer) else cls(analyzer)

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> "Analyzer":
        if not isinstance(settings, Mapping) or not settings.keys() <= set(Settings._fields):
            raise InputError(f"an analyzer's settings are {', '.join(Settings._fields)}; got {settings!r}")
        # Settings that were saved before the rules had versions are those of the first.
        return cls(**{"rules": 1, **settings})

    def to_dict(self) -> dict[str, Any]:
        """The settings as JSON data. Stop words are spelt out, so that no edit to a list can change them."""
        lists = {"ngram_range": list(self.ngram_range), "stop_words": list(self.stop_words)}
        return self._settings._asdict() | lists | {"synonyms": self.synonyms}

    def fingerprint(self) -> dict[str, str]:
        """The versions of what the tokens depend on, besides the settings."""
        versions = self._settings.recipe.splitter.versions()
        if self.stemmer:
            import Stemmer

            versions["stemmer"] = Stemmer.version()
        return versions

    @property
    def name(self) -> str:
        return self._settings.name

    @property
    def ngram_range(self) -> tuple[int, int]:
        return self._settings.ngram_range

    @property
    def stop_words(self) -> tuple[str, ...]:
        return self._settings.stop_words

    @property
    def stemmer(self) -> str | None:
        return self._settings.stemmer

    @property
    def synonyms(self) -> dict[str, str]:
        return dict(self._settings.synonyms)

    @property
    def strip_accents(self) -> bool:
        return self._settings.strip_accents

    @property
    def min_length(self) -> int:
        return self._settings.min_length

    @property
    def rules(self) -> int:
        return self._settings.rules

    def stands_for(self, saved: "Analyzer") -> bool:
        """Whether it is `saved`, but for later token rules and the defaults that changed with them."""
        then, now = saved._settings, saved._settings.under_latest_rules()
        # An option that was spelt out keeps its old value, while one that was left out has today's default.
        is_renewed = self._settings.rules == now.rules and all(
            value in either for value, *either in zip(self._settings, then, now, strict=True)
        )
        return is_renewed or self == saved

    def under_latest_rules(self) -> "Analyzer":
        """What the options that made this one give today."""
        return self.from_dict(self._settings.under_latest_rules()._asdict() | {"synonyms": self.synonyms})

    def __call__(self, text: str) -> list[str]:
        return tokens_of(self.stream([checked_text("a text", text)]))

    def stream(self, texts: Sequence[str]) -> U8:
        """Writable uint8: each token's UTF-8 followed by TOKEN_END, and each text by TEXT_END."""
        return self._pipeline.stream(texts)

    def indexed(self, texts: Sequence[str], spellings: bool = False) -> U8:
        """A stream of all that an index stores: the terms, and behind NOT_A_TERM what phrases also need.

        The `spellings` of words that were rewritten come last.
        """
        pipeline = self._pipeline
        words, *spelt = (
            pipeline.with_spellings(texts) if spellings and self.rewrites else [pipeline.word_stream(texts)]
        )
        parts = [words] if self._terms_are_words else [self.stream(texts), prefixed(words, _WORD)]
        if self._phrase_pipeline is not self._pipeline:
            parts.append(prefixed(self._phrase_pipeline.word_stream(texts), _UNCUT_WORD))
        return side_by_side(parts + spelt)

    def phrase(self, text: str) -> list[str]:
        """The tokens that follow one another in the `indexed` stream of just the texts with this phrase."""
        pipeline = self._pipeline_for(checked_text("a text", text))
        prefix = _UNCUT_WORD if pipeline is not self._pipeline else self.word_mark
        return [prefix + word for word in tokens_of(pipeline.word_stream([text]))]

    @property
    def word_mark(self) -> str:
        """What comes before each of the `words` in the `indexed` stream. Empty if they are the terms."""
        return "" if self._terms_are_words else _WORD

    @property
    def rewrites(self) -> bool:
        """Whether a term may be spelt otherwise than its word."""
        return bool(self._settings.stemmer or self._settings.synonyms)

    def words(self, texts: Sequence[str], as_spelt: bool = False) -> list[list[str]]:
        """Each text's words as terms, or behind NOT_A_TERM if they have none; or else only folded."""
        stream = (self._pipeline.spelt if as_spelt else self._pipeline.word_stream)(texts)
        return token_lists(stream)

    def spellings(self, texts: Sequence[str]) -> list[U8]:
        """The stream of what `indexed` has for them, unless no word is ever rewritten."""
        return [self._pipeline.with_spellings(texts)[1]] if self.rewrites else []

    def as_terms(self, spelt: U8) -> U8:
        """A stream of words that are only folded, with each one as `words` gives it."""
        return self._pipeline.as_terms(spelt)

    def count(self, texts: Sequence[str]) -> Counts:
        return count_stream(self.stream(texts))

    def spans(self, text: str) -> list[tuple[str, int, int]]:
        """Each token, with the start and end in `text` of the word or words that it comes from."""
        words = self._pipeline.placed_words(self.folding([checked_text("a text", text)]))
        terms = self._pipeline.placed_terms(words)
        starts, ends = self.folding.unfolded(text, terms.starts, terms.ends)
        return list(zip(tokens_of(terms.stream), starts.tolist(), ends.tolist(), strict=True))

    @property
    def folding(self) -> Folding:
        return self._pipeline.fold

    def placed(self, folded: bytes) -> Placed:
        """The `indexed` stream of one text that has been through `folding`, with its tokens' places."""
        words = self._pipeline.placed_words(folded)
        parts = [words]
        if not self._terms_are_words:
            parts = [self._pipeline.placed_terms(words), words.prefixed(_WORD)]
        if self._phrase_pipeline is not self._pipeline:
            parts.append(self._phrase_pipeline.placed_words(folded).prefixed(_UNCUT_WORD))
        return Placed.joined(parts) if len(parts) > 1 else words

    def has_phrase(self, text: str, phrase: str) -> bool:
        """Whether the phrase's words, stop words and short ones included, follow one another in the text."""
        pipeline = self._pipeline_for(checked_text("a text", phrase))
        wanted = pipeline.sequence(phrase)
        return len(wanted) > 1 and wanted in pipeline.sequence(checked_text("a text", text))

    def is_word(self, phrase: str) -> bool:
        """Whether having all of its terms is the same as having the phrase."""
        return self._pipeline.is_word(checked_text("a text", phrase))

    def _pipeline_for(self, phrase: str) -> Pipeline:
        """The usual one, unless a dictionary may cut the phrase otherwise inside a sentence."""
        usual, literal = self._pipeline, self._phrase_pipeline
        if literal is usual or usual.is_word(phrase) or literal.sequence(phrase) == usual.sequence(phrase):
            return usual
        return literal

    @cached_property
    def _terms_are_words(self) -> bool:
        return self.ngram_range == (1, 1) and self._settings.recipe.ngrams is WORD_NGRAMS

    @cached_property
    def _phrase_pipeline(self) -> Pipeline:
        splitter = self._settings.recipe.phrase_splitter
        return Pipeline(self._settings, splitter) if splitter else self._pipeline

    def __setattr__(self, name: str, value: Any = None) -> None:
        raise AttributeError("an Analyzer cannot be changed: make a new one")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return self._settings == other._settings if isinstance(other, Analyzer) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._settings)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        defaults, settings = Analyzer(self.name, rules=self.rules).to_dict(), self.to_dict()
        defaults["rules"] = Analyzer(self.name).rules
        options = {key: value for key, value in settings.items() if value != defaults[key]}
        if "ngram_range" in options:
            options["ngram_range"] = self.ngram_range
        shown = [f"{key}={_abridged(value)}" for key, value in options.items()]
        return f"Analyzer({', '.join([repr(self.name), *shown])})"


def _abridged(value: Any) -> str:
    """A long list as its size and a digest, so that two different ones do not look alike."""
    if isinstance(value, list | dict) and len(value) > 12:
        return f"<{len(value)} words, {zlib.crc32(repr(value).encode()):08x}>"
    return repr(value)
