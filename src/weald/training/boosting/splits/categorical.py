"""Ordering a category's levels, so that a split into two sets is a cut like any other."""

import numpy as np

from weald.runtime.arrays import I64, F64x2, Record
from weald.runtime.compiling import helper
from weald.training.boosting.state import KEYS, RANKED, Search


@helper
def in_bin(sums: F64x2, quantity: int, start: int, b: int) -> float:
    """Return what one bin holds, by undoing the running sum."""
    total: float = sums[quantity, np.uint64(start + b)]
    return total - sums[quantity, np.uint64(start + b - 1)] if b else total


@helper
def rank_levels(scratch: F64x2, search: Search, group: I64, feature: Record) -> None:
    """Sort the bins by G / H into `scratch[RANKED]`, taking G relative to each leaf's mean."""
    keys, ranked = scratch[KEYS], scratch[RANKED]
    penalty = search.rules.l2 / search.resolution.hessian_unit
    for b in range(feature.n_bins):
        g, h = 0.0, 0.0
        for i in range(len(group)):
            node = search.nodes[group[i]]
            sums = search.histograms[node.slot]
            level_h = in_bin(sums, 1, feature.first_bin, b)
            g += in_bin(sums, 0, feature.first_bin, b) - level_h * node.g / max(node.h, 1.0)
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
        g += in_bin(sums, 0, feature.first_bin, b)
        h += in_bin(sums, 1, feature.first_bin, b)
        n += in_bin(sums, 2, feature.first_bin, b)
        scratch[0, place], scratch[1, place], scratch[2, place] = g, h, n
