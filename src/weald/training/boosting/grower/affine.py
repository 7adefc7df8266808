"""Affine leaves: a ridge fit of the Newton step on the numeric features of the leaf's path."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F32, F64, I64, U32, F32x2, F32x3, F64x2, I64x2, I64x3, Record
from weald.runtime.compiling import helper, kernel
from weald.runtime.elementary import nearest_integer
from weald.runtime.intrinsics import prefetch
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.training.boosting.state import FeatureTable, Gradients, Nodes, Terms, Tree
from weald.training.rounding import round_coarsely

MAX_TERMS = 8
"""A leaf on a longer path takes the features nearest to it."""

PENALTY_PER_L2 = 16.0
"""Slopes overfit sooner than constants, so their penalty is this many times `reg_lambda`."""

GATHER, AVERAGE, MULTIPLY, SOLVE = range(4)
ALL_STEPS = 0b1111

_MARGIN = 0.5  # A slope runs on beyond the leaf's rows for about this share of their range.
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


class Moments(NamedTuple):
    """What each step finds in each leaf's rows, by node. Sums are integers, so that they are exact.

    The next step reads them, so peers pool them in between: by the maximum, and then by sums.
    """

    extremes: F32x3  # (2, MAX_TERMS + 1): each term's -low and high; last, the largest |g| and h.
    means: I64x3  # (2, MAX_TERMS): the sums of h x and of h, where x is present.
    products: I64x3  # (MAX_TERMS + 1, MAX_TERMS + 1): of h x x' beside g x; below, x² beside h².

    @classmethod
    def empty(cls, n_nodes: int) -> "Moments":
        extremes = np.zeros((n_nodes, 2, MAX_TERMS + 1), np.float32)
        means = np.zeros((n_nodes, 2, MAX_TERMS), np.int64)
        return cls(extremes, means, np.zeros((n_nodes, MAX_TERMS + 1, MAX_TERMS + 1), np.int64))


@kernel
def fit_slopes(
    tree: Tree,
    n_nodes: int,
    features: FeatureTable,
    regressors: Regressors,
    gradients: Gradients,
    ridge: Ridge,
    moments: Moments,
    scratch: F32x2,
    system: F64x2,
    steps: int,
    share: int,
    n_shares: int,
) -> int:
    """Take the steps whose bits are set, in one share of the leaves. Count the tree's terms.

    Features are centred on the leaf's own mean, weighted by h, so the leaf's value stays right.
    `scratch` is (MAX_TERMS + 2, n_rows) and shared; `system` is (MAX_TERMS, MAX_TERMS + 1).
    """
    n_terms = 0
    for i in range(n_nodes):
        leaf = tree.nodes[i]
        if leaf.left:
            continue
        size = _list_path(system[0], tree.nodes, i, features, regressors.column)
        n_terms += size
        if size == 0 or leaf.start * n_shares // (tree.nodes[0].stop + 1) != share:
            continue
        leaf.first_term, leaf.n_terms = n_terms - size, size
        terms, extremes = tree.terms[n_terms - size : n_terms], moments.extremes[i]
        for j in range(size):
            terms[j].column = system[0, j]
        if steps >> GATHER & 1:
            _gather(scratch, extremes, leaf, terms, tree.order, gradients, regressors.values)
        if steps >> AVERAGE & 1:
            _average(moments.means[i], extremes, leaf, scratch)
        if steps >> MULTIPLY & 1:
            _centre(terms, moments.means[i], extremes, leaf, scratch)
            _multiply(moments.products[i], extremes, leaf, scratch)
        if steps >> SOLVE & 1:
            _set_up(system, moments.products[i], extremes, leaf, ridge)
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
def _gather(
    scratch: F32x2,
    extremes: F32x2,
    leaf: Record,
    terms: Terms,
    order: U32,
    gradients: Gradients,
    values: F32x2,
) -> None:
    """Copy the leaf's g, h and features to its stretch of `scratch`, and find their extremes."""
    rows, start = order[leaf.start : leaf.stop], np.uint64(leaf.start)
    most_g = most_h = np.float32(0)
    for r in range(len(rows)):
        prefetch(values, rows[np.uint32(min(r + 16, len(rows) - 1))] * values.shape[1])
        row, place = rows[r], start + np.uint64(r)
        scratch[0, place], scratch[1, place] = g, h = gradients[row].g, gradients[row].h
        most_g, most_h = max(most_g, abs(g)), max(most_h, h)
        for j in range(len(terms)):
            scratch[2 + j, place] = values[row, terms[j].column]
    extremes[0, MAX_TERMS], extremes[1, MAX_TERMS] = most_g, most_h
    for j in range(len(terms)):
        x = scratch[2 + j, leaf.start : leaf.stop]
        low, high = np.float32(np.inf), np.float32(-np.inf)
        for r in range(len(x)):
            low = x[r] if -_FAR < x[r] < low else low
            high = x[r] if high < x[r] < _FAR else high
        extremes[0, j], extremes[1, j] = -low, high


