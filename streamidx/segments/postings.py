"""A segment's postings: for each term, the documents that have it and a one-byte *code* for its count there.

They hold no weight, so they serve any weighting and never go stale.
"""

import math
from typing import NamedTuple

import numpy as np

from streamidx.arrays import I32, I64, U8, U16, U32, Array
from streamidx.kernels import INDEX, inlined, kernel
from streamidx.kernels.primitives import prefetch
from streamidx.segments.cache import Pages, fetch, fetch_u32
from streamidx.segments.layout import size_of, start_of
from streamidx.segments.rows import Entries

# Arrays by document are padded to a multiple of this, as kernels take that many at a time.
GROUP = 64
# A term in this share of the documents has a dense column of codes, which the processor adds many at a time.
DENSE_SHARE = 1 / 12
DENSE = -1
# A count up to this is its own code. Above, each code stands for counts up to _RATIO times the last's.
EXACT = 127
_RATIO = 1.15
_CODES = np.arange(256.0)
MOST_COUNTS = np.where(_CODES <= EXACT, _CODES, EXACT * _RATIO ** (_CODES - EXACT) * (1 + 1e-9))
LEAST_COUNTS = np.where(_CODES <= EXACT, _CODES, EXACT * _RATIO ** (_CODES - EXACT - 1) * (1 - 1e-9))
# The mass of a document that is too heavy for a byte, or has a code above EXACT.
HEAVY = 255
_TERMS_PER_BUCKET = 8


class Postings(NamedTuple):
    """The directory's terms from `buckets[b]` to `buckets[b + 1]` are those with `id >> shift == b`.

    A list in `data` is its documents, rising, as uint16, then their codes, padded to an even size. A dense
    column has a code, or 0, for each document.
    """

    buckets: U32
    directory: U32  # pairs, rising: a term's id, and its start in `data` + 1 if it is dense. One more ends it
    data: U8
    masses: U8  # by document: the Euclidean length of its counts of dense terms, rounded up


TYPES = (np.uint32, np.uint32, np.uint8, np.uint8)
BUCKETS, DIRECTORY, DATA, MASSES = range(4)


@inlined
def padded(documents: int) -> int:
    return documents + GROUP - 1 & -GROUP


@inlined
def lower_bound(values: Array, low: int, high: int, wanted: int) -> int:
    """The first place in sorted `values[low:high]` that holds `wanted` or more."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * int(values[low + half - 1 & INDEX] < wanted)
        size -= half
    return low + int(size == 1 and values[low & INDEX] < wanted)


@inlined
def locate_term(pages: Pages, layout: I64, shift: int, term: int) -> tuple[int, int]:
    """The address of a term's postings and their number, which may be 0 or DENSE. A miss gives -1, 0."""
    bucket = term >> shift
    if 4 * bucket + 8 > size_of(layout, BUCKETS):
        return 0, 0
    at = fetch(pages, start_of(layout, BUCKETS) + 4 * bucket, 8)
    if at < 0:
        return -1, 0
    first = int(pages.u32[at >> 2 & INDEX])
    count = int(pages.u32[(at >> 2 & INDEX) + 1]) - first
    if not count:
        return 0, 0
    at = fetch(pages, start_of(layout, DIRECTORY) + 8 * first, 8 * count + 8)
    if at < 0:
        return -1, 0
    at >>= 2
    while count > 1:
        half = count >> 1
        at += 2 * half * int(pages.u32[at + 2 * half & INDEX] <= term)
        count -= half
    if pages.u32[at & INDEX] != term:
        return 0, 0
    start, end = int(pages.u32[at + 1 & INDEX]), int(pages.u32[at + 3 & INDEX])
    return start_of(layout, DATA) + (start & -2), DENSE if start & 1 else max((end & -2) - start, 0) // 3


@inlined
def prefetch_terms(pages: Pages, layout: I64, shift: int, terms: I64) -> None:
    """Ask for what `locate_term` will read for some terms, so that the waits for memory overlap."""
    buckets, last = start_of(layout, BUCKETS), size_of(layout, BUCKETS) // 4 - 1
    for term in terms:
        prefetch(pages.u8, fetch(pages, buckets + 4 * min(max(term, 0) >> shift, last), 4))
    for term in terms:
        first = fetch_u32(pages, buckets, min(max(term, 0) >> shift, last))
        if first >= 0:
            prefetch(pages.u8, fetch(pages, start_of(layout, DIRECTORY) + 8 * first, 8))


@inlined
def fetch_postings(pages: Pages, address: int, size: int, documents: int) -> int:
    return fetch(pages, address, padded(documents) if size == DENSE else 3 * size)


