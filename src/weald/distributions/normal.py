"""The standard normal's density and tail probability for kernels, accurate far into the tail.

Everything follows from the density f and the mean excess c(t) = E[Z - t | Z > t]: the tail's mass
is f / (t + c), and the expected overshoot is that times c. Neither involves a subtraction, so the
relative error stays small, and all of the arithmetic vectorises.
"""

import math

from weald.runtime.compiling import inlined
from weald.runtime.elementary import cubic, precise_exp
from weald.runtime.intrinsics import multiply_add

_MAX_Z = 37.4  # Beyond this the density is below 1e-304, and counts as zero.
_PEAK = 1 / math.sqrt(2 * math.pi)

# c is the ratio of these polynomials, to 4e-16. They interpolate it on [0, 37.5], at Chebyshev
# points of t / (t + 4). Powers ascend.
_NUMERATOR = (
    0.7978845608028653, 1.0076572329648223, 0.6485331013578169, 0.2707916742992664,
    0.07973608510815705, 0.017053911163389633, 0.00264371498891821, 0.0002869796503768479,
    1.9922614382810855e-05, 6.832931290067903e-07,
)  # fmt: skip
_DENOMINATOR = (
    1.0, 1.7183406321556625, 1.458779078488439, 0.7929728186530861, 0.3032067321383361,
    0.08490395994767203, 0.017623771396012202, 0.0026835601998811518, 0.00028834623694669266,
    1.9922614379514735e-05, 6.8329312902256e-07,
)  # fmt: skip


@inlined
def upper_tail(z: float) -> tuple[float, float]:
    """Return P(Z > z), and the density at z."""
    density, mass, _ = _tail(abs(z))
    return mass if z > 0 else 1 - mass, density


@inlined
def overshoot(mean: float, variance: float) -> float:
    """Return how far, on average, a normal variable passes zero on the side away from its mean."""
    deviation = math.sqrt(variance)
    return deviation * _tail(abs(mean) / deviation)[2]


@inlined
def _tail(t: float) -> tuple[float, float, float]:
    """For t >= 0, return the density, P(Z > t) and E max(Z - t, 0)."""
    t = min(t, _MAX_Z)
    t2 = t * t
    top, bottom = (
        _polynomial(_NUMERATOR, t),
        _polynomial(_DENOMINATOR, t) + _DENOMINATOR[10] * t2**5,
    )
    density = precise_exp(-0.5 * t2) * (_PEAK if t < _MAX_Z else 0.0)
    reciprocal = 1 / (t * bottom + top)
    return density, density * (bottom * reciprocal), density * (top * reciprocal)


@inlined
def _polynomial(c: tuple[float, ...], t: float) -> float:
    """Evaluate a polynomial's first ten terms, in groups that can run in parallel."""
    t2 = t * t
    t4 = t2 * t2
    low, middle = cubic(t, t2, c[0], c[1], c[2], c[3]), cubic(t, t2, c[4], c[5], c[6], c[7])
    return multiply_add(t4, multiply_add(t4, multiply_add(c[9], t, c[8]), middle), low)
