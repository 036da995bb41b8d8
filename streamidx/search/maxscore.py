"""Finding the documents of a window whose score may reach a threshold: MaxScore (Turtle and Flood, 1995).

Terms come heaviest first. The *essential* ones are as few as leave a rest that cannot reach the threshold
alone. Their postings give the candidates, by a walk if they are few and else by a sweep of the window. The
other terms are then added for the candidates alone, which drop out as the rest shrinks.

Sums are float32, and err high. A document's bound is its sum over its *divisor*: the bound on its norm, or 1.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import F32, F64, I64, U8, U16
from streamidx.kernels import INDEX, inlined, subroutine
from streamidx.search.scoring import NORMS, OVERLAP, SATURATED_AT, SATURATION, Scoring
from streamidx.segments import postings, segment
from streamidx.segments.cache import MISSED, Pages, fetch
from streamidx.segments.layout import start_of
from streamidx.segments.postings import DENSE, GROUP, HEAVY, code_in, fetch_postings, lower_bound, padded
from streamidx.segments.segment import DOCUMENTS, lengths_address, locate

# Documents swept at a time, so that their sums stay in the processor's nearest cache.
BLOCK = 2048
# The costs of walking a posting, in documents swept, and of probing a list, in postings walked.
_WALK_COST = 16
_PROBE_COST = 16
UNLOCATED = -2
# A candidate's sum is never 0.
TINY = 1e-30


class Terms(NamedTuple):
    """A query's terms, heaviest first."""

    ids: I64
    sections: I64
    weights: F64  # the factor on what a term's count contributes
    units: F32  # the same for bounds
    shares: F64  # what each adds to `rests`, or under NORMS to their squares
    rests: F32  # the most that a term and all later ones can add to a bound; one more is 0
    # In the current segment:
    addresses: I64
    sizes: I64  # as `locate` gives them, or UNLOCATED
    # In the current window:
    places: I64  # of the fetched postings, or -1 once they have been added in full
    lengths: I64  # of the fetched lengths of its section, for BM25
    swept: I64  # the dense terms that a sweep adds


class Sums(NamedTuple):
    by_document: F32  # 0 but for candidates
    block: F32
    candidates: U16
    passes: U8  # by document of a block
    passes_by_word: I64  # the same bytes


class Window(NamedTuple):
    pages: Pages
    scoring: Scoring
    terms: Terms
    term_count: int
    sums: Sums
    record: I64
    start: int
    end: int
    threshold: float
    divisors: U16  # a divisor is this times `unit`, plus `offset`
    unit: float
    offset: float


@inlined
def essential_terms(terms: Terms, threshold: float) -> int:
    count = 0
    while terms.rests[count] >= threshold:
        count += 1
    return count


@inlined
def size_here(pages: Pages, terms: Terms, record: I64, i: int) -> int:
    """The number of a term's postings in the segment, or DENSE. It is 0 after a miss."""
    if terms.sizes[i] == UNLOCATED:
        address, size = locate(pages, record, terms.ids[i])
        if address < 0:
            return 0
        terms.addresses[i], terms.sizes[i] = address, size
    return terms.sizes[i]


@inlined
def fetch_divisors(pages: Pages, scoring: Scoring, record: I64, place: int) -> tuple[U16, float, float]:
    size = padded(record[DOCUMENTS])
    if scoring.bound != NORMS:
        return pages.u16, 0.0, 1.0
    if len(scoring.norm_places):
        return scoring.norms[scoring.norm_places[2 * place] :], 2.0 ** scoring.norm_places[2 * place + 1], 0.0
    at = max(fetch(pages, record[segment.NORMS], 2 * size), 0)
    return pages.u16[at >> 1 :], 2.0 ** record[segment.EXPONENT], 0.0


@subroutine
def fetch_term(pages: Pages, scoring: Scoring, terms: Terms, record: I64, i: int) -> int:
    """Make a term ready to be added, and give its `size_here`."""
    size = size_here(pages, terms, record, i)
    if size:
        terms.places[i] = fetch_postings(pages, terms.addresses[i], size, record[DOCUMENTS])
        _fetch_lengths(pages, scoring, terms, record, i)
    return size


@inlined
def _fetch_lengths(pages: Pages, scoring: Scoring, terms: Terms, record: I64, i: int) -> None:
    terms.lengths[i] = 0
    if scoring.bound == SATURATION:
        address = lengths_address(record, terms.sections[i])
        terms.lengths[i] = fetch(pages, address, 2 * padded(record[DOCUMENTS])) >> 1


