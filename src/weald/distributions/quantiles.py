"""Quantiles of a block of mixtures, by Halley's method within a shrinking bracket.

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
from weald.runtime.intrinsics import add_in_any_order

_TOLERANCE = 1e-12  # Relative to the tail's mass. It exceeds the rounding in a sum of weights.
_REACH = 8.0  # Beyond this many deviations a component has less mass than that.


class _Line(NamedTuple):
    """One mixture of one output, in units of its scale."""

    weights: F64
    means: F64
    deviations: F64
    sharpness: F64  # 1 / deviations


def quantiles(parts: Components, scale: F64, levels: F64) -> F64x3:
    """Return (n, len(levels), d) quantiles. Not even by rounding does one cross another."""
    n_rows, n_outputs, n_components = parts.means.shape
    levels, positions = np.unique(levels, return_inverse=True)
    out = np.empty((n_rows, len(levels), n_outputs))
    _solve_all(parts, scale, levels, ndtri(levels), np.empty((3, n_components)), out)
    return out[:, positions]


@kernel
def _solve_all(parts: Components, scale: F64, levels: F64, z: F64, work: F64x2, out: F64x3) -> None:
    """`levels` ascend, and `z` holds the standard normal's quantiles at them."""
    for i in range(out.shape[0]):
        for j in range(out.shape[2]):
            weights, means, variances = one_output(parts, i, j)
            line = _Line(weights, work[0], work[1], work[2])
            for k in range(len(weights)):
                line.deviations[k] = math.sqrt(variances[k])
                line.sharpness[k] = 1 / line.deviations[k]
            quantile = -math.inf
            for q in range(len(levels)):
                sign = -1.0 if levels[q] > 0.5 else 1.0
                unit = sign / scale[j]
                for k in range(len(weights)):
                    line.means[k] = means[k] * unit
                root = _solve(line, min(levels[q], 1 - levels[q]), -abs(z[q]))
                out[i, q, j] = quantile = max(quantile, root / unit)


@helper
def _solve(line: _Line, level: float, z: float) -> float:
    """Find where the CDF is `level`. That is among the points where the components' CDFs are."""
    low, high = math.inf, -math.inf
    for k in range(len(line.weights)):
        if line.weights[k] > 0:
            own = line.means[k] + z * line.deviations[k]
            low, high = min(low, own), max(high, own)
    if not low < high:
        return low
    mean, spread = _moments(line, low)
    x, last_error = min(max(mean + z * spread, low), high), math.inf
    while True:
        mass, density, slope = _evaluate(line, x)
        error = math.log(mass / level)
        if abs(error) < _TOLERANCE:
            return x if density * spread > 1e-3 * level else _centre_in_gap(line, x)
        low, high = x if error < 0 else low, high if error < 0 else x
        newton = -error * mass / density
        bend = newton * (slope / density - density / mass) / 2
        guess = x + newton / min(max(1 + bend, 0.5), 2.0)
        if guess == x:
            guess = np.nextafter(x, high if error < 0 else low)
        if low < guess < high and abs(error) < last_error / 2:
            x, last_error = guess, abs(error)
        else:
            x, last_error = _cut(line, low, high), math.inf
            if not low < x < high:  # No float lies between them.
                return high


@helper
def _moments(line: _Line, origin: float) -> tuple[float, float]:
    """Return the mean and deviation, roughly: they serve for a first guess."""
    first = second = 0.0
    for k in range(len(line.weights)):
        offset = line.means[k] - origin
        first = add_in_any_order(first, line.weights[k] * offset)
        second = add_in_any_order(second, line.weights[k] * (offset**2 + line.deviations[k] ** 2))
    return origin + first, math.sqrt(second - first**2) if first**2 < second < math.inf else 0.0


@helper
def _evaluate(line: _Line, x: float) -> tuple[float, float, float]:
    """Return the CDF at x, and its first two derivatives."""
    mass = density = slope = 0.0
    for k in range(len(line.weights)):
        z = (line.means[k] - x) * line.sharpness[k]
        tail, height = upper_tail(z)
        height *= line.weights[k] * line.sharpness[k]
        mass = add_in_any_order(mass, line.weights[k] * tail)
        density = add_in_any_order(density, height)
        slope = add_in_any_order(slope, height * z * line.sharpness[k])
    return mass, density, slope


@helper
def _cut(line: _Line, low: float, high: float) -> float:
    """Return the middle of the bracket or, if any is inside, the nearest edge of a component.

    Plain bisection would take twenty steps to close in on a spike.
    """
    cut = middle = low + (high - low) / 2
    nearest = math.inf
    for k in range(len(line.weights)):
        edge = line.means[k] + math.copysign(_REACH * line.deviations[k], middle - line.means[k])
        distance = abs(edge - middle)
        cut, nearest = edge if distance < nearest else cut, min(nearest, distance)
    return cut if low < cut < high else middle


@helper
def _centre_in_gap(line: _Line, x: float) -> float:
    """If x is beside or in a stretch that no component reaches, return the middle of that stretch.

    Every point of it is a root, and rounding must not be what chooses among them.
    """
    start, end = -math.inf, math.inf
    for k in range(len(line.weights)):
        if line.weights[k] > 0 and line.means[k] < x:
            start = max(start, line.means[k] + _REACH * line.deviations[k])
        elif line.weights[k] > 0:
            end = min(end, line.means[k] - _REACH * line.deviations[k])
    middle = start + (end - start) / 2
    is_root = abs(_evaluate(line, middle)[0] / _evaluate(line, x)[0] - 1) < 2 * _TOLERANCE
    return middle if is_root and math.isfinite(middle) else x
