"""Kernels that compute the impurity decrease of every cut between a node's bins, by criterion."""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, F64x2, Record
from weald.runtime.compiling import helper, inlined, outlined
from weald.runtime.elementary import log
from weald.runtime.intrinsics import add_in_any_order, bits_of, from_bits
from weald.training.cart import state
from weald.training.cart.criteria.absolute_error import add_median_gains
from weald.training.cart.state import ABSOLUTE, FORBIDDEN, Histogram, Params, Samples, Workspace


@inlined
def score_cuts(samples: Samples, n_runs: int, n_bins: int, params: Params, work: Workspace) -> None:
    """Set each cut's gain in `work.hist`, from the sums S and weights W on its left and right.

    For the squared error that is (S_left - mean W_left)² W / (W_left W_right), and for entropy and
    the Poisson deviance, the sum over both sides of S log(S / (mean W)). Outputs and classes add.
    """
    hist, n, last = work.hist, samples.run_start[n_runs], np.uint64(n_bins - 1)
    gains, left, squared = hist.gains, hist.left_weight, params.criterion == state.SQUARED
    n_shared = len(samples.weighted_y)  # The outputs that are weighted by `samples.weight`.
    for cut in range(last):
        gains[cut] = 0.0
    if params.criterion == ABSOLUTE:
        add_median_gains(n, n_bins, work)
        n_shared = 0
    elif len(samples.observed):
        _add_observed_gains(samples.weighted_y, samples.observed, n, n_bins, params.criterion, hist)
        n_shared, squared = 0, False
    _cumulate(left, n_bins, hist.bins[:n], samples.weight)
    weight, binary = left[last], squared and n_runs == 2  # Then both classes gain the same.
    for k in range(n_shared):
        for run in range(1 if binary else 0, n_runs):
            start, stop = np.uint64(samples.run_start[run]), np.uint64(samples.run_start[run + 1])
            _cumulate(hist.left_sum, n_bins, hist.bins[start:stop], samples.weighted_y[k, start:])
            if squared:
                mean = hist.left_sum[last] / weight
                for cut in range(last):
                    excess = hist.left_sum[cut] - mean * left[cut]
                    gains[cut] += excess * excess
            elif hist.left_sum[last] > 0:
                _add_deviance_gains(hist, n_bins - 1, params.criterion == state.POISSON)
    factor, min_weight = weight * (1 + binary), max(params.min_weight_leaf, 1e-300)
    for cut in range(last):
        right = weight - left[cut]
        gain = gains[cut] * factor / (left[cut] * right) if squared else gains[cut]
        allowed = (min(left[cut], right) >= min_weight) & (gain > -math.inf)
        gains[cut] = max(gain, 0.0) if allowed else FORBIDDEN
    if params.min_samples_leaf > 1:
        _cumulate(hist.left_count, n_bins, hist.bins[:n], samples.n_rows)
        count = hist.left_count[last]
        for cut in range(last):
            fewest = min(hist.left_count[cut], count - hist.left_count[cut])
            gains[cut] = gains[cut] if fewest >= params.min_samples_leaf else FORBIDDEN


@inlined
def _cumulate(sums: F64, n_bins: int, bins: U32, terms: F64) -> None:
    """Set `sums[b]` to the sum of the terms of the rows in the bins up to b."""
    if n_bins == 2:  # Adding to two bins in memory, each addition would wait for the last.
        right = whole = 0.0
        for i in range(len(bins)):
            right = add_in_any_order(right, terms[i] * np.int32(bins[i]))
            whole = add_in_any_order(whole, terms[i])
        sums[0], sums[1] = whole - right, whole
        return
    for b in range(n_bins):
        sums[b] = 0.0
    for i in range(len(bins)):
        sums[bins[i]] += terms[i]
    total = 0.0
    for b in range(n_bins):
        total += sums[b]
        sums[b] = total


@helper
def _add_deviance_gains(hist: Histogram, n_cuts: int, is_poisson: bool) -> None:
    """Add one class's gain in entropy, or one output's in Poisson deviance, to each cut."""
    total, weight = hist.left_sum[n_cuts], hist.left_weight[n_cuts]
    for cut in range(n_cuts):
        expected = total * hist.left_weight[cut] / weight
        hist.gains[cut] += _deviance_gain(hist.left_sum[cut], expected, total, is_poisson)


@inlined
def _deviance_gain(left: float, expected: float, total: float, is_poisson: bool) -> float:
    """Return the gain of a cut that has the sum `left` on its left, where `expected` would gain 0.

    A Poisson cut is ruled out if either side's sum is 0, as that side would predict a rate of 0.
    """
    right, expected = total - left, max(expected, 1e-300)
    gain = left * log(max(left / expected, 1e-300))
    gain += right * log(max(right / max(total - expected, 1e-300), 1e-300))
    return -math.inf if is_poisson & (min(left, right) <= 1e-13 * total) else gain


@outlined
def _add_observed_gains(
    weighted_y: F64x2, observed: F64x2, n: int, n_bins: int, criterion: int, hist: Histogram
) -> None:
    """Add to each cut the gain of each output, among the rows that have that output.

    A cut that leaves all of those on one side gains nothing, as the other inherits their value.
    """
    sums, weights, last = hist.left_sum, hist.left_weight, np.uint64(n_bins - 1)
    for k in range(len(observed)):
        _cumulate(weights, n_bins, hist.bins[:n], observed[k])
        _cumulate(sums, n_bins, hist.bins[:n], weighted_y[k])
        total, weight = sums[last], weights[last]
        for cut in range(last if criterion == state.SQUARED or total > 0 else np.uint64(0)):
            left, right = weights[cut], weight - weights[cut]
            expected = total * left / weight
            if criterion == state.SQUARED:
                gain = (sums[cut] - expected) ** 2 * weight / (left * right)
            else:
                gain = _deviance_gain(sums[cut], expected, total, criterion == state.POISSON)
            hist.gains[cut] += gain if min(left, right) > 1e-13 * weight else 0.0


@helper
def enforce_monotonic(
    node: Record, direction: int, hist: Histogram, n_cuts: int, centre: float, params: Params
) -> None:
    """Forbid the cuts whose sides' values are in the wrong order, or outside the node's bounds."""
    sums, weights = hist.left_sum, hist.left_weight
    for cut in range(n_cuts):
        if params.criterion != ABSOLUTE:  # The last sums were those of the output, or of class 1.
            total, weight = sums[cut], weights[cut]
            hist.left_value[cut] = centre + total / weight
            hist.right_value[cut] = centre + (sums[n_cuts] - total) / (weights[n_cuts] - weight)
        left, right = hist.left_value[cut], hist.right_value[cut]
        inside = node.lower_bound <= min(left, right) and max(left, right) <= node.upper_bound
        if not (inside and (right - left) * direction >= 0):
            hist.gains[cut] = FORBIDDEN


@inlined
def max_gain(gains: F64) -> float:
    """Return the greatest gain, found among the floats' bits, since a max of integers vectorises.

    The bits of the floats that are not negative sort as the floats do.
    """
    best = bits_of(FORBIDDEN)
    for cut in range(len(gains)):
        best = max(best, bits_of(gains[cut]))
    return from_bits(best)
