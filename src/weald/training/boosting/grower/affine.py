"""Affine leaves: a ridge fit of the Newton step on the numeric features of the leaf's path."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F32, F64, I64, U32, F32x2, F32x3, F64x2, I64x2, I64x3, Record
from weald.runtime.compiling import helper, kernel
from weald.runtime.elementary import nearest_integer
from weald.runtime.intrinsics import (
    bits_of_single,
    min_in_any_order,
    prefetch,
    single_from_bits,
    skip,
)
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.training.boosting.data.dataset import AffineFeatures
from weald.training.boosting.records import Gradients, Nodes, Terms, Tree
from weald.training.boosting.splits.context import FeatureTable
from weald.training.rounding import round_coarsely

MAX_TERMS = 8
"""A leaf on a longer path takes the features nearest to it."""

PENALTY_PER_L2 = 16.0
"""Slopes overfit sooner than constants, so their penalty is this many times `reg_lambda`."""

GATHER, AVERAGE, MULTIPLY, SOLVE = range(4)
ALL_STEPS = 0b1111

_MARGIN = 0.5  # A slope runs on beyond the leaf's rows for about this fraction of their range.
_MAX_VALUE = 1e15  # A standardised value beyond this takes no part in the fit.


class Ridge(NamedTuple):
    """The penalty and limits of a leaf's ridge regression."""

    penalty: float  # On slopes per standard deviation within the leaf.
    factor: float  # Multiplies the slopes.
    max_step: float  # The most that the terms may add to the leaf's value.


class Moments(NamedTuple):
    """The statistics of each leaf's rows, by node: one array for each step before SOLVE.

    Sums are integers, so that they are exact. Each step reads the one before, so a cluster's
    workers reduce them in between: `extremes` by the maximum, and the others by the sum.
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
def fit_affine_leaves(
    tree: Tree,
    n_nodes: int,
    features: FeatureTable,
    inputs: AffineFeatures,
    gradients: Gradients,
    ridge: Ridge,
    moments: Moments,
    scratch: F32x2,
    system: F64x2,
    steps: int,
    part: int,
    n_parts: int,
) -> int:
    """Fit the slopes of one `part` of the leaves, and return the number of terms in the tree.

    `steps` has a bit for each of GATHER, AVERAGE, MULTIPLY and SOLVE that is to run. Features are
    centred on the leaf's own mean, weighted by h, so the leaf's value stays right. `scratch` is
    (MAX_TERMS + 2, n_rows), common to all threads; `system` is (MAX_TERMS, MAX_TERMS + 1).
    """
    n_terms = 0
    for i in range(n_nodes):
        leaf = tree.nodes[i]
        if leaf.left:
            continue
        size = _path_columns(system[0], tree.nodes, i, features, inputs.column)
        n_terms += size
        if size == 0 or leaf.start * n_parts // (tree.nodes[0].stop + 1) != part:
            continue
        leaf.first_term, leaf.n_terms = n_terms - size, size
        terms, extremes = tree.terms[n_terms - size : n_terms], moments.extremes[i]
        for j in range(size):
            terms[j].column = system[0, j]
        if steps >> GATHER & 1:
            _gather(scratch, extremes, leaf, terms, tree.order, gradients, inputs.values)
        if steps >> AVERAGE & 1:
            _average(moments.means[i], extremes, leaf, scratch)
        if steps >> MULTIPLY & 1:
            _centre(terms, moments.means[i], extremes, leaf, scratch)
            _multiply(moments.products[i], extremes, leaf, scratch)
        if steps >> SOLVE & 1:
            _normal_equations(system, moments.products[i], extremes, leaf, ridge)
            _solve(system, terms, ridge)
    return n_terms


@helper
def _path_columns(found: F64, nodes: Nodes, node: int, features: FeatureTable, column: I64) -> int:
    """Write the distinct columns on a leaf's path to `found`, and return their number.

    A leaf below a split on a monotonic feature gets none, and so stays constant.
    """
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
    """Copy the leaf's g, h and features to its range of `scratch`, and find their extremes."""
    rows, start = order[leaf.start : leaf.stop], np.uint64(leaf.start)
    for r in range(len(rows)):
        prefetch(values, rows[np.uint32(min(r + 16, len(rows) - 1))] * values.shape[1])
        pair, place = gradients[rows[r]], start + np.uint64(r)
        scratch[0, place], scratch[1, place] = pair.g, pair.h
    for j in range(len(terms)):
        x, column = skip(scratch[2 + j], leaf.start), terms[j].column
        for r in range(len(rows)):
            x[r] = values[rows[r], column]
        low = depth = np.inf
        for r in range(len(rows)):
            absent = 0.0 if abs(x[r]) < _MAX_VALUE else np.inf
            value = 0.0 if absent else x[r]
            low = min_in_any_order(low, absent + value)
            depth = min_in_any_order(depth, absent - value)
        extremes[0, j], extremes[1, j] = -low, -depth
    for k in range(2):  # The bits of a float that is not negative sort as it does.
        x, most = skip(scratch[k], leaf.start), np.uint32(0)
        for r in range(len(rows)):
            most = max(most, np.uint32(bits_of_single(abs(x[r]))))
        extremes[k, MAX_TERMS] = single_from_bits(most)


@helper
def _average(means: I64x2, extremes: F32x2, leaf: Record, scratch: F32x2) -> None:
    """Sum h x and h for each term of the leaf, over the rows where x is present."""
    h = scratch[1, leaf.start : leaf.stop]
    h_scale = _scale(leaf, extremes[1, MAX_TERMS] * 1.0)
    for j in range(leaf.n_terms):
        x, x_scale = scratch[2 + j, leaf.start : leaf.stop], h_scale / _max_abs(extremes, j)
        total, weight = 0, 0
        for r in range(len(x)):
            present = abs(x[r]) < _MAX_VALUE
            total += nearest_integer((x[r] if present else 0.0) * h[r] * x_scale)
            weight += nearest_integer((h[r] if present else 0.0) * h_scale)
        means[0, j], means[1, j] = total, weight


