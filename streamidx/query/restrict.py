"""Which rows a search may return: `where`, `require` and `exclude`."""

from typing import Any

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.arrays import Array, with_room
from streamidx.engine.reader import Reader
from streamidx.engine.replica import GROUP
from streamidx.engine.scorer import Scorer
from streamidx.errors import InputError


class Matches:
    """The rows that pass one filter. A row never changes, so only new ones are ever tested."""

    def __init__(self, where: Any) -> None:
        from streamidx.store.filters import Filter

        self._filter = Filter(where)
        self._tested = self._count = 0
        self._rows = np.zeros(0, np.int64)
        self.mask = np.zeros(GROUP, np.uint8)

    @property
    def rows(self) -> Array:
        return self._rows[: self._count]

    def refresh(self, reader: Reader) -> None:
        replica = reader.replica
        if self._tested == replica.size:
            return
        after = int(replica.seqs[self._tested]) - 1
        new = replica.rows_of(np.array(self._filter.seqs(reader.connection, after), np.int64))
        self.mask = with_room(self.mask, replica.size + GROUP)
        self.mask[new] = 1
        self._rows = with_room(self._rows, self._count + len(new))
        self._rows[self._count : self._count + len(new)] = new
        self._tested, self._count = replica.size, self._count + len(new)


def matches(reader: Reader, where: Any) -> Matches:
    found = reader.derived("filter", _key(where), lambda: Matches(where))
    found.refresh(reader)
    return found


def _key(where: Any) -> object:
    # Pickling tells True from 1 and, unlike repr, abbreviates nothing.
    import pickle

    try:
        return pickle.dumps(where)
    except Exception:
        return object()


class Wording:
    """Words are settled by the inverted lists. Phrases narrow the rows by their words, and need the text."""

    def __init__(
        self, reader: Reader, scorer: Scorer, require: tuple[str, ...], exclude: tuple[str, ...]
    ) -> None:
        self._reader = reader
        self._scorer = scorer
        self.mask = np.ones(reader.replica.size + GROUP, np.uint8)
        self.phrases: list[tuple[str, bool, Array]] = []
        for name, given in (("require", require), ("exclude", exclude)):
            for phrase in given:
                self._add(name, phrase, name == "require")

    def _add(self, name: str, phrase: str, wanted: bool) -> None:
        analyzer = self._reader.analyzer
        terms = analyzer.phrase_terms(phrase)
        if not analyzer.has_phrase(phrase, phrase):
            raise InputError(f"{name} {phrase!r} has no word in it")
        possible = np.ones_like(self.mask)
        for term in self._reader.replica.vocabulary.find(Terms.of(terms)).tolist():
            possible &= self._scorer.rows_with(term) if term >= 0 else 0
        is_word = analyzer.is_word(phrase)
        if wanted or is_word:
            self.mask &= possible if wanted else 1 - possible
        if not is_word:
            self._reader.need_text(f"the phrase {phrase!r}")
            self.phrases.append((phrase, wanted, possible))

    def passes(self, row: int) -> bool:
        reader, text = self._reader, None
        for phrase, wanted, possible in self.phrases:
            if possible[row]:
                text = text or reader.text_of(row)
                if reader.analyzer.has_phrase(text, phrase) != wanted:
                    return False
        return True
