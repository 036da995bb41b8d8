"""The passage of a document that best shows why it matched."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streamidx import deadlines
from streamidx.analysis.analyzer import Analyzer
from streamidx.analysis.counts import Terms
from streamidx.analysis.streams import token_end
from streamidx.analysis.vocabulary import Table, Vocabulary, find_term
from streamidx.arrays import I64, U8
from streamidx.kernels import kernel
from streamidx.records import Snippet

WIDTH = 200
# How far an edge of the passage may move to avoid cutting a word.
_WORD = 20
# A long text is analysed this many characters at a time, with a margin on both sides.
_PIECE = 8192
_MARGIN = 2 * WIDTH
# A token this near to a cut may be part of another.
_NEAR_CUT = 4
# Beyond this many characters a passage must weigh more to win. More matches are not enough.
_THOROUGH = 100_000
# Looking for more patterns one by one, such as a prefix's completions, costs more than analysing a piece.
_MOST_SUBSTRINGS = 16
# Weights are whole numbers up to this, so that their sums compare exactly.
_HEAVIEST = 1 << 24


class _Patterns(NamedTuple):
    """What is looked for. Pattern i is term i, and after the terms come the phrases."""

    tokens: Table  # The terms come first.
    terms: int
    phrases: I64  # Phrase j is the tokens `phrases[bounds[j]:bounds[j + 1]]`.
    bounds: I64
    weights: I64


class _Matches(NamedTuple):
    """In order of their starts."""

    patterns: I64
    starts: I64
    ends: I64


class Highlighter:
    """Finds one query's terms, and its phrases as `Analyzer.phrase` spells them, in texts."""

    def __init__(
        self, analyzer: Analyzer, weights: Mapping[str, float], phrases: Sequence[Sequence[str]] = ()
    ) -> None:
        self._analyzer = analyzer
        sizes = {term: abs(weight) for term, weight in weights.items() if weight}
        runs = list(dict.fromkeys(tuple(phrase) for phrase in phrases if phrase))
        heaviest = max(sizes.values(), default=1)
        self._weights = [max(1, round(size / heaviest * _HEAVIEST)) for size in sizes.values()]
        self._weights += [sum(self._weights) + 1] * len(runs)  # A phrase outweighs all loose terms.
        self._runs = [(term,) for term in sizes] + runs
        self._margin = _MARGIN + 2 * max((len(" ".join(run)) for run in self._runs), default=0)

        tokens = Vocabulary()
        ids = tokens.intern(Terms.of([token for run in self._runs for token in run]))
        bounds = np.array([0, *accumulate(map(len, runs))], np.int64)
        self._patterns = _Patterns(
            tokens.table,
            len(sizes),
            ids[len(sizes) :].astype(np.int64),
            bounds,
            np.array(self._weights, np.int64),
        )

    def snippet(self, text: str) -> Snippet:
        is_long = len(text) > _PIECE
        piece = self._best_piece(text) if is_long else 0
        found = self._find(text, piece, piece + _PIECE)
        start, end = _passage(text, *self._best_stretch(found)[2:])
        if is_long:
            found = self._find(text, start, end)
        spans = zip(found.starts.tolist(), found.ends.tolist(), strict=True)
        inside = [(max(a, start) - start, min(b, end) - start) for a, b in spans if a < end and b > start]
        return Snippet(text[start:end], _merged(inside), start)

    def matches(self, text: str) -> list[tuple[int, int]]:
        """All that a snippet could mark, in order, with spans that touch made one.

        In a long text, a phrase may be missed if hundreds of spaces or signs lie between its words.
        """
        spans: list[tuple[int, int]] = []
        for piece in range(0, len(text), _PIECE):
            if len(text) <= _PIECE or self._may_weigh(text, piece, 1):
                _, starts, ends = self._find(text, piece, piece + _PIECE)
                own = (piece <= starts) & (starts < piece + _PIECE)
                spans += zip(starts[own].tolist(), ends[own].tolist(), strict=True)
        return _merged(spans)

    def _best_piece(self, text: str) -> int:
        best, best_piece, everything = (0, 0), 0, sum(self._weights)
        for piece in range(0, len(text), _PIECE):
            needed = max(1, best[0] + (piece > _THOROUGH))
            if needed > everything:
                break
            if self._may_weigh(text, piece, needed):
                merit = self._best_stretch(self._find(text, piece, piece + _PIECE, unfold=False))[:2]
                if merit > best and merit[0] >= needed:
                    best, best_piece = merit, piece
        return best_piece

    def _may_weigh(self, text: str, piece: int, needed: int) -> bool:
        """False if too few patterns occur in the piece even as parts of words, which is quick to see."""
        deadlines.check()
        if len(self._runs) > _MOST_SUBSTRINGS:
            return True
        around = [text[max(0, piece - self._margin) : piece + _PIECE + self._margin]]
        analyzer = self._analyzer
        spelt = (
            analyzer.indexed(around).tobytes()
            if analyzer.stemmer or analyzer.synonyms
            else analyzer.folding(around)
        )
        spare = sum(self._weights) - needed
        for weight, parts in self._substrings:
            if all(part in spelt for part in parts):
                needed -= weight
            else:
                spare -= weight
            if needed <= 0 or spare < 0:
                break
        return needed <= 0

    @cached_property
    def _substrings(self) -> list[tuple[int, list[bytes]]]:
        """Each pattern's weight and words, the heaviest first."""
        words = [" ".join(token.lstrip("\1\2") for token in run).encode().split() for run in self._runs]
        return sorted(zip(self._weights, words, strict=True), reverse=True)

    def _find(self, text: str, start: int, end: int, unfold: bool = True) -> _Matches:
        """The matches in and around `text[start:end]`. Without `unfold` their places are only near."""
        start, end = max(0, start - self._margin), end + self._margin
        around, folding = text[start:end], self._analyzer.folding
        stream, starts, ends, length = self._analyzer.placed(folding([around]))
        low, high = _NEAR_CUT if start else 0, length - _NEAR_CUT if end < len(text) else length
        ids = np.empty(len(starts), np.int64)
        room, count = -1, len(starts)
        while count > room:
            room = count
            found = _Matches(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int64))
            count, is_sorted = _match(self._patterns, stream, starts, ends, low, high, ids, found)
        order = slice(count) if is_sorted else np.argsort(found.starts[:count], kind="stable")
        starts, ends = found.starts[order], found.ends[order]
        if unfold and count:
            starts, ends = folding.unfolded(around, starts, ends)
        if start:
            starts, ends = starts + start, ends + start
        return _Matches(found.patterns[order], starts, ends)

    def _best_stretch(self, found: _Matches) -> tuple[int, int, int, int]:
        return _best_stretch(found, self._patterns.weights, np.zeros(len(self._weights), np.int64))


