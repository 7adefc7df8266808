"""Choosing splits from histograms.

The search is always for a group of leaves that will share one split: a whole level in a symmetric
tree, and otherwise a single leaf.
"""

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, Record, U8x2
from weald.runtime.compiling import helper, inlined
from weald.runtime.intrinsics import bits_of
from weald.runtime.streams import derive_seed
from weald.training.boosting.splits.categorical import in_bin, rank_levels, sum_in_rank_order
from weald.training.boosting.splits.gains import Parent, as_parent, split_gain
from weald.training.boosting.state import (
    GAINS,
    HEAVIER,
    JITTER_OFFSETS,
    LEFT,
    RANKED,
    RIGHT,
    VECTOR,
    Rules,
    Search,
)


@helper
def propose(
    proposal: Record, search: Search, group: I64, first: int, stop: int, seed: int, scratch: F64x2
) -> None:
    """Fill in `proposal` with the group's best split on the features `first` to `stop`."""
    nodes, histograms, choices = search.nodes, search.histograms, search.choices
    gains, proposal.gain = scratch[GAINS], 0.0
    for k in range(first, stop):
        feature, wanted, any_missing = search.features[k], False, False
        for i in range(len(group)):
            slot = nodes[group[i]].slot
            wanted |= choices.allowed[slot, k]
            any_missing |= histograms[slot, 2, feature.first_bin] > 0
        if not wanted:
            continue
        if feature.categorical:
            rank_levels(scratch, search, group, feature)
        for missing in range(RIGHT if any_missing and not feature.categorical else LEFT, LEFT + 1):
            for cut in range(np.uint64(feature.n_bins + VECTOR - 1 & -VECTOR)):
                gains[cut] = 0.0
            low, high = 256, 0
            for i in range(len(group)):
                node = nodes[group[i]]
                if choices.allowed[node.slot, k]:
                    sums, start = histograms[node.slot], feature.first_bin
                    if feature.categorical:
                        sum_in_rank_order(scratch, sums, feature)
                        sums, start = scratch, 0
                    parent = as_parent(node, search.resolution)
                    cuts = _add_gains(gains, sums, start, feature, missing, parent, search.rules)
                    low, high = min(low, cuts[0]), max(high, cuts[1])
            offset = derive_seed(seed, k) & (JITTER_OFFSETS - 1)
            cut = _best_cut(gains, low, high, feature, choices.jitter, offset)
            if gains[cut] > proposal.gain:
                proposal.gain, proposal.feature, proposal.missing = gains[cut], k, missing
                proposal.cut = _middle_of_tie(gains, cut, feature)


@inlined
def _add_gains(
    gains: F64,
    sums: F64x2,
    start: int,
    feature: Record,
    missing: int,
    parent: Parent,
    rules: Rules,
) -> tuple[int, int]:
    """Add the gain of each cut to `gains`, with missing values LEFT or RIGHT.

    In a small node most cuts leave too few rows on one side. Returns the range of the others,
    widened to whole vectors, as a remainder would cost more than they do.
    """
    moved, direction, first = 1.0 - missing, feature.direction, np.uint64(start)
    g0, h0, n0 = moved * sums[0, first], moved * sums[1, first], moved * sums[2, first]
    low, high = 0, 0
    for vector in range(np.uint64(feature.n_bins + VECTOR - 1) // np.uint64(VECTOR)):
        n = sums[2, first + vector * np.uint64(VECTOR)] - n0
        low, high = low + (n < rules.min_rows), high + (n <= parent.n - rules.min_rows)
    low, high = max(low - 1, 0) * VECTOR, high * VECTOR
    for cut in range(np.uint64(low), np.uint64(low if rules.monotone else high)):
        g, h, n = sums[0, first + cut] - g0, sums[1, first + cut] - h0, sums[2, first + cut] - n0
        gains[cut] += split_gain(g, h, n, parent, direction, rules, False)
    # With both cases in one loop, the compiler does this one's divisions in either.
    for cut in range(np.uint64(low), np.uint64(high if rules.monotone else low)):
        g, h, n = sums[0, first + cut] - g0, sums[1, first + cut] - h0, sums[2, first + cut] - n0
        gains[cut] += split_gain(g, h, n, parent, direction, rules, True)
    return low, high


@inlined
def _best_cut(gains: F64, low: int, high: int, feature: Record, jitter: F64, offset: int) -> int:
    """Return the cut of greatest jittered gain, from `low` to `high`.

    With the cut in the last byte of the gain's bits, the search is a vectorised integer maximum.
    """
    # Missing values alone on the left would need a threshold below minus infinity.
    gains[0] *= feature.categorical
    best, n_bins = 0, feature.n_bins
    for cut in range(low, high):
        key = bits_of(gains[np.uint64(cut)] * jitter[np.uint64(offset + cut)]) & ~255 | cut
        best = max(best, key if cut < n_bins else 0)
    return best & 255


@helper
def _middle_of_tie(gains: F64, cut: int, feature: Record) -> int:
    """Cuts across a run of empty bins are equally good; the middle one leaves most margin."""
    low = high = cut
    while low > 0 and gains[low - 1] == gains[cut]:
        low -= 1
    while high + 1 < feature.n_bins and gains[high + 1] == gains[cut]:
        high += 1
    return (low + high) >> 1


@helper
def adopt(proposal: Record, search: Search, group: I64, sides: U8x2, scratch: F64x2) -> None:
    """Record the proposed split, and its gain, in each leaf of the group."""
    feature, cut = search.features[proposal.feature], proposal.cut
    if feature.categorical:
        rank_levels(scratch, search, group, feature)
    for i in range(len(group)):
        node, side = search.nodes[group[i]], sides[group[i]]
        sums, start, moved = search.histograms[node.slot], feature.first_bin, 1.0 - proposal.missing
        if feature.categorical:
            for place in range(feature.n_bins):
                b = int(scratch[RANKED, place])
                side[b] = (place <= cut) if in_bin(sums, 2, start, b) else HEAVIER
            sum_in_rank_order(scratch, sums, feature)
            sums, start = scratch, 0
        else:
            for b in range(256):
                side[b] = b <= cut
            side[0] = proposal.missing if sums[2, start] else HEAVIER
        node.feature, node.cut = proposal.feature, cut
        node.left_g = g = sums[0, start + cut] - moved * sums[0, start]
        node.left_h = h = sums[1, start + cut] - moved * sums[1, start]
        node.left_n = n = sums[2, start + cut] - moved * sums[2, start]
        parent = as_parent(node, search.resolution)
        gain = split_gain(g, h, n, parent, feature.direction, search.rules, search.rules.monotone)
        node.gain = gain * search.choices.allowed[node.slot, proposal.feature]
