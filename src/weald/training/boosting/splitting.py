"""Choosing splits from histograms.

The search is always for a group of leaves that will share one split: a whole level in a symmetric
tree, and otherwise a single leaf.
"""

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, F64x3, Record, U8x2
from weald.runtime.compiling import helper
from weald.runtime.intrinsics import bits_of
from weald.runtime.streams import fork
from weald.training.boosting.gains import Parent, as_parent, split_gain
from weald.training.boosting.resolution import Resolution
from weald.training.boosting.state import HEAVIER, LEFT, RIGHT, Choices, FeatureTable, Nodes, Rules

JITTER_OFFSETS = 4096
_GAINS, _KEYS, _RANKED = 3, 4, 5  # Rows of the scratch space, after one of a histogram's shape.


@helper
def propose(
    proposal: Record,
    k: int,
    group: I64,
    first: int,
    nodes: Nodes,
    histograms: F64x3,
    feature: Record,
    choices: Choices,
    resolution: Resolution,
    rules: Rules,
    seed: int,
    scratch: F64x2,
) -> None:
    """Replace `proposal` if feature k has a better split. `group[0]` is searched leaf `first`."""
    n_bins, gains = feature.n_bins, scratch[_GAINS]
    wanted, any_missing = False, False
    for i in range(len(group)):
        wanted |= choices.allowed[first + i, k]
        any_missing |= histograms[nodes[group[i]].slot, 2, feature.first_bin] > 0
    if not wanted:
        return
    if feature.categorical:
        rank_levels(group, nodes, histograms, feature, resolution, rules, scratch)
    for missing in range(0 if any_missing and not feature.categorical else 1, 2):
        keep = 0.0
        for i in range(len(group)):
            if choices.allowed[first + i, k]:
                node = nodes[group[i]]
                sums, start = histograms[node.slot], feature.first_bin
                if feature.categorical:
                    _sum_in_rank_order(scratch, sums, start, n_bins)
                    sums, start = scratch, 0
                parent = as_parent(node, resolution, rules)
                _add_gains(gains, keep, sums, start, feature, missing, parent, rules)
                keep = 1.0
        # Missing values alone on the left would need a threshold below minus infinity.
        gains[0] *= feature.categorical
        draw = fork(seed, k)
        cut = _best_cut(gains, n_bins, choices.jitter[draw & (JITTER_OFFSETS - 1) :])
        merit = gains[cut] * choices.feature_jitter[draw >> 32 & (JITTER_OFFSETS - 1)]
        if merit > proposal.merit:
            proposal.merit, proposal.feature, proposal.cut = merit, k, cut
            proposal.missing = missing


@helper
def _add_gains(
    gains: F64,
    keep: float,
    sums: F64x2,
    start: int,
    feature: Record,
    missing: int,
    parent: Parent,
    rules: Rules,
) -> None:
    """Add the gain of each cut to `keep` times `gains`, with missing values LEFT or RIGHT."""
    moved, direction = 1.0 if missing == RIGHT else 0.0, feature.direction
    first = np.uint64(start)
    g0, h0, n0 = moved * sums[0, first], moved * sums[1, first], moved * sums[2, first]
    for cut in range(np.uint64(feature.n_bins)):
        g, h, n = sums[0, first + cut] - g0, sums[1, first + cut] - h0, sums[2, first + cut] - n0
        gains[cut] = keep * gains[cut] + split_gain(g, h, n, parent, direction, rules)


@helper
def _best_cut(gains: F64, n_bins: int, jitter: F64) -> int:
    """Return the cut of greatest jittered gain; across a run of empty bins, the middle one.

    With the cut in the last byte of the gain's bits, the search is a vectorised integer maximum.
    """
    best = 0
    for cut in range(n_bins):
        best = max(best, bits_of(gains[cut] * jitter[cut]) & ~255 | cut)
    low = high = best & 255
    if gains[low] > 0:
        while low > 0 and gains[low - 1] == gains[high]:
            low -= 1
        while high + 1 < n_bins and gains[high + 1] == gains[low]:
            high += 1
    return (low + high) >> 1


@helper
def in_bin(sums: F64x2, quantity: int, start: int, b: int) -> float:
    """Undo the running sum."""
    cell = np.uint64(start + b)
    total: float = sums[quantity, cell]
    return total - sums[quantity, cell - np.uint64(1)] if b else total


@helper
def rank_levels(
    group: I64,
    nodes: Nodes,
    histograms: F64x3,
    feature: Record,
    resolution: Resolution,
    rules: Rules,
    scratch: F64x2,
) -> None:
    """Sort a category's bins by G / H, taking G relative to each leaf's mean."""
    keys, ranked = scratch[_KEYS], scratch[_RANKED]
    for b in range(feature.n_bins):
        g, h = 0.0, 0.0
        for i in range(len(group)):
            node = nodes[group[i]]
            sums = histograms[node.slot]
            level_h = in_bin(sums, 1, feature.first_bin, b)
            g += in_bin(sums, 0, feature.first_bin, b) - level_h * node.g / max(node.h, 1.0)
            h += level_h
        key, place = g / max(h + rules.l2 / resolution.hessian_unit, 1.0), b
        while place > 0 and keys[place - 1] > key:
            keys[place], ranked[place] = keys[place - 1], ranked[place - 1]
            place -= 1
        keys[place], ranked[place] = key, b


@helper
def _sum_in_rank_order(scratch: F64x2, sums: F64x2, start: int, n_bins: int) -> None:
    g, h, n = 0.0, 0.0, 0.0
    for place in range(n_bins):
        b = int(scratch[_RANKED, place])
        g += in_bin(sums, 0, start, b)
        h += in_bin(sums, 1, start, b)
        n += in_bin(sums, 2, start, b)
        scratch[0, place], scratch[1, place], scratch[2, place] = g, h, n


@helper
def adopt(
    proposal: Record,
    group: I64,
    first: int,
    nodes: Nodes,
    sides: U8x2,
    histograms: F64x3,
    features: FeatureTable,
    choices: Choices,
    resolution: Resolution,
    rules: Rules,
    scratch: F64x2,
) -> None:
    """Record the proposed split, and its gain, in each leaf of the group."""
    feature, cut = features[proposal.feature], proposal.cut
    start = feature.first_bin
    if feature.categorical:
        rank_levels(group, nodes, histograms, feature, resolution, rules, scratch)
    for i in range(len(group)):
        node, side = nodes[group[i]], sides[group[i]]
        sums = histograms[node.slot]
        if feature.categorical:
            for place in range(feature.n_bins):
                b = int(scratch[_RANKED, place])
                side[b] = (place <= cut) if in_bin(sums, 2, start, b) else HEAVIER
            _sum_in_rank_order(scratch, sums, start, feature.n_bins)
            g, h, n = scratch[0, cut], scratch[1, cut], scratch[2, cut]
        else:
            for b in range(256):
                side[b] = b <= cut
            side[0] = proposal.missing if sums[2, start] else HEAVIER
            moved = 0.0 if proposal.missing == LEFT else 1.0
            g = sums[0, start + cut] - moved * sums[0, start]
            h = sums[1, start + cut] - moved * sums[1, start]
            n = sums[2, start + cut] - moved * sums[2, start]
        node.feature, node.cut = proposal.feature, cut
        node.left_g, node.left_h, node.left_n = g, h, n
        gain = split_gain(g, h, n, as_parent(node, resolution, rules), feature.direction, rules)
        node.gain = gain * choices.allowed[first + i, proposal.feature]
