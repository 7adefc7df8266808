"""The mass, mean and variance of a standard normal variable within an interval, in SIMD float32."""

import math

import numpy as np
from scipy.special import erfcx

from weald.runtime.compiling import inlined
from weald.runtime.lanes import Lanes, exp, if_positive, maximum, splat

_ROOT_2_PI = math.sqrt(2 * math.pi)
_NARROW = 0.3  # Below this width, times 1 + the distance from 0, a series is the more precise.
_REACH = 8.0  # So much further out, the density is nothing in float32.
_POLE = 4.0


def _mills_series() -> tuple[float, ...]:
    """Return (x + _POLE) Q(x) / phi(x) as a polynomial in (x - _POLE) / (x + _POLE), top first."""
    u = np.polynomial.chebyshev.chebpts1(11)
    x = _POLE * (1 + u) / (1 - u)
    values = (x + _POLE) * erfcx(x / math.sqrt(2)) * _ROOT_2_PI / 2
    return tuple(np.polyfit(u, values, len(u) - 1).astype(np.float32).tolist())


_MILLS = _mills_series()


@inlined
def _mills_ratio(x: Lanes) -> Lanes:
    """Return the mass above x >= 0, over the density at x."""
    inverse = 1 / (x + _POLE)
    u, series = (x - _POLE) * inverse, splat(0.0)
    for coefficient in _MILLS:
        series = series * u + coefficient
    return series * inverse


@inlined
def _minimum(a: Lanes, b: Lanes) -> Lanes:
    return -maximum(-a, -b)


@inlined
def truncate(start: Lanes, step: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return (x, length, mean, variance) for the interval from `start` to `start + step`.

    Its mass is `length` times the density at x, a form that does not underflow in the tails. The
    interval is first reflected, so that its middle is not negative.
    """
    sign = if_positive(2 * start + step, 1.0, -1.0)
    width, ends = abs(step), (sign * start, sign * (start + step))
    near = maximum(_minimum(ends[0], ends[1]), splat(-_REACH))
    x = maximum(near, 0.0)
    beyond = _minimum(if_positive(near, width, maximum(ends[0], ends[1])), splat(_REACH))
    at_near = exp(if_positive(near, 0.0, -near * near / 2))  # Densities, over that at x.
    at_far = exp(-beyond * (x + beyond / 2))
    tail = at_near * _mills_ratio(abs(near))
    length = if_positive(near, tail, _ROOT_2_PI - tail) - at_far * _mills_ratio(x + beyond)
    mean = (at_near - at_far) / length
    variance = 1 - ((mean - near) * at_near + (x + beyond - mean) * at_far) / length
    variance = _minimum(maximum(variance, 0.0), 1 / (1 + x * x))  # Far out, it is all rounding.

    middle, uniform = abs(start + step / 2), width * width / 12
    is_wide = width * (1 + middle) - _NARROW
    return (
        if_positive(is_wide, x, middle),
        if_positive(is_wide, length, width * (1 + (middle * middle - 1) * uniform / 2)),
        sign * if_positive(is_wide, mean, middle * (1 - uniform)),
        if_positive(is_wide, variance, uniform),
    )
