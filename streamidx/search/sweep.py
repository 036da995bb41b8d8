"""Testing every document of a window against the threshold, many at a time.

What the dense terms that are left out can add is bounded by Cauchy-Schwarz, from each document's mass.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F32, I64, U8
from streamidx.kernels import INDEX, bounding, inlined
from streamidx.kernels.primitives import LANES, bits_above, bits_equal, lowest_bit
from streamidx.search.scoring import NORMS, SATURATED_AT, SATURATION, UNIONS
from streamidx.search.window import (
    TINY,
    Window,
    column_of,
    fetch_term,
    in_window,
    part_for,
    part_of,
    size_here,
)
from streamidx.segments import postings, segment
from streamidx.segments.cache import MISSED, Pages, fetch
from streamidx.segments.layout import start_of
from streamidx.segments.postings import DENSE, GROUP, HEAVY, padded
from streamidx.segments.segment import DOCUMENTS

# Documents swept at a time, so that their sums stay in the processor's nearest cache.
BLOCK = 2048
# Dense terms are left out while they could give a document of mean mass up to this share of the threshold.
_REST_UNDER_NORMS, _OTHER_REST = 0.3, 0.55


class _Rest(NamedTuple):
    """What the dense terms that a sweep leaves out can add to a sum: the lesser of two bounds."""

    most: float  # not under NORMS, where a term's part has no limit
    per_mass: float
    besides: float  # unions and the terms of fields are not in the mass


@inlined
def sweep(window: Window, mask: U8) -> int:
    """Add every list, and test each document with as many dense columns as leave a small rest."""
    pages, scoring, terms, record = window.pages, window.scoring, window.terms, window.record
    masses = fetch_masses(pages, record)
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
    sums, has_lists = window.sums.by_document, False
    for i in range(window.term_count):
        if terms.sizes[i] > 0:
            documents, codes = in_window(window, terms.places[i], terms.sizes[i])
            part, has_lists = part_of(window, i), True
            for j in range(len(documents)):
                sums[documents[j]] += part_for(part, codes[j], documents[j])
        if terms.sizes[i] != DENSE:
            terms.places[i] = -1
    count = 0
    for start in range(window.start, window.end, BLOCK):
        margins = window.sums.margins[: min(BLOCK, window.end - start)]
        _fill_margins(window, start, pages.u8[masses + start :], rest, margins)
        for first in range(0, swept, 2):
            _add_columns(window, terms.swept[first], terms.swept[min(first + 1, swept - 1)], start, margins)
        count = _append_hopeful(window, start, margins, pages.u8[masses:], mask, has_lists, count)
    return count


@inlined
def fetch_masses(pages: Pages, record: I64) -> int:
    return fetch(pages, start_of(record, segment.POSTINGS + postings.MASSES), padded(record[DOCUMENTS]))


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
        unit, is_apart = float(terms.units[i]), terms.sections[i] != 0 or terms.ids[i] >= UNIONS
        more = math.sqrt(squares + unit * unit * (not is_apart)) * mass + (besides + unit * is_apart) * GROUP
        if window.scoring.bound != NORMS:
            more = min(more, (total + unit) * GROUP)
        if swept or more > allowed:
            terms.swept[swept] = i
            swept += 1
        else:
            total, besides = total + unit, besides + unit * is_apart
            squares = squares + unit * unit * (not is_apart)
    return swept, _Rest(total, math.sqrt(squares), besides)


@bounding
def _fill_margins(window: Window, start: int, masses: U8, rest: _Rest, margins: F32) -> None:
    """By how much each document's sum and rest exceed what it needs."""
    sums, divisors = window.sums.by_document[start:], window.divisors[start:]
    per_mass, besides = np.float32(rest.per_mass), np.float32(rest.besides)
    if window.scoring.bound == NORMS:
        unit = np.float32(-window.threshold * window.unit)
        for j in range(len(margins)):
            margins[j] = sums[j] + besides + per_mass * np.float32(masses[j]) + unit * np.float32(divisors[j])
    else:
        most, needed = np.float32(rest.most), np.float32(window.threshold)
        for j in range(len(margins)):
            margins[j] = sums[j] + min(most, per_mass * np.float32(masses[j]) + besides) - needed


@bounding
def _add_columns(window: Window, one: int, other: int, start: int, margins: F32) -> None:
    """Two columns take hardly longer than one. Codes stand for counts here, so HEAVY documents err low."""
    scoring, terms = window.scoring, window.terms
    first, lengths = column_of(window, one, terms.places[one], start)
    second, other_lengths = column_of(window, other, terms.places[other], start)
    unit, other_unit = terms.units[one], terms.units[other] * np.float32(one != other)
    if scoring.bound == SATURATION:
        per_token = np.float32(scoring.per_token[terms.sections[one]])
        other_per_token = np.float32(scoring.per_token[terms.sections[other]])
        least = np.float32(SATURATED_AT)
        for j in range(len(margins)):
            a, b = np.float32(first[j]), np.float32(second[j])
            below_a = a + least + per_token * np.float32(lengths[j])
            below_b = b + least + other_per_token * np.float32(other_lengths[j])
            margins[j] += (unit * a * below_b + other_unit * b * below_a) / (below_a * below_b)
    elif not scoring.tangent:
        for j in range(len(margins)):
            margins[j] = margins[j] + unit * np.float32(first[j]) + other_unit * np.float32(second[j])
    else:
        line, slope = np.float32(scoring.tangent), np.float32(scoring.tangent_slope)
        for j in range(len(margins)):
            a, b = np.float32(first[j]), np.float32(second[j])
            margins[j] = margins[j] + unit * min(a, line + slope * a) + other_unit * min(b, line + slope * b)


@inlined
def _append_hopeful(
    window: Window, start: int, margins: F32, masses: U8, mask: U8, has_lists: bool, count: int
) -> int:
    """Append the block's candidates, and clear the sums of the other documents."""
    first, sums, candidates = count, window.sums.by_document, window.sums.candidates
    for group in range(start, start + len(margins), LANES):
        bits = bits_above(margins, group - start, 0.0) | bits_equal(masses, group, HEAVY)
        bits = bits & bits_above(mask, group, 0) if bits else 0
        while bits:
            candidates[count & INDEX] = group + lowest_bit(bits)
            count, bits = count + 1, bits & bits - 1
    for i in range(first, count):
        margins[i - first & INDEX] = sums[candidates[i & INDEX]]
    cleared = sums[start : start + len(margins) * has_lists]
    for j in range(len(cleared)):
        cleared[j] = 0.0
    for i in range(first, count):
        sums[candidates[i & INDEX]] = margins[i - first & INDEX] + np.float32(TINY)
    return count
