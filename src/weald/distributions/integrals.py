"""Kernels for the closed-form integrals of Gaussian mixtures: CDF, expected excess and CRPS.

`y` and `out` are (n, d), and `sign` is 1 for the upper side or -1 for the lower. Differences are
taken in the user's units, where they are exact, and then divided by the scale.
"""

import math

from weald.distributions.components import Components
from weald.distributions.normal import overshoot, upper_tail
from weald.runtime.arrays import F64, F64x2
from weald.runtime.compiling import inlined, kernel
from weald.runtime.intrinsics import add_in_any_order


@kernel
def tail_mass(block: Components, scale: F64, y: F64x2, out: F64x2, sign: float) -> None:
    """Set `out` to the probability of lying beyond y, on the side that `sign` gives."""
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            weights, means, variances = one_output(block, i, j)
            unit, mass, total = sign / scale[j], 0.0, 0.0
            for k in range(len(weights)):
                tail, _ = upper_tail((y[i, j] - means[k]) * unit / math.sqrt(variances[k]))
                mass = add_in_any_order(mass, weights[k] * tail)
                total = add_in_any_order(total, weights[k])
            out[i, j] = min(mass / total, 1.0)


@kernel
def expected_excess(block: Components, scale: F64, y: F64x2, out: F64x2, sign: float) -> None:
    """Set `out` to E max(sign (Y - y), 0)."""
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            weights, means, variances = one_output(block, i, j)
            unit, total = sign / scale[j], 0.0
            for k in range(len(weights)):
                gap = (means[k] - y[i, j]) * unit
                excess = max(gap, 0.0) + overshoot(gap, variances[k])
                total = add_in_any_order(total, weights[k] * excess if weights[k] else 0.0)
            out[i, j] = total * scale[j]


@kernel
def crps(block: Components, scale: F64, y: F64x2, out: F64x2) -> None:
    """Set `out` to E|Y - y| - E|Y - Y'| / 2. The difference of two components is again normal."""
    for i in range(y.shape[0]):
        for j in range(y.shape[1]):
            weights, means, variances = one_output(block, i, j)
            unit, total = 1 / scale[j], 0.0
            for k in range(len(weights)):
                if weights[k] == 0:
                    continue
                pairs = weights[k] * math.sqrt(variances[k] / math.pi)  # Half, with itself.
                for other in range(k):
                    gap = (means[k] - means[other]) * unit
                    distance = _mean_distance(gap, variances[k] + variances[other])
                    pairs = add_in_any_order(pairs, weights[other] * distance)
                error = _mean_distance((means[k] - y[i, j]) * unit, variances[k])
                total += weights[k] * (error - pairs)
            out[i, j] = total * scale[j]


@inlined
def one_output(block: Components, i: int, j: int) -> tuple[F64, F64, F64]:
    """Return the weights, means and variances of row i's output j."""
    return block.weights[i], block.means[i, j], block.covariances[i, j, j]


@inlined
def _mean_distance(mean: float, variance: float) -> float:
    """Return E|X| for a normal X."""
    return abs(mean) + 2 * overshoot(mean, variance)
