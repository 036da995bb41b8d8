"""Which documents match a query: a stack machine runs its program on each segment.

Postings settle all but phrases. A document that has a phrase's words is MAYBE, and its row settles that.
"""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import I64, U8, Array
from streamidx.kernels import INDEX, inlined, subroutine
from streamidx.kernels.primitives import LANES, bits_above, bits_equal, lowest_bit
from streamidx.segments.cache import Pages
from streamidx.segments.column_search import count_of, documents_of, values_between, values_of
from streamidx.segments.postings import DENSE, fetch_postings, lower_bound, padded
from streamidx.segments.rows import encoded, read_token
from streamidx.segments.segment import COLUMNS, DOCUMENTS, PLACE, PLACE_BITS, locate

# With these, AND is the least of two values, OR the greatest, and NOT takes from YES.
NO, MAYBE, YES = range(3)
MASK = 1 << PLACE_BITS

# A step is its kind and four operands. PUSH puts one value for all documents on the stack. The four leaves
# set some documents to YES in the top of the stack, and PHRASE holds that to its phrase.
PUSH, TERMS, VALUES, LISTED, MARKED, PHRASE, NOT, AND, OR = range(9)
_STEP = 5
_NO_TERM = -9


class Program(NamedTuple):
    steps: I64  # empty if every document matches
    checks: I64  # the steps for those parts of the query that rows must settle
    required: I64  # if `steps` leave them out, ranges of ids: a match has a term of each
    numbers: I64  # the ids and documents of which operands give a range
    keys: U8  # the same for the keys of columns. Before a field's comes that of its SEVERAL
    marks: U8  # and for arrays with a byte for each document's number
    depth: int


NO_NUMBERS, NO_BYTES = np.zeros(0, np.int64), np.zeros(0, np.uint8)
EVERYTHING = Program(NO_NUMBERS, NO_NUMBERS, NO_NUMBERS, NO_NUMBERS, NO_BYTES, NO_BYTES, 0)


@subroutine
def fill_mask(pages: Pages, program: Program, record: I64, segment: int, masks: U8) -> None:
    """Leave NO, MAYBE or YES for each of a segment's documents at the start of `masks`, unless it misses."""
    size, top = padded(record[DOCUMENTS]), -MASK
    for at in range(0, len(program.steps), _STEP):
        kind, a, b = program.steps[at], program.steps[at + 1], program.steps[at + 2]
        top += MASK if kind == PUSH else -MASK if kind >= AND else 0
        mask, above = masks[top : top + size], masks[top + MASK :]
        if kind == PUSH:
            for i in range(len(mask)):
                mask[i] = a
        elif kind == TERMS:
            for term in program.numbers[a:b]:
                _mark_term(pages, record, term, masks[top:])
        elif kind == VALUES:
            _mark_values(pages, program, at, record, masks[top:])
        elif kind == LISTED:
            first = lower_bound(program.numbers, a, b, segment << PLACE_BITS)
            for number in program.numbers[
                first : lower_bound(program.numbers, a, b, segment + 1 << PLACE_BITS)
            ]:
                masks[top + (number & PLACE)] = YES
        elif kind == MARKED:
            _mark_column(program.marks[a + segment * MASK :], mask)
        else:
            _combine(kind, mask, above)
    for i in range(record[DOCUMENTS], size):
        masks[i] = NO


@inlined
def _combine(kind: int, mask: U8, above: U8) -> None:
    if kind == AND:
        for i in range(len(mask)):
            mask[i] = min(mask[i], above[i])
    elif kind == OR:
        for i in range(len(mask)):
            mask[i] = max(mask[i], above[i])
    elif kind == NOT:
        for i in range(len(mask)):
            mask[i] = YES - mask[i]
    else:
        for i in range(len(mask)):
            mask[i] = min(mask[i], np.uint8(MAYBE))


