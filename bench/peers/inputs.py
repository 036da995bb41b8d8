"""Text as the peers are given it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from bench.harness import corpora
from bench.harness.corpora import HAN

# The peers are given the standard analyzer's words: runs of letters and digits, less the article.
STOP_WORDS = ["a"]
words = re.compile(r"[^\W_]+").findall

_WORD_OR_HAN_RUN = re.compile(f"([{HAN}]+)|([^\\W_{HAN}]+)")


def segmented(text: str) -> str:
    """The words with spaces between. Chinese becomes characters and pairs, since no peer cuts it unaided."""
    tokens = []
    for run, word in _WORD_OR_HAN_RUN.findall(text.lower()):
        tokens += [*run, *map(str.__add__, run, run[1:])] if run else [word]
    return " ".join(token for token in tokens if token not in STOP_WORDS)


def texts_of(corpus: str) -> Iterator[str]:
    """A corpus as the peers need it to find its words."""
    texts = corpora.stream(corpora.file(corpus))
    return map(segmented, texts) if corpus == "chinese" else texts


def batches(items: Iterable, size: int | None) -> Iterator[Iterable]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), []) if size else iter([rest])
