"""Binary heaps of (key, row) in two arrays. The top is the worst: the lowest key, then the latest row."""

from streamidx.arrays import Array
from streamidx.jit import inlined, subroutine


@inlined
def _worse(key: float, row: int, other_key: float, other_row: int) -> bool:
    return (key < other_key) | ((key == other_key) & (row > other_row))


@subroutine
def sift_down(keys: Array, rows: Array, size: int, at: int, key: float, row: int) -> None:
    """Put (key, row) in place of the item at `at`."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += _worse(keys[child + 1], rows[child + 1], keys[child], rows[child])
        if not _worse(keys[child], rows[child], key, row):
            break
        keys[at], rows[at] = keys[child], rows[child]
        at = child
    keys[at], rows[at] = key, row


@subroutine
def heapify(keys: Array, rows: Array, size: int) -> None:
    for at in range(size // 2 - 1, -1, -1):
        sift_down(keys, rows, size, at, keys[at], rows[at])


@inlined
def keep_best(keys: Array, rows: Array, size: int, k: int, key: float, row: int) -> int:
    """Offer an item to the k best so far, which form a heap once there are k. Returns their number."""
    if size < k:
        keys[size], rows[size] = key, row
        if size + 1 == k:
            heapify(keys, rows, k)
        return size + 1
    if _worse(keys[0], rows[0], key, row):
        sift_down(keys, rows, k, 0, key, row)
    return k


@subroutine
def sort_best_first(keys: Array, rows: Array, size: int) -> None:
    heapify(keys, rows, size)
    for last in range(size - 1, 0, -1):
        key, row = keys[last], rows[last]
        keys[last], rows[last] = keys[0], rows[0]
        sift_down(keys, rows, last, 0, key, row)
