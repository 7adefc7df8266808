"""Fitting a node's linear model: a ridge regression that is shrunk toward its parent's model.

The penalty weighs as much as `smoothing` rows that the parent's model fits exactly. For
uncorrelated regressors that gives M5's rule, (n * own + smoothing * parent's) / (n + smoothing),
all the way down the path. The penalty is scaled by the fraction of the parent's error that the
node's rows cannot explain, so that what is exactly linear is fitted exactly.
"""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, F64x2, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.lanes import lanes
from weald.training.cart.linear.algebra import back_substitute, eliminate, standardise
from weald.training.cart.linear.state import Leaves, Linear
from weald.training.cart.state import Samples

ALL_ROWS, LEFT_ROWS, SCRATCH = range(3)
"""The indices of the three `Leaves.grams`."""

_PRIOR_DOF = 10  # With fewer degrees of freedom, a close fit may well be chance.
_MIN_PENALTY = 1e-10  # Times the node's weight. It keeps rounding from passing for a coefficient.


@outlined
def fit_linear_leaf(
    node: Record, i: int, values: F64x2, rows: U32, y: F64x2, linear: Linear, samples: Samples
) -> None:
    """Fit node i's linear model to the targets `y` (n_outputs, n_rows), after `evaluate_node`.

    The node's value becomes the intercept. Its impurity and `samples.weighted_y` become those of
    the residuals. With gaps, each output is fitted on its own rows. Cuts are then scored on all the
    rows, with a residual of 0 in each gap, so that the outputs still share one Gram matrix.
    """
    leaves, design, size = linear.leaves, linear.leaves.design, 1 + len(linear.leaves.regressors)
    has_gaps, impurity = len(samples.observed) > 0, 0.0
    for first in range(len(y) if has_gaps else 1):
        outputs = first, first + 1 if has_gaps else len(y)
        weights = samples.observed[first] if has_gaps else samples.weight
        _fill_design(i, rows, weights, samples.weight, linear)
        weight = _fit_outputs(node, i, values, rows, y, leaves, outputs, has_gaps)
        for k in range(outputs[0], outputs[1]):
            impurity += leaves.grams[ALL_ROWS, size + k, size + k]
            leaves.mse[i, k] = leaves.grams[ALL_ROWS, size + k, size + k] / max(weight, 1e-300)
            for r in range(len(rows)):
                samples.weighted_y[k, r] = design[r, size + k] * design[r, 0]
    node.impurity = impurity if impurity > 1e-16 * node.impurity else 0.0
    if has_gaps:
        _fill_design(i, rows, samples.weight, samples.weight, linear)
        clear_gram(leaves.grams[ALL_ROWS])
        for r in range(len(rows)):
            for k in range(len(y)):
                root = math.sqrt(samples.observed[k, r])
                design[r, size + k] = samples.weighted_y[k, r] / root if root else 0.0
            add_row(leaves.grams[ALL_ROWS], design, r, 1.0)


@outlined
def _fill_design(i: int, rows: U32, weights: F64, node_weights: F64, linear: Linear) -> None:
    """Write the intercept and the regressors, standardised over the node, times √`weights`."""
    leaves, design, z = linear.leaves, linear.leaves.design, linear.leaves.z_scores
    for r in range(len(rows)):
        design[r, 0] = math.sqrt(weights[r])
    for j in range(len(leaves.regressors)):
        column = linear.numeric.values[leaves.regressors[j]]
        standardise(z, leaves.stats[i, j], column, rows, node_weights)
        for r in range(len(rows)):
            design[r, 1 + j] = z[r] * design[r, 0]


