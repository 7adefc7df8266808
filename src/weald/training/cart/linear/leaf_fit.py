"""A node's equation: a ridge regression that is pulled toward its parent's.

The penalty weighs as much as `smoothing` rows that lie on the parent's plane. For uncorrelated
regressors that gives M5's rule, (n * own + smoothing * parent's) / (n + smoothing), all the way
down the path. It is scaled by the share of the parent's error that the node's rows cannot explain,
so that what is exactly linear is fitted exactly.
"""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, F64x2, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.lanes import lanes
from weald.training.cart.linear.algebra import eliminate, standardise, substitute
from weald.training.cart.linear.state import Planes
from weald.training.cart.state import Sample
from weald.training.numeric_columns import Numbers

ALL, SOME, SCRATCH = range(3)
"""The three `grams`."""

_DOUBT = 10  # Degrees of freedom. With fewer, a close fit may well be chance.
_LEAST_PENALTY = 1e-10  # Of the node's weight. It keeps rounding from passing for a slope.


@outlined
def fit_plane(
    node: Record,
    i: int,
    values: F64x2,
    rows: U32,
    y: F64x2,
    numbers: Numbers,
    planes: Planes,
    sample: Sample,
    scratch: F64,
) -> None:
    """Follow `summarise`: make node i's value, impurity and amounts those of its plane."""
    n, design, size = len(rows), planes.design, 1 + len(planes.regressors)
    for r in range(n):
        design[r, 0] = math.sqrt(sample.weight[r])
    for j in range(size - 1):
        column = numbers.values[planes.regressors[j]]
        standardise(scratch, planes.spreads[i, j], column, rows, sample.weight)
        for r in range(n):
            design[r, 1 + j] = scratch[r] * design[r, 0]
    system = planes.grams[SCRATCH]
    for k in range(len(y)):
        _inherit(i, k, planes.parent[i] if node.impurity else -1, values, planes)
        for r in range(n):
            design[r, size + k] = (y[k, rows[r]] - values[i, k]) * design[r, 0]
        for j in range(size - 1):
            system[1 + j, size + k] = planes.slopes[i, k, j] * planes.spreads[i, j].deviation
        system[0, size + k] = 0.0
    _subtract_fit(planes, n, size)

    penalty = planes.smoothing * _unexplained_share(planes, n, size) / n + _LEAST_PENALTY
    copy_gram(system, planes.grams[ALL])
    for j in range(size):
        system[j, j] += penalty * node.weight
        eliminate(system, j, len(system))
    for k in range(len(y)):
        substitute(system, size, size + k)
        values[i, k] += system[0, size + k]
        for j in range(size - 1):
            if planes.spreads[i, j].deviation:
                planes.slopes[i, k, j] += system[1 + j, size + k] / planes.spreads[i, j].deviation
    _subtract_fit(planes, n, size)

    impurity = 0.0
    for k in range(len(y)):
        impurity += planes.grams[ALL, size + k, size + k]
        planes.noise[i, k] = planes.grams[ALL, size + k, size + k] / node.weight
        for r in range(n):
            sample.amounts[k, r] = design[r, size + k] * design[r, 0]
    node.impurity = impurity if impurity > 1e-16 * node.impurity else 0.0


@inlined
def _inherit(i: int, k: int, parent: int, values: F64x2, planes: Planes) -> None:
    """Start from the parent's plane, about this node's centre. The root, and a node whose targets
    are all equal, start flat at their mean."""
    if parent >= 0:
        values[i, k] = values[parent, k]
    for j in range(len(planes.regressors)):
        here = planes.spreads[i, j]
        inherits = parent >= 0 and here.low <= here.high
        slope = planes.slopes[i, k, j] = planes.slopes[parent, k, j] if inherits else 0.0
        if slope:
            values[i, k] += slope * (here.centre - planes.spreads[parent, j].centre)


@outlined
def _subtract_fit(planes: Planes, n: int, size: int) -> None:
    """Take the solution in the scratch system off the residuals, and sum the products anew."""
    design, system, total = planes.design, planes.grams[SCRATCH], planes.grams[ALL]
    clear_gram(total)
    for r in range(np.uint64(n)):
        for k in range(np.uint64(size), np.uint64(len(total))):
            fitted = 0.0
            for j in range(np.uint64(size)):
                fitted += system[j, k] * design[r, j]
            design[r, k] -= fitted
    for r in range(np.uint64(n)):
        add_row(total, design, r, 1.0)


@inlined
def _unexplained_share(planes: Planes, n: int, size: int) -> float:
    """Compare the variance about a free fit, by its degrees of freedom, with that before."""
    total, before = planes.grams[ALL], 0.0
    for k in range(size, len(total)):
        before += total[k, k]
    copy_gram(planes.grams[SCRATCH], total)
    after, used = fit_error(planes, 0.0)
    if not (n > used and before > 0):
        return 1.0
    share = min(after / (n - used) / (before / n), 1.0)
    return math.pow(share, (n - used) / (n - used + _DOUBT))


@outlined
def fit_error(planes: Planes, ridge: float) -> tuple[float, float]:
    """Solve the scratch system. Return the penalised error, and about how many parameters it uses.

    The penalty is the share `ridge` of each regressor's sum of squares.
    """
    system, penalties, size = planes.grams[SCRATCH], planes.penalties, 1 + len(planes.regressors)
    used, error = 1.0, 0.0
    eliminate(system, 0, len(system))
    for j in range(np.uint64(1), np.uint64(size)):
        penalties[j] = ridge * max(system[j, j], 0.0) + _LEAST_PENALTY * planes.grams[ALL, 0, 0]
    for j in range(np.uint64(1), np.uint64(size)):
        system[j, j] = max(system[j, j], 0.0) + penalties[j]
        used += 1 - penalties[j] / system[j, j]
        eliminate(system, j, len(system))
    for k in range(size, len(system)):
        error += max(system[k, k], 0.0)
    return error, used


@inlined
def add_row(gram: F64x2, design: F64x2, r: int, sign: float) -> None:
    row = lanes(design)[r] * sign
    for a in range(np.uint64(len(gram))):
        lanes(gram)[a] += row * design[r, a]


@inlined
def copy_gram(out: F64x2, gram: F64x2) -> None:
    for a in range(np.uint64(len(gram))):
        lanes(out)[a] = lanes(gram)[a]


@inlined
def clear_gram(gram: F64x2) -> None:
    for i in range(np.uint64(gram.size)):
        gram.flat[i] = 0.0
