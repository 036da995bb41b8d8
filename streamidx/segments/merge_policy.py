"""Which neighbouring segments to merge. None grows past a size that would stall a commit."""

from streamidx.arrays import I64
from streamidx.segments import segment
from streamidx.segments.segment import COLUMNS, DELETED, DOCUMENTS, ROWS

MOST_ROW_BYTES = 16 << 20
MOST_COLUMN_BYTES = 32 << 20
FAN_IN = 8
MOST_DELETED = 0.4


def newest(records: I64) -> int:
    """How many of the last segments to merge: the longest run in which each would grow FAN_IN / 2 times."""
    total = largest = 0.0
    chosen = count = 0
    for count, size in enumerate(map(_size, records[: -6 * FAN_IN - 1 : -1].tolist()), 1):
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
    before, size = map(_size, records[place - 1 : place + 1].tolist())
    return range(place - (before <= min(3 * size, 1 - size)), place + 1)


def fullest(records: I64) -> list[range]:
    """The merges, last first, that leave segments as full as they can be and without deleted documents."""
    runs, total = [range(0)], 1.0
    for place, size in enumerate(map(_size, records.tolist())):
        fits = total + size <= 1
        runs += [range(runs.pop().start if fits else place, place + 1)]
        total = total * fits + size
    return [run for run in runs[::-1] if len(run) > 1 or (run and records[run.start, DELETED])]


def _size(record: list[int]) -> float:
    """The share of the largest segment that its live documents would fill."""
    live = record[DOCUMENTS] - record[DELETED]
    rows, columns = record[ROWS + 1] - record[ROWS], record[-1] - record[COLUMNS]
    by_bytes = max(rows / MOST_ROW_BYTES, columns / MOST_COLUMN_BYTES)
    # One spare document keeps rounding from overfilling a segment.
    return max(live / (segment.MOST_DOCUMENTS - 1), by_bytes * live / record[DOCUMENTS])
