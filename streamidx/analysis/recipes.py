"""What each analyzer's name stands for. A new analyzer is one more entry in RECIPES."""

from collections.abc import Callable
from typing import NamedTuple

from streamidx.analysis.characters import regex_kind, standard_kind
from streamidx.analysis.chinese import JiebaSplitter
from streamidx.analysis.folding import Casefold, Folding, Lowercase
from streamidx.analysis.ngrams import CHARACTER_NGRAMS, WORD_NGRAMS, NGrams
from streamidx.analysis.splitting import Splitter
from streamidx.analysis.stop_words import built_in_english, scikit_learn_english

_STANDARD = Splitter(standard_kind)


class Recipe(NamedTuple):
    folding: type[Folding] = Casefold
    splitter: Splitter = _STANDARD
    # Set where the same phrase may be split differently in different sentences.
    phrase_splitter: Splitter | None = None
    ngrams: NGrams = WORD_NGRAMS
    english_stop_words: Callable[[], frozenset[str]] = built_in_english
    # The defaults of the options with these names.
    ngram_range: tuple[int, int] = (1, 1)
    stop_words: str | None = None
    stemmer: str | None = None


RECIPES = {
    "standard": Recipe(),
    "sklearn": Recipe(Lowercase, Splitter(regex_kind), english_stop_words=scikit_learn_english),
    "english": Recipe(stop_words="english", stemmer="english"),
    "jieba": Recipe(splitter=JiebaSplitter(), phrase_splitter=_STANDARD),
    "char": Recipe(ngrams=CHARACTER_NGRAMS, ngram_range=(3, 5)),
}
