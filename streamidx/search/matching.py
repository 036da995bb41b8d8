"""Which documents match a query tree. The tree becomes a program for a stack machine, run on each segment.

Postings settle all but phrases. A document that has a phrase's words is MAYBE, and its row settles that.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamidx.analysis.counts import Terms
from streamidx.arrays import I64, U8
from streamidx.errors import LimitError
from streamidx.kernels import INDEX, inlined, subroutine
from streamidx.search.tree import And, AnyTerm, Listed, Not, Or, Phrase, Query, Values
from streamidx.segments.cache import Pages
from streamidx.segments.column_search import documents_between
from streamidx.segments.postings import DENSE, fetch_postings, lower_bound, padded
from streamidx.segments.reader import Reader
from streamidx.segments.rows import read_token
from streamidx.segments.segment import COLUMNS, DOCUMENTS, PLACE, PLACE_BITS, locate

# With these, AND is the least of two values, OR the greatest, and NOT takes from YES.
NO, MAYBE, YES = range(3)
MASK = 1 << PLACE_BITS
# A row's stack is the bits of one integer.
_MOST_DEPTH = 60
# Of a required word's terms. For more, a mask is quicker.
_MOST_ALTERNATIVES = 16

# A step is its kind and four operands. _PUSH puts one value for all documents on the stack. The three leaves
# set some documents to YES in the top of the stack, and _PHRASE holds that to its phrase.
_PUSH, _TERMS, _VALUES, _LISTED, _PHRASE, _NOT, _AND, _OR = range(8)
_STEP = 5
_NO_TERM = -9


class Program(NamedTuple):
    steps: I64  # empty if every document matches
    checks: I64  # the steps for those parts of the query that rows must settle
    required: I64  # if `steps` leave them out, ranges of ids: a match has a term of each
    numbers: I64  # the ids and documents of which operands give a range
    keys: U8  # the same for the keys of columns
    depth: int


_NONE = np.zeros(0, np.int64)
EVERYTHING = Program(_NONE, _NONE, _NONE, _NONE, np.zeros(0, np.uint8), 0)


def compiled(reader: Reader, parts: list[Query], for_ranking: bool = False) -> Program:
    """The program for the documents that match all of some queries. One with a phrase may not use columns.

    Ranking looks at few documents, so it asks the postings about required words and needs no mask for them.
    """
    if not parts:
        return EVERYTHING
    compiler, masked, required = _Compiler(reader), list[Query](), list[int]()
    parts = list(_conjuncts(parts))
    for part in parts:
        groups = compiler.groups(part) if for_ranking else []
        required += groups
        masked += [] if groups else [part]
    steps = compiler.steps(And(tuple(masked)), 1) if masked or not for_ranking else []
    checked = tuple(filter(_has_phrase, parts))
    checks = compiler.steps(And(checked), 1) if checked else []
    numbers, keys = compiler.operands()
    arrays = (np.array(values, np.int64) if values else _NONE for values in (steps, checks, required))
    return Program._make([*arrays, numbers, keys, compiler.depth])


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
    def __init__(self, reader: Reader) -> None:
        self.depth = 0
        self._reader = reader
        self._numbers: list[I64] = []
        self._size = 0
        self._keys = bytearray()
        self._tokens: list[str] = []
        self._token_places: list[int] = []

    def steps(self, query: Query, depth: int) -> list[int]:
        """Steps that leave the query's matches on the stack, which is then `depth` deep."""
        self.depth = max(self.depth, depth)
        if depth > _MOST_DEPTH:
            raise LimitError(f"the query is nested over the limit of {_MOST_DEPTH} levels")
        match query:
            case Not(child):
                return [*self.steps(child, depth), _NOT, 0, 0, 0, 0]
            case And(children):
                steps = self.steps(children[0], depth) if children else [_PUSH, YES, 0, 0, 0]
                for child in children[1:]:
                    steps += *self.steps(child, depth + 1), _AND, 0, 0, 0, 0
                return steps
            case Phrase(tokens) if len(tokens) > 1:
                words = And(tuple(Phrase((token,)) for token in dict.fromkeys(tokens)))
                return [*self.steps(words, depth), _PHRASE, *self._ids(tokens), 0, 0]
        steps = [_PUSH, NO, 0, 0, 0]
        for child in query.children if isinstance(query, Or) else (query,):
            steps += self._leaf(child) or (*self.steps(child, depth + 1), _OR, 0, 0, 0, 0)
        return steps

    def groups(self, query: Query) -> list[int]:
        """Ranges of ids such that a match has a term of each, and rows settle the rest; or none."""
        children = query.children if isinstance(query, Or) else (query,)
        phrases = [child.tokens for child in children if isinstance(child, Phrase)]
        ids = [child.ids for child in children if isinstance(child, AnyTerm)]
        lengths = {*map(len, phrases), *(1 for _ in ids)}
        is_plain = len(phrases) + len(ids) == len(children) and len(lengths) == 1
        if not is_plain or len(phrases) + sum(map(len, ids)) > _MOST_ALTERNATIVES:
            return []
        start, bounds = self._size, list[int]()
        for some in ids:
            self._range(some)
        for alternatives in dict.fromkeys(zip(*phrases, strict=True)) or [()]:
            bounds += start, (start := self._ids(alternatives)[1])
        return bounds

    def operands(self) -> tuple[I64, U8]:
        numbers = np.concatenate(self._numbers) if self._numbers else _NONE
        if self._tokens:
            numbers[self._token_places] = self._reader.term_ids(Terms.of(self._tokens))
        return numbers, np.frombuffer(self._keys, np.uint8)

    def _leaf(self, query: Query) -> tuple[int, ...]:
        match query:
            case Values(field, low, high):
                start = len(self._keys)
                self._keys += field + low + high
                return _VALUES, start, start + len(field), len(self._keys) - len(high), len(self._keys)
            case Phrase(tokens) if len(tokens) == 1:
                return _TERMS, *self._ids(tokens), 0, 0
            case AnyTerm(ids):
                return _TERMS, *self._range(np.sort(ids)), 0, 0
            case Listed(documents):
                return _LISTED, *self._range(documents), 0, 0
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


