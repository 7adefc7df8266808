"""The mass, mean and variance of a standard normal variable within an interval, in SIMD float32."""

import math

from weald.runtime.compiling import inlined
from weald.runtime.lanes import Lanes, exp, if_positive, maximum, splat

_ROOT_2_PI = math.sqrt(2 * math.pi)
_NARROW = 0.3  # Below this width, times 1 + the distance from 0, a series is the more precise.
_REACH = 8.0  # So much further out, the density is nothing in float32.
_POLE = 4.0

# (x + _POLE) Q(x) / phi(x) as a polynomial in (x - _POLE) / (x + _POLE), top first. It is exact at
# 11 Chebyshev points. Fitted on import, its last bits would differ from those of the shipped code.
_MILLS = (
    -4.19438e-06, -0.00039384534, 0.00033466055, 0.003918705, -0.008722642, -0.01882952,
    0.15139183, -0.46755338, 0.9704096, -1.5237703, 1.8932191,
)  # fmt: skip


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
