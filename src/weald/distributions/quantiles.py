"""Quantiles of Gaussian mixtures, by Halley's method within a shrinking bracket.

A level above one half is found as a lower quantile of the mirrored mixture, so that both tails are
equally accurate. The iteration works on the logarithm of the CDF, which far out is nearly a
parabola. Where spikes or flat stretches defeat it, the bracket is cut instead.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from weald.distributions.components import Components
from weald.distributions.integrals import one_output
from weald.distributions.normal import upper_tail
from weald.runtime.arrays import F64, F64x2, F64x3
from weald.runtime.compiling import helper, kernel
from weald.runtime.intrinsics import add_in_any_order, bits_of, from_bits, min_in_any_order

_TOLERANCE = 1e-12  # Relative to the tail's mass. It exceeds the rounding in a sum of weights.
_LAST_STEP = 1e-4  # Of the narrowest deviation. A step's error is about the cube of its size.
_MAX_Z = 8.0  # Beyond this many deviations a component has less mass than the tolerance.


class _Univariate(NamedTuple):
    """One mixture of one output, in units of its scale."""

    weights: F64
    means: F64
    deviations: F64
    inverse: F64  # 1 / deviations


def quantiles(block: Components, scale: F64, levels: F64) -> F64x3:
    """Return (n, len(levels), d) quantiles. Not even by rounding does one cross another."""
    n_rows, n_outputs, n_components = block.means.shape
    levels, positions = np.unique(levels, return_inverse=True)
    out = np.empty((n_rows, len(levels), n_outputs))
    _solve_all(
        block, scale, levels, ndtri(levels), np.zeros((4, n_components + -n_components % 8)), out
    )
    return out[:, positions]


@kernel
def _solve_all(block: Components, scale: F64, levels: F64, z: F64, work: F64x2, out: F64x3) -> None:
    """Fill `out` (n, n_levels, d) with the quantiles at `levels`, which ascend.

    `z` holds the standard normal's quantiles at the levels, and `work` is scratch space of zeros,
    (4, K and on to whole vectors).
    """
    mix = _Univariate(work[0], work[1], work[2], work[3])
    for i in range(out.shape[0]):
        for j in range(out.shape[2]):
            weights, means, variances = one_output(block, i, j)
            narrowest = math.inf
            for k in range(len(weights)):
                mix.weights[k], mix.deviations[k] = weights[k], math.sqrt(variances[k])
                mix.inverse[k] = 1 / mix.deviations[k]
                narrowest = min_in_any_order(narrowest, mix.deviations[k])
            quantile = -math.inf
            for q in range(len(levels)):
                sign = -1.0 if levels[q] > 0.5 else 1.0
                unit = sign / scale[j]
                for k in range(len(weights)):
                    mix.means[k] = means[k] * unit
                root = _solve(mix, min(levels[q], 1 - levels[q]), -abs(z[q]), narrowest)
                out[i, q, j] = quantile = max(quantile, root / unit)


@helper
def _solve(mix: _Univariate, level: float, z: float, narrowest: float) -> float:
    """Return the x at which the CDF equals `level`, whose standard normal quantile is `z`.

    The first bracket spans the components' own quantiles at that level.
    """
    if level == 0:
        return -math.inf
    low = depth = math.inf
    for k in range(len(mix.weights)):
        quantile = mix.means[k] + z * mix.deviations[k]
        absent = 0.0 if mix.weights[k] > 0 else math.inf
        low = min_in_any_order(low, absent + quantile)
        depth = min_in_any_order(depth, absent - quantile)
    high = -depth
    if not low < high:
        return low
    mean, std = _moments(mix, low)
    x, last_error = min(max(mean + z * std, low), high), math.inf
    while True:
        mass, density, slope = _evaluate(mix, x)
        error = math.log(mass / level)
        if abs(error) < _TOLERANCE:
            return x if density * std > 1e-3 * level else _centre_in_gap(mix, x)
        low, high = x if error < 0 else low, high if error < 0 else x
        newton = -error * mass / density
        curvature = newton * (slope / density - density / mass) / 2
        guess = x + newton / min(max(1 + curvature, 0.5), 2.0)
        if abs(newton) < _LAST_STEP * narrowest and density * std > 1e-3 * level:
            return guess
        if guess == x:
            guess = _next_float(x, error < 0)
        if low < guess < high and abs(error) < last_error / 2:
            x, last_error = guess, abs(error)
        else:
            x, last_error = _bisect(mix, low, high), math.inf
            if not low < x < high:  # No float lies between them.
                return high


@helper
def _next_float(x: float, upward: bool) -> float:
    """Return `np.nextafter` of a finite x. Numba's own would need Numba at run time."""
    if x == 0:
        return 5e-324 if upward else -5e-324
    return from_bits(bits_of(x) + (1 if (x > 0) == upward else -1))


@helper
def _moments(mix: _Univariate, origin: float) -> tuple[float, float]:
    """Return the mean and deviation, roughly: they serve for a first guess."""
    first = second = 0.0
    for k in range(len(mix.weights)):
        offset = mix.means[k] - origin
        first = add_in_any_order(first, mix.weights[k] * offset)
        second = add_in_any_order(second, mix.weights[k] * (offset**2 + mix.deviations[k] ** 2))
    return origin + first, math.sqrt(second - first**2) if first**2 < second < math.inf else 0.0


@helper
def _evaluate(mix: _Univariate, x: float) -> tuple[float, float, float]:
    """Return the CDF at x, and its first two derivatives."""
    mass = density = slope = 0.0
    for k in range(len(mix.weights)):
        z = (mix.means[k] - x) * mix.inverse[k]
        tail, height = upper_tail(z)
        height *= mix.weights[k] * mix.inverse[k]
        mass = add_in_any_order(mass, mix.weights[k] * tail)
        density = add_in_any_order(density, height)
        slope = add_in_any_order(slope, height * z * mix.inverse[k])
    return mass, density, slope


@helper
def _bisect(mix: _Univariate, low: float, high: float) -> float:
    """Return the point at which to cut the bracket: the component's edge nearest to its middle.

    If no edge is inside, return the middle. Plain bisection would take twenty steps to close in on
    a spike.
    """
    cut = middle = low + (high - low) / 2
    nearest = math.inf
    for k in range(len(mix.weights)):
        edge = mix.means[k] + math.copysign(_MAX_Z * mix.deviations[k], middle - mix.means[k])
        distance = abs(edge - middle)
        cut, nearest = edge if distance < nearest else cut, min(nearest, distance)
    return cut if low < cut < high else middle


@helper
def _centre_in_gap(mix: _Univariate, x: float) -> float:
    """Return the middle of the gap between components that x is in or beside, or else x.

    Every point of such a gap is a root, and rounding must not be what chooses among them.
    """
    start, end = -math.inf, math.inf
    for k in range(len(mix.weights)):
        if mix.weights[k] > 0 and mix.means[k] < x:
            start = max(start, mix.means[k] + _MAX_Z * mix.deviations[k])
        elif mix.weights[k] > 0:
            end = min(end, mix.means[k] - _MAX_Z * mix.deviations[k])
    middle = start + (end - start) / 2
    is_root = abs(_evaluate(mix, middle)[0] / _evaluate(mix, x)[0] - 1) < 2 * _TOLERANCE
    return middle if is_root and math.isfinite(middle) else x
