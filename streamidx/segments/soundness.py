"""What code relies on in stored arrays, which their checksums do not show. It is checked as they are read.

Kernels that read through the page cache need less: they check each address as they fetch it.
"""

import numpy as np

from streamidx.analysis.counts import TEXT_END, TOKEN_END
from streamidx.arrays import I64, U16, U32, Array
from streamidx.errors import CorruptionError, damaged
from streamidx.kernels import inlined, kernel
from streamidx.segments.dictionary import Run
from streamidx.segments.postings import Postings, padded
from streamidx.segments.rows import SPARE, Rows
from streamidx.segments.segment import (
    COLUMNS,
    DELETED,
    DOCUMENTS,
    END,
    EXPONENT,
    FIRST,
    LAST,
    SEQS,
    TOMBSTONES,
    WIDTH,
    record_span,
)
from streamidx.segments.strings import are_bounds

_LARGEST_EXPONENT = 64


@inlined
def _is_layout(layout: I64, end: int) -> bool:
    """Whether it rises, and ends before an address."""
    is_rising = layout[0] >= 0
    for i in range(1, len(layout)):
        is_rising &= layout[i - 1] <= layout[i] <= end
    return is_rising


@kernel
def count_live(table: I64, end: int, most_documents: int) -> int:
    """The live documents of some segments, or -1 if a record is malformed."""
    live = 0
    for place in range(len(table) // WIDTH):
        record = table[record_span(place)]
        for item in range(EXPONENT):
            if record[item] < 0 or (item >= TOMBSTONES and record[item] >= end):
                return -1
        if not (
            record[DELETED] < record[DOCUMENTS] <= most_documents
            and record[DOCUMENTS] - 1 <= record[LAST] - record[FIRST]
            and -_LARGEST_EXPONENT < record[EXPONENT] < _LARGEST_EXPONENT
            and _is_layout(record[SEQS : END + 1], end)
            and _is_layout(record[COLUMNS:], end)
        ):
            return -1
        live += record[DOCUMENTS] - record[DELETED]
    return live


def check_run(run: Run, ids: int) -> Run:
    if not _is_run(run, ids):
        raise damaged("its dictionary is malformed")
    return run


@kernel
def _is_run(run: Run, ids: int) -> bool:
    text, bounds = run.text, run.bounds
    if not are_bounds(bounds, len(run.ids), len(text)):
        return False
    for i in range(len(run.ids)):
        if run.ids[i] >= ids or bounds[i] == bounds[i + 1] or text[bounds[i + 1] - 1] != TOKEN_END:
            return False
    ends = 0
    for at in range(len(text)):
        ends += int(text[at] >= TEXT_END)
    return ends == len(run.ids)


def check_ids(found: Array, ids: int) -> Array:
    if len(found) and found.max() >= ids:
        raise damaged("it refers to a term that does not exist")
    return found


def check_contents(record: I64, arrays: list[Array], sections: int) -> list[Array]:
    """A segment's arrays before its postings."""
    (gaps, id_bounds, ids, row_bounds, rows, lengths), documents = arrays, int(record[DOCUMENTS])
    if len(gaps) not in (0, documents) or not _are_bounds(id_bounds, documents, len(ids)):
        raise _malformed(record)
    check_rows(record, Rows(rows, row_bounds))
    check_lengths(record, lengths, sections)
    return arrays


def check_rows(record: I64, rows: Rows) -> Rows:
    if not _are_bounds(rows.bounds, int(record[DOCUMENTS]), len(rows.data) - SPARE):
        raise _malformed(record)
    return rows


def check_lengths(record: I64, lengths: U16, sections: int) -> None:
    if len(lengths) not in (padded(record[DOCUMENTS]), sections * padded(record[DOCUMENTS])):
        raise _malformed(record)


def check_postings(record: I64, postings: Postings, ids: int) -> Postings:
    starts = postings.directory[1::2] & ~np.uint32(1)
    if len(postings.directory) % 2 or not _are_bounds(starts, len(starts) - 1, len(postings.data)):
        raise _malformed(record)
    check_ids(postings.directory[:-2:2], ids)
    return postings


def _malformed(record: I64) -> CorruptionError:
    return damaged(f"segment {record[FIRST]} is malformed")


@kernel
def _are_bounds(bounds: U32, pieces: int, size: int) -> bool:
    return are_bounds(bounds, pieces, size)
