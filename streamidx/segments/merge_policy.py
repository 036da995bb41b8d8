"""Which neighbouring segments to merge. None grows past a size that would stall a commit."""

import numpy as np

from streamidx.arrays import F64, I64
from streamidx.kernels import kernel
from streamidx.segments import segment
from streamidx.segments.segment import COLUMNS, DELETED, DOCUMENTS, ROWS, WIDTH, record_span

MOST_ROW_BYTES = 16 << 20
MOST_COLUMN_BYTES = 32 << 20
FAN_IN = 8
MOST_DELETED = 0.4


def newest(records: I64) -> int:
    """How many of the last segments to merge: the longest run in which each would grow FAN_IN / 2 times."""
    total = largest = 0.0
    chosen = count = 0
    for count, size in enumerate(_sizes(records[-6 * FAN_IN :])[::-1], 1):
        total, largest = total + size, max(largest, size)
        if total > 1 or largest >= 1 / 2:
            break
        if (count >= FAN_IN and total >= largest * FAN_IN / 2) or total >= 3 / 4:
            chosen = count
    # A run that can grow no further would otherwise be stranded behind the next large segment.
    return count - 1 if not chosen and total > 1 and count > 2 and largest < 1 / 2 else chosen


def after_deletes(records: I64, place: int) -> range:
    """The segments to rewrite, if the one at this place has lost too many documents."""
    if records[place, DELETED] <= MOST_DELETED * records[place, DOCUMENTS]:
        return range(0)
    if not place or records[place, DELETED] == records[place, DOCUMENTS]:
        return range(place, place + 1)
    # Taking in a neighbour of like size keeps shrinking segments from piling up.
    before, size = _sizes(records[place - 1 : place + 1])
    return range(place - (before <= min(3 * size, 1 - size)), place + 1)


def fullest(records: I64) -> list[range]:
    """The merges, last first, that leave segments as full as they can be and without deleted documents."""
    runs, total = [range(0)], 1.0
    for place, size in enumerate(_sizes(records)):
        fits = total + size <= 1
        runs += [range(runs.pop().start if fits else place, place + 1)]
        total = total * fits + size
    return [run for run in runs[::-1] if len(run) > 1 or (run and records[run.start, DELETED])]


def _sizes(records: I64) -> list[float]:
    """The share of the largest segment that each one's live documents would fill."""
    sizes = np.empty(len(records))
    # One spare document keeps rounding from overfilling a segment.
    _measure(records.ravel(), segment.MOST_DOCUMENTS - 1, MOST_ROW_BYTES, MOST_COLUMN_BYTES, sizes)
    return sizes.tolist()


@kernel
def _measure(table: I64, documents: int, row_bytes: int, column_bytes: int, sizes: F64) -> None:
    for place in range(len(sizes)):
        record = table[record_span(place)]
        live = record[DOCUMENTS] - record[DELETED]
        rows, columns = record[ROWS + 1] - record[ROWS], record[WIDTH - 1] - record[COLUMNS]
        by_bytes = max(rows / row_bytes, columns / column_bytes)
        sizes[place] = max(live / documents, by_bytes * live / record[DOCUMENTS])