@inlined
def _fit_outputs(
    node: Record,
    i: int,
    values: F64x2,
    rows: U32,
    y: F64x2,
    leaves: Leaves,
    outputs: tuple[int, int],
    has_gaps: bool,
) -> float:
    """Fit a range of outputs on the design's rows of positive weight, and return their weight."""
    design, system, size = leaves.design, leaves.grams[SCRATCH], 1 + len(leaves.regressors)
    n, n_observed = len(rows), 0
    clear_gram(system)
    for r in range(n):
        n_observed += design[r, 0] > 0
        for k in range(len(y)):
            design[r, size + k] = 0.0
    parent = leaves.parent[i] if node.impurity or not n_observed else -1
    for k in range(outputs[0], outputs[1]):
        _start_from_parent(i, k, parent, values, leaves)
        for r in range(n):
            if design[r, 0]:
                design[r, size + k] = (y[k, rows[r]] - values[i, k]) * design[r, 0]
        for j in range(size - 1):
            system[1 + j, size + k] = leaves.coef[i, k, j] * leaves.stats[i, j].std
    _subtract_fit(leaves, n, size)
    if not n_observed:
        return 0.0

    weight: float = leaves.grams[ALL_ROWS, 0, 0] if has_gaps else node.weight
    penalty = leaves.smoothing * _unexplained_fraction(leaves, n_observed, size) / n_observed
    copy_gram(system, leaves.grams[ALL_ROWS])
    for j in range(size):
        system[j, j] += (penalty + _MIN_PENALTY) * weight
        eliminate(system, j, len(system))
    for k in range(outputs[0], outputs[1]):
        back_substitute(system, size, size + k)
        values[i, k] += system[0, size + k]
        for j in range(size - 1):
            if leaves.stats[i, j].std:
                leaves.coef[i, k, j] += system[1 + j, size + k] / leaves.stats[i, j].std
    _subtract_fit(leaves, n, size)
    return weight


@inlined
def _start_from_parent(i: int, k: int, parent: int, values: F64x2, leaves: Leaves) -> None:
    """Copy the parent's model of output k to node i, about the node's own centre.

    The root, and a node whose targets are all equal, have a `parent` of -1 and start at their mean.
    """
    if parent >= 0:
        values[i, k] = values[parent, k]
    for j in range(len(leaves.regressors)):
        stats = leaves.stats[i, j]
        inherits = parent >= 0 and stats.low <= stats.high
        coef = leaves.coef[i, k, j] = leaves.coef[parent, k, j] if inherits else 0.0
        if coef:
            values[i, k] += coef * (stats.centre - leaves.stats[parent, j].centre)


@outlined
def _subtract_fit(leaves: Leaves, n: int, size: int) -> None:
    """Take the solution in the scratch system off the residuals, and redo their Gram matrix."""
    design, system, gram = leaves.design, leaves.grams[SCRATCH], leaves.grams[ALL_ROWS]
    clear_gram(gram)
    for r in range(np.uint64(n)):
        for k in range(np.uint64(size), np.uint64(len(gram))):
            fitted = 0.0
            for j in range(np.uint64(size)):
                fitted += system[j, k] * design[r, j]
            design[r, k] -= fitted
    for r in range(np.uint64(n)):
        add_row(gram, design, r, 1.0)


@inlined
def _unexplained_fraction(leaves: Leaves, n: int, size: int) -> float:
    """Return the residual variance of an unpenalised fit over that of the parent's model.

    The ratio is shrunk toward 1 where the fit leaves few degrees of freedom.
    """
    gram, before = leaves.grams[ALL_ROWS], 0.0
    for k in range(size, len(gram)):
        before += gram[k, k]
    copy_gram(leaves.grams[SCRATCH], gram)
    after, n_params = ridge_error(leaves, 0.0)
    if not (n > n_params and before > 0):
        return 1.0
    fraction = min(after / (n - n_params) / (before / n), 1.0)
    return math.pow(fraction, (n - n_params) / (n - n_params + _PRIOR_DOF))


@outlined
def ridge_error(leaves: Leaves, ridge: float) -> tuple[float, float]:
    """Return the scratch system's penalised squared error, and its effective parameter count.

    Each regressor's penalty is the fraction `ridge` of its sum of squares.
    """
    system, penalties, size = leaves.grams[SCRATCH], leaves.penalties, 1 + len(leaves.regressors)
    n_params, error = 1.0, 0.0
    eliminate(system, 0, len(system))
    for j in range(np.uint64(1), np.uint64(size)):
        penalties[j] = ridge * max(system[j, j], 0.0) + _MIN_PENALTY * leaves.grams[ALL_ROWS, 0, 0]
    for j in range(np.uint64(1), np.uint64(size)):
        system[j, j] = max(system[j, j], 0.0) + penalties[j]
        n_params += 1 - penalties[j] / system[j, j]
        eliminate(system, j, len(system))
    for k in range(size, len(system)):
        error += max(system[k, k], 0.0)
    return error, n_params


@inlined
def add_row(gram: F64x2, design: F64x2, r: int, sign: float) -> None:
    """Add the outer product of row r of the design matrix to a Gram matrix, or subtract it."""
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
