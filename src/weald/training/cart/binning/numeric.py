"""The candidate splits of a number, as ways to put a node's rows in ordered cells."""

import math

import numpy as np

from weald.runtime.arrays import F64, U32
from weald.runtime.compiling import helper, inlined
from weald.runtime.streams import uniform
from weald.training.cart.binning.gathering import Span
from weald.training.cart.data.float_keys import are_far_apart, key_of, value_of
from weald.training.cart.data.ranking import Ranks


@inlined
def coarse_cells(cell: U32, ranks: U32, span: Span, first: int, n_bins: int) -> int:
    """Like `exact_cells`, with `n_bins` cells that span equally many ranks."""
    low, step = span.low, np.uint32((n_bins << 32) // (span.high - span.low + 1))
    for i in range(len(ranks)):
        cell[i] = (np.uint64(np.uint32(ranks[i] - low)) * step >> np.uint64(32)) + np.uint64(first)
    return n_bins + first


@inlined
def two_cells(cell: U32, ranks: U32, boundary: int, first: int) -> int:
    """Like `exact_cells`, with one cell up to the boundary and one above it."""
    for i in range(len(ranks)):
        cell[i] = first + (ranks[i] > np.uint32(boundary))
    return first + 2


@inlined
def place_missing(cell: U32, ranks: U32, place: int) -> None:
    for i in range(len(ranks)):
        cell[i] = cell[i] if ranks[i] else place


@inlined
def draw_cut(ranks: Ranks, feature: int, span: Span, n_steps: int, seed: int) -> tuple[int, float]:
    """Draw a threshold uniformly within the span. Return the last rank or key on its left, and it.

    Unless `n_steps` is 0, the draw is from the middles of so many equal steps.
    """
    u = uniform(seed, 0)
    u = (math.floor(u * n_steps) + 0.5) / n_steps if n_steps else u
    if span.rounded:
        key = _key_between(span.low, span.high, u)
        return key, value_of(key)
    return _rank_between(ranks.values[ranks.first_value[feature] :], span.low, span.high, u)


@inlined
def _key_between(low: int, high: int, u: float) -> int:
    return min(max(key_of(value_of(low) * (1 - u) + value_of(high) * u), low), high - 1)


@helper
def _rank_between(values: F64, low: int, high: int, u: float) -> tuple[int, float]:
    """Where keys would have served, the threshold is theirs, so storage makes no difference."""
    least, most = values[low], values[high]
    threshold = least * (1 - u) + most * u
    if are_far_apart(key_of(least), key_of(most)):
        threshold = value_of(_key_between(key_of(least), key_of(most), u))
    elif not least <= threshold < most:  # An infinity is split off by itself.
        threshold = least if least == -math.inf or low == high else values[high - 1]
    size = high - low
    while size > 1:
        low += (size >> 1) * (values[np.uint64(low + (size >> 1))] <= threshold)
        size -= size >> 1
    return low, threshold
