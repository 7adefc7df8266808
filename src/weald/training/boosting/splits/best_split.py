"""Finding the best split by scanning histograms, and recording it in the tree's nodes.

The search is always for a group of leaves that will share one split: a whole level in a symmetric
tree, and otherwise a single leaf.
"""

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, Record, U8x2
from weald.runtime.compiling import helper, inlined
from weald.runtime.intrinsics import bits_of
from weald.runtime.streams import derive_seed
from weald.training.boosting.records import HEAVIER, LEFT, RIGHT
from weald.training.boosting.splits.categorical import bin_sum, sort_categories, sum_in_rank_order
from weald.training.boosting.splits.context import GAINS, RANKED, SplitContext, TreeParams
from weald.training.boosting.splits.gains import Parent, as_parent, split_gain

VECTOR = 8
"""Loops over a feature's bins run on to a multiple of this, so histograms have as much padding."""

NOISE_OFFSETS = 4096
"""A feature's gains take their noise from one of this many offsets into `SplitContext.noise`."""


@helper
def find_best_split(
    best: Record, context: SplitContext, group: I64, first: int, end: int, seed: int, scratch: F64x2
) -> None:
    """Fill in `best` with the best split of a `group` of leaves on features `first` to `end`.

    `best` is a SPLIT_INFO record, whose gain is 0 if no split is valid. `scratch` is (6, 256).
    """
    nodes, histograms, mask = context.nodes, context.histograms, context.mask
    gains, best.gain = scratch[GAINS], 0.0
    for k in range(first, end):
        feature, wanted, any_missing = context.features[k], False, False
        for i in range(len(group)):
            slot = nodes[group[i]].slot
            wanted |= mask.by_node[slot, k]
            any_missing |= histograms[slot, 2, feature.first_bin] > 0
        if not wanted:
            continue
        if feature.categorical:
            sort_categories(scratch, context, group, feature)
        for missing in range(RIGHT if any_missing and not feature.categorical else LEFT, LEFT + 1):
            for cut in range(np.uint64(feature.n_bins + VECTOR - 1 & -VECTOR)):
                gains[cut] = 0.0
            low, high = 256, 0
            for i in range(len(group)):
                node = nodes[group[i]]
                if mask.by_node[node.slot, k]:
                    sums, start = histograms[node.slot], feature.first_bin
                    if feature.categorical:
                        sum_in_rank_order(scratch, sums, feature)
                        sums, start = scratch, 0
                    parent = as_parent(node, context.units)
                    cuts = _add_gains(gains, sums, start, feature, missing, parent, context.params)
                    low, high = min(low, cuts[0]), max(high, cuts[1])
            offset = derive_seed(seed, k) & (NOISE_OFFSETS - 1)
            cut = _best_cut(gains, low, high, feature, context.noise, offset)
            if gains[cut] > best.gain:
                best.gain, best.feature, best.missing = gains[cut], k, missing
                best.cut = _middle_of_tie(gains, cut, feature)


@inlined
def _add_gains(
    gains: F64,
    sums: F64x2,
    start: int,
    feature: Record,
    missing: int,
    parent: Parent,
    params: TreeParams,
) -> tuple[int, int]:
    """Add the gain of each cut to `gains`, with missing values sent LEFT or RIGHT.

    In a small node most cuts leave too few rows on one side. Returns the range of the other cuts,
    widened to whole vectors, as a scalar remainder loop would cost more than the extra cuts do.
    """
    moved, direction, first = 1.0 - missing, feature.direction, np.uint64(start)
    g0, h0, n0 = moved * sums[0, first], moved * sums[1, first], moved * sums[2, first]
    low, high = 0, 0
    for vector in range(np.uint64(feature.n_bins + VECTOR - 1) // np.uint64(VECTOR)):
        n = sums[2, first + vector * np.uint64(VECTOR)] - n0
        low, high = low + (n < params.min_rows), high + (n <= parent.n - params.min_rows)
    low, high = max(low - 1, 0) * VECTOR, high * VECTOR
    for cut in range(np.uint64(low), np.uint64(low if params.monotone else high)):
        g, h, n = sums[0, first + cut] - g0, sums[1, first + cut] - h0, sums[2, first + cut] - n0
        gains[cut] += split_gain(g, h, n, parent, direction, params, False)
    # Were both cases in one loop, the compiler would do the monotone case's divisions in both.
    for cut in range(np.uint64(low), np.uint64(high if params.monotone else low)):
        g, h, n = sums[0, first + cut] - g0, sums[1, first + cut] - h0, sums[2, first + cut] - n0
        gains[cut] += split_gain(g, h, n, parent, direction, params, True)
    return low, high


@inlined
def _best_cut(gains: F64, low: int, high: int, feature: Record, noise: F64, offset: int) -> int:
    """Return the cut from `low` to `high` whose gain, times its noise, is greatest.

    With the cut in the last byte of the gain's bits, the search is a vectorised integer maximum.
    """
    # Missing values alone on the left would need a threshold below minus infinity.
    gains[0] *= feature.categorical
    best, n_bins = 0, feature.n_bins
    for cut in range(low, high):
        key = bits_of(gains[np.uint64(cut)] * noise[np.uint64(offset + cut)]) & ~255 | cut
        best = max(best, key if cut < n_bins else 0)
    return best & 255


@helper
def _middle_of_tie(gains: F64, cut: int, feature: Record) -> int:
    """Return the middle of the run of cuts that tie with `cut`.

    Cuts across empty bins are equally good, and the middle one leaves the widest margin.
    """
    low = high = cut
    while low > 0 and gains[low - 1] == gains[cut]:
        low -= 1
    while high + 1 < feature.n_bins and gains[high + 1] == gains[cut]:
        high += 1
    return (low + high) >> 1


@helper
def record_split(
    best: Record, context: SplitContext, group: I64, sides: U8x2, scratch: F64x2
) -> None:
    """Write the split, its gain and each bin's side into every leaf of the group."""
    feature, cut, params = context.features[best.feature], best.cut, context.params
    if feature.categorical:
        sort_categories(scratch, context, group, feature)
    for i in range(len(group)):
        node, side = context.nodes[group[i]], sides[group[i]]
        sums, start, moved = context.histograms[node.slot], feature.first_bin, 1.0 - best.missing
        if feature.categorical:
            for place in range(feature.n_bins):
                b = int(scratch[RANKED, place])
                side[b] = (place <= cut) if bin_sum(sums, 2, start, b) else HEAVIER
            sum_in_rank_order(scratch, sums, feature)
            sums, start = scratch, 0
        else:
            for b in range(256):
                side[b] = b <= cut
            side[0] = best.missing if sums[2, start] else HEAVIER
        node.feature, node.cut = best.feature, cut
        node.left_g = g = sums[0, start + cut] - moved * sums[0, start]
        node.left_h = h = sums[1, start + cut] - moved * sums[1, start]
        node.left_n = n = sums[2, start + cut] - moved * sums[2, start]
        parent = as_parent(node, context.units)
        gain = split_gain(g, h, n, parent, feature.direction, params, params.monotone)
        node.gain = gain * context.mask.by_node[node.slot, best.feature]
