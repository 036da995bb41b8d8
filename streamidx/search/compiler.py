"""Turning a query tree into the program that matching.py runs."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from streamidx.arrays import I64, U8
from streamidx.errors import LimitError
from streamidx.search.matching import (
    AND,
    EVERYTHING,
    LISTED,
    MARKED,
    NO,
    NO_BYTES,
    NO_NUMBERS,
    NOT,
    OR,
    PHRASE,
    PUSH,
    TERMS,
    VALUES,
    YES,
    Program,
)
from streamidx.search.tree import And, AnyTerm, Listed, Marked, Not, Or, Phrase, Query, Values
from streamidx.search.unions import back_to_back, counts_of
from streamidx.segments.reader import Reader
from streamidx.segments.values import SEVERAL

# A row's stack is the bits of one integer.
_MOST_DEPTH = 60
# Of a required word's terms. For more, a mask is quicker.
MOST_ALTERNATIVES = 16


def compiled(
    reader: Reader, parts: Sequence[Query], for_ranking: bool = False, is_kept: bool = False
) -> Program:
    """The program for the documents that match all of some queries. One with a phrase may not use columns.

    Ranking looks at few documents, so it asks the postings about required words and needs no mask for them.
    A program that is kept for later snapshots goes by ids alone.
    """
    if not parts:
        return EVERYTHING
    compiler, masked, checked, required = (
        _Compiler(reader, is_kept),
        list[Query](),
        list[Query](),
        list[int](),
    )
    for part in _conjuncts(parts):
        if for_ranking and (groups := compiler.groups(part)):
            required += groups
        else:
            masked.append(part)
        if _has_phrase(part):
            checked.append(part)
    steps = compiler.steps(And(tuple(masked)), 1) if masked or not for_ranking else []
    checks = compiler.steps(And(tuple(checked)), 1, for_rows=True) if checked else []
    return Program(_array(steps), _array(checks), _array(required), *compiler.operands(), compiler.depth)


def _array(values: list[int]) -> I64:
    return np.array(values, np.int64) if values else NO_NUMBERS


def _conjuncts(parts: Iterable[Query]) -> Iterator[Query]:
    for part in parts:
        if isinstance(part, And) or (isinstance(part, Or) and len(part.children) == 1):
            yield from _conjuncts(part.children)
        else:
            yield part


def _has_phrase(query: Query) -> bool:
    if isinstance(query, And | Or):
        return any(map(_has_phrase, query.children))
    return (
        _has_phrase(query.child)
        if isinstance(query, Not)
        else isinstance(query, Phrase) and query.tokens[1:] != ()
    )


class _Compiler:
    def __init__(self, reader: Reader, is_kept: bool) -> None:
        self.depth = 0
        self._reader, self._is_kept = reader, is_kept
        self._marks: list[U8] = []
        self._numbers: list[I64] = []
        self._size = 0
        self._keys = bytearray()
        self._tokens: list[str] = []
        self._token_places: list[int] = []

    def steps(self, query: Query, depth: int, for_rows: bool = False) -> list[int]:
        """Steps that leave the query's matches on the stack, which is then `depth` deep."""
        self.depth = max(self.depth, depth)
        if depth > _MOST_DEPTH:
            raise LimitError(f"the query is nested over the limit of {_MOST_DEPTH} levels")
        match query:
            case Not(child):
                return [*self.steps(child, depth, for_rows), NOT, 0, 0, 0, 0]
            case And(children):
                steps = self.steps(children[0], depth, for_rows) if children else [PUSH, YES, 0, 0, 0]
                for child in children[1:]:
                    steps += *self.steps(child, depth + 1, for_rows), AND, 0, 0, 0, 0
                return steps
            case Phrase(tokens) if len(tokens) > 1:
                words = () if for_rows else tuple(Phrase((token,)) for token in dict.fromkeys(tokens))
                return [*self.steps(And(words), depth), PHRASE, *self._ids(tokens), 0, 0]
        steps = [PUSH, NO, 0, 0, 0]
        for child in query.children if isinstance(query, Or) else (query,):
            steps += self._leaf(child, for_rows) or (*self.steps(child, depth + 1, for_rows), OR, 0, 0, 0, 0)
        return steps

    def groups(self, query: Query) -> list[int]:
        """Ranges of ids such that a match has a term of each, and rows settle the rest; or none."""
        if isinstance(query, AnyTerm) and len(query.ids) <= MOST_ALTERNATIVES:
            return list(self._range(query.ids))
        children = query.children if isinstance(query, Or) else (query,)
        phrases = [child.tokens for child in children if isinstance(child, Phrase)]
        ids = [child.ids for child in children if isinstance(child, AnyTerm)]
        lengths = {*map(len, phrases), *(1 for _ in ids)}
        is_plain = len(phrases) + len(ids) == len(children) and len(lengths) == 1
        if not is_plain or len(phrases) + sum(map(len, ids)) > MOST_ALTERNATIVES:
            return []
        start, bounds = self._size, list[int]()
        for some in ids:
            self._range(some)
        for alternatives in dict.fromkeys(zip(*phrases, strict=True)) or [()]:
            bounds += start, (start := self._ids(alternatives)[1])
        return bounds

    def operands(self) -> tuple[I64, U8, U8]:
        numbers = np.concatenate(self._numbers) if self._numbers else NO_NUMBERS
        if self._tokens:
            numbers[self._token_places] = self._reader.ids_of(self._tokens)
        keys = np.frombuffer(self._keys, np.uint8) if self._keys else NO_BYTES
        return numbers, keys, back_to_back(self._marks)

    def _leaf(self, query: Query, for_rows: bool) -> tuple[int, ...]:
        match query:
            case Values(field, low, high):
                start = len(self._keys) + len(field)
                self._keys += b"%c%b%b%b%b" % (SEVERAL, field[1:], field, low, high)
                return VALUES, start, start + len(field), len(self._keys) - len(high), len(self._keys)
            case Phrase(tokens) if len(tokens) == 1:
                return TERMS, *self._ids(tokens), 0, 0
            case AnyTerm(ids) if len(ids) <= MOST_ALTERNATIVES or for_rows or self._is_kept:
                return TERMS, *self._range(np.sort(ids) if for_rows else ids), 0, 0
            case AnyTerm():
                return self._leaf(Marked(counts_of(self._reader, query)), for_rows)
            case Marked(marks):
                self._marks.append(marks)
                return MARKED, sum(map(len, self._marks[:-1])), 0, 0, 0
            case Listed(documents):
                return LISTED, *self._range(documents), 0, 0
        return ()

    def _ids(self, tokens: tuple[str, ...]) -> tuple[int, int]:
        """All tokens are looked up at once, at the end."""
        self._tokens += tokens
        self._token_places += range(self._size, self._size + len(tokens))
        return self._range(np.empty(len(tokens), np.int64))

    def _range(self, numbers: I64) -> tuple[int, int]:
        self._numbers.append(numbers)
        self._size += len(numbers)
        return self._size - len(numbers), self._size
