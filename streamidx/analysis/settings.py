"""An analyzer's options: checked, with defaults filled in, and in one canonical form."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from streamidx.analysis.recipes import LATEST_RULES, RECIPES, Recipe
from streamidx.checks import is_whole, whole_number
from streamidx.errors import InputError

MAX_NGRAM = 16
MAX_MIN_LENGTH = 1000


class Settings(NamedTuple):
    name: str
    ngram_range: tuple[int, int]
    stop_words: tuple[str, ...]  # sorted
    stemmer: str | None
    synonyms: tuple[tuple[str, str], ...]  # sorted pairs of a word and its concept
    strip_accents: bool
    min_length: int
    rules: int

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.name][self.rules]

    def under_latest_rules(self) -> "Settings":
        """Options that were at their defaults move to the new defaults."""
        latest = self._replace(rules=max(RECIPES[self.name]))
        then, now = self.recipe, latest.recipe
        if then is now:
            return self
        lists = {
            _stop_words("english", then): _stop_words("english", now),
            _stop_words(then.stop_words, then): _stop_words(now.stop_words, now),
        }
        return latest._replace(
            stop_words=lists.get(self.stop_words, self.stop_words),
            min_length=now.min_length if self.min_length == then.min_length else self.min_length,
            ngram_range=now.ngram_range if self.ngram_range == then.ngram_range else self.ngram_range,
        )


def checked(
    name: Any,
    ngram_range: Any,
    stop_words: Any,
    stemmer: Any,
    synonyms: Any,
    strip_accents: Any,
    min_length: Any,
    rules: Any,
) -> Settings:
    if not isinstance(name, str) or name not in RECIPES:
        raise InputError(f"unknown analyzer {name!r}: choose from {', '.join(RECIPES)}")
    if not isinstance(strip_accents, bool):
        raise InputError(f"strip_accents must be True or False, not {strip_accents!r}")
    # An analyzer that a version left alone keeps its earlier number, so that it equals the saved one.
    rules = min(whole_number("rules", rules, 1, LATEST_RULES), max(RECIPES[name]))
    recipe = RECIPES[name][rules]
    return Settings(
        name,
        _ngram_range(recipe.ngram_range if ngram_range is None else ngram_range),
        _stop_words(recipe.stop_words if stop_words is None else stop_words, recipe),
        _stemmer(recipe.stemmer if stemmer is None else stemmer),
        () if synonyms is None else tuple(sorted(set(_synonyms(synonyms)))),
        strip_accents,
        whole_number(
            "min_length", recipe.min_length if min_length is None else min_length, 1, MAX_MIN_LENGTH
        ),
        rules,
    )


def _ngram_range(pair: Any) -> tuple[int, int]:
    match pair:
        case (low, high) if is_whole(high, 1, MAX_NGRAM) and is_whole(low, 1, high):
            return int(low), int(high)
    raise InputError(f"ngram_range must be (low, high) with 1 <= low <= high <= {MAX_NGRAM}, not {pair!r}")


def _stop_words(words: Any, recipe: Recipe) -> tuple[str, ...]:
    if words is None:
        return ()
    if isinstance(words, str) and words == "english":
        return tuple(sorted(recipe.english_stop_words()))
    if isinstance(words, str | bytes) or not isinstance(words, Iterable):
        raise InputError(f"stop_words must be 'english' or a list of words, not {words!r}")
    return tuple(sorted({_word(word, "stop_words") for word in words} - {""}))


def _stemmer(language: Any) -> str | None:
    if language is None:
        return None
    import Stemmer

    if not isinstance(language, str) or language not in Stemmer.algorithms():
        raise InputError(f"unknown stemmer {language!r}: choose from {', '.join(Stemmer.algorithms())}")
    return language


def _synonyms(synonyms: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(synonyms, Mapping):
        raise InputError(
            f"synonyms must be {{word: concept}} or {{concept: [words]}}, not a {type(synonyms).__name__}"
        )
    for key, value in synonyms.items():
        words, concept = (value, key) if isinstance(value, list | tuple | set | frozenset) else ([key], value)
        if not _word(concept, "synonyms"):
            raise InputError(f"synonyms: the concept of {words!r} is empty")
        if "\x01" in concept or "\x02" in concept:
            raise InputError(f"synonyms: the concept {concept!r} holds a control character")
        for word in words:
            yield _word(word, "synonyms"), str(concept)


def _word(word: Any, option: str) -> str:
    if not isinstance(word, str):
        raise InputError(f"{option} must hold strings, not {word!r}")
    if "\0" in word or word.encode(errors="replace").decode() != word:
        raise InputError(f"{option}: {word!r} holds a NUL or a lone surrogate")
    return str(word)
