"""Finding the documents of a window whose score may reach a threshold: MaxScore (Turtle and Flood, 1995).

Terms come heaviest first. The *essential* ones are as few as leave a rest that cannot reach the threshold
alone. Their postings give the candidates, by a walk if they are few and else by a sweep of the window. The
other terms are then added for the candidates alone, which drop out as the rest shrinks.
"""

import math

import numpy as np

from streamidx.arrays import F64, I64, U8
from streamidx.kernels import INDEX, inlined
from streamidx.search import conjunctions
from streamidx.search.matching import Program, list_marked
from streamidx.search.scoring import OVERLAP, UNIONS
from streamidx.search.sweep import sweep
from streamidx.search.window import (
    PROBE_COST,
    TINY,
    Terms,
    Window,
    column_of,
    essential_terms,
    fetch_lengths,
    fetch_list,
    fetch_term,
    in_window,
    is_probed,
    part_for,
    part_of,
    size_here,
)
from streamidx.segments.cache import MISSED, Pages, fetch
from streamidx.segments.postings import DENSE, code_in
from streamidx.segments.segment import DOCUMENTS

# Walking a posting costs as much as sweeping this many documents.
WALK_COST = 14


@inlined
def find_candidates(window: Window, program: Program, mask: U8) -> int:
    """How many of `sums.candidates` may reach the threshold, or -1 on a miss, which leaves no sum behind."""
    pages, scoring, terms, record = window.pages, window.scoring, window.terms, window.record
    for i in range(window.term_count):
        terms.places[i] = 0
    width, essential = window.end - window.start, essential_terms(terms, window.threshold)
    walked = postings_of(pages, terms, record, essential) * width // record[DOCUMENTS]
    is_masked, lead = len(program.steps) > 0, -1
    shortest, postings = conjunctions.shortest(pages, program, record)
    postings = postings * width // record[DOCUMENTS]
    if is_masked and _count(mask[window.start : window.end]) * WALK_COST * 2 < min(width, 4 * walked):
        count = list_marked(mask, window.start, window.end, window.sums.candidates)
        for place in window.sums.candidates[:count]:
            window.sums.by_document[place] = TINY
    elif shortest >= 0 and postings < walked and postings * WALK_COST < width:
        count, lead = conjunctions.documents_with(window, program, shortest), shortest
    elif walked * WALK_COST < width:
        count = _walk(window, essential)
    else:
        count = sweep(window, mask)
    count = _keep_masked(window, count, mask) if is_masked else count
    count = conjunctions.keep_matching(window, program, lead, count) if shortest >= 0 else count
    for i in range(window.term_count):
        if terms.places[i] >= 0 and count > 0 and not pages.misses[MISSED]:
            count = _keep_hopeful(window, count, terms.rests[i])
            if count and size_here(pages, terms, record, i):
                fetch_lengths(pages, scoring, terms, record, i)
                if not pages.misses[MISSED]:
                    _add_to_candidates(window, i, count)
    if pages.misses[MISSED]:
        for place in window.sums.candidates[:count]:
            window.sums.by_document[place] = 0.0
        return -1
    return _keep_hopeful(window, count, 0.0)


@inlined
def postings_of(pages: Pages, terms: Terms, record: I64, count: int) -> int:
    """Of the first terms. A dense one counts as all documents."""
    total = 0
    for i in range(count):
        size = size_here(pages, terms, record, i)
        total += record[DOCUMENTS] if size == DENSE else size
    return total


@inlined
def lower_estimates(window: Window, i: int, bounds: F64, most: int) -> int:
    """What one fetched list alone adds to the bounds of its first documents. Gives how many."""
    documents, codes = in_window(window, window.terms.places[i], window.terms.sizes[i])
    part = part_of(window, i)
    for j in range(min(len(documents), most)):
        place = window.sums.candidates[j] = documents[j]
        divisor = np.float32(window.unit) * np.float32(window.divisors[place]) + np.float32(window.offset)
        bounds[j] = part_for(part, codes[j], place) / divisor if divisor else 0.0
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
        documents, codes = in_window(window, terms.places[i], terms.sizes[i])
        part = part_of(window, i)
        for j in range(len(documents)):
            place = candidates[count & INDEX] = documents[j]
            count += sums[place] == 0
            sums[place] += part_for(part, codes[j], place)
    # The last list is the longest, and few of its documents stand a chance.
    needed = window.threshold - terms.rests[essential]
    unit, offset = np.float32(needed * window.unit), np.float32(needed * window.offset)
    documents, codes = in_window(window, terms.places[last], terms.sizes[last])
    part, is_alone = part_of(window, last), not count
    for j in range(len(documents)):
        place = documents[j]
        value = part_for(part, codes[j], place)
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
    size, part = terms.sizes[i], part_of(window, i)
    if size == DENSE and count < PROBE_COST and terms.ids[i] < UNIONS:
        # A page or two of the column will do.
        for place in candidates[:count]:
            at = fetch(pages, terms.addresses[i] + place, 1)
            if not pages.misses[MISSED]:
                sums[place] += part_for(part, pages.u8[at], place)
        return
    at = fetch_list(pages, terms, window.record, i)
    if pages.misses[MISSED]:
        return
    if size == DENSE:
        codes, _ = column_of(window, i, at, 0)
        for place in candidates[:count]:
            sums[place] += part_for(part, codes[place], place)
    elif is_probed(window, size, count):
        for place in candidates[:count]:
            sums[place] += part_for(part, code_in(pages, at, size, place), place)
    else:
        documents, codes = in_window(window, at, size)
        for j in range(len(documents)):
            place = documents[j]
            sums[place] += part_for(part, codes[j], place) * np.float32(sums[place] != 0)