@inlined
def code_in(pages: Pages, at: int, size: int, document: int) -> int:
    """A document's code in fetched postings, or 0."""
    if size == DENSE:
        return int(pages.u8[at + document & INDEX])
    first = at >> 1
    place = lower_bound(pages.u16, first, first + size, document)
    found = place < first + size and pages.u16[place & INDEX] == document
    return int(pages.u8[at + 2 * size + place - first & INDEX]) if found else 0


def count_terms(entries: Entries, tally: U32) -> tuple[I64, I32]:
    """The entries' terms, sorted, and how many rows have each."""
    terms = np.empty(min(len(entries.terms), len(tally)) + 1, np.int64)
    terms = terms[: _count_terms(entries.terms, tally, terms)]
    terms.sort()
    df = tally[terms].astype(np.int32)
    tally[terms] = 0
    return terms, df


def invert(entries: Entries, keys: I64, terms: I64, df: I32, places: U32) -> tuple[Postings, int]:
    """The postings and their shift. `terms` are the rising ids of what the entries call `keys`.

    `df` is negated for tokens that are no terms of texts. `places` has a zero for each key, and is left so.
    """
    documents, largest = len(entries.starts) - 1, int(terms[-1]) if len(terms) else 0
    shift = (largest * _TERMS_PER_BUCKET // max(len(terms), 1)).bit_length()
    buckets, directory = np.empty((largest >> shift) + 2, np.uint32), np.empty(2 * len(terms) + 2, np.uint32)
    least_dense = int(DENSE_SHARE * documents) if documents >= 4 * GROUP else documents + 1
    data = np.zeros(_lay_out(terms, df, documents, least_dense, shift, buckets, directory), np.uint8)
    postings = Postings(buckets, directory, data, np.zeros(padded(documents), np.uint8))
    _fill(entries, keys, df, places, np.empty(2 * len(terms), np.uint32), postings, data.view(np.uint16))
    return postings, shift


@kernel
def _count_terms(entries: U32, tally: U32, terms: I64) -> int:
    distinct = 0
    for term in entries:
        terms[distinct & INDEX] = term
        distinct += tally[term] == 0
        tally[term] += 1
    return distinct


@kernel
def _lay_out(
    terms: I64, df: I32, documents: int, least_dense: int, shift: int, buckets: U32, directory: U32
) -> int:
    size = bucket = 0
    for i in range(len(terms)):
        while bucket <= terms[i] >> shift:
            buckets[bucket] = i
            bucket += 1
        is_dense = int(abs(df[i]) >= least_dense)
        directory[2 * i], directory[2 * i + 1] = terms[i], size + is_dense
        size += padded(documents) if is_dense else 3 * abs(df[i]) + 1 & -2
    for rest in range(bucket, len(buckets)):
        buckets[rest] = len(terms)
    directory[len(directory) - 2], directory[len(directory) - 1] = 0xFFFFFFFF, size
    return size


@inlined
def _code(count: int) -> int:
    return count if count <= EXACT else EXACT + math.ceil(math.log(count / EXACT) / math.log(_RATIO))


@kernel
def _fill(
    entries: Entries, keys: I64, df: I32, places: U32, cursors: U32, postings: Postings, wide: U16
) -> None:
    """A list's `cursors` are its next document + 2 and next code; a column's, 1 if in the mass, and start."""
    directory, data = postings.directory, postings.data
    for i in range(len(keys)):
        places[keys[i]] = 2 * i
        start, end = int(directory[2 * i + 1]), int(directory[2 * i + 3]) & -2
        if start & 1:
            cursors[2 * i], cursors[2 * i + 1] = int(df[i] > 0), start - 1
        else:
            cursors[2 * i], cursors[2 * i + 1] = start // 2 + 2, start + (end - start) // 3 * 2
    for row in range(len(entries.starts) - 1):
        squares = 0
        for entry in range(entries.starts[row], entries.starts[row + 1]):
            place, code = int(places[entries.terms[entry & INDEX]]), _code(int(entries.counts[entry & INDEX]))
            cursor, at = int(cursors[place & INDEX]), int(cursors[place + 1 & INDEX])
            if cursor < 2:
                data[at + row & INDEX] = code
                squares += cursor * code * code + (HEAVY * HEAVY if code > EXACT else 0)
            else:
                wide[cursor - 2 & INDEX], data[at & INDEX] = row, code
                cursors[place & INDEX], cursors[place + 1 & INDEX] = cursor + 1, at + 1
        postings.masses[row] = min(math.ceil(math.sqrt(squares)), HEAVY)
    for i in range(len(keys)):
        places[keys[i]] = 0