@kernel
def _match(
    patterns: _Patterns, stream: U8, starts: I64, ends: I64, low: int, high: int, ids: I64, found: _Matches
) -> tuple[int, bool]:
    """How many matches lie within `low:high`, and whether in order. `found` takes those that fit."""
    at = count = latest = 0
    for token in range(len(ids)):
        end = token_end(stream, at)
        ids[token] = find_term(patterns.tokens, stream, at, end)
        at = end + 1
    is_sorted = True
    for token in range(len(ids)):
        if ids[token] < 0 or starts[token] < low:
            continue
        for phrase in range(-1 if ids[token] < patterns.terms else 0, len(patterns.bounds) - 1):
            pattern, size = ids[token], 1  # Phrase -1 is the token alone.
            if phrase >= 0:
                wanted = patterns.phrases[patterns.bounds[phrase] : patterns.bounds[phrase + 1]]
                pattern, size = patterns.terms + phrase, 0
                while size < min(len(wanted), len(ids) - token) and ids[token + size] == wanted[size]:
                    size += 1
                if size < len(wanted):
                    continue
            if ends[token + size - 1] > high:
                continue
            if count < len(found.starts):
                found.patterns[count] = pattern
                found.starts[count], found.ends[count] = starts[token], ends[token + size - 1]
            is_sorted = is_sorted and starts[token] >= latest
            count, latest = count + 1, starts[token]
    return count, is_sorted


@kernel
def _best_stretch(found: _Matches, weights: I64, inside: I64) -> tuple[int, int, int, int]:
    """The run of matches within WIDTH whose distinct patterns weigh most, then has the most matches.

    Gives its weight, its number of matches, its start and its end.
    """
    patterns, starts, ends = found
    weight = left = best_weight = best_count = best_left = 0
    for right in range(len(patterns)):
        weight += 0 if inside[patterns[right]] else weights[patterns[right]]
        inside[patterns[right]] += 1
        while left < right and ends[right] - starts[left] > WIDTH:
            inside[patterns[left]] -= 1
            weight -= 0 if inside[patterns[left]] else weights[patterns[left]]
            left += 1
        if weight > best_weight or (weight == best_weight and right - left + 1 > best_count):
            best_weight, best_count, best_left = weight, right - left + 1, left
    start = end = starts[best_left] if best_count else 0
    for match in range(best_left, best_left + best_count):
        end = max(end, ends[match])
    return best_weight, best_count, start, min(end, start + WIDTH)


def _merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in spans:
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _passage(text: str, first: int, last: int) -> tuple[int, int]:
    """About WIDTH characters around `text[first:last]`."""
    start = max(0, min(first - (WIDTH - (last - first)) // 3, len(text) - WIDTH))
    end = min(len(text), start + WIDTH)
    if start:
        start = next((i for i in range(start, min(first, start + _WORD) + 1) if text[i - 1].isspace()), start)
    if end < len(text):
        end = next((i for i in range(end, max(last, end - _WORD) - 1, -1) if text[i].isspace()), end)
    return start, end
