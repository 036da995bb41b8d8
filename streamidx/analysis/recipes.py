"""What each analyzer's name stands for. A new analyzer is one more entry in RECIPES."""

from collections.abc import Callable
from typing import NamedTuple

from streamidx.analysis.characters import first_standard_kind, regex_kind, standard_kind
from streamidx.analysis.chinese import JiebaSplitter
from streamidx.analysis.folding import Casefold, CasefoldApart, Folding, Lowercase
from streamidx.analysis.ngrams import CHARACTER_NGRAMS, WORD_NGRAMS, NGrams
from streamidx.analysis.splitting import Splitter
from streamidx.analysis.stop_words import built_in_english, first_built_in_english, scikit_learn_english

# The version of the token rules that a new analyzer takes. An index keeps the one that it was made with.
LATEST_RULES = 2

_STANDARD = Splitter(standard_kind)
_FIRST_STANDARD = Splitter(first_standard_kind)


class Recipe(NamedTuple):
    folding: type[Folding] = CasefoldApart
    splitter: Splitter = _STANDARD
    # Set where the same phrase may be split differently in different sentences.
    phrase_splitter: Splitter | None = None
    ngrams: NGrams = WORD_NGRAMS
    english_stop_words: Callable[[], frozenset[str]] = built_in_english
    # The defaults of the options with these names.
    ngram_range: tuple[int, int] = (1, 1)
    stop_words: str | tuple[str, ...] | None = None
    stemmer: str | None = None
    min_length: int = 1


_FIRST = Recipe(Casefold, _FIRST_STANDARD, english_stop_words=first_built_in_english, min_length=2)

# By name, then by the version of the rules.
RECIPES = {
    "standard": {1: _FIRST, 2: Recipe(stop_words=("a",))},
    "sklearn": {
        1: Recipe(Lowercase, Splitter(regex_kind), english_stop_words=scikit_learn_english, min_length=2)
    },
    "english": {
        1: _FIRST._replace(stop_words="english", stemmer="english"),
        2: Recipe(stop_words="english", stemmer="english"),
    },
    "jieba": {
        1: _FIRST._replace(splitter=JiebaSplitter(first_standard_kind), phrase_splitter=_FIRST_STANDARD),
        2: Recipe(splitter=JiebaSplitter(standard_kind), phrase_splitter=_STANDARD),
    },
    "char": {
        1: _FIRST._replace(ngrams=CHARACTER_NGRAMS, ngram_range=(3, 5)),
        2: Recipe(ngrams=CHARACTER_NGRAMS, ngram_range=(2, 3)),
    },
}
