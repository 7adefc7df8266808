"""Inexact candidate splits of a numeric feature: `max_bins` bins, or one random threshold."""

import math

import numpy as np

from weald.runtime.arrays import F64, U32
from weald.runtime.compiling import helper, inlined
from weald.runtime.streams import uniform
from weald.training.cart.binning.gathering import RankRange
from weald.training.cart.data.float_keys import are_far_apart, key_of, value_of
from weald.training.cart.state import Ranks


@inlined
def coarse_bins(bins: U32, ranks: U32, extent: RankRange, first: int, n_bins: int) -> int:
    """Make `n_bins` bins that span equally many ranks. The rest is as in `exact_bins`."""
    low, step = extent.low, np.uint32((n_bins << 32) // (extent.high - extent.low + 1))
    for i in range(len(ranks)):
        bins[i] = (np.uint64(np.uint32(ranks[i] - low)) * step >> np.uint64(32)) + np.uint64(first)
    return n_bins + first


@inlined
def two_bins(bins: U32, ranks: U32, boundary: int, first: int) -> int:
    """Make one bin up to the boundary and one above it. The rest is as in `exact_bins`."""
    for i in range(len(ranks)):
        bins[i] = first + (ranks[i] > np.uint32(boundary))
    return first + 2


@inlined
def bin_missing(bins: U32, ranks: U32, missing_bin: int) -> None:
    for i in range(len(ranks)):
        bins[i] = bins[i] if ranks[i] else missing_bin


@inlined
def draw_threshold(
    ranks: Ranks, feature: int, extent: RankRange, n_steps: int, seed: int
) -> tuple[int, float]:
    """Draw a threshold uniformly by value. Return the last rank or key on its left, and its value.

    Unless `n_steps` is 0, the draw is from the middles of so many equal steps.
    """
    u = uniform(seed, 0)
    u = (math.floor(u * n_steps) + 0.5) / n_steps if n_steps else u
    if extent.uses_keys:
        key = _key_between(extent.low, extent.high, u)
        return key, value_of(key)
    return _rank_between(ranks.values[ranks.first_value[feature] :], extent.low, extent.high, u)


@inlined
def _key_between(low: int, high: int, u: float) -> int:
    return min(max(key_of(value_of(low) * (1 - u) + value_of(high) * u), low), high - 1)


@helper
def _rank_between(values: F64, low: int, high: int, u: float) -> tuple[int, float]:
    """Return the last rank left of the threshold a fraction u of the way up, and the threshold.

    Where keys would have served, the threshold is theirs, so dense and sparse tables agree.
    """
    least, greatest = values[low], values[high]
    threshold = least * (1 - u) + greatest * u
    if are_far_apart(key_of(least), key_of(greatest)):
        threshold = value_of(_key_between(key_of(least), key_of(greatest), u))
    elif not least <= threshold < greatest:  # An infinity is split off by itself.
        threshold = least if least == -math.inf or low == high else values[high - 1]
    size = high - low
    while size > 1:
        low += (size >> 1) * (values[np.uint64(low + (size >> 1))] <= threshold)
        size -= size >> 1
    return low, threshold
