"""The kernel that finds the root of the best tree of one or two levels, where the search ends."""

from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, I64, U32, Array, F32x2, F64x2, I32x2, I64x2, Mask, U32x2
from weald.runtime.compiling import helper, kernel, variant
from weald.runtime.intrinsics import atomic_load
from weald.runtime.lanes import WIDTH
from weald.training.optimal import scans
from weald.training.optimal.problem import Rows
from weald.training.optimal.scans import CUTS, LEFT_BASE, LEFT_SCORE, RIGHT_SCORE, SUM, WEIGHT


class Workspace(NamedTuple):
    """One node's rows in each ordering, and what is known of the cuts of one of those."""

    members: U32x2
    keys: I32x2
    entries: U32x2  # As `score_splits` reads them: up from the first row, then down from the last.
    n_entries: I64x2  # Where those two runs end.
    place: F64  # Of each row: the number of lesser keys in the root's ordering.
    bounds: F64x2  # As `tighten` reads them.
    totals: F64x2  # As `score_leaves` reads them.
    root: I64  # The result: an ordering, or -1 if none is better, and the last key on the left.

    @classmethod
    def of(cls, rows: Rows, n_members: int, n_channels: int) -> Self:
        (n_orderings, n_rows), shape = rows.order.shape, (len(rows.order), n_members + 1)
        return cls(
            np.empty(shape, np.uint32), np.empty(shape, np.int32), np.empty(shape, np.uint32),
            np.empty((n_orderings, 2), np.int64), np.empty(n_rows), np.empty((4, n_members + 1)),
            np.zeros((n_channels, 4)), np.array([-1, 0]),
        )  # fmt: skip


def _find_root(
    rows: Rows, member: Mask, depth: int, best: float, work: Workspace, buffer: Array, stop: I64
) -> float:
    """Return the least cost, if it is below `best`, of a tree of the rows that are `member`.

    Each ordering's cuts are tried 32 at a time, spread over those that `tighten` cannot rule out.
    """
    n, base, totals, left, right = 0, 0.0, work.totals, work.bounds[0], work.bounds[1]
    for row in range(len(member)):
        if member[row]:
            n, base = n + 1, base + rows.base[row]
            for k in range(rows.value.shape[1]):
                totals[rows.channel[row] + k, SUM] += rows.value[row, k]
                totals[rows.channel[row] + k, WEIGHT] += rows.weight[row, k]
    for o in range(len(rows.order)):
        _select(rows, member, o, work)
    for o in range(len(rows.order)):
        n_keys = _start_ordering(rows, work.members[o, :n], work.keys[o], work)
        while not atomic_load(stop, 0) and _draw_cuts(
            work.bounds, n_keys, best - rows.tie, buffer[CUTS]
        ):
            scans.score_leaves(rows, work.members[o, :n], work.place, totals, buffer)
            for lane in range(WIDTH):
                cut, left_base = int(buffer[CUTS, lane]), buffer[LEFT_BASE, lane]
                left[cut] = rows.penalty + left_base - buffer[LEFT_SCORE, lane]
                right[cut] = rows.penalty + (base - left_base) - buffer[RIGHT_SCORE, lane]
            for other in range(len(rows.order) if depth > 1 else 0):
                middle, end = work.n_entries[other, 0], work.n_entries[other, 1]
                scans.score_splits(rows, work.entries[other, :middle], work.place, totals, buffer)
                scans.score_splits(
                    rows, work.entries[other, middle:end], work.place, totals, buffer
                )
            for lane in range(WIDTH):
                cut, left_base = int(buffer[CUTS, lane]), buffer[LEFT_BASE, lane]
                left[cut] = min(left[cut], 2 * rows.penalty + left_base - buffer[LEFT_SCORE, lane])
                right[cut] = min(
                    right[cut], 2 * rows.penalty + (base - left_base) - buffer[RIGHT_SCORE, lane]
                )
                if not left[cut] + right[cut] >= best - rows.tie:
                    best = left[cut] + right[cut]
                    work.root[0] = o
                    work.root[1] = work.bounds[3, cut]
            _tighten(work.bounds, n_keys)
    return best


