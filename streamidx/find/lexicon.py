"""Which of the index's tokens a typed word stands for: itself, with accents, completed, or corrected."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from streamidx import deadlines
from streamidx.analysis.accents import unaccented
from streamidx.analysis.counts import SPELLING
from streamidx.arrays import I64
from streamidx.search.tree import AnyTerm
from streamidx.segments.arrivals import field_prefix
from streamidx.segments.dictionary_walk import Walked, walk
from streamidx.segments.reader import Reader

# A word of this many letters may be wrong by one edit, or by two.
_LETTERS_FOR_EDITS = (5, 9)
_LONGEST_CORRECTED = 64
_NOTHING_WALKED = Walked(*np.zeros((4, 0), np.int64))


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
            ids = self.reader.ids_of(new)
            known = zip(ids.tolist(), map(abs, self.reader.df(ids).tolist()), strict=True)
            self._known.update(zip(new, known, strict=True))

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
        found = self._walk([self.token(start, section) for section in sections], 0, True, any_accents)
        stems, completions = self._stems(start, sections, 0, True, any_accents)[0], []
        for place, (first, end) in enumerate(pairwise(found.tokens.searchsorted(range(len(sections) + 1)))):
            ids, df = found.ids[first:end], found.df[first:end]
            if len(stems.ids):
                own = stems.tokens == place
                ids, places = np.unique(np.append(ids, stems.ids[own]), return_index=True)
                df = np.append(df, stems.df[own])[places]
            for token in whole:
                is_other = ids != token.id
                ids, df = ids[is_other], df[is_other]
            if len(ids):
                completions.append(Completions(AnyTerm(ids), sections[place], int(df.max())))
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
        stems, spellings, own_df = self._stems(spelling, sections, edits, False, True)
        tokens = [Token(id, sections[place], df, away) for place, id, away, df in stems.rows()]
        for text, token, df in zip(spellings, tokens, own_df, strict=True):
            spelt.setdefault(text, token._replace(df=df))
        return tokens

    def _stems(
        self, spelling: str, sections: Sequence[int], edits: int, is_prefix: bool, any_accents: bool
    ) -> tuple[Walked, list[str], list[int]]:
        """A walk over the spellings, with their stems in their place; and those spellings and their df."""
        if not self._analyzer.rewrites:
            return _NOTHING_WALKED, [], []
        marks = [field_prefix(section) + SPELLING for section in sections]
        found = self._walk([mark + spelling for mark in marks], edits, is_prefix, any_accents)
        if not len(found.ids):
            return found, [], []
        spellings = [text.partition(SPELLING)[2] for text in self.reader.terms(found.ids)]
        starts, words = [self.token("", section) for section in sections], self._analyzer.words(spellings)
        tokens = [
            starts[place] + " ".join(own) for place, own in zip(found.tokens.tolist(), words, strict=True)
        ]
        self.look_up(tokens)
        ids, df = np.array([self._known[token] for token in tokens]).T
        stems = Walked(*(column[df > 0] for column in found._replace(ids=ids, df=df)))
        return stems, list(compress(spellings, df.tolist())), found.df[df > 0].tolist()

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
