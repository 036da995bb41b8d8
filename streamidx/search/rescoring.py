"""The exact score of one document, in float64. Every score that a search gives comes from here."""

import math
from typing import NamedTuple

from streamidx.arrays import F64, I64, U32
from streamidx.kernels import INDEX, inlined, subroutine
from streamidx.scoring.sums import ZERO, plus, rounded
from streamidx.scoring.weighting import tf_of
from streamidx.search.matching import Program, count_sequences, row_matches
from streamidx.search.scoring import SATURATION, Scoring, term_score, weight_of
from streamidx.search.window import Terms
from streamidx.segments.cache import MISSED, Pages, fetch, fetch_piece
from streamidx.segments.frequencies import df_of
from streamidx.segments.layout import start_of
from streamidx.segments.postings import EXACT, code_in, fetch_postings
from streamidx.segments.rows import LONGEST, tally_row
from streamidx.segments.segment import (
    DOCUMENTS,
    PLACE,
    PLACE_BITS,
    ROW_BOUNDS,
    ROWS,
    lengths_address,
    locate,
    record_span,
)

# A row of more bytes has its norm kept, and the counts that are too large for their codes to be exact.
_LONG_ROW = 192
# Finding a count in the postings costs as much as reading this many bytes of a row.
_PROBE_COST = 32
KEPT = 1 << 16
_WHOLE = -1


class Scratch(NamedTuple):
    tally: U32  # by id, all zero between documents
    distinct: U32
    counts: I64  # by term of the query
    keys: I64  # pairs: a scoring's edition << 32 | a document's number, and a term's id or _WHOLE
    kept: F64


@subroutine
def exact_score(
    pages: Pages, table: I64, scoring: Scoring, program: Program, terms: Terms, count: int, scratch: Scratch,
    number: int,
) -> float:  # fmt: skip
    """It is 0 if the document's row does not match after all, and means nothing after a miss."""
    record, place, missed = table[record_span(number >> PLACE_BITS)], number & PLACE, pages.misses[MISSED]
    at, size = fetch_piece(pages, start_of(record, ROW_BOUNDS), start_of(record, ROWS), place)
    if at < 0 or (len(program.checks) and not row_matches(program, pages.u8[at:], size)):
        return 0.0
    key = scoring.edition << 32 & INDEX | number
    # What a score needs of the whole row: its norm, or for BM25 its length.
    whole = _recall(scratch, key, _WHOLE) if size > _LONG_ROW else -1.0
    if scoring.bound == SATURATION:
        length = _length(pages, record, 0, place)
        whole = float(length) if length < LONGEST else whole
    if (
        whole < 0
        or size < _PROBE_COST * count
        or not _probe(pages, record, place, terms, count, scratch, key)
    ):
        distinct = scratch.distinct[: tally_row(pages.u8, at, at + size, scratch.tally, scratch.distinct, 0)]
        for i in range(count):
            scratch.counts[i] = scratch.tally[terms.ids[i] & INDEX]
            if scratch.counts[i] > EXACT:
                _keep(scratch, key, terms.ids[i], float(scratch.counts[i]))
        if whole < 0:
            whole = _measure(pages, scoring, distinct, scratch.tally)
            if size > _LONG_ROW and pages.misses[MISSED] == missed:
                _keep(scratch, key, _WHOLE, whole)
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
def read_ahead(pages: Pages, table: I64, numbers: I64, scratch: Scratch) -> None:
    """Touch some documents' rows in a loop that waits for none, so that their cache misses overlap."""
    touched = 0
    for number in numbers:
        record = table[record_span(number >> PLACE_BITS)]
        at, size = fetch_piece(pages, start_of(record, ROW_BOUNDS), start_of(record, ROWS), number & PLACE)
        if at >= 0:
            touched += int(pages.u8[at & INDEX]) + int(pages.u8[at + min(size, 64) & INDEX])
    scratch.counts[0] = touched  # Or the compiler would drop the reads.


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
def _slot(key: int, term: int) -> int:
    return key + 0x9E37 * ((key >> PLACE_BITS & PLACE) + 31 * term) & KEPT - 1


@inlined
def _keep(scratch: Scratch, key: int, term: int, value: float) -> None:
    slot = _slot(key, term)
    scratch.keys[2 * slot], scratch.keys[2 * slot + 1], scratch.kept[slot] = key, term, value


@inlined
def _recall(scratch: Scratch, key: int, term: int) -> float:
    slot = _slot(key, term)
    return (
        scratch.kept[slot] if scratch.keys[2 * slot] == key and scratch.keys[2 * slot + 1] == term else -1.0
    )


@inlined
def _probe(
    pages: Pages, record: I64, place: int, terms: Terms, count: int, scratch: Scratch, key: int
) -> bool:
    """Take the counts from the postings. False if they do not tell one exactly."""
    for i in range(count):
        address, size = locate(pages, record, terms.ids[i])
        at = fetch_postings(pages, address, size, record[DOCUMENTS]) if size else -1
        code = code_in(pages, at, size, place) if at >= 0 else 0
        scratch.counts[i] = code if code <= EXACT else int(_recall(scratch, key, terms.ids[i]))
        if scratch.counts[i] < 0:
            return False
    return True


@inlined
def _measure(pages: Pages, scoring: Scoring, distinct: U32, tally: U32) -> float:
    if scoring.bound == SATURATION:
        length = 0
        for term in distinct:
            length += int(tally[term]) * int(df_of(pages, scoring.weights.frequencies, int(term)) > 0)
        return float(length)
    squares = ZERO
    for term in distinct:
        value = tf_of(scoring.tf, int(tally[term])) * weight_of(pages, scoring.weights, int(term), 0)
        squares = plus(squares, value * value)
    return math.sqrt(squares[0] + squares[1])