@helper
def _centre(terms: Terms, means: I64x2, extremes: F32x2, leaf: Record, scratch: F32x2) -> None:
    """Record each feature's range and mean in its term, and centre `scratch`. Missing becomes 0.

    A term that could reveal a leaf's few rows gets an empty range, and so no slope.
    """
    for j in range(len(terms)):
        term, low, high, weight = terms[j], -extremes[0, j], extremes[1, j], means[1, j]
        mean = means[0, j] / max(weight, 1) * _max_abs(extremes, j)
        term.centre = min(max(mean, low), high) if low <= high else 0.0
        x, centre = scratch[2 + j, leaf.start : leaf.stop], term.centre
        has_slope = weight > 0 and low < high and leaf.n >= MIN_DISTINCT_ROWS
        margin = _MARGIN * (high - low)
        term.low = centre - round_coarsely(centre - low + margin) if has_slope else centre
        term.high = centre + round_coarsely(high - centre + margin) if has_slope else centre
        for r in range(len(x)):
            x[r] = x[r] - centre if has_slope & (abs(x[r]) < _MAX_VALUE) else 0.0


@helper
def _multiply(products: I64x2, extremes: F32x2, leaf: Record, scratch: F32x2) -> None:
    """Sum the products that the leaf's normal equations need, each scaled to an integer."""
    g, h = scratch[0, leaf.start : leaf.stop], scratch[1, leaf.start : leaf.stop]
    max_g, max_h = extremes[0, MAX_TERMS] * 1.0, extremes[1, MAX_TERMS] * 1.0
    products[MAX_TERMS, MAX_TERMS] = _dot(h, h, h, False, _scale(leaf, max_h * max_h))
    for j in range(leaf.n_terms):
        x, width = scratch[2 + j, leaf.start : leaf.stop], _width(extremes, j)
        products[j, MAX_TERMS] = _dot(x, g, g, False, _scale(leaf, width * max_g))
        products[MAX_TERMS, j] = _dot(x, x, x, False, _scale(leaf, width * width))
        for m in range(j + 1):
            scale = _scale(leaf, width * _width(extremes, m) * max_h)
            products[j, m] = _dot(x, scratch[2 + m, leaf.start : leaf.stop], h, True, scale)


@helper
def _normal_equations(
    system: F64x2, products: I64x2, extremes: F32x2, leaf: Record, ridge: Ridge
) -> None:
    """Write the penalised normal equations to `system`, undoing the scales of `_multiply`."""
    size, max_g, max_h = leaf.n_terms, extremes[0, MAX_TERMS] * 1.0, extremes[1, MAX_TERMS] * 1.0
    # The penalty grows with the rows' weight, as heavy rows are no more evidence than light ones,
    # and with the number of slopes per effective row.
    h_squared = products[MAX_TERMS, MAX_TERMS] / _scale(leaf, max_h * max_h)
    row_hessian = h_squared / (leaf.hessian + 1e-30)
    terms_per_row = size * row_hessian / (leaf.hessian + 1e-30)
    penalty = ridge.penalty * max(row_hessian, 1.0) + leaf.hessian * (terms_per_row**2 + 1e-9)
    for j in range(size):
        width = _width(extremes, j)
        system[j, size] = -products[j, MAX_TERMS] / _scale(leaf, width * max_g)
        for m in range(j + 1):
            scale = _scale(leaf, width * _width(extremes, m) * max_h)
            system[j, m] = system[m, j] = products[j, m] / scale
        squares = products[MAX_TERMS, j] / _scale(leaf, width * width)
        system[j, j] += penalty * squares / leaf.n + 1e-30


@helper
def _scale(leaf: Record, bound: float) -> float:
    """Return the greatest factor with which a leaf's values, up to `bound`, sum as integers."""
    return float(min(2.0**50, 2.0**61 / leaf.n) / max(bound, 1e-200))


@helper
def _max_abs(extremes: F32x2, j: int) -> float:
    """Return the largest |x| of term j in the leaf, kept above zero."""
    return float(max(extremes[0, j] * 1.0, extremes[1, j] * 1.0, 1e-50))


@helper
def _width(extremes: F32x2, j: int) -> float:
    """Return the range of term j's feature in the leaf."""
    return float(max(extremes[0, j] * 1.0 + extremes[1, j], 0.0))


@helper
def _dot(a: F32, b: F32, weights: F32, weighted: bool, scale: float) -> int:
    """Return the sum of scale a b, times any weights, with each product rounded to an integer."""
    total = 0
    for r in range(len(a)):
        total += nearest_integer(scale * a[r] * b[r] * (weights[r] if weighted else 1.0))
    return total


@helper
def _solve(system: F64x2, terms: Terms, ridge: Ridge) -> None:
    """Solve for the slopes, and shrink them if they could add more than `ridge.max_step`.

    Gauss-Jordan elimination needs no pivoting here, as the matrix is positive definite.
    """
    size = len(terms)
    for j in range(size):
        for m in range(size):
            if m != j:
                ratio = system[m, j] / system[j, j]
                for c in range(j, size + 1):
                    system[m, c] -= ratio * system[j, c]
    max_change = 0.0
    for j in range(size):
        term = terms[j]
        term.slope = ridge.factor * system[j, size] / system[j, j]
        max_change += abs(term.slope) * max(term.high - term.centre, term.centre - term.low)
    if max_change > ridge.max_step:
        for j in range(size):
            terms[j].slope *= ridge.max_step / max_change
