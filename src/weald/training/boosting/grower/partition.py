"""Partitioning a node's rows between its two children.

There are two steps, so that several threads can work on one node. `split_rows` sorts a range
of rows into a buffer, and `gather_rows` copies its two halves to their places. Both keep the rows
ascending, so that every later pass reads memory forwards.
"""

import numpy as np

from weald.runtime.arrays import U8, U32
from weald.runtime.compiling import helper
from weald.training.boosting.data.binning import BinnedColumns

ROW_BLOCK = 2**14
"""A pass over every leaf's rows takes this many row numbers at a time, to stay in the cache.

Such a pass visits the rows out of order, so it prefetches the next block itself, row for row.
"""


@helper
def split_rows(buffer: U32, rows: U32, columns: BinnedColumns, feature: int, sides: U8) -> int:
    """Fill `buffer` with the left rows from its start and the right rows from its end.

    Returns the number of left rows. Each row is written to both places and only one place
    advances, which costs less than a branch that cannot be predicted.
    """
    left, right = 0, len(rows) - 1
    if columns.position[feature] >= 0:
        bins = columns.dense[columns.position[feature]]
        for i in range(len(rows)):
            row = rows[i]
            goes_left = sides[bins[row]]
            buffer[np.uint64(left)] = buffer[np.uint64(right)] = row
            left += goes_left
            right += goes_left - 1
        return left
    entry, stop = columns.entry_start[feature], columns.entry_start[feature + 1]
    zero_goes_left = sides[columns.zero_bin[feature]]
    for i in range(len(rows)):
        row, goes_left = rows[i], zero_goes_left
        while entry < stop and columns.entry_row[np.uint64(entry)] <= row:
            if columns.entry_row[np.uint64(entry)] == row:
                goes_left = sides[columns.entry_bin[np.uint64(entry)]]
            entry += 1
        buffer[np.uint64(left)] = buffer[np.uint64(right)] = row
        left += goes_left
        right += goes_left - 1
    return left


@helper
def gather_rows(order: U32, left_start: int, right_start: int, buffer: U32, n_left: int) -> None:
    """Copy the two halves that `split_rows` wrote into `order`."""
    for i in range(n_left):
        order[np.uint64(left_start + i)] = buffer[i]
    for i in range(len(buffer) - n_left):
        order[np.uint64(right_start + i)] = buffer[np.uint64(len(buffer) - 1 - i)]


@helper
def lower_bound(order: U32, start: int, stop: int, row: int) -> int:
    """Return the first index in the ascending `order[start:stop]` that holds `row` or more."""
    if start == stop or order[np.uint64(stop - 1)] < row:
        return stop
    while order[np.uint64(start)] < row:
        middle = (start + stop) >> 1
        if order[np.uint64(middle)] < row:
            start = middle + 1
        else:
            start, stop = start + 1, middle + 1
    return start
