"""Which of the index's tokens a typed word stands for: itself, with accents, completed, or corrected."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamidx import deadlines
from streamidx.analysis.accents import unaccented
from streamidx.analysis.counts import SPELLING
from streamidx.analysis.streams import prefixed, stream_of
from streamidx.arrays import I32, I64, U8
from streamidx.search.tree import AnyTerm
from streamidx.segments.arrivals import field_prefix
from streamidx.segments.dictionary_walk import Walked, walk
from streamidx.segments.reader import Reader

# A word of this many letters may be wrong by one edit, or by two.
_LETTERS_FOR_EDITS = (5, 9)
_LONGEST_CORRECTED = 64


class Token(NamedTuple):
    id: int
    section: int
    df: int
    edits: int = 0


class Completions(NamedTuple):
    """Those of one section, which count as one term. A letter may begin a tenth of the dictionary."""

    union: AnyTerm
    section: int
    df: int  # of the commonest


@dataclass(slots=True)
class Expansion:
    """The live tokens for one word. `own` are spelt just so, and `others` with accents or after edits."""

    own: list[Token]
    others: Sequence[Token] = ()
    completions: Sequence[Completions] = ()
    correction: str | None = None
    is_stop_word: bool = False

    def ids(self, section: int | None = None) -> I64:
        """Those of its tokens in one section, or in all."""
        whole = [token.id for token in (*self.own, *self.others) if section in (None, token.section)]
        parts = [one.union.ids for one in self.completions if section in (None, one.section)]
        return np.concatenate([np.array(whole, np.int64), *parts])

    def leaves(self) -> list[AnyTerm]:
        """What matches, if any of them does."""
        whole = [token.id for token in (*self.own, *self.others)]
        unions = [one.union for one in self.completions]
        return [AnyTerm(np.array(whole)), *unions] if whole else unions


class Lexicon:
    """A *word* is as `Analyzer.words` gives it, and its *spelling* is as it was before any stemming."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self._analyzer = reader, reader.analyzer
        self._mark, self._has_positions = self._analyzer.word_mark, reader.snapshot.settings.store_text
        self._known: dict[str, tuple[int, int]] = {}
        self._accented: dict[str, list[tuple[int, int]]] = {}

    def token(self, word: str, section: int) -> str:
        """How the index stores a word. Without positions, a text has only its terms."""
        if section:
            return field_prefix(section) + self._mark + word
        return self._mark + word if self._has_positions else word

    def look_up(self, tokens: Iterable[str]) -> None:
        """Get ready for `live`, which is quicker for many tokens at once."""
        if new := [token for token in tokens if token not in self._known]:
            ids, df = self._find(stream_of([new]), len(new))
            self._known.update(zip(new, zip(ids.tolist(), df.tolist(), strict=True), strict=True))

    def live(self, tokens: Sequence[str], sections: Iterable[int]) -> list[Token]:
        """Those of some tokens, each with its section, that a document has."""
        self.look_up(tokens)
        found = zip(map(self._known.__getitem__, tokens), sections, strict=False)
        return [Token(id, section, df) for (id, df), section in found if df]

    def look_up_accented(self, words: Iterable[str], sections: Iterable[int]) -> None:
        """The same for `expand` with accents."""
        plain = {unaccented(word) for word in words}
        tokens = sorted(self.token(word, section) for section in sections for word in plain)
        if tokens := [token for token in tokens if token not in self._accented]:
            found = self._walk(tokens, 0, False, True)
            self._accented |= {token: [] for token in tokens}
            for token, id, _, df in found.rows():
                self._accented[tokens[token]].append((id, df))

    def expand(
        self, word: str, spelling: str, sections: Sequence[int], *, accents: bool, typos: bool, prefix: bool
    ) -> Expansion:
        found = Expansion(self.live([self.token(word, section) for section in sections], sections))
        plain = unaccented(spelling)
        # Accents that were typed are meant, unless no document has them. The dotless i is not one.
        accents = accents and (not found.own or plain == spelling.replace("ı", "i"))
        if accents:
            found.others = _besides(self._with_accents(word, plain, sections), found.own)
        if prefix:
            whole = [*found.own, *found.others]
            found.completions = self._completions(plain if accents else spelling, sections, accents, whole)
        if typos and not (found.own or found.others or found.completions) and (edits := _edits(plain)):
            deadlines.check()
            spelt: dict[str, Token] = {}
            found.others = _besides(self._near(plain, sections, edits, spelt), ())
            found.correction = self._likeliest(found.others, spelt) if found.others else None
        return found

    def words_of(self, tokens: Sequence[Token]) -> list[str]:
        spelt = self.reader.terms(np.array([token.id for token in tokens], np.int64))
        return [text[len(self.token("", token.section)) :] for text, token in zip(spelt, tokens, strict=True)]

    def _find(self, stream: U8, tokens: int) -> tuple[I64, I32]:
        """The ids and df of the tokens of one text."""
        ids = self.reader.stream_ids(stream, tokens + 1)[:-1]
        return ids, np.abs(self.reader.df(ids))

    def _walk(self, tokens: list[str], edits: int, is_prefix: bool, any_accents: bool) -> Walked:
        return walk(self.reader, tokens, edits, is_prefix, any_accents)

    def _with_accents(self, word: str, plain: str, sections: Sequence[int]) -> list[Token]:
        found = self._rewritten(plain, sections, 0, {}) if self._analyzer.rewrites else []
        for section in sections:
            if (token := self.token(unaccented(word), section)) not in self._accented:
                self.look_up_accented([word], sections)
            found += [Token(id, section, df) for id, df in self._accented[token]]
        return found

    def _completions(
        self, start: str, sections: Sequence[int], any_accents: bool, whole: Sequence[Token]
    ) -> list[Completions]:
        completions = []
        for section in sections:
            _, ids, _, df = self._walk([self.token(start, section)], 0, True, any_accents)
            if self._analyzer.rewrites:
                _, stems = self._stems(start, section, 0, True, any_accents)
                ids, places = np.unique(np.append(ids, stems.ids), return_index=True)
                df = np.append(df, stems.df)[places]
            for token in whole:
                is_other = ids != token.id
                ids, df = ids[is_other], df[is_other]
            if len(ids):
                completions.append(Completions(AnyTerm(ids), section, int(df.max())))
        return completions

    def _near(
        self, spelling: str, sections: Sequence[int], edits: int, spelt: dict[str, Token]
    ) -> list[Token]:
        found = self._walk([self.token(spelling, section) for section in sections], edits, False, True)
        direct = [Token(id, sections[token], df, away) for token, id, away, df in found.rows()]
        return [*direct, *self._rewritten(spelling, sections, edits, spelt)]

    def _rewritten(
        self, spelling: str, sections: Sequence[int], edits: int, spelt: dict[str, Token]
    ) -> list[Token]:
        """The stems of the spellings that suit. `spelt` gets each spelling's stem, with its own df."""
        tokens = []
        for section in sections if self._analyzer.rewrites else ():
            spellings, stems = self._stems(spelling, section, edits, False, True)
            for (text, own_df), (_, id, away, df) in zip(spellings, stems.rows(), strict=True):
                tokens.append(Token(id, section, df, away))
                spelt.setdefault(text.partition(SPELLING)[2], Token(id, section, own_df, away))
        return tokens

    def _stems(
        self, spelling: str, section: int, edits: int, is_prefix: bool, any_accents: bool
    ) -> tuple[Iterable[tuple[str, int]], Walked]:
        """The stored spellings that suit, with their df; and the same walk with their stems instead."""
        mark = field_prefix(section) + SPELLING
        found = self._walk([mark + spelling], edits, is_prefix, any_accents)
        if not len(found.ids):
            return (), found
        texts = self.reader.terms(found.ids)
        spelt = np.frombuffer(stream_of([texts]).tobytes().replace(mark.encode(), b""), np.uint8)
        ids, df = self._find(prefixed(self._analyzer.as_terms(spelt), self.token("", section)), len(texts))
        is_live = df > 0
        stems = Walked(found.tokens[is_live], ids[is_live], found.edits[is_live], df[is_live].astype(int))
        return compress(zip(texts, found.df.tolist(), strict=True), is_live), stems

    def _likeliest(self, tokens: Sequence[Token], spelt: dict[str, Token]) -> str:
        """The commonest of the nearest words. A stem may be no word, so it yields to its spellings."""
        fewest = min(token.edits for token in tokens)
        nearest = [token for token in tokens if token.edits == fewest]
        counts, spelt_out = Counter[str](), Counter[int]()
        for text, token in spelt.items():
            if token.edits == fewest:
                counts[text] += token.df
                spelt_out[token.id] += token.df
        for text, token in zip(self.words_of(nearest), nearest, strict=True):
            counts[text] += 0 if spelt_out[token.id] else token.df
        return min(counts, key=lambda text: (-counts[text], text))


def _edits(word: str) -> int:
    if len(word) > _LONGEST_CORRECTED or any(map(str.isnumeric, word)):
        return 0
    return sum(len(word) >= letters for letters in _LETTERS_FOR_EDITS)


def _besides(tokens: Iterable[Token], others: Iterable[Token]) -> list[Token]:
    """Each token once, with its fewest edits, unless it is among the others."""
    kept: dict[int, Token] = {}
    for token in tokens:
        if token.id not in kept or token.edits < kept[token.id].edits:
            kept[token.id] = token
    for other in others:
        kept.pop(other.id, None)
    return list(kept.values())
