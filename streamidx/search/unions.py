"""Many terms as one, such as a prefix's completions: a dense column of their summed counts."""

from typing import NamedTuple

import numpy as np

from streamidx.arrays import I64, U8
from streamidx.kernels import INDEX, inlined, kernel
from streamidx.kernels.primitives import LANES, bits_above, lowest_bit, prefetch
from streamidx.search.matching import MASK, NO_BYTES
from streamidx.search.tree import AnyTerm
from streamidx.segments.cache import MISSED, Pages, can_look_ahead, fetch, fetch_u32
from streamidx.segments.layout import size_of, start_of
from streamidx.segments.postings import (
    BUCKETS,
    DATA,
    DENSE,
    DIRECTORY,
    EXACT,
    padded,
    prefetch_terms,
)
from streamidx.segments.reader import Reader
from streamidx.segments.segment import DOCUMENTS, POSTINGS, SHIFT, WIDTH, record_span
from streamidx.threads import thread_count

# Ids this close are in one *cluster*, as passing those between in a directory costs less than a look-up.
_NEAR = 128
_BLOCK, _TOGETHER = 1024, 32
# In terms times documents, which take about a millisecond.
_WORK_PER_THREAD = 1 << 33


class _Members(NamedTuple):
    ids: I64
    firsts: I64  # by cluster, the bounds of its ids
    lasts: I64
    marks: U8  # by id, all zero between uses


def counts_of(reader: Reader, union: AnyTerm) -> U8:
    """By a document's number, up to EXACT. They are summed once, and kept with the union."""
    if union.counts is not None:
        return union.counts
    snapshot, threads, ids = reader.snapshot, thread_count(None), union.ids
    segments, counts = len(snapshot.segments), np.empty(len(snapshot.segments) * MASK, np.uint8)
    jobs = min(threads, 1 + len(ids) * snapshot.manifest.documents // _WORK_PER_THREAD)

    def sum_share(own: Reader, job: int) -> None:
        first, end = segments * job // jobs, segments * (job + 1) // jobs
        marks = own.workspace.tally(snapshot.manifest.ids + LANES).view(np.uint8)
        members = _Members(ids, np.empty(len(ids), np.int64), np.empty(len(ids), np.int64), marks)
        progress = np.zeros(1 + _BLOCK, np.int64)
        own.run(_sum, snapshot.segments[first:end].ravel(), members, counts[first * MASK :], progress)

    reader.on_threads(sum_share, jobs, threads)
    union.counts = counts
    return counts


def back_to_back(columns: list[U8]) -> U8:
    return columns[0] if len(columns) == 1 else np.concatenate(columns) if columns else NO_BYTES


@kernel
def _sum(pages: Pages, table: I64, members: _Members, counts: U8, progress: I64) -> int:
    """Goes on from the segment that the first of `progress` names. The others are room."""
    clusters = _find_clusters(members, _mark(members, 1))
    for segment in range(progress[0], len(table) // WIDTH):
        record, column = table[record_span(segment)], counts[segment * MASK :]
        for place in range(padded(record[DOCUMENTS])):
            column[place] = 0
        for cluster in range(clusters):
            if not cluster % _TOGETHER:
                coming = members.firsts[cluster : min(cluster + _TOGETHER, clusters)]
                prefetch_terms(pages, record[POSTINGS:], record[SHIFT] & 31, coming)
            _add_cluster(pages, record, members, cluster, column, progress[1:])
        if not pages.misses[MISSED]:
            progress[0] = segment + 1
        elif not can_look_ahead(pages):
            break
    _mark(members, 0)
    return progress[0]


@inlined
def _mark(members: _Members, mark: int) -> int:
    """Gives the highest id. One that is past the marks is another shard's."""
    highest = -1
    for term in members.ids:
        if 0 <= term < len(members.marks) - LANES:
            members.marks[term & INDEX], highest = mark, max(highest, term)
    return highest


@inlined
def _find_clusters(members: _Members, highest: int) -> int:
    count = 0
    for group in range(0, highest + 1, LANES):
        bits = bits_above(members.marks, group, 0)
        if bits:
            if not count or group > members.lasts[count - 1] + _NEAR:
                members.firsts[count] = group + lowest_bit(bits)
                count += 1
            members.lasts[count - 1] = group + (LANES - 1 if bits & bits - 1 else lowest_bit(bits))
    return count


@inlined
def _add_cluster(pages: Pages, record: I64, members: _Members, cluster: int, column: U8, chosen: I64) -> None:
    """Members are picked out of the directory a block at a time, with no branch to mispredict."""
    layout, shift, marks = record[POSTINGS:], record[SHIFT] & 31, members.marks
    buckets, last_bucket = start_of(layout, BUCKETS), size_of(layout, BUCKETS) // 4 - 1
    low, high = members.firsts[cluster], members.lasts[cluster]
    first = fetch_u32(pages, buckets, min(low >> shift, last_bucket))
    end = fetch_u32(pages, buckets, min((high >> shift) + 1, last_bucket))
    at = (
        fetch(pages, start_of(layout, DIRECTORY) + 8 * first, 8 * (end - first) + 8)
        if 0 <= first < end
        else -1
    )
    directory = pages.u32[max(at, 0) >> 2 :]
    for block in range(0, end - first if at >= 0 else 0, _BLOCK):
        count = 0
        for i in range(block, min(block + _BLOCK, end - first)):
            term, chosen[count & INDEX] = int(directory[2 * i & INDEX]), 2 * i
            # A bucket may reach into the next cluster.
            count += int(marks[min(term, high) & INDEX]) & int((low <= term) & (term <= high))
        if not count:
            continue
        start, stop = int(directory[chosen[0] + 1]) & -2, int(directory[chosen[count - 1] + 3]) & -2
        data = fetch(pages, start_of(layout, DATA) + start, stop - start)
        for entry in chosen[: count if data >= 0 else 0]:
            prefetch(pages.u8, data - start + int(directory[entry + 1 & INDEX]))
        for entry in chosen[: count if data >= 0 else 0]:
            until = max(start, min(int(directory[entry + 3 & INDEX]) & -2, stop))
            since = max(start, min(int(directory[entry + 1 & INDEX]), until))
            size = DENSE if since & 1 else (until - since) // 3
            _add(pages, data + (since & -2) - start, size, record[DOCUMENTS], column)


@inlined
def _add(pages: Pages, at: int, size: int, documents: int, column: U8) -> None:
    if size == DENSE:
        codes = pages.u8[at : at + padded(documents)]
        for place in range(len(codes)):
            column[place] = min(np.uint8(column[place] + min(codes[place], np.uint8(EXACT))), np.uint8(EXACT))
    else:
        for i in range(size):
            place = pages.u16[(at >> 1) + i & INDEX]
            column[place] = min(int(column[place]) + int(pages.u8[at + 2 * size + i & INDEX]), EXACT)
