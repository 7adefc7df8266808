"""The best single split on each side of 32 cuts at once, in one pass over an ordering.

Each lane is one cut of the root. A row is on its left if the row's `place` is below the lane's.
"""

from typing import Any

from weald.runtime.arrays import F64, U32, Array, F64x2
from weald.runtime.compiling import helper, inlined
from weald.runtime.lanes import Lanes, if_positive, lanes, maximum
from weald.training.optimal.problem import MEAN, TWO_CLASSES, Rows

CUTS, LEFT_SCORE, RIGHT_SCORE, LEFT_BASE, BY_CHANNEL = range(5)
"""The first rows of a buffer of lanes. The left side's totals follow, four for each channel."""

SUM, WEIGHT, SCANNED_SUM, SCANNED_WEIGHT = range(4)
"""A channel's totals: over the node, and over the rows that a scan has passed."""


@inlined
def _at(channel: int, total: int) -> int:
    return BY_CHANNEL + 4 * channel + total


@helper
def score_leaves(rows: Rows, members: U32, place: F64, totals: F64x2, buffer: Array) -> None:
    """Sum the rows on the left of each cut, and score each side as a leaf.

    `totals` (n_channels, 4) are those of both sides together.
    """
    vectors = lanes(buffer)
    cuts = vectors[CUTS]
    base = left = right = zero = cuts * 0
    for k in range(len(totals)):
        vectors[_at(k, SUM)] = vectors[_at(k, WEIGHT)] = zero
    for row in members:
        is_left = if_positive(cuts - place[row], zero + 1, zero)
        base = base + is_left * rows.base[row]
        for k in range(rows.value.shape[1]):
            vectors[_at(rows.channel[row] + k, SUM)] += is_left * rows.value[row, k]
            if rows.scoring == MEAN:
                vectors[_at(k, WEIGHT)] += is_left * rows.weight[row, k]
    for k in range(len(totals)):
        s, w, weight = vectors[_at(k, SUM)], vectors[_at(k, WEIGHT)], totals[k, WEIGHT]
        if rows.scoring == MEAN:
            left = left + _mean_score(s, w, weight)
            right = right + _mean_score(totals[k, SUM] - s, weight - w, weight)
        else:
            left, right = maximum(left, abs(s)), maximum(right, abs(totals[k, SUM] - s))
    vectors[LEFT_SCORE], vectors[RIGHT_SCORE], vectors[LEFT_BASE] = left, right, base


@inlined
def score_splits(rows: Rows, entries: U32, place: F64, totals: F64x2, buffer: Array) -> None:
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
def _scan_two_classes(rows: Rows, entries: U32, place: F64, totals: F64x2, vectors: Any) -> None:
    """A split scores |S| + |T - S|, so only the extremes of the running sum S matter."""
    cuts = vectors[CUTS]
    left = right = left_high = left_low = right_high = right_low = zero = cuts * 0
    for entry in entries:
        value = zero + rows.value[entry >> 1, 0]
        on_left = if_positive(cuts - place[entry >> 1], value, zero)
        left, right = left + on_left, right + (value - on_left)
        if entry & 1:
            left_high, left_low = maximum(left, left_high), maximum(-left, left_low)
            right_high, right_low = maximum(right, right_high), maximum(-right, right_low)
    left, right = vectors[_at(0, SUM)], totals[0, SUM] - vectors[_at(0, SUM)]
    left = maximum(2 * left_high - left, 2 * left_low + left)
    right = maximum(2 * right_high - right, 2 * right_low + right)
    vectors[LEFT_SCORE] = maximum(left, vectors[LEFT_SCORE])
    vectors[RIGHT_SCORE] = maximum(right, vectors[RIGHT_SCORE])


@helper
def _scan_means(rows: Rows, entries: U32, place: F64, totals: F64x2, vectors: Any) -> None:
    cuts, zero = vectors[CUTS], _start_scan(totals, vectors)
    for entry in entries:
        row, left, right = entry >> 1, zero, zero
        is_left = if_positive(cuts - place[row], zero + 1, zero)
        for k in range(len(totals)):
            s = vectors[_at(k, SCANNED_SUM)] + is_left * rows.value[row, k]
            w = vectors[_at(k, SCANNED_WEIGHT)] + is_left * rows.weight[row, k]
            vectors[_at(k, SCANNED_SUM)], vectors[_at(k, SCANNED_WEIGHT)] = s, w
            totals[k, SCANNED_SUM] += rows.value[row, k]
            totals[k, SCANNED_WEIGHT] += rows.weight[row, k]
            if entry & 1:
                both_s = totals[k, SCANNED_SUM]
                both_w = totals[k, SCANNED_WEIGHT]
                weight = totals[k, WEIGHT]
                rest_s, rest_w = vectors[_at(k, SUM)] - s, vectors[_at(k, WEIGHT)] - w
                left = left + _mean_score(s, w, weight) + _mean_score(rest_s, rest_w, weight)
                right = right + _mean_score(both_s - s, both_w - w, weight)
                right = right + _mean_score(
                    totals[k, SUM] - both_s - rest_s, weight - both_w - rest_w, weight
                )
        if entry & 1:
            vectors[LEFT_SCORE] = maximum(left, vectors[LEFT_SCORE])
            vectors[RIGHT_SCORE] = maximum(right, vectors[RIGHT_SCORE])


@helper
def _scan_classes(rows: Rows, entries: U32, place: F64, totals: F64x2, vectors: Any) -> None:
    cuts = vectors[CUTS]
    left_first = right_first = zero = _start_scan(totals, vectors)
    for entry in entries:
        k, value = rows.channel[entry >> 1], rows.value[entry >> 1, 0]
        s = vectors[_at(k, SCANNED_SUM)] + if_positive(cuts - place[entry >> 1], zero + value, zero)
        vectors[_at(k, SCANNED_SUM)] = s
        totals[k, SCANNED_SUM] += value
        left_first = maximum(s, left_first)
        right_first = maximum(totals[k, SCANNED_SUM] - s, right_first)
        if entry & 1:
            left = right = zero
            for c in range(len(totals)):
                rest = vectors[_at(c, SUM)] - vectors[_at(c, SCANNED_SUM)]
                left = maximum(rest, left)
                right = maximum(totals[c, SUM] - totals[c, SCANNED_SUM] - rest, right)
            vectors[LEFT_SCORE] = maximum(left_first + left, vectors[LEFT_SCORE])
            vectors[RIGHT_SCORE] = maximum(right_first + right, vectors[RIGHT_SCORE])


@inlined
def _start_scan(totals: F64x2, vectors: Any) -> Lanes:
    """Clear the scanned totals, and return lanes of 0."""
    zero = vectors[CUTS] * 0
    for k in range(len(totals)):
        vectors[_at(k, SCANNED_SUM)] = vectors[_at(k, SCANNED_WEIGHT)] = zero
        totals[k, SCANNED_SUM] = totals[k, SCANNED_WEIGHT] = 0.0
    return zero


@inlined
def _mean_score(total: Lanes, weight: Lanes, node_weight: float) -> Lanes:
    """Return total² / weight. The floor keeps the rounding errors of an empty side from scoring."""
    return total * total / maximum(weight, 1e-13 * node_weight + 1e-300)
