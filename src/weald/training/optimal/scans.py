"""The best single split on each side of 32 cuts at once, in one pass over an ordering.

Each lane is one cut of the root. A row is on its left if the row's `place` is below the lane's.
"""

from typing import Any, NamedTuple

from weald.runtime.arrays import F64, U32, Array
from weald.runtime.compiling import helper, inlined
from weald.runtime.lanes import Lanes, if_positive, lanes, maximum
from weald.training.optimal.problem import MEAN, TWO_CLASSES, Rows

CUTS, LEFT_SCORE, RIGHT_SCORE, LEFT_BASE, LEFT_WEIGHT, SUMS = range(6)
"""The first rows of a buffer of lanes. The left sums by channel follow, and then a scan's own."""


class Totals(NamedTuple):
    """The node's weight and base, its sum in each channel, and as much room for a scan's sums."""

    weight: float
    base: float
    sums: F64
    running: F64


@helper
def score_leaves(rows: Rows, members: U32, place: F64, totals: Totals, buffer: Array) -> None:
    """Sum the rows on the left of each cut, and score each side as a leaf."""
    vectors, n_channels = lanes(buffer), len(totals.sums)
    cuts = vectors[CUTS]
    base = weight = zero = cuts * 0
    for k in range(n_channels):
        vectors[SUMS + k] = zero
    for row in members:
        is_left = if_positive(cuts - place[row], zero + 1, zero)
        base, weight = base + is_left * rows.base[row], weight + is_left * rows.weight[row]
        vectors[SUMS + rows.channel[row]] += is_left * rows.value[row]
    left = right = zero
    for k in range(n_channels):
        left = maximum(left, abs(vectors[SUMS + k]))
        right = maximum(right, abs(totals.sums[k] - vectors[SUMS + k]))
    if rows.scoring == MEAN:
        left, right = _mean_score(left, weight), _mean_score(right, totals.weight - weight)
    vectors[LEFT_SCORE], vectors[RIGHT_SCORE] = left, right
    vectors[LEFT_BASE], vectors[LEFT_WEIGHT] = base, weight


@inlined
def score_splits(rows: Rows, entries: U32, place: F64, totals: Totals, buffer: Array) -> None:
    """Raise each side's score to that of any better split among the `entries`.

    An entry is twice a row, plus 1 if a split may follow it. They start at an end of an ordering.
    """
    if rows.scoring == TWO_CLASSES:
        _scan_two_classes(rows, entries, place, totals, lanes(buffer))
    elif rows.scoring == MEAN:
        _scan_means(rows, entries, place, totals, lanes(buffer))
    else:
        _scan_classes(rows, entries, place, totals, lanes(buffer))


@helper
def _scan_two_classes(rows: Rows, entries: U32, place: F64, totals: Totals, vectors: Any) -> None:
    """A split scores |S| + |T - S|, so only the extremes of the running sum S matter."""
    cuts = vectors[CUTS]
    left = right = left_high = left_low = right_high = right_low = zero = cuts * 0
    for entry in entries:
        value = zero + rows.value[entry >> 1]
        on_left = if_positive(cuts - place[entry >> 1], value, zero)
        left, right = left + on_left, right + (value - on_left)
        if entry & 1:
            left_high, left_low = maximum(left, left_high), maximum(-left, left_low)
            right_high, right_low = maximum(right, right_high), maximum(-right, right_low)
    left, right = vectors[SUMS], totals.sums[0] - vectors[SUMS]
    left, right = (
        maximum(2 * left_high - left, 2 * left_low + left),
        maximum(2 * right_high - right, 2 * right_low + right),
    )
    vectors[LEFT_SCORE] = maximum(left, vectors[LEFT_SCORE])
    vectors[RIGHT_SCORE] = maximum(right, vectors[RIGHT_SCORE])


@helper
def _scan_means(rows: Rows, entries: U32, place: F64, totals: Totals, vectors: Any) -> None:
    cuts, left_total, left_weight = vectors[CUTS], vectors[SUMS], vectors[LEFT_WEIGHT]
    s = w = zero = cuts * 0
    total = weight = 0.0
    for entry in entries:
        row = entry >> 1
        is_left = if_positive(cuts - place[row], zero + 1, zero)
        s, w = s + is_left * rows.value[row], w + is_left * rows.weight[row]
        total, weight = total + rows.value[row], weight + rows.weight[row]
        if entry & 1:
            rest, rest_weight = left_total - s, left_weight - w
            left = _mean_score(s, w) + _mean_score(rest, rest_weight)
            right = _mean_score(total - s, weight - w) + _mean_score(
                (totals.sums[0] - total) - rest, (totals.weight - weight) - rest_weight
            )
            vectors[LEFT_SCORE] = maximum(left, vectors[LEFT_SCORE])
            vectors[RIGHT_SCORE] = maximum(right, vectors[RIGHT_SCORE])


@helper
def _scan_classes(rows: Rows, entries: U32, place: F64, totals: Totals, vectors: Any) -> None:
    cuts, n_classes, running = vectors[CUTS], len(totals.sums), totals.running
    left_first = right_first = zero = cuts * 0
    for k in range(n_classes):
        vectors[SUMS + n_classes + k], running[k] = zero, 0.0
    for entry in entries:
        k, value = rows.channel[entry >> 1], rows.value[entry >> 1]
        s = vectors[SUMS + n_classes + k] + if_positive(
            cuts - place[entry >> 1], zero + value, zero
        )
        vectors[SUMS + n_classes + k], running[k] = s, running[k] + value
        left_first, right_first = maximum(s, left_first), maximum(running[k] - s, right_first)
        if entry & 1:
            left = right = zero
            for c in range(n_classes):
                rest = vectors[SUMS + c] - vectors[SUMS + n_classes + c]
                left, right = (
                    maximum(rest, left),
                    maximum((totals.sums[c] - running[c]) - rest, right),
                )
            vectors[LEFT_SCORE] = maximum(left_first + left, vectors[LEFT_SCORE])
            vectors[RIGHT_SCORE] = maximum(right_first + right, vectors[RIGHT_SCORE])


@inlined
def _mean_score(total: Lanes, weight: Lanes) -> Lanes:
    """Return total² / weight. The floor keeps the rounding errors of an empty side from scoring."""
    return total * total / maximum(weight, 1e-9)
