"""A binary max-heap for kernels, which orders best-first growth and pruning."""

from weald.runtime.arrays import F64, I64
from weald.runtime.compiling import helper


@helper
def push(priorities: F64, items: I64, size: int, priority: float, item: int) -> int:
    """Add an item to a heap of `size` items, and return the new size."""
    i = size
    while i and priorities[(i - 1) >> 1] < priority:
        priorities[i], items[i] = priorities[(i - 1) >> 1], items[(i - 1) >> 1]
        i = (i - 1) >> 1
    priorities[i], items[i] = priority, item
    return size + 1


@helper
def pop(priorities: F64, items: I64, size: int) -> int:
    """Remove `items[0]`, which has the highest priority, and return the new size."""
    i, last = 0, size - 1
    while 2 * i + 1 < last:
        child = 2 * i + 1 + (priorities[2 * i + 2] > priorities[2 * i + 1])
        if priorities[child] <= priorities[last]:
            break
        priorities[i], items[i] = priorities[child], items[child]
        i = child
    priorities[i], items[i] = priorities[last], items[last]
    return last
