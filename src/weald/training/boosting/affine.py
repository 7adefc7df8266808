"""Affine leaves: a ridge fit of the Newton step on the numeric features of the leaf's path."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F32, F64, I64, F32x2, F64x2
from weald.runtime.compiling import helper, kernel
from weald.runtime.intrinsics import add_in_any_order, prefetch
from weald.training.boosting.state import FeatureTable, Gradients, Nodes, Terms, Tree

MAX_TERMS = 8
"""A leaf on a longer path takes the features nearest to it."""

PENALTY_PER_L2 = 16.0
"""Slopes overfit sooner than constants, so their penalty is this many times `reg_lambda`."""

_MARGIN = 0.5  # A slope runs on beyond the leaf's rows for this share of their range.
_FAR = 1e15  # A value further out than this, in standard units, takes no part in the fit.


class Regressors(NamedTuple):
    """The features that can take a slope, standardised."""

    values: F32x2  # (n_rows, n_columns)
    column: I64  # For each binned feature its column, or -1.
    centre: F64
    scale: F64


class Ridge(NamedTuple):
    penalty: float  # On slopes per standard deviation within the leaf.
    factor: float  # Multiplies the slopes.
    max_step: float  # The most that they may add to the leaf's value.


@kernel
def fit_slopes(
    tree: Tree,
    n_nodes: int,
    features: FeatureTable,
    regressors: Regressors,
    gradients: Gradients,
    ridge: Ridge,
    scratch: F32x2,
    system: F64x2,
    share: int,
    n_shares: int,
) -> int:
    """Fit one share of the leaves, and return the number of terms in the whole tree.

    Features are centred on the leaf's own mean, weighted by h, so the leaf's value stays right.
    `scratch` is (MAX_TERMS + 2, n_rows) and shared; `system` is (MAX_TERMS, MAX_TERMS + 1).
    """
    n_terms, values = 0, regressors.values
    for i in range(n_nodes):
        leaf = tree.nodes[i]
        if leaf.left:
            continue
        size = _list_path(system[0], tree.nodes, i, features, regressors.column)
        n_terms += size
        if size == 0 or leaf.start * n_shares // tree.nodes[0].stop != share:
            continue
        leaf.first_term, leaf.n_terms = n_terms - size, size
        terms, rows = tree.terms[n_terms - size : n_terms], tree.order[leaf.start : leaf.stop]
        for j in range(size):
            terms[j].column = system[0, j]
        start = np.uint64(leaf.start)
        for r in range(len(rows)):
            prefetch(values, rows[np.uint32(min(r + 16, len(rows) - 1))] * values.shape[1])
            row, place = rows[r], start + np.uint64(r)
            scratch[0, place], scratch[1, place] = gradients[row].g, gradients[row].h
            for j in range(size):
                scratch[2 + j, place] = values[row, terms[j].column]
        g, h = scratch[0, leaf.start : leaf.stop], scratch[1, leaf.start : leaf.stop]
        # Heavy rows are no more evidence than others, and few per slope need holding back anyway.
        heaviness = _dot(h, h, h, False) / (leaf.curvature + 1e-30)
        crowding = size * heaviness / (leaf.curvature + 1e-30)
        penalty = ridge.penalty * max(heaviness, 1.0) + leaf.curvature * (crowding**2 + 1e-9)
        for j in range(size):
            x = scratch[2 + j, leaf.start : leaf.stop]
            _centre(x, h, terms, j)
            system[j, size] = -_dot(x, g, g, False)
            for m in range(j + 1):
                other = scratch[2 + m, leaf.start : leaf.stop]
                system[j, m] = system[m, j] = _dot(x, other, h, True)
            system[j, j] += penalty * _dot(x, x, x, False) / len(x) + 1e-30
        _solve(system, terms, ridge)
    return n_terms


@helper
def _list_path(found: F64, nodes: Nodes, node: int, features: FeatureTable, column: I64) -> int:
    """List the distinct columns above a leaf. Below a monotone split it stays constant."""
    size = 0
    while node:
        node = nodes[node].parent
        if features[nodes[node].feature].direction:
            return 0
        candidate = column[nodes[node].feature]
        new = candidate >= 0 and size < MAX_TERMS
        for j in range(size):
            new &= found[j] != candidate
        if new:
            found[size] = candidate
            size += 1
    return size


@helper
def _centre(x: F32, h: F32, terms: Terms, j: int) -> None:
    """Record the range and mean of x in term j, and subtract the mean. Missing becomes 0."""
    total, weight, low, high = 0.0, 0.0, np.float32(np.inf), np.float32(-np.inf)
    for r in range(len(x)):
        present = abs(x[r]) < _FAR
        total = add_in_any_order(total, (x[r] if present else 0.0) * h[r])
        weight = add_in_any_order(weight, h[r] if present else 0.0)
    for r in range(len(x)):
        low = x[r] if -_FAR < x[r] < low else low
        high = x[r] if high < x[r] < _FAR else high
    term = terms[j]
    term.centre = min(max(total / weight, low), high) if weight > 0 else 0.0
    term.low = low - _MARGIN * (high - low) if weight > 0 else 0.0
    term.high = high + _MARGIN * (high - low) if weight > 0 else 0.0
    centre = term.centre
    for r in range(len(x)):
        x[r] = x[r] - centre if abs(x[r]) < _FAR else 0.0


@helper
def _dot(a: F32, b: F32, weights: F32, weighted: bool) -> float:
    total = 0.0
    for r in range(len(a)):
        total = add_in_any_order(total, (a[r] * 1.0) * b[r] * (weights[r] if weighted else 1.0))
    return total


@helper
def _solve(system: F64x2, terms: Terms, ridge: Ridge) -> None:
    """Gauss-Jordan elimination, which needs no pivoting as the matrix is positive definite."""
    size = len(terms)
    for j in range(size):
        for m in range(size):
            if m != j:
                ratio = system[m, j] / system[j, j]
                for c in range(j, size + 1):
                    system[m, c] -= ratio * system[j, c]
    reach = 0.0
    for j in range(size):
        term = terms[j]
        term.slope = ridge.factor * system[j, size] / system[j, j]
        reach += abs(term.slope) * max(term.high - term.centre, term.centre - term.low)
    if reach > ridge.max_step:
        for j in range(size):
            terms[j].slope *= ridge.max_step / reach