@subroutine
def _mark_values(pages: Pages, program: Program, at: int, record: I64, mask: U8) -> None:
    """Where each document has one value and most pass, it is quicker to mark those that fail."""
    layout, steps, documents = record[COLUMNS:], program.steps, record[DOCUMENTS]
    field, end = steps[at + 1], steps[at + 2]
    first, low, high, last = values_between(
        pages, layout, program.keys, field, end, steps[at + 3], steps[at + 4]
    )
    if low == high:
        return
    if steps[at - _STEP] == PUSH and 2 * count_of(pages, layout, low, high) > documents:
        several, after_several = values_of(pages, layout, program.keys, 2 * field - end, field)
        if several >= after_several and count_of(pages, layout, first, last) == documents:
            for place in range(documents):
                mask[place] = YES
            _mark_places(pages, documents_of(pages, layout, first, low), mask, NO)
            _mark_places(pages, documents_of(pages, layout, high, last), mask, NO)
            return
    _mark_places(pages, documents_of(pages, layout, low, high), mask, YES)


@inlined
def _mark_places(pages: Pages, places: tuple[int, int], mask: U8, mark: int) -> None:
    first, count = places
    for i in range(count if first >= 0 else 0):
        mask[pages.u16[first + i & INDEX]] = mark


@inlined
def _mark_column(codes: U8, mask: U8) -> None:
    for i in range(len(mask)):
        mask[i] = max(mask[i], np.uint8(YES * (codes[i] != 0)))


@inlined
def _mark_term(pages: Pages, record: I64, term: int, mask: U8) -> None:
    address, size = locate(pages, record, term) if term >= 0 else (0, 0)
    at = fetch_postings(pages, address, size, record[DOCUMENTS]) if size else -1
    if at >= 0 and size == DENSE:
        _mark_column(pages.u8[at:], mask[: padded(record[DOCUMENTS])])
    elif at >= 0:
        _mark_places(pages, (at >> 1, size), mask, YES)


@inlined
def list_marked(mask: U8, start: int, end: int, places: Array) -> int:
    """Write the places from `start`, a multiple of LANES, whose mark is not NO. Gives how many."""
    count = 0
    for group in range(start, end, LANES):
        bits = bits_above(mask, group, NO)
        while bits:
            places[count & INDEX], count, bits = group + lowest_bit(bits), count + 1, bits & bits - 1
    return count


@subroutine
def row_matches(program: Program, row: U8, end: int) -> bool:
    """Settle a MAYBE by the document's row, which is `row[:end]`."""
    stack, steps = 0, program.checks
    for at in range(0, len(steps), _STEP):
        kind, numbers = steps[at], program.numbers[steps[at + 1] : steps[at + 2]]
        if kind == PUSH:
            stack = stack << 1 | int(steps[at + 1] == YES)
        elif kind == TERMS:
            stack |= int(stack & 1 or _has_any(row, end, numbers))
        elif kind == PHRASE:
            stack ^= int(stack & 1 and not count_sequences(row, end, numbers, 1))
        elif kind == NOT:
            stack ^= 1
        elif kind == AND:
            stack = stack >> 1 & (stack | -2)
        elif kind == OR:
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
    """How often two or more terms follow one another in a row, counting no further than `most`."""
    at, count = 0 if _may_have(row, end, terms) else end, 0
    while at < end and count < most:
        term, at = read_token(row, at)
        matched, after = 0, at
        while matched < len(terms) and term == terms[matched]:
            matched += 1
            term, after = read_token(row, after) if after < end else (_NO_TERM, end)
        count += matched == len(terms)
    return count


@inlined
def _may_have(row: U8, end: int, terms: I64) -> bool:
    """Whether three of a sequence's bytes lie as they would, which takes no decoding. It reads past `end`."""
    first, first_size = encoded(terms[0])
    second, _ = encoded(terms[1])
    last = last_size = size = 0
    for term in terms:
        last, last_size = encoded(term)
        size += last_size
    if end + LANES > len(row):
        return True
    found = 0
    for at in range(0, end - size + 1, LANES):
        found |= (
            bits_equal(row, at, first & 0xFF)
            & bits_equal(row, at + first_size, second & 0xFF)
            & bits_equal(row, at + size - last_size, last & 0xFF)
        )
    return found != 0
