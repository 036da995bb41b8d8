"""Counting the tokens that a scikit-learn vectorizer's parameters ask for."""

import copy
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from streamidx.analysis.analyzer import Analyzer
from streamidx.analysis.counts import Counts
from streamidx.analysis.settings import MAX_NGRAM
from streamidx.analysis.streams import count_stream, stream_of
from streamidx.errors import InputError

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import CountVectorizer

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"
_MIN_LENGTHS = {DEFAULT_PATTERN: 2, r"(?u)\b\w+\b": 1}
# Texts are counted a chunk at a time, so that memory does not follow the text.
CHUNK_CHARACTERS = 1 << 21
# Each document counts for this many more, so that a chunk of empty ones ends too.
_CHARACTERS_PER_DOCUMENT = 100

_shared_analyzer = lru_cache(16)(Analyzer)


def own_analyzer(vectorizer: "CountVectorizer") -> Analyzer | str:
    """The Analyzer that gives exactly the vectorizer's tokens, or else what keeps any from doing so."""
    if method := _overridden(vectorizer):
        return f"a subclass's {method}"
    if isinstance(vectorizer.analyzer, Analyzer):
        return vectorizer.analyzer
    matches = {
        "analyzer": vectorizer.analyzer == "word",
        "lowercase": vectorizer.lowercase,
        "preprocessor": vectorizer.preprocessor is None,
        "tokenizer": vectorizer.tokenizer is None,
        "token_pattern": vectorizer.token_pattern in _MIN_LENGTHS,
        "strip_accents": vectorizer.strip_accents in (None, "unicode"),
        "ngram_range": vectorizer.ngram_range[0] >= 1 and vectorizer.ngram_range[1] <= MAX_NGRAM,
    }
    for name, holds in matches.items():
        if not holds:
            return f"{name}={getattr(vectorizer, name)!r}"
    stop_words, fold = vectorizer.get_stop_words() or frozenset(), vectorizer.build_preprocessor()
    if vectorizer.stop_words != "english":
        # An Analyzer folds its stop words as it does text; scikit-learn takes them as they are.
        for word in stop_words:
            if not isinstance(word, str) or fold(word).strip() != word:
                return f"the stop word {word!r}, which no folded text has"
    return _shared_analyzer(
        "sklearn",
        ngram_range=tuple(vectorizer.ngram_range),
        stop_words=stop_words,
        strip_accents=bool(vectorizer.strip_accents),
        min_length=_MIN_LENGTHS[vectorizer.token_pattern],
    )


def counted_chunks(vectorizer: "CountVectorizer", documents: Any) -> Iterator[tuple[list[Any], Counts]]:
    """The decoded documents and their counts, in at least one chunk."""
    if isinstance(documents, str | bytes) or not isinstance(documents, Iterable):
        raise InputError(f"expected an iterable of text documents, not {type(documents).__name__}")
    analyzer = own_analyzer(vectorizer)
    count: Callable[[Any], Counts]
    if isinstance(analyzer, Analyzer):
        count, needs_text = analyzer.count, True
    else:
        # A user's own function may take anything, such as lists of tokens.
        functions = vectorizer.analyzer, vectorizer.preprocessor, vectorizer.tokenizer
        count, needs_text = _python_counter(vectorizer), not any(map(callable, functions))
        needs_text &= not _overridden(vectorizer)
    return ((chunk, count(chunk)) for chunk in _chunks(vectorizer, documents, needs_text))


def _overridden(vectorizer: "CountVectorizer") -> str | None:
    """The first of scikit-learn's hooks for making tokens that a subclass has replaced."""
    for name in ("build_analyzer", "build_preprocessor", "build_tokenizer"):
        if not getattr(vectorizer, name).__module__.startswith("sklearn."):
            return name
    return None


def _python_counter(vectorizer: "CountVectorizer") -> Callable[[Any], Counts]:
    for_decoded = copy.copy(vectorizer)
    for_decoded.input = "content"
    tokens = for_decoded.build_analyzer()
    return lambda texts: count_stream(stream_of(map(tokens, texts)))


def _chunks(vectorizer: "CountVectorizer", documents: Iterable[Any], needs_text: bool) -> Iterator[list[Any]]:
    chunk: list[Any] = []
    size, is_content = 0, vectorizer.input == "content"
    for number, document in enumerate(documents, 1):
        if not (is_content and isinstance(document, str)):
            try:
                document = vectorizer.decode(document)
            except ValueError as error:
                raise InputError(f"document {number}: {error}") from error
        if isinstance(document, str):
            size += len(document)
        elif needs_text:
            raise InputError(f"document {number} must be a string or bytes, not {type(document).__name__}")
        chunk.append(document)
        size += _CHARACTERS_PER_DOCUMENT
        if size > CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    yield chunk
