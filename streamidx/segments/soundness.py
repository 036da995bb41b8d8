"""What code relies on in stored arrays, which their checksums do not show. It is checked as they are read.

Kernels that read through the page cache need less: they check each address as they fetch it.
"""

import numpy as np

from streamidx.analysis.counts import TEXT_END
from streamidx.arrays import I64, U16, U32, Array
from streamidx.errors import CorruptionError, damaged
from streamidx.segments import segment
from streamidx.segments.dictionary import Run
from streamidx.segments.postings import Postings, padded
from streamidx.segments.rows import SPARE, Rows
from streamidx.segments.segment import COLUMNS, DELETED, DOCUMENTS, END, EXPONENT, FIRST, LAST, SEQS

_LARGEST_EXPONENT = 64


def are_layouts(layouts: I64, end: int) -> bool:
    """Whether each row rises, and ends before an address."""
    return bool(
        ((layouts[:, 1:] >= layouts[:, :-1]) & (layouts[:, :-1] >= 0) & (layouts[:, 1:] <= end)).all()
    )


def are_records(records: I64, end: int) -> bool:
    documents, spans = records[:, DOCUMENTS], records[:, LAST] - records[:, FIRST]
    counters_fit = (
        (records[:, :EXPONENT].min(axis=1) >= 0)
        & (records[:, segment.TOMBSTONES : EXPONENT].max(axis=1) < end)
        & (records[:, DELETED] < documents)
        & (documents <= np.minimum(spans + 1, segment.MOST_DOCUMENTS))
        & (np.abs(records[:, EXPONENT]) < _LARGEST_EXPONENT)
    )
    return (
        bool(counters_fit.all())
        and are_layouts(records[:, SEQS : END + 1], end)
        and are_layouts(records[:, COLUMNS:], end)
    )


def check_run(run: Run, ids: int) -> Run:
    if not (
        _are_bounds(run.bounds, len(run.ids), len(run.text))
        and np.array_equal(np.flatnonzero(run.text >= TEXT_END) + 1, run.bounds[1:])
        and TEXT_END not in run.text
    ):
        raise damaged("its dictionary is malformed")
    check_ids(run.ids, ids)
    return run


def check_ids(found: U32, ids: int) -> U32:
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


def _are_bounds(bounds: U32, pieces: int, size: int) -> bool:
    if pieces < 0 or len(bounds) != pieces + 1:
        return False
    return bool(bounds[0] == 0 and bounds[-1] == size and (bounds[1:] >= bounds[:-1]).all())
