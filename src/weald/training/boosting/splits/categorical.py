"""Categorical splits: sorting a feature's levels by G / H, so that a cut makes two sets."""

import numpy as np

from weald.runtime.arrays import I64, F64x2, Record
from weald.runtime.compiling import helper
from weald.training.boosting.splits.context import KEYS, RANKED, SplitContext


@helper
def bin_sum(sums: F64x2, quantity: int, start: int, b: int) -> float:
    """Return g, h or n (`quantity` 0, 1 or 2) of bin b alone, by undoing the cumulative sum."""
    total: float = sums[quantity, np.uint64(start + b)]
    return total - sums[quantity, np.uint64(start + b - 1)] if b else total


@helper
def sort_categories(scratch: F64x2, context: SplitContext, group: I64, feature: Record) -> None:
    """Write the feature's bins to `scratch[RANKED]`, sorted by G / H over the `group` of leaves.

    G is taken relative to each leaf's mean, so that the leaves' own values do not affect the order.
    """
    keys, ranked = scratch[KEYS], scratch[RANKED]
    penalty = context.params.l2 / context.units.hessian_unit
    for b in range(feature.n_bins):
        g, h = 0.0, 0.0
        for i in range(len(group)):
            node = context.nodes[group[i]]
            sums = context.histograms[node.slot]
            level_h = bin_sum(sums, 1, feature.first_bin, b)
            g += bin_sum(sums, 0, feature.first_bin, b) - level_h * node.g / max(node.h, 1.0)
            h += level_h
        key, place = g / max(h + penalty, 1.0), b
        while place > 0 and keys[place - 1] > key:
            keys[place], ranked[place] = keys[place - 1], ranked[place - 1]
            place -= 1
        keys[place], ranked[place] = key, b


@helper
def sum_in_rank_order(scratch: F64x2, sums: F64x2, feature: Record) -> None:
    """Write the feature's histogram to `scratch[:3]`, with its bins in ranked order."""
    g, h, n = 0.0, 0.0, 0.0
    for place in range(feature.n_bins):
        b = int(scratch[RANKED, place])
        g += bin_sum(sums, 0, feature.first_bin, b)
        h += bin_sum(sums, 1, feature.first_bin, b)
        n += bin_sum(sums, 2, feature.first_bin, b)
        scratch[0, place], scratch[1, place], scratch[2, place] = g, h, n
