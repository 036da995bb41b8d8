"""Testing every document of a window against the threshold, many at a time.

What the dense terms that are left out can add is bounded by Cauchy-Schwarz, from each document's mass.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F32, U8
from streamidx.kernels import INDEX, inlined
from streamidx.search.scoring import NORMS, SATURATED_AT, SATURATION
from streamidx.search.window import (
    TINY,
    Sums,
    Window,
    fetch_term,
    in_window,
    part_for,
    part_of,
    size_here,
)
from streamidx.segments import postings, segment
from streamidx.segments.cache import MISSED, fetch
from streamidx.segments.layout import start_of
from streamidx.segments.postings import DENSE, GROUP, HEAVY, padded
from streamidx.segments.segment import DOCUMENTS

# Documents swept at a time, so that their sums stay in the processor's nearest cache.
BLOCK = 2048
# Dense terms are left out while they could give a document of mean mass up to this share of the threshold.
_REST_UNDER_NORMS, _OTHER_REST = 0.3, 0.45


class _Rest(NamedTuple):
    """What the dense terms that a sweep leaves out can add to a sum: the lesser of two bounds."""

    most: float
    per_mass: float
    besides: float  # the terms of fields are not in the mass


@inlined
def sweep(window: Window, mask: U8) -> int:
    """Add every list, and test each document with as many dense columns as leave a small rest."""
    pages, scoring, terms, record = window.pages, window.scoring, window.terms, window.record
    masses = fetch(pages, start_of(record, segment.POSTINGS + postings.MASSES), padded(record[DOCUMENTS]))
    if masses < 0:
        return 0
    swept, rest = _choose_columns(window, pages.u8[masses:])
    for i in range(window.term_count):
        if terms.sizes[i] != DENSE:
            fetch_term(pages, scoring, terms, record, i)
    for i in terms.swept[:swept]:
        fetch_term(pages, scoring, terms, record, i)
    if pages.misses[MISSED]:
        return 0
    sums = window.sums.by_document
    for i in range(window.term_count):
        if terms.sizes[i] > 0:
            documents, codes = in_window(window, terms.places[i], terms.sizes[i])
            part = part_of(window, i)
            for j in range(len(documents)):
                sums[documents[j]] += part_for(part, codes[j], documents[j])
        if terms.sizes[i] != DENSE:
            terms.places[i] = -1
    count = 0
    for start in range(window.start, window.end, BLOCK):
        totals = source = sums[start : min(start + BLOCK, window.end)]
        for first in range(0, swept, 2):
            # Two blocks take turns, since a loop whose arrays overlap is not vectorised.
            totals = window.sums.block[BLOCK * (first >> 1 & 1) :][: len(source)]
            _add_columns(
                window, terms.swept[first], terms.swept[min(first + 1, swept - 1)], start, source, totals
            )
            source = totals
        count = _test_block(window, start, totals, pages.u8[masses:], mask, rest, count)
    return count


@inlined
def _choose_columns(window: Window, masses: U8) -> tuple[int, _Rest]:
    """Lightest first, dense terms are left out while the rest stays small for a sample of documents."""
    mass = divisors = 0
    for place in range(window.start, window.start + GROUP):
        mass, divisors = mass + int(masses[place & INDEX]), divisors + int(window.divisors[place & INDEX])
    share = _REST_UNDER_NORMS if window.scoring.bound == NORMS else _OTHER_REST
    allowed = share * window.threshold * (window.unit * divisors + window.offset * GROUP)
    terms, total, squares, besides, swept = window.terms, 0.0, 0.0, 0.0, 0
    for i in range(window.term_count - 1, -1, -1):
        if size_here(window.pages, terms, window.record, i) != DENSE:
            continue
        unit, is_field = float(terms.units[i]), terms.sections[i] != 0
        more = math.sqrt(squares + unit * unit * (not is_field)) * mass + (besides + unit * is_field) * GROUP
        if window.scoring.bound != NORMS:
            more = min(more, (total + unit) * GROUP)
        if swept or more > allowed:
            terms.swept[swept] = i
            swept += 1
        else:
            total, besides = total + unit, besides + unit * is_field
            squares = squares + unit * unit * (not is_field)
    return swept, _Rest(math.inf if window.scoring.bound == NORMS else total, math.sqrt(squares), besides)


@inlined
def _add_columns(window: Window, one: int, other: int, start: int, source: F32, totals: F32) -> None:
    """Two columns take hardly longer than one. Codes stand for counts here, so HEAVY documents err low."""
    pages, scoring, terms = window.pages, window.scoring, window.terms
    first, second = pages.u8[terms.places[one] + start :], pages.u8[terms.places[other] + start :]
    unit, other_unit = terms.units[one], terms.units[other] * np.float32(one != other)
    if scoring.bound == SATURATION:
        lengths = pages.u16[terms.lengths[one] + start :]
        other_lengths = pages.u16[terms.lengths[other] + start :]
        per_token = np.float32(scoring.per_token[terms.sections[one]])
        other_per_token = np.float32(scoring.per_token[terms.sections[other]])
        least = np.float32(SATURATED_AT)
        for j in range(len(totals)):
            a, b = np.float32(first[j]), np.float32(second[j])
            below_a = a + least + per_token * np.float32(lengths[j])
            below_b = b + least + other_per_token * np.float32(other_lengths[j])
            totals[j] = source[j] + (unit * a * below_b + other_unit * b * below_a) / (below_a * below_b)
    elif not scoring.tangent:
        for j in range(len(totals)):
            totals[j] = source[j] + unit * np.float32(first[j]) + other_unit * np.float32(second[j])
    else:
        line, slope = np.float32(scoring.tangent), np.float32(scoring.tangent_slope)
        for j in range(len(totals)):
            a, b = np.float32(first[j]), np.float32(second[j])
            totals[j] = source[j] + unit * min(a, line + slope * a) + other_unit * min(b, line + slope * b)


@inlined
def _test_block(
    window: Window, start: int, totals: F32, all_masses: U8, mask: U8, rest: _Rest, count: int
) -> int:
    """Append the block's candidates, and clear the sums of the other documents."""
    cap, per_mass, besides = np.float32(rest.most), np.float32(rest.per_mass), np.float32(rest.besides)
    unit, offset = np.float32(window.threshold * window.unit), np.float32(window.threshold * window.offset)
    passes = window.sums.passes
    masses, divisors, allowed = all_masses[start:], window.divisors[start:], mask[start:]
    for j in range(len(totals)):
        most = totals[j] + min(cap, per_mass * np.float32(masses[j]) + besides)
        is_high = (most > unit * np.float32(divisors[j]) + offset) | (masses[j] == HEAVY)
        passes[j] = int(is_high & (allowed[j] != 0))
    first, sums, candidates = count, window.sums.by_document, window.sums.candidates
    count = _append_set(window.sums, len(totals), start, count)
    for i in range(first, count):
        window.sums.block[i - first] = sums[candidates[i]]
    cleared = sums[start : start + len(totals)]
    for j in range(len(cleared)):
        cleared[j] = 0.0
    for i in range(first, count):
        sums[candidates[i]] = window.sums.block[i - first] + np.float32(TINY)
    return count


@inlined
def _append_set(sums: Sums, size: int, start: int, count: int) -> int:
    """Append the documents that are set in `sums.passes`, which are few, testing 32 at a time."""
    words = sums.passes_by_word
    for word in range(0, size >> 3, 4):
        at = word & INDEX
        if words[at] | words[at + 1] | words[at + 2] | words[at + 3]:
            for one in range(at, at + 4):
                for j in range(8 * one, 8 * one + 8 if words[one] else 0):
                    sums.candidates[count & INDEX] = start + j
                    count += sums.passes[j & INDEX] != 0
    return count
