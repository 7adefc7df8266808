"""Allocating a tree's arrays for linear leaves and oblique splits, and choosing its regressors."""

from functools import partial

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.lanes import aligned_lanes
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.linear import state
from weald.training.cart.linear.state import MAX_TERMS
from weald.training.cart.settings import TreeSettings
from weald.training.numeric_columns import NumericColumns

_SELECTION_ROWS = 2000  # At most so many decide which columns are regressors.
_zeros = partial(aligned_lanes, dtype=np.float64)


def allocate_linear(data: Dataset, columns: I64, weights: F64) -> state.Linear | None:
    """Return the extra arrays for a tree of these columns, or None if a plain tree needs none.

    Columns under a monotonic constraint stay out of oblique splits. Most of the memory is never
    touched.
    """
    settings, numeric, y = data.settings, data.numeric, data.inputs.targets.values
    if numeric is None or settings.is_rotated:
        return None
    usable, n_rows = np.isin(numeric.column, columns), int(np.count_nonzero(weights))
    leaves = _leaves(settings, np.empty(0, np.int64), 0, 0)
    if settings.is_affine:
        regressors = _select_regressors(numeric, np.flatnonzero(usable), y, weights)
        leaves = _leaves(settings, regressors, len(y), n_rows)
    is_free = data.monotonic_cst[numeric.column] == 0
    eligible = np.flatnonzero(usable & is_free & settings.is_oblique)
    return state.Linear(numeric, leaves, _oblique(settings, eligible, n_rows))


def _oblique(settings: TreeSettings, eligible: I64, n_rows: int) -> state.ObliqueSplits:
    n = n_rows if len(eligible) else 0
    return state.ObliqueSplits(
        settings.is_randomised, eligible,
        np.empty((2 * n, MAX_TERMS), state.TERM), np.zeros(2 * n_rows, np.int64),
        np.empty(MAX_TERMS, state.COLUMN_STATS), np.empty((MAX_TERMS + 1, n)),
        np.zeros((2, MAX_TERMS + 1)), np.empty((4, n)), np.empty(len(eligible)),
        _zeros(MAX_TERMS + 1),
    )  # fmt: skip


def _leaves(settings: TreeSettings, regressors: I64, n_outputs: int, n_rows: int) -> state.Leaves:
    n_nodes = 2 * min(n_rows, settings.max_leaf_nodes or n_rows)
    size, enabled = 1 + len(regressors) + n_outputs, n_rows > 0
    return state.Leaves(
        enabled, enabled and not settings.is_randomised, float(settings.smoothing), regressors,
        np.empty((n_nodes, len(regressors)), state.COLUMN_STATS),
        np.empty((n_nodes, n_outputs, len(regressors))), np.empty((n_nodes, n_outputs)),
        np.full(n_nodes, -1), _zeros(n_rows), _zeros(3, size), np.empty(size), np.empty(n_rows),
    )  # fmt: skip


def _select_regressors(numeric: NumericColumns, candidates: I64, y: F64x2, weights: F64) -> I64:
    """Return at most MAX_TERMS of the candidates, by forward selection if there are more."""
    if len(candidates) <= MAX_TERMS:
        return candidates
    rows = np.flatnonzero(weights)
    rows = rows[:: len(rows) // _SELECTION_ROWS + 1]
    fractions = weights[rows] / weights[rows].sum()
    x, y = (centred(z, fractions) for z in (numeric.values[np.ix_(candidates, rows)], y[:, rows]))
    variances, chosen = np.einsum("jr,jr->j", x, x), np.zeros(len(x), bool)
    for _ in range(MAX_TERMS):
        squares = np.einsum("jr,jr->j", x, x) + 1e-6 * variances + 1e-300
        explained = (np.einsum("jr,kr->jk", x, y) ** 2).sum(axis=1) / squares
        best = np.where(chosen, -1, explained.astype(np.float32)).argmax()
        chosen[best] = True
        x -= np.outer(np.einsum("jr,r->j", x, x[best]) / squares[best], x[best])
    return np.asarray(candidates[chosen])


def centred(columns: F64x2, fractions: F64) -> F64x2:
    """Centre and scale columns (k, n_rows), so that their products are weighted covariances.

    `fractions` are the rows' weights, and sum to 1. A missing value counts as the mean.
    """
    known = ~np.isnan(columns)
    totals = np.einsum("jr,r->j", np.where(known, columns, 0), fractions)
    means = totals / np.einsum("jr,r->j", known, fractions).clip(1e-300)
    return np.where(known, columns - means[:, None], 0) * np.sqrt(fractions)