@inlined
def find_candidates(window: Window, mask: U8, is_masked: bool) -> int:
    """How many of `sums.candidates` may reach the threshold, or -1 on a miss, which leaves no sum behind."""
    pages, scoring, terms, record = window.pages, window.scoring, window.terms, window.record
    for i in range(window.term_count):
        terms.places[i] = 0
    width, essential = window.end - window.start, essential_terms(terms, window.threshold)
    walked = 0
    for i in range(essential):
        size = size_here(pages, terms, record, i)
        walked += record[DOCUMENTS] if size == DENSE else size
    walked = walked * width // record[DOCUMENTS]
    if is_masked and _count(mask[window.start : window.end]) * _WALK_COST * 2 < min(width, 4 * walked):
        count = _list_mask(window, mask)
    elif walked * scoring.walk_cost < width:
        count = _walk(window, essential)
        count = _keep_masked(window, count, mask) if is_masked else count
    else:
        count = _sweep(window, mask)
    for i in range(window.term_count):
        if terms.places[i] >= 0 and count > 0 and not pages.misses[MISSED]:
            count = _keep_hopeful(window, count, terms.rests[i])
            if count and size_here(pages, terms, record, i):
                _fetch_lengths(pages, scoring, terms, record, i)
                if not pages.misses[MISSED]:
                    _add_to_candidates(window, i, count)
    if pages.misses[MISSED]:
        for place in window.sums.candidates[:count]:
            window.sums.by_document[place] = 0.0
        return -1
    return _keep_hopeful(window, count, 0.0)


@inlined
def lower_estimates(window: Window, i: int, bounds: F64, most: int) -> int:
    """What one fetched list alone adds to the bounds of its first documents. Gives how many."""
    documents, codes = _in_window(window, window.terms.places[i], window.terms.sizes[i])
    part = _part_of(window, i)
    for j in range(min(len(documents), most)):
        place = window.sums.candidates[j] = documents[j]
        divisor = np.float32(window.unit) * np.float32(window.divisors[place]) + np.float32(window.offset)
        bounds[j] = _part(part, codes[j], place) / divisor if divisor else 0.0
    return min(len(documents), most)


@inlined
def bound_of(window: Window, place: int) -> float:
    """A candidate's bound, which also clears its sum. It is infinite if its norm has no bound."""
    total, divisor = (
        float(window.sums.by_document[place]),
        window.divisors[place] * window.unit + window.offset,
    )
    window.sums.by_document[place] = 0.0
    if window.scoring.bound == OVERLAP:
        return math.sqrt(total)
    return total / divisor if divisor else math.inf


@inlined
def _count(mask: U8) -> int:
    count = np.uint16(0)
    for i in range(len(mask)):
        count = np.uint16(count + np.uint16(mask[i] != 0))
    return int(count)


@inlined
def _list_mask(window: Window, mask: U8) -> int:
    count = 0
    for group in range(window.start, window.end, GROUP):
        some, any_set = mask[group:], False
        for j in range(GROUP):
            any_set |= some[j] != 0
        for j in range(GROUP if any_set else 0):
            window.sums.candidates[count & INDEX] = group + j
            count += some[j] != 0
    for place in window.sums.candidates[:count]:
        window.sums.by_document[place] = TINY
    return count


@inlined
def _keep_masked(window: Window, count: int, mask: U8) -> int:
    sums, kept = window.sums, 0
    for i in range(count):
        place = sums.candidates[kept & INDEX] = sums.candidates[i]
        sums.by_document[place] *= np.float32(mask[place] != 0)
        kept += mask[place] != 0
    return kept


@inlined
def _keep_hopeful(window: Window, count: int, rest: float) -> int:
    sums, kept = window.sums, 0
    needed = window.threshold - rest
    unit, offset = np.float32(needed * window.unit), np.float32(needed * window.offset)
    for i in range(count if needed > 0 else 0):
        place = sums.candidates[kept & INDEX] = sums.candidates[i]
        is_hopeful = sums.by_document[place] > unit * np.float32(window.divisors[place]) + offset
        sums.by_document[place] *= np.float32(is_hopeful)
        kept += is_hopeful
    return kept if needed > 0 else count


class _Part(NamedTuple):
    """What turns one term's codes into sums. Loops keep it in registers."""

    unit: float
    most_tf: F32
    per_token: float  # 0 but for BM25
    lengths: U16


