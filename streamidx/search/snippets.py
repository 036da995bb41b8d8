"""The passage of a document that best shows why it matched."""

from collections import Counter

from streamidx.search.scoring import Weights
from streamidx.analysis.counts import Terms
from streamidx.segments.reader import Reader
from streamidx.records import Snippet

WIDTH = 200
# How far an edge of the passage may move to avoid cutting a word.
_WORD = 20

_Span = tuple[str, int, int]


class Highlighter:
    """Finds one query's terms in texts."""

    def __init__(self, reader: Reader, weights: Weights, query: str) -> None:
        self._analyzer = reader.analyzer
        terms = list(set(reader.analyzer(query)))
        sizes = abs(weights.of(reader, reader.term_ids(Terms.of(terms)))).tolist()
        self._weights = {term: size for term, size in zip(terms, sizes, strict=True) if size}

    def snippet(self, text: str) -> Snippet:
        spans = sorted((s for s in self._analyzer.spans(text) if s[0] in self._weights), key=lambda s: s[1:])
        start, end = _passage(text, *self._best_stretch(spans))
        matches: list[tuple[int, int]] = []
        for _, begin, finish in spans:
            if begin < end and finish > start:
                begin, finish = max(begin, start) - start, min(finish, end) - start
                if matches and begin <= matches[-1][1]:
                    begin, finish = matches[-1][0], max(finish, matches.pop()[1])
                matches.append((begin, finish))
        return Snippet(text[start:end], matches, start)

    def _best_stretch(self, spans: list[_Span]) -> tuple[int, int]:
        """The run of matches within WIDTH whose distinct terms weigh most, then has the most matches."""
        inside: Counter[str] = Counter()
        best, stretch, weight, left = (0.0, 0), (0, 0), 0.0, 0
        for right, (term, _, end) in enumerate(spans):
            weight += 0 if inside[term] else self._weights[term]
            inside[term] += 1
            while left < right and end - spans[left][1] > WIDTH:
                leaving = spans[left][0]
                inside[leaving] -= 1
                weight -= 0 if inside[leaving] else self._weights[leaving]
                left += 1
            if (merit := (round(weight, 6), right - left + 1)) > best:
                best, stretch = merit, (spans[left][1], min(end, spans[left][1] + WIDTH))
        return stretch


def _passage(text: str, first: int, last: int) -> tuple[int, int]:
    """About WIDTH characters around `text[first:last]`."""
    start = max(0, min(first - (WIDTH - (last - first)) // 3, len(text) - WIDTH))
    end = min(len(text), start + WIDTH)
    if start:
        start = next((i for i in range(start, min(first, start + _WORD) + 1) if text[i - 1].isspace()), start)
    if end < len(text):
        end = next((i for i in range(end, max(last, end - _WORD) - 1, -1) if text[i].isspace()), end)
    return start, end


highlighter = Highlighter