find_root = variant(_find_root, "find_root", buffer=F64x2)
find_root_by_counts = variant(_find_root, "find_root_by_counts", buffer=F32x2)
"""For classes of equal weights, whose sums float32 holds exactly."""


@helper
def _select(rows: Rows, member: Mask, o: int, work: Workspace) -> None:
    """Copy an ordering's members, and list them for scans, but for the most common key's."""
    members, keys, entries, n = work.members[o], work.keys[o], work.entries[o], np.uint64(0)
    for i in range(len(member)):
        members[n], keys[n] = rows.order[o, i], rows.keys[o, i]
        n += np.uint64(member[np.uint32(rows.order[o, i])])
    start = first = stop = 0
    for i in range(np.int64(n)):
        start = start if keys[i] == keys[start] else i
        if i + 1 - start > stop - first:
            first, stop = start, i + 1
    for i in range(first):
        entries[i] = 2 * members[i] + (keys[i] != keys[i + 1])
    for i in range(stop, np.int64(n)):
        entries[first + np.int64(n) - 1 - i] = 2 * members[i] + (keys[i] != keys[i - 1])
    work.n_entries[o, 0], work.n_entries[o, 1] = first, first + np.int64(n) - stop


@helper
def _start_ordering(rows: Rows, members: U32, keys: Array, work: Workspace) -> int:
    """Number the members' distinct keys, and return how many. Each side costs at least a leaf."""
    n_keys, most_loss, bounds = 0, 0.0, work.bounds
    bounds[0, 0], bounds[1, 0], bounds[2, 0] = rows.penalty, rows.penalty, 0.0
    for i in range(len(members)):
        n_keys += i == 0 or keys[i] != keys[i - 1]
        work.place[members[i]], most_loss = n_keys - 1, most_loss + rows.most_loss[members[i]]
        bounds[0, n_keys] = bounds[1, n_keys] = rows.penalty
        bounds[2, n_keys], bounds[3, n_keys] = most_loss, keys[i]
    return n_keys


@helper
def _draw_cuts(bounds: F64x2, n_keys: int, best: float, cuts: Array) -> bool:
    """Spread the lanes evenly over the cuts that could beat `best`. Return whether any could."""
    n_open = n_seen = lane = 0
    for cut in range(1, n_keys):
        n_open += bounds[0, cut] + bounds[1, cut] < best
    for cut in range(1, n_keys if n_open else 0):
        n_seen += bounds[0, cut] + bounds[1, cut] < best
        while lane < WIDTH and (lane + 1) * (n_open + 1) < (n_seen + 1) * (WIDTH + 1) and n_seen:
            cuts[lane], lane = cut, lane + 1
    return n_open > 0


@helper
def _tighten(bounds: F64x2, n_keys: int) -> None:
    left, right, most_loss = bounds[0], bounds[1], bounds[2]
    for cut in range(1, n_keys):
        left[cut] = max(left[cut], left[cut - 1])
        right[cut] = max(right[cut], right[cut - 1] - (most_loss[cut] - most_loss[cut - 1]))
    for cut in range(n_keys - 1, 0, -1):
        right[cut] = max(right[cut], right[cut + 1])
        left[cut] = max(left[cut], left[cut + 1] - (most_loss[cut + 1] - most_loss[cut]))


@kernel
def tighten(bounds: F64x2) -> None:
    """Raise the lower bounds on the costs of the two sides of each cut, from its neighbours'.

    The rows of `bounds` are those of the left side, those of the right, the most loss of the rows
    on the left, and the last key there. More rows cost no less, and no more than their most loss.
    """
    _tighten(bounds, bounds.shape[1] - 1)
