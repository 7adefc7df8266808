"""The memory for planes and hyperplanes, and the numbers that each tree puts in them."""

from functools import partial

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.runtime.lanes import aligned_lanes
from weald.training.cart.linear import state
from weald.training.cart.linear.state import MAX_TERMS
from weald.training.cart.settings import TreeSettings
from weald.training.numeric_columns import Numbers

_JUDGED_ROWS = 2000
_zeros = partial(aligned_lanes, dtype=np.float64)


def prepare(
    settings: TreeSettings, numbers: Numbers, usable: Mask, free: Mask, y: F64x2, weights: F64
) -> state.Linear:
    """For a tree of the `usable` columns. Those that are not `free` stay out of hyperplanes.

    Most of the memory is never touched.
    """
    planes, n_rows = _planes(settings, np.empty(0, np.int64), 0, 0), int(np.count_nonzero(weights))
    if settings.is_affine:
        regressors = _choose(numbers, np.flatnonzero(usable[numbers.column]), y, weights)
        planes = _planes(settings, regressors, len(y), n_rows)
    eligible = np.flatnonzero((usable & free)[numbers.column] & settings.is_oblique)
    return state.Linear(numbers, planes, _hyperplanes(settings, eligible, n_rows))


def _hyperplanes(settings: TreeSettings, eligible: I64, n_rows: int) -> state.Hyperplanes:
    n = n_rows if len(eligible) else 0
    return state.Hyperplanes(
        settings.projects, eligible,
        np.empty((2 * n, MAX_TERMS), state.TERM), np.zeros(2 * n_rows, np.int64),
        np.empty(MAX_TERMS, state.SPREAD), np.empty((MAX_TERMS + 1, n)),
        np.zeros((2, MAX_TERMS + 1)), np.empty((4, n)), np.empty(len(eligible)),
        _zeros(MAX_TERMS + 1),
    )  # fmt: skip


def _planes(settings: TreeSettings, regressors: I64, n_outputs: int, n_rows: int) -> state.Planes:
    n_nodes = 2 * min(n_rows, settings.max_leaf_nodes or n_rows)
    size = 1 + len(regressors) + n_outputs
    return state.Planes(
        bool(n_rows), bool(n_rows) and not settings.projects, float(settings.smoothing), regressors,
        np.empty((n_nodes, len(regressors)), state.SPREAD),
        np.empty((n_nodes, n_outputs, len(regressors))), np.empty((n_nodes, n_outputs)),
        np.full(n_nodes, -1), _zeros(n_rows), _zeros(3, size), np.empty(size),
    )  # fmt: skip


def _choose(numbers: Numbers, candidates: I64, y: F64x2, weights: F64) -> I64:
    """Of too many candidates, take in turn the one that explains most of what is left."""
    if len(candidates) <= MAX_TERMS:
        return candidates
    rows = np.flatnonzero(weights)
    rows = rows[:: len(rows) // _JUDGED_ROWS + 1]
    share = weights[rows] / weights[rows].sum()
    x, left = (centred(z, share) for z in (numbers.values[np.ix_(candidates, rows)], y[:, rows]))
    sizes, chosen = np.einsum("jr,jr->j", x, x), np.zeros(len(x), bool)
    for _ in range(MAX_TERMS):
        squares = np.einsum("jr,jr->j", x, x) + 1e-6 * sizes + 1e-300
        explained = (np.einsum("jr,kr->jk", x, left) ** 2).sum(axis=1) / squares
        best = np.where(chosen, -1, explained.astype(np.float32)).argmax()
        chosen[best] = True
        x -= np.outer(np.einsum("jr,r->j", x, x[best]) / squares[best], x[best])
    return np.asarray(candidates[chosen])


def centred(columns: F64x2, share: F64) -> F64x2:
    """Return columns (k, n_rows) whose products are covariances. A gap counts as the mean."""
    known = ~np.isnan(columns)
    totals = np.einsum("jr,r->j", np.where(known, columns, 0), share)
    means = totals / np.einsum("jr,r->j", known, share).clip(1e-300)
    return np.where(known, columns - means[:, None], 0) * np.sqrt(share)