@subroutine
def fill_mask(pages: Pages, program: Program, record: I64, segment: int, masks: U8) -> None:
    """Leave NO, MAYBE or YES for each of a segment's documents at the start of `masks`, unless it misses."""
    size, top = padded(record[DOCUMENTS]), -MASK
    for at in range(0, len(program.steps), _STEP):
        kind, a, b = program.steps[at], program.steps[at + 1], program.steps[at + 2]
        top += MASK if kind == _PUSH else -MASK if kind >= _AND else 0
        mask, above = masks[top : top + size], masks[top + MASK :]
        if kind == _PUSH:
            for i in range(len(mask)):
                mask[i] = a
        elif kind == _TERMS:
            for term in program.numbers[a:b]:
                _mark_term(pages, record, term, masks[top:])
        elif kind == _VALUES:
            c, d = program.steps[at + 3], program.steps[at + 4]
            first, count = documents_between(pages, record[COLUMNS:], program.keys, a, b, c, d)
            _mark_places(pages, first, count, masks[top:])
        elif kind == _LISTED:
            first = lower_bound(program.numbers, a, b, segment << PLACE_BITS)
            for number in program.numbers[
                first : lower_bound(program.numbers, a, b, segment + 1 << PLACE_BITS)
            ]:
                masks[top + (number & PLACE)] = YES
        else:
            _combine(kind, mask, above)
    for i in range(record[DOCUMENTS], size):
        masks[i] = NO


@inlined
def _combine(kind: int, mask: U8, above: U8) -> None:
    if kind == _AND:
        for i in range(len(mask)):
            mask[i] = min(mask[i], above[i])
    elif kind == _OR:
        for i in range(len(mask)):
            mask[i] = max(mask[i], above[i])
    elif kind == _NOT:
        for i in range(len(mask)):
            mask[i] = YES - mask[i]
    else:
        for i in range(len(mask)):
            mask[i] = min(mask[i], np.uint8(MAYBE))


@inlined
def _mark_places(pages: Pages, first: int, count: int, mask: U8) -> None:
    for i in range(count if first >= 0 else 0):
        mask[pages.u16[first + i & INDEX]] = YES


@inlined
def _mark_term(pages: Pages, record: I64, term: int, mask: U8) -> None:
    address, size = locate(pages, record, term) if term >= 0 else (0, 0)
    at = fetch_postings(pages, address, size, record[DOCUMENTS]) if size else -1
    if at >= 0 and size == DENSE:
        codes = pages.u8[at : at + padded(record[DOCUMENTS])]
        for i in range(len(codes)):
            mask[i] = YES if codes[i] else mask[i]
    elif at >= 0:
        _mark_places(pages, at >> 1, size, mask)


@subroutine
def row_matches(program: Program, row: U8, end: int) -> bool:
    """Settle a MAYBE by the document's row, which is `row[:end]`."""
    stack, steps = 0, program.checks
    for at in range(0, len(steps), _STEP):
        kind, numbers = steps[at], program.numbers[steps[at + 1] : steps[at + 2]]
        if kind == _PUSH:
            stack = stack << 1 | int(steps[at + 1] == YES)
        elif kind == _TERMS:
            stack |= int(stack & 1 or _has_any(row, end, numbers))
        elif kind == _PHRASE:
            stack ^= int(stack & 1 and not count_sequences(row, end, numbers, 1))
        elif kind == _NOT:
            stack ^= 1
        elif kind == _AND:
            stack = stack >> 1 & (stack | -2)
        elif kind == _OR:
            stack = stack >> 1 | stack & 1
    return stack & 1 != 0


@inlined
def _has_any(row: U8, end: int, terms: I64) -> bool:
    at = 0
    while at < end and len(terms):
        term, at = read_token(row, at)
        if terms[lower_bound(terms, 0, len(terms) - 1, term)] == term:
            return True
    return False


@inlined
def count_sequences(row: U8, end: int, terms: I64, most: int) -> int:
    """How often some terms follow one another in a row, counting no further than `most`."""
    at = count = 0
    while at < end and count < most:
        term, at = read_token(row, at)
        matched, after = 0, at
        while matched < len(terms) and term == terms[matched]:
            matched += 1
            term, after = read_token(row, after) if after < end else (_NO_TERM, end)
        count += matched == len(terms)
    return count
