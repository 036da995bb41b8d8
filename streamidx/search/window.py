"""A window: some consecutive documents of one segment, and a query's terms and sums there.

Sums are float32, and err high. A document's bound is its sum over its *divisor*: the bound on its norm, or 1.
"""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import F32, F64, I64, U8, U16
from streamidx.kernels import inlined, subroutine
from streamidx.search.scoring import NORMS, SATURATED_AT, SATURATION, UNIONS, Scoring
from streamidx.segments import segment
from streamidx.segments.cache import Pages, fetch
from streamidx.segments.postings import DENSE, fetch_postings, lower_bound, padded
from streamidx.segments.segment import DOCUMENTS, PLACE_BITS, lengths_address, locate

# Probing a list for one document costs as much as walking this many postings.
PROBE_COST = 16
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
    margins: F32  # by document of a block
    candidates: U16
    marks: U8  # by document, all zero between uses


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
def enter_segment(terms: Terms, count: int, place: int) -> None:
    for i in range(count):
        terms.sizes[i] = DENSE if terms.ids[i] >= UNIONS else UNLOCATED
        terms.addresses[i] = terms.ids[i] - UNIONS + (place << PLACE_BITS)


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


@inlined
def fetch_list(pages: Pages, terms: Terms, record: I64, i: int) -> int:
    """The place of a located term's postings in `pages.u8`, or a union's in `scoring.unions`; or -1."""
    if terms.ids[i] >= UNIONS:
        return terms.addresses[i]
    return fetch_postings(pages, terms.addresses[i], terms.sizes[i], record[DOCUMENTS])


@subroutine
def fetch_term(pages: Pages, scoring: Scoring, terms: Terms, record: I64, i: int) -> int:
    """Make a term ready to be added, and give its `size_here`."""
    size = size_here(pages, terms, record, i)
    if size:
        terms.places[i] = fetch_list(pages, terms, record, i)
        fetch_lengths(pages, scoring, terms, record, i)
    return size


@inlined
def fetch_lengths(pages: Pages, scoring: Scoring, terms: Terms, record: I64, i: int) -> None:
    terms.lengths[i] = 0
    if scoring.bound == SATURATION:
        address = lengths_address(record, terms.sections[i])
        terms.lengths[i] = fetch(pages, address, 2 * padded(record[DOCUMENTS])) >> 1


class Part(NamedTuple):
    """What turns one term's codes into sums. Loops keep it in registers."""

    unit: float
    most_tf: F32
    per_token: np.float32  # 0 but for BM25
    lengths: U16


@inlined
def part_of(window: Window, i: int) -> Part:
    scoring, terms = window.scoring, window.terms
    per_token = scoring.per_token[terms.sections[i]] if scoring.bound == SATURATION else 0.0
    return Part(terms.units[i], scoring.most_tf, np.float32(per_token), window.pages.u16[terms.lengths[i] :])


@inlined
def part_for(part: Part, code: int, place: int) -> float:
    """At least what a term with this code adds to a document's sum."""
    most = part.most_tf[code]
    if part.per_token:
        most /= most + np.float32(SATURATED_AT) + part.per_token * np.float32(part.lengths[place])
    return part.unit * most


@inlined
def in_window(window: Window, at: int, size: int) -> tuple[U16, U8]:
    """The documents and codes of a fetched list that lie in the window."""
    documents = window.pages.u16[at >> 1 : (at >> 1) + size]
    first = lower_bound(documents, 0, size, window.start) if window.start else 0
    end = lower_bound(documents, first, size, window.end) if window.end < window.record[DOCUMENTS] else size
    return documents[first:end], window.pages.u8[at + 2 * size + first : at + 2 * size + end]


@inlined
def column_of(window: Window, i: int, at: int, start: int) -> tuple[U8, U16]:
    """From a document on: the codes of a dense term that was fetched to `at`, and its section's lengths."""
    store = window.scoring.unions if window.terms.ids[i] >= UNIONS else window.pages.u8
    return store[at + start :], window.pages.u16[window.terms.lengths[i] + start :]


@inlined
def is_probed(window: Window, size: int, candidates: int) -> bool:
    """Whether postings are better asked about each candidate than walked."""
    walked = size * (window.end - window.start) // window.record[DOCUMENTS]
    return size == DENSE or candidates * PROBE_COST < walked