@inlined
def _part_of(window: Window, i: int) -> _Part:
    scoring, terms = window.scoring, window.terms
    per_token = scoring.per_token[terms.sections[i]] if scoring.bound == SATURATION else 0.0
    return _Part(terms.units[i], scoring.most_tf, np.float32(per_token), window.pages.u16[terms.lengths[i] :])


@inlined
def _part(part: _Part, code: int, place: int) -> float:
    """At least what a term with this code adds to a document's sum."""
    most = part.most_tf[code]
    if part.per_token:
        most /= most + np.float32(SATURATED_AT) + part.per_token * np.float32(part.lengths[place])
    return part.unit * most


@inlined
def _in_window(window: Window, at: int, size: int) -> tuple[U16, U8]:
    """The documents and codes of a fetched list that lie in the window."""
    documents = window.pages.u16[at >> 1 : (at >> 1) + size]
    first = lower_bound(documents, 0, size, window.start) if window.start else 0
    end = lower_bound(documents, first, size, window.end) if window.end < window.record[DOCUMENTS] else size
    return documents[first:end], window.pages.u8[at + 2 * size + first : at + 2 * size + end]


@inlined
def _walk(window: Window, essential: int) -> int:
    """Add the essential lists. The documents met are the candidates."""
    pages, terms = window.pages, window.terms
    sums, candidates = window.sums.by_document, window.sums.candidates
    for i in range(essential):
        fetch_term(pages, window.scoring, terms, window.record, i)
    if pages.misses[MISSED]:
        return 0
    count, last = 0, essential - 1
    while last and not terms.sizes[last]:
        last -= 1
    for i in range(last):
        documents, codes = _in_window(window, terms.places[i], terms.sizes[i])
        part = _part_of(window, i)
        for j in range(len(documents)):
            place = candidates[count & INDEX] = documents[j]
            count += sums[place] == 0
            sums[place] += _part(part, codes[j], place)
    # The last list is the longest, and few of its documents stand a chance.
    needed = window.threshold - terms.rests[essential]
    unit, offset = np.float32(needed * window.unit), np.float32(needed * window.offset)
    documents, codes = _in_window(window, terms.places[last], terms.sizes[last])
    part, is_alone = _part_of(window, last), not count
    for j in range(len(documents)):
        place = documents[j]
        value = _part(part, codes[j], place)
        if not is_alone and sums[place]:
            sums[place] += value
        elif value > unit * np.float32(window.divisors[place]) + offset:
            candidates[count & INDEX], sums[place] = place, value
            count += 1
    for i in range(essential):
        terms.places[i] = -1
    return count


@inlined
def _add_to_candidates(window: Window, i: int, count: int) -> None:
    pages, terms = window.pages, window.terms
    sums, candidates = window.sums.by_document, window.sums.candidates
    size, documents_here, part = terms.sizes[i], window.record[DOCUMENTS], _part_of(window, i)
    if size == DENSE and count < _PROBE_COST:
        # A page or two of the column will do.
        for place in candidates[:count]:
            at = fetch(pages, terms.addresses[i] + place, 1)
            if not pages.misses[MISSED]:
                sums[place] += _part(part, pages.u8[at], place)
        return
    at = fetch_postings(pages, terms.addresses[i], size, documents_here)
    if pages.misses[MISSED]:
        return
    if size == DENSE:
        for place in candidates[:count]:
            sums[place] += _part(part, pages.u8[at + place & INDEX], place)
    elif count * _PROBE_COST * documents_here < size * (window.end - window.start):
        for place in candidates[:count]:
            sums[place] += _part(part, code_in(pages, at, size, place), place)
    else:
        documents, codes = _in_window(window, at, size)
        for j in range(len(documents)):
            place = documents[j]
            sums[place] += _part(part, codes[j], place) * np.float32(sums[place] != 0)


class _Rest(NamedTuple):
    """What the dense terms that a sweep leaves out can add to a sum: the lesser of two bounds."""

    most: float
    per_mass: float
    besides: float  # the terms of fields are not in the mass


@inlined
def _sweep(window: Window, mask: U8) -> int:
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
            documents, codes = _in_window(window, terms.places[i], terms.sizes[i])
            part = _part_of(window, i)
            for j in range(len(documents)):
                sums[documents[j]] += _part(part, codes[j], documents[j])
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
    allowed = window.scoring.swept_rest * window.threshold * (window.unit * divisors + window.offset * GROUP)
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
        passes[j] = is_high & (allowed[j] != 0)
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
