"""The exact score of one document, in float64. Every score that a search gives comes from here."""

import math
from typing import NamedTuple

from streamidx.arrays import F64, I64, U32
from streamidx.kernels import INDEX, inlined, subroutine
from streamidx.kernels.primitives import prefetch
from streamidx.scoring.sums import ZERO, plus, rounded
from streamidx.scoring.weighting import tf_of
from streamidx.search.matching import Program, count_sequences, row_matches
from streamidx.search.scoring import SATURATION, UNIONS, Scoring, term_score, weight_of
from streamidx.search.window import Terms, fetch_list, size_here
from streamidx.segments.cache import MISSED, Pages, can_look_ahead, fetch, fetch_piece
from streamidx.segments.frequencies import df_of
from streamidx.segments.layout import start_of
from streamidx.segments.postings import EXACT, code_in
from streamidx.segments.rows import LONGEST, tally_row
from streamidx.segments.segment import (
    PLACE,
    PLACE_BITS,
    ROW_BOUNDS,
    ROWS,
    lengths_address,
    record_span,
)

# Finding a count in the postings costs as much as reading this many bytes of a row, and finding the row as
# much as this many counts.
_PROBE_COST, _FEW_TERMS = 24, 5
# What has been worked out is kept by a key and a term: a document's norm, a count of it that is too large
# for its code to be exact, or a term's weight, as if it were the norm of the document _TERMS + its id.
KEPT, KEPT_WIDTH = 1 << 18, 3
_NORM, _TERMS = -1, (1 << 32) - KEPT // 2
_UNKNOWN = -math.inf
# The first terms of an index are its commonest, whose weights take a logarithm.
_COMMON_IDS = 1 << 13


class Scratch(NamedTuple):
    tally: U32  # by id, all zero between documents
    distinct: U32
    counts: I64  # by term of the query
    keys: I64  # threes: a scoring's edition << 32 | a document's number, a term's id, and a value
    kept: F64  # the same bytes


@subroutine
def exact_score(
    pages: Pages, table: I64, scoring: Scoring, program: Program, terms: Terms, count: int, scratch: Scratch,
    number: int,
) -> float:  # fmt: skip
    """`terms` have entered the document's segment. It is 0 if the row does not match after all.

    It means nothing after a miss.
    """
    record, place, missed = table[record_span(number >> PLACE_BITS)], number & PLACE, pages.misses[MISSED]
    key, at, size = _key(scoring, number), 0, 0
    whole = _known_whole(pages, record, scoring, scratch, number)
    has_row = _needs_row(scoring, program, count, whole)
    if has_row:
        at, size = _fetch_row(pages, record, place)
        if at < 0 or (len(program.checks) and not row_matches(program, pages.u8[at:], size)):
            return 0.0
    is_probed = whole >= 0 and (count <= _FEW_TERMS or count * _PROBE_COST <= size)
    if not (is_probed and _probe(pages, record, place, scoring, terms, count, scratch, key)):
        at, size = (at, size) if has_row else _fetch_row(pages, record, place)
        if at < 0:
            return 0.0
        distinct = scratch.distinct[: tally_row(pages.u8, at, at + size, scratch.tally, scratch.distinct, 0)]
        for i in range(count):
            is_union = terms.ids[i] >= UNIONS
            found = (
                scoring.unions[terms.addresses[i] + place]
                if is_union
                else scratch.tally[terms.ids[i] & INDEX]
            )
            scratch.counts[i] = found
            if found > EXACT:
                _keep(scratch, key, terms.ids[i], float(found))
        if whole < 0:
            whole = _measure(pages, scoring, scratch, distinct)
            if pages.misses[MISSED] == missed:
                _keep(scratch, key, _NORM, whole)
        for term in distinct:
            scratch.tally[term] = 0
    dot = ZERO
    for i in range(count):
        if scratch.counts[i]:
            section = terms.sections[i]
            length = _length(pages, record, section, place) if section else int(whole)
            dot = plus(dot, terms.weights[i] * term_score(scoring, scratch.counts[i], section, length))
    for pair in range(len(scoring.pair_weights)):
        ids = scoring.pairs[2 * pair : 2 * pair + 2]
        if _has_term(terms, scratch.counts[:count], ids[0]) and _has_term(
            terms, scratch.counts[:count], ids[1]
        ):
            together = count_sequences(pages.u8[at:], size, ids, size)
            dot = plus(dot, scoring.pair_weights[pair] * term_score(scoring, together, 0, int(whole)))
    total = dot[0] + dot[1]
    return rounded(total if scoring.bound == SATURATION or not whole else total / whole)