@helper
def _average(means: I64x2, extremes: F32x2, leaf: Record, scratch: F32x2) -> None:
    h = scratch[1, leaf.start : leaf.stop]
    h_scale = _scale(leaf, extremes[1, MAX_TERMS] * 1.0)
    for j in range(leaf.n_terms):
        x, x_scale = scratch[2 + j, leaf.start : leaf.stop], h_scale / _reach(extremes, j)
        total, weight = 0, 0
        for r in range(len(x)):
            present = abs(x[r]) < _FAR
            total += nearest_integer((x[r] if present else 0.0) * h[r] * x_scale)
            weight += nearest_integer((h[r] if present else 0.0) * h_scale)
        means[0, j], means[1, j] = total, weight


@helper
def _centre(terms: Terms, means: I64x2, extremes: F32x2, leaf: Record, scratch: F32x2) -> None:
    """Record each feature's range and mean in its term, and subtract the mean. Missing is 0.

    A term that would show a leaf's few rows gets an empty range, and so no slope.
    """
    for j in range(len(terms)):
        term, low, high, weight = terms[j], -extremes[0, j], extremes[1, j], means[1, j]
        mean = means[0, j] / max(weight, 1) * _reach(extremes, j)
        term.centre = min(max(mean, low), high) if low <= high else 0.0
        x, centre = scratch[2 + j, leaf.start : leaf.stop], term.centre
        has_slope = weight > 0 and low < high and leaf.n >= MIN_DISTINCT_ROWS
        margin = _MARGIN * (high - low)
        term.low = centre - round_coarsely(centre - low + margin) if has_slope else centre
        term.high = centre + round_coarsely(high - centre + margin) if has_slope else centre
        for r in range(len(x)):
            x[r] = x[r] - centre if has_slope & (abs(x[r]) < _FAR) else 0.0


@helper
def _multiply(products: I64x2, extremes: F32x2, leaf: Record, scratch: F32x2) -> None:
    g, h = scratch[0, leaf.start : leaf.stop], scratch[1, leaf.start : leaf.stop]
    most_g, most_h = extremes[0, MAX_TERMS] * 1.0, extremes[1, MAX_TERMS] * 1.0
    products[MAX_TERMS, MAX_TERMS] = _dot(h, h, h, False, _scale(leaf, most_h * most_h))
    for j in range(leaf.n_terms):
        x, width = scratch[2 + j, leaf.start : leaf.stop], _width(extremes, j)
        products[j, MAX_TERMS] = _dot(x, g, g, False, _scale(leaf, width * most_g))
        products[MAX_TERMS, j] = _dot(x, x, x, False, _scale(leaf, width * width))
        for m in range(j + 1):
            scale = _scale(leaf, width * _width(extremes, m) * most_h)
            products[j, m] = _dot(x, scratch[2 + m, leaf.start : leaf.stop], h, True, scale)


@helper
def _set_up(system: F64x2, products: I64x2, extremes: F32x2, leaf: Record, ridge: Ridge) -> None:
    """Write the normal equations, undoing the scales of `_multiply`."""
    size, most_g, most_h = leaf.n_terms, extremes[0, MAX_TERMS] * 1.0, extremes[1, MAX_TERMS] * 1.0
    # Heavy rows are no more evidence than others, and few per slope need holding back anyway.
    h_squared = products[MAX_TERMS, MAX_TERMS] / _scale(leaf, most_h * most_h)
    heaviness = h_squared / (leaf.curvature + 1e-30)
    crowding = size * heaviness / (leaf.curvature + 1e-30)
    penalty = ridge.penalty * max(heaviness, 1.0) + leaf.curvature * (crowding**2 + 1e-9)
    for j in range(size):
        width = _width(extremes, j)
        system[j, size] = -products[j, MAX_TERMS] / _scale(leaf, width * most_g)
        for m in range(j + 1):
            scale = _scale(leaf, width * _width(extremes, m) * most_h)
            system[j, m] = system[m, j] = products[j, m] / scale
        squares = products[MAX_TERMS, j] / _scale(leaf, width * width)
        system[j, j] += penalty * squares / leaf.n + 1e-30


@helper
def _scale(leaf: Record, bound: float) -> float:
    """Return the greatest factor with which the leaf's terms, up to `bound`, sum as integers."""
    return float(min(2.0**50, 2.0**61 / leaf.n) / max(bound, 1e-200))


@helper
def _reach(extremes: F32x2, j: int) -> float:
    return float(max(extremes[0, j] * 1.0, extremes[1, j] * 1.0, 1e-50))


@helper
def _width(extremes: F32x2, j: int) -> float:
    return float(max(extremes[0, j] * 1.0 + extremes[1, j], 0.0))


@helper
def _dot(a: F32, b: F32, weights: F32, weighted: bool, scale: float) -> int:
    total = 0
    for r in range(len(a)):
        total += nearest_integer(scale * a[r] * b[r] * (weights[r] if weighted else 1.0))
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
