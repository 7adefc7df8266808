"""The likelihood of a value that lies in an interval, compiled, with its derivatives.

A value is its score plus a scale times a standard error Z, whose mean is 0. An exact value costs
-log f(z) + log(scale), and an interval -log P(low < Z < high).
"""

import math
from typing import TypeAlias

import numpy as np

from weald.runtime.arrays import F32, F64, F64x2
from weald.runtime.compiling import helper, kernel
from weald.training.boosting.records import Gradients

ERROR_DISTRIBUTIONS = "normal", "logistic", "extreme_value"
_NORMAL, _LOGISTIC, _EXTREME = range(3)

_OPEN = 37.0  # An end this far out is as good as infinite.
_NARROW = 1e-4  # Within so little, the density is taken as constant.
_MAX_STEP = 3.0  # In scales. A flat tail has no curvature to limit a Newton step.
_EULER = float(np.euler_gamma)

_Terms: TypeAlias = tuple[float, float, float, float, float]
"""A loss, its two derivatives by the score in scales, and its two by the log of the scale."""


@kernel
def interval_loss(
    ends: F64x2,
    scores: F64,
    weights: F32,
    gradients: Gradients,
    by_scale: F64x2,
    scale: float,
    distribution: int,
) -> float:
    """Fill in the rows' weighted derivatives, and return their weighted loss.

    `ends` is (n_rows, 2). `gradients` are those of scale² times the loss, so that an exact value
    with normal errors has the squared error's. `by_scale`, (n_rows, 2), gets the slope by the log
    of the scale, and the size of the curvature.
    """
    total, log_scale = 0.0, math.log(scale)
    farthest = 10.0 if distribution == _EXTREME else 25.0
    for row in range(len(scores)):
        low, high = (ends[row, 0] - scores[row]) / scale, (ends[row, 1] - scores[row]) / scale
        width = high - low
        # Beyond this range the loss goes on in a straight line, where its terms would overflow.
        excess = max(low - farthest, 0.0) + min(high + 25.0, 0.0)
        if width < _NARROW:
            loss, g, h, slope, curvature = _point(distribution, (low + high) / 2 - excess)
            loss += -math.log(width) if width > 0 else log_scale
        else:
            low, high = max(low - excess, -_OPEN), min(high - excess, _OPEN)
            loss, g, h, slope, curvature = _interval(distribution, low, high)
        weight, beyond = weights[row], -g * excess
        if distribution != _NORMAL:
            h = max(h, abs(g) / _MAX_STEP)
        gradients[row].g, gradients[row].h = weight * g * scale, weight * max(h, 0.0)
        by_scale[row, 0] = weight * (slope - beyond)
        by_scale[row, 1] = weight * abs(curvature + beyond)
        total += weight * (loss + beyond)
    return total


@helper
def _point(distribution: int, z: float) -> _Terms:
    loss, slope, curvature = _log_density(distribution, z)
    return loss, -slope, curvature, 1 - z * slope, z * slope + z * z * curvature


@helper
def _interval(distribution: int, low: float, high: float) -> _Terms:
    """Take the interval's probability from the nearer tail, where no digits cancel."""
    is_upper = low + high > 0
    near, far = (low, high) if is_upper else (high, low)
    log_mass = _log_tail(distribution, near, is_upper)
    if abs(far) < _OPEN:
        log_mass += math.log(-math.expm1(_log_tail(distribution, far, is_upper) - log_mass))
    g = h = slope = curvature = 0.0
    for z, sign in ((low, -1.0), (high, 1.0)):
        if abs(z) < _OPEN:
            loss, decay, _ = _log_density(distribution, z)
            ratio = sign * math.exp(-loss - log_mass)
            g, h = g + ratio, h + ratio * decay
            slope, curvature = slope + ratio * z, curvature + ratio * z * z * decay
    return -log_mass, g, h + g * g, slope, curvature + slope * slope - slope


@helper
def _log_density(distribution: int, z: float) -> tuple[float, float, float]:
    """Return -log f(z), and its first two derivatives."""
    if distribution == _NORMAL:
        return (z * z + math.log(2 * math.pi)) / 2, z, 1.0
    if distribution == _LOGISTIC:
        slope = math.tanh(z / 2)
        return abs(z) + 2 * math.log1p(math.exp(-abs(z))), slope, (1 - slope * slope) / 2
    hazard = math.exp(z - _EULER)
    return hazard - z + _EULER, hazard - 1, hazard


@helper
def _log_tail(distribution: int, z: float, is_upper: bool) -> float:
    """Return log P(Z > z), or else log P(Z < z)."""
    outward = z if is_upper else -z
    if distribution == _NORMAL:
        return math.log(math.erfc(outward / math.sqrt(2)) / 2)
    if distribution == _LOGISTIC:
        return -math.log1p(math.exp(outward))
    hazard = math.exp(z - _EULER)
    return -hazard if is_upper else math.log(-math.expm1(-hazard))
