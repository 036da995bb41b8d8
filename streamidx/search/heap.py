"""Binary heaps of (key, item) in two arrays. The top is the worst: the lowest key, then the highest item."""

from streamidx.arrays import F64, I64
from streamidx.kernels import inlined, subroutine


@inlined
def _worse(key: float, item: int, other_key: float, other_item: int) -> bool:
    return (key < other_key) | ((key == other_key) & (item > other_item))


@subroutine
def sift_down(keys: F64, items: I64, size: int, at: int, key: float, item: int) -> None:
    """Put (key, item) in place of the item at `at`."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += _worse(keys[child + 1], items[child + 1], keys[child], items[child])
        if not _worse(keys[child], items[child], key, item):
            break
        keys[at], items[at] = keys[child], items[child]
        at = child
    keys[at], items[at] = key, item


@subroutine
def heapify(keys: F64, items: I64, size: int) -> None:
    for at in range(size // 2 - 1, -1, -1):
        sift_down(keys, items, size, at, keys[at], items[at])


@inlined
def keep_best(keys: F64, items: I64, size: int, k: int, key: float, item: int) -> int:
    """Offer an item to the k best so far, which form a heap once there are k. Returns their number."""
    if size < k:
        keys[size], items[size] = key, item
        if size + 1 == k:
            heapify(keys, items, k)
        return size + 1
    if _worse(keys[0], items[0], key, item):
        sift_down(keys, items, k, 0, key, item)
    return k


@subroutine
def sort_best_first(keys: F64, items: I64, size: int) -> None:
    heapify(keys, items, size)
    for last in range(size - 1, 0, -1):
        key, item = keys[last], items[last]
        keys[last], items[last] = keys[0], items[0]
        sift_down(keys, items, last, 0, key, item)
