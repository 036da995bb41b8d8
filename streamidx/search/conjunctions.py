"""Required words. The rarest may give a window's candidates, and the postings of the others sift those.

A word is a *group* of terms, such as its spellings or its terms in several fields, of which any will do.
"""

import numpy as np

from streamidx.arrays import I64
from streamidx.kernels import INDEX, inlined, subroutine
from streamidx.search.matching import Program
from streamidx.search.window import TINY, Window, in_window, is_probed
from streamidx.segments.cache import MISSED, Pages
from streamidx.segments.postings import DENSE, code_in, fetch_postings
from streamidx.segments.segment import DOCUMENTS, locate


@subroutine
def _size(pages: Pages, program: Program, record: I64, group: int) -> int:
    """Its postings in a segment. A dense term counts as all documents."""
    total = 0
    for term in program.numbers[program.required[2 * group] : program.required[2 * group + 1]]:
        size = locate(pages, record, term)[1] if term >= 0 else 0
        total += record[DOCUMENTS] if size == DENSE else size
    return total


@inlined
def shortest(pages: Pages, program: Program, record: I64) -> tuple[int, int]:
    """The group with the fewest postings in a segment, or -1 if there is none, and how many it has."""
    best, fewest = -1, INDEX
    for group in range(len(program.required) // 2):
        size = _size(pages, program, record, group) if fewest or pages.misses[MISSED] else 0
        best, fewest = (group, size) if size < fewest else (best, fewest)
    return best, fewest if best >= 0 else 0


@subroutine
def _fetch_term(pages: Pages, record: I64, term: int) -> tuple[int, int]:
    """Where its postings are, and their size, which is 0 after a miss."""
    address, size = locate(pages, record, term) if term >= 0 else (0, 0)
    at = fetch_postings(pages, address, size, record[DOCUMENTS]) if size else 0
    return at, size if at >= 0 else 0


@inlined
def documents_with(window: Window, program: Program, group: int) -> int:
    """Make candidates of a group's documents, and count them. It has no dense term."""
    sums, count = window.sums, 0
    for term in program.numbers[program.required[2 * group] : program.required[2 * group + 1]]:
        at, size = _fetch_term(window.pages, window.record, term)
        for place in in_window(window, at, max(size, 0))[0]:
            sums.candidates[count & INDEX] = place
            count += sums.by_document[place] == 0
            sums.by_document[place] = TINY
    return count


@inlined
def keep_matching(window: Window, program: Program, lead: int, count: int) -> int:
    """Keep the candidates that have all groups. Dense ones go first, as they are the cheapest to ask."""
    for is_dense in (True, False):
        for group in range(len(program.required) // 2):
            if group == lead or not count:
                continue
            if (_size(window.pages, program, window.record, group) >= window.record[DOCUMENTS]) == is_dense:
                count = _keep_group(window, program, group, count)
    return count


@inlined
def _keep_group(window: Window, program: Program, group: int, count: int) -> int:
    pages, (sums, _, candidates, marks) = window.pages, window.sums
    for term in program.numbers[program.required[2 * group] : program.required[2 * group + 1]]:
        at, size = _fetch_term(pages, window.record, term)
        if is_probed(window, size, count):
            for place in candidates[:count]:
                marks[place] |= code_in(pages, at, size, place)
        else:
            for place in in_window(window, at, size)[0]:
                marks[place] |= sums[place] != 0
    kept = 0
    for i in range(count):
        place = candidates[kept & INDEX] = candidates[i]
        sums[place] *= np.float32(marks[place] != 0)
        kept += marks[place] != 0
        marks[place] = 0
    return kept
