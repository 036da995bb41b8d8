"""Many terms as one, such as a prefix's completions: a dense column of their summed counts."""

import numpy as np

from streamidx.arrays import I64, U8
from streamidx.kernels import INDEX, inlined, kernel, subroutine
from streamidx.kernels.primitives import prefetch
from streamidx.search.matching import MASK, NO_BYTES
from streamidx.search.tree import AnyTerm
from streamidx.segments.cache import MISSED, Pages, can_look_ahead, fetch
from streamidx.segments.layout import size_of, start_of
from streamidx.segments.postings import DATA, DENSE, DIRECTORY, EXACT, fetch_postings, padded, prefetch_terms
from streamidx.segments.reader import Reader
from streamidx.segments.segment import DOCUMENTS, POSTINGS, SHIFT, WIDTH, locate, record_span
from streamidx.threads import thread_count

# Looking a term up in a segment costs as much as passing this many in its directory.
_LOOK_UP_COST = 24
_BLOCK, _TOGETHER = 1024, 32
# In terms times documents, which take about a millisecond.
_WORK_PER_THREAD = 1 << 29


def counts_of(reader: Reader, union: AnyTerm) -> U8:
    """By a document's number, up to EXACT. They are summed once, and kept with the union."""
    if union.counts is not None:
        return union.counts
    snapshot, threads = reader.snapshot, thread_count(None)
    segments, counts = len(snapshot.segments), np.empty(len(snapshot.segments) * MASK, np.uint8)
    jobs = min(threads, 1 + len(union.ids) * snapshot.manifest.documents // _WORK_PER_THREAD)

    def sum_share(own: Reader, job: int) -> None:
        first, end = segments * job // jobs, segments * (job + 1) // jobs
        table, is_member = snapshot.segments[first:end].ravel(), own.workspace.tally(snapshot.manifest.ids)
        progress = np.zeros(1 + _BLOCK, np.int64)
        own.run(_sum, table, union.ids, is_member.view(np.uint8), counts[first * MASK :], progress)

    reader.on_threads(sum_share, jobs, threads)
    union.counts = counts
    return counts


def back_to_back(columns: list[U8]) -> U8:
    return columns[0] if len(columns) == 1 else np.concatenate(columns) if columns else NO_BYTES


@kernel
def _sum(pages: Pages, table: I64, ids: I64, is_member: U8, counts: U8, progress: I64) -> int:
    """Goes on from the segment that the first of `progress` names. The others are room."""
    _mark(ids, is_member, 1)
    for segment in range(progress[0], len(table) // WIDTH):
        record = table[record_span(segment)]
        column = counts[segment * MASK :]
        for place in range(padded(record[DOCUMENTS])):
            column[place] = 0
        if len(ids) * _LOOK_UP_COST < size_of(record[POSTINGS:], DIRECTORY) // 8:
            _add_each(pages, record, ids, column, progress[1:])
        else:
            _add_members(pages, record, is_member, column, progress[1:])
        if not pages.misses[MISSED]:
            progress[0] = segment + 1
        elif not can_look_ahead(pages):
            break
    _mark(ids, is_member, 0)
    return progress[0]


@inlined
def _mark(ids: I64, is_member: U8, mark: int) -> None:
    for term in ids:
        if 0 <= term < len(is_member):
            is_member[term] = mark


@subroutine
def _add_each(pages: Pages, record: I64, ids: I64, column: U8, found: I64) -> None:
    for first in range(0, len(ids), _TOGETHER):
        some, count = ids[first : first + _TOGETHER], 0
        prefetch_terms(pages, record[POSTINGS:], record[SHIFT] & 31, some)
        for term in some:
            address, size = locate(pages, record, term) if term >= 0 else (0, 0)
            at = fetch_postings(pages, address, size, record[DOCUMENTS]) if size else -1
            prefetch(pages.u8, at)
            found[count], found[count + 1] = at, size
            count += 2 * int(at >= 0)
        for i in range(0, count, 2):
            _add(pages, found[i], found[i + 1], record[DOCUMENTS], column)


@subroutine
def _add_members(pages: Pages, record: I64, is_member: U8, column: U8, chosen: I64) -> None:
    """One pass over the directory. Members are picked out a block at a time, with no branch to mispredict."""
    layout = record[POSTINGS:]
    terms, data_size = size_of(layout, DIRECTORY) // 8 - 1, size_of(layout, DATA)
    at = fetch(pages, start_of(layout, DIRECTORY), 8 * terms + 8)
    data = fetch(pages, start_of(layout, DATA), data_size)
    directory = pages.u32[max(at, 0) >> 2 :]
    for first in range(0, 0 if pages.misses[MISSED] else terms, _BLOCK):
        count = 0
        for i in range(first, min(first + _BLOCK, terms)):
            chosen[count & INDEX] = 2 * i
            count += int(is_member[min(int(directory[2 * i & INDEX]), len(is_member) - 1) & INDEX])
        for entry in chosen[:count]:
            prefetch(pages.u8, data + int(directory[entry + 1 & INDEX]))
        for entry in chosen[:count]:
            end = min(int(directory[entry + 3 & INDEX]), data_size) & -2
            start = min(int(directory[entry + 1 & INDEX]), end)
            size = DENSE if start & 1 else (end - start) // 3
            _add(pages, data + (start & -2), size, record[DOCUMENTS], column)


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
