"""Standing queries, whose programs are kept as `find` would compile them now.

A program follows from what the dictionary answered about some tokens and prefixes. For each new snapshot
those questions are put again, all at once, and just the queries with a changed answer are compiled anew.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from streamidx import deadlines
from streamidx.analysis.streams import stream_of, tokens_of
from streamidx.arrays import I32, I64, U8
from streamidx.errors import InputError
from streamidx.find.lexicon import Lexicon
from streamidx.find.query import Interpretation
from streamidx.find.request import Request
from streamidx.search.compiler import compiled
from streamidx.search.tree import And, Not, Or, Phrase, Query
from streamidx.segments import dictionary
from streamidx.segments.dictionary_walk import Walked, walk
from streamidx.segments.reader import Reader
from streamidx.streams.percolator import Percolator


class StandingQueries:
    """Queries go by their places among `names`."""

    def __init__(self, queries: Mapping[Any, str]) -> None:
        self.names, self._texts = list(queries), list(queries.values())
        self.percolator = Percolator(len(queries))
        self._checksum: int | None = None
        self._sections: tuple[Any, ...] = ()
        self._questions = _Questions()
        self._always_stale: set[int] = set()

    def refresh(self, reader: Reader) -> None:
        snapshot = reader.snapshot
        if snapshot.checksum == self._checksum:
            return
        # A field that no document has is not searched, and a reindex may change any token.
        sections = snapshot.state.rebuilt, *map(bool, snapshot.statistics.tokens)
        if sections == self._sections:
            stale: Iterable[int] = self._questions.with_new_answers(reader) | self._always_stale
        else:
            stale, self._questions, self._always_stale = range(len(self.names)), _Questions(), set()
        self._sections = ()  # After a failure halfway, all are compiled again.
        lexicon = _NotingLexicon(reader)
        for query in stale:
            deadlines.check()
            try:
                self._compile(lexicon, query)
            except InputError as error:
                name = f"query {repr(self.names[query])[:80]}: " * (len(self.names) > 1)
                raise type(error)(f"{name}{error}") from None
        self._questions.answer_new(reader)
        self._checksum, self._sections = snapshot.checksum, sections

    def _compile(self, lexicon: "_NotingLexicon", query: int) -> None:
        lexicon.tokens, lexicon.prefixes = [], []
        interpretation = Interpretation(lexicon, Request(self._texts[query], words="all", typos=False))
        tree = interpretation.query(False)
        self.percolator.put(query, compiled(lexicon.reader, [tree], is_kept=True))
        self._questions.add(query, [*lexicon.tokens, *_spelt_tokens(tree)], lexicon.prefixes)
        # How a phrase such as os.pa* may end is read from the documents, and not from the dictionary.
        if any(meaning.word.is_prefix and len(meaning.expansions) > 1 for meaning in interpretation.meanings):
            self._always_stale.add(query)


class _NotingLexicon(Lexicon):
    tokens: list[str]
    prefixes: list[str]

    def look_up(self, tokens: Iterable[str]) -> None:
        self.tokens += (tokens := list(tokens))
        super().look_up(tokens)

    def _find(self, stream: U8, tokens: int) -> tuple[I64, I32]:
        self.tokens += tokens_of(stream)
        return super()._find(stream, tokens)

    def _walk(self, tokens: list[str], edits: int, is_prefix: bool, any_accents: bool) -> Walked:
        """Without typos, only prefixes lead here."""
        self.prefixes += tokens
        return super()._walk(tokens, edits, is_prefix, any_accents)


class _Questions:
    """The tokens and prefixes that queries asked about, who asked, and the last answers."""

    def __init__(self) -> None:
        self._by_token: dict[str, set[int]] = defaultdict(set)
        self._by_prefix: dict[str, set[int]] = defaultdict(set)
        self._tokens: list[str] = []
        self._prefixes: list[str] = []
        self._stream = stream_of([[]])
        self._ids = np.zeros(0, np.int64)
        self._by_run: dict[tuple[int, ...], tuple[I64, I64]] = {}
        self._completions: set[tuple[int, int | str]] = set()

    def add(self, query: int, tokens: Iterable[str], prefixes: Iterable[str]) -> None:
        for token in tokens:
            self._by_token[token].add(query)
        for prefix in prefixes:
            self._by_prefix[prefix].add(query)

    def answer_new(self, reader: Reader) -> None:
        if len(self._tokens) < len(self._by_token):
            self._tokens = list(self._by_token)
            self._stream, self._by_run = stream_of([self._tokens]), {}
            self._ids = self._signed_ids(reader)
        if len(self._prefixes) < len(self._by_prefix):
            self._prefixes = list(self._by_prefix)
            self._completions = self._completed(reader)

    def with_new_answers(self, reader: Reader) -> set[int]:
        ids, completions = self._signed_ids(reader), self._completed(reader)
        askers = [self._by_token[self._tokens[token]] for token in np.flatnonzero(ids != self._ids)]
        changed = {prefix for prefix, _ in completions ^ self._completions}
        askers += [self._by_prefix[self._prefixes[prefix]] for prefix in changed]
        self._ids, self._completions = ids, completions
        return set[int]().union(*askers)

    def _signed_ids(self, reader: Reader) -> I64:
        """Negative for a token that no document has, which may still have an id."""
        runs = map(tuple, reader.snapshot.manifest.dictionary)
        self._by_run = {run: self._by_run.get(run) or self._look_up_in(reader, run) for run in runs}
        ids = np.full(len(self._tokens), dictionary.ABSENT)
        for tokens, own in self._by_run.values():
            ids[tokens] = own
        return np.where(reader.df(ids) == 0, -2 - ids, ids)

    def _look_up_in(self, reader: Reader, run: tuple[int, ...]) -> tuple[I64, I64]:
        """The tokens that one run of the dictionary has, and their ids. A run never changes."""
        ids = np.full(len(self._tokens) + 1, dictionary.PENDING)
        alone = reader.snapshot.dictionary._replace(runs=np.array(run, np.int64))
        reader.run(dictionary.look_up, alone, self._stream, ids, reader.workspace.block)
        return np.flatnonzero(ids >= 0), ids[ids >= 0]

    def _completed(self, reader: Reader) -> set[tuple[int, int | str]]:
        if not self._prefixes:
            return set()
        found = walk(reader, self._prefixes, is_prefix=True, any_accents=False)
        pairs: set[tuple[int, int | str]] = {row[:2] for row in found.rows()}
        if reader.analyzer.rewrites:
            # An id may have passed to another completion, which has another stem.
            pairs.update(zip(found.tokens.tolist(), reader.terms(found.ids.copy()), strict=True))
        return pairs


def _spelt_tokens(query: Query) -> Iterator[str]:
    """Those that the compiler looks up."""
    match query:
        case Phrase(tokens):
            yield from tokens
        case Not(child):
            yield from _spelt_tokens(child)
        case And(children) | Or(children):
            for child in children:
                yield from _spelt_tokens(child)