@inlined
def read_ahead(
    pages: Pages, table: I64, scoring: Scoring, program: Program, count: int, scratch: Scratch, numbers: I64
) -> None:
    """Ask for the rows that some documents' scores will need, so that the waits for memory overlap."""
    for number in numbers:
        prefetch(scratch.keys, _slot(_key(scoring, number), _NORM))
        bounds = start_of(table[record_span(number >> PLACE_BITS)], ROW_BOUNDS)
        if _needs_row(scoring, program, count, 0.0 if scoring.bound == SATURATION else -1.0):
            prefetch(pages.u8, fetch(pages, bounds + 4 * (number & PLACE), 8))
    for number in numbers:
        record = table[record_span(number >> PLACE_BITS)]
        whole = 0.0 if scoring.bound == SATURATION else _recall(scratch, _key(scoring, number), _NORM)
        if _needs_row(scoring, program, count, whole) and can_look_ahead(pages):
            at, size = _fetch_row(pages, record, number & PLACE)
            prefetch(pages.u8, at)
            prefetch(pages.u8, at + min(size, 64))


@inlined
def _known_whole(pages: Pages, record: I64, scoring: Scoring, scratch: Scratch, number: int) -> float:
    """What a score needs of the whole row: its norm, or for BM25 its length. Negative if unknown."""
    length = _length(pages, record, 0, number & PLACE) if scoring.bound == SATURATION else LONGEST
    return float(length) if length < LONGEST else _recall(scratch, _key(scoring, number), _NORM)


@inlined
def _needs_row(scoring: Scoring, program: Program, count: int, whole: float) -> bool:
    return whole < 0 or count > _FEW_TERMS or len(program.checks) + len(scoring.pairs) > 0


@inlined
def _fetch_row(pages: Pages, record: I64, place: int) -> tuple[int, int]:
    return fetch_piece(pages, start_of(record, ROW_BOUNDS), start_of(record, ROWS), place)


@inlined
def _has_term(terms: Terms, counts: I64, term: int) -> bool:
    found = False
    for i in range(len(counts)):
        found |= terms.ids[i] == term and counts[i] > 0
    return found


@inlined
def _length(pages: Pages, record: I64, section: int, place: int) -> int:
    at = fetch(pages, lengths_address(record, section) + 2 * place, 2)
    return int(pages.u16[at >> 1 & INDEX]) if at >= 0 else 0


@inlined
def _key(scoring: Scoring, number: int) -> int:
    return scoring.edition << 32 & INDEX | number


@inlined
def _slot(key: int, term: int) -> int:
    return KEPT_WIDTH * (key + 0x9E37 * (term - _NORM) & KEPT - 1)


@inlined
def _keep(scratch: Scratch, key: int, term: int, value: float) -> None:
    slot = _slot(key, term)
    scratch.keys[slot], scratch.keys[slot + 1], scratch.kept[slot + 2] = key, term, value


@inlined
def _recall(scratch: Scratch, key: int, term: int) -> float:
    slot = _slot(key, term)
    return (
        scratch.kept[slot + 2] if (scratch.keys[slot] == key) & (scratch.keys[slot + 1] == term) else _UNKNOWN
    )


@inlined
def _probe(
    pages: Pages,
    record: I64,
    place: int,
    scoring: Scoring,
    terms: Terms,
    count: int,
    scratch: Scratch,
    key: int,
) -> bool:
    """Take the counts from the postings. False if they do not tell one exactly."""
    for i in range(count):
        size = size_here(pages, terms, record, i)
        at, code = fetch_list(pages, terms, record, i) if size else -1, 0
        if at >= 0:
            is_union = terms.ids[i] >= UNIONS
            code = int(scoring.unions[at + place]) if is_union else code_in(pages, at, size, place)
        found = float(code) if code <= EXACT else _recall(scratch, key, terms.ids[i])
        if found < 0:
            return False
        scratch.counts[i] = int(found)
    return True


@inlined
def _measure(pages: Pages, scoring: Scoring, scratch: Scratch, distinct: U32) -> float:
    if scoring.bound == SATURATION:
        length = 0
        for term in distinct:
            length += int(scratch.tally[term]) * int(df_of(pages, scoring.weights.frequencies, int(term)) > 0)
        return float(length)
    squares = ZERO
    for term in distinct:
        key = _key(scoring, _TERMS + int(term))
        weight = _recall(scratch, key, _NORM) if term < _COMMON_IDS else _UNKNOWN
        if weight == _UNKNOWN:
            weight = weight_of(pages, scoring.weights, int(term), 0)
            if term < _COMMON_IDS and not pages.misses[MISSED]:
                _keep(scratch, key, _NORM, weight)
        value = tf_of(scoring.tf, int(scratch.tally[term])) * weight
        squares = plus(squares, value * value)
    return math.sqrt(squares[0] + squares[1])
