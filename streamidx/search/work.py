"""What the search kernel takes and gives, and the state from which it goes on after a miss."""

from typing import NamedTuple

from streamidx.arrays import F64, I64, U8
from streamidx.kernels import inlined
from streamidx.search.matching import Program
from streamidx.search.rescoring import Scratch
from streamidx.search.scoring import Scoring
from streamidx.search.window import (
    Sums,
    Terms,
    enter_segment,
)
from streamidx.segments.cache import Pages
from streamidx.segments.segment import (
    MOST_DOCUMENTS,
)

POOL = 2 * MOST_DOCUMENTS

# The places of `Work.state`. QUERY is under way. It begins at ITEM of the queries, after RESULTS results.
QUERY, ITEM, RESULTS, STEPS = range(4)
# It has TERMS terms, or 0 until they are weighed. SEEN documents lie before START of SEGMENT.
TERMS, SEGMENT, START, SEEN, LOCATED, MASKED = range(4, 10)
# The sizes of the pool, of the heap of bounds, and of that of results. A CAREFUL pass scores as it goes.
POOLED, BOUNDS, BEST, IS_RESCORING, HEAPED, READ_UNTIL, CAREFUL, STATES = range(10, 18)


class Queries(NamedTuple):
    """Each query is some terms and then END_OF_TEXT. Unknown terms are negative, and any may repeat."""

    ids: I64
    counts: F64  # for BM25, any boost
    sections: I64
    size: int


class Found(NamedTuple):
    """Query q has `sizes[q]` results, best first, right after those of the query before it."""

    sizes: I64
    scores: F64
    numbers: I64


class Pool(NamedTuple):
    bounds: F64  # negated, so that a heap has the highest on top
    numbers: I64
    best_bounds: F64  # the k highest
    best_numbers: I64


class Work(NamedTuple):
    """All the memory that one thread writes to."""

    state: I64
    threshold: F64  # a lower bound is passed over; then the share of the k-th bound that it follows
    terms: Terms
    sums: Sums
    masks: U8
    pool: Pool
    scratch: Scratch
    found: Found


class Search(NamedTuple):
    pages: Pages
    table: I64
    scoring: Scoring
    program: Program
    work: Work
    k: int
    floor: float


@inlined
def least_score(search: Search) -> float:
    """What a document must reach to be among the results."""
    state = search.work.state
    return search.work.found.scores[state[RESULTS]] if state[BEST] == search.k else search.floor


@inlined
def enter(search: Search, segment: int) -> None:
    state = search.work.state
    if state[LOCATED] != segment + 1:
        enter_segment(search.work.terms, state[TERMS], segment)
        state[LOCATED] = segment + 1
