"""Turning the bags' tables into terms: each pair's curves moved out, and each table centred."""

import numpy as np
from scipy.special import stdtrit

from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.training.additive.axes import Axis
from weald.training.additive.sweep import Grids
from weald.training.additive.terms import Term

_BANDWIDTH = 0.1  # As a fraction of an axis.


def centred_terms(
    axes: list[tuple[Axis, ...]], grids: Grids, tables: F64x3, weights: F64
) -> tuple[list[list[Term]], F64x2]:
    """Return the terms of each bag and lastly of their mean, and what they leave to the baseline.

    `tables` is (n_bags, n_cells, n_outputs). A pair keeps next to no mean along either axis, so a
    curve shows all that its feature does alone. A level that training never saw, or a missing value
    where training had none, adds 0, which is the mean.
    """
    covers, effects, curve_of = [], [], {x[0].feature: t for t, x in enumerate(axes) if len(x) == 1}
    for own, cells, table in zip(
        axes, grids.cells, np.split(tables, grids.start[1:-1], 1), strict=False
    ):
        shape = [x.size for x in own]
        covers.append(np.bincount(cells, weights, table.shape[1]).reshape(shape) / weights.sum())
        effects.append(table.swapaxes(0, 1).reshape(*shape, -1).copy())
    baseline = np.zeros(len(tables) * tables.shape[2])
    for t, own in reversed(list(enumerate(axes))):  # The pairs come last.
        if len(own) == 2:
            for axis, curve in zip(
                own, _take_out_curves(effects[t], _smoothed(covers[t], *own)), strict=True
            ):
                fine = axes[curve_of[axis.feature]][0].edges
                effects[curve_of[axis.feature]] += curve[
                    np.append(axis.edges.searchsorted(fine), -1)
                ]
        baseline += (mean := np.tensordot(covers[t], effects[t], len(own)))
        effects[t] -= mean
        for a, axis in enumerate(own):
            is_unseen = ~np.moveaxis(covers[t], a, 0).reshape(axis.size, -1).any(axis=1)
            is_unseen[:-1] &= not axis.is_ordered
            np.moveaxis(effects[t], a, 0)[is_unseen] = 0.0
    by_term = [_by_bag(*x, len(tables)) for x in zip(axes, covers, effects, strict=True)]
    baselines = baseline.reshape(len(tables), -1)
    by_bag = [[own[b] for own in by_term] for b in range(len(tables) + 1)]
    return by_bag, np.vstack([baselines, baselines.mean(axis=0)])


def _smoothed(cover: F64x2, first: Axis, second: Axis) -> F64x2:
    """Smooth the dependence between a pair's axes. Its noise would make the curves jagged."""
    kernels = [np.eye(first.size), np.eye(second.size)]
    for kernel, axis in zip(kernels, (first, second), strict=True):
        if axis.is_ordered:
            places = np.linspace(0, 1, axis.size - 1) / _BANDWIDTH
            kernel[:-1, :-1] = np.exp(-((places[:, None] - places) ** 2) / 2)
    independent = np.outer(cover.sum(axis=1), cover.sum(axis=0))
    found, expected = (kernels[0] @ x @ kernels[1] for x in (cover, independent))
    return np.asarray(independent * found / expected.clip(1e-300))


def _take_out_curves(effects: Array, cover: F64x2) -> list[F64x2]:
    """Subtract from a pair's effects the two curves that best fit them, and return those."""
    normal = np.block([[np.diag(cover.sum(axis=1)), cover], [cover.T, np.diag(cover.sum(axis=0))]])
    weighted = cover[..., None] * effects
    sums = np.vstack([weighted.sum(axis=1), weighted.sum(axis=0)])
    first, second = np.split(np.linalg.lstsq(normal, sums, 1e-12)[0], [len(cover)])
    effects -= first[:, None] + second
    return [first, second]


def _by_bag(axes: tuple[Axis, ...], cover: Array, effects: Array, n_bags: int) -> list[Term]:
    """Return one term of each bag, and their mean with the jackknife's bands."""
    by_bag = np.moveaxis(effects.reshape(*cover.shape, n_bags, -1), -2, 0)
    mean, direction = by_bag.mean(axis=0), axes[0].direction
    size = np.abs(by_bag).max(initial=1e-300)
    margins = size * stdtrit(n_bags - 1, 0.95) * np.sqrt(n_bags - 1) * (by_bag / size).std(axis=0)
    if direction:  # Rounding must not break the order.
        mean[:-1] = direction * np.maximum.accumulate(direction * mean[:-1])
    features, edges = tuple(x.feature for x in axes), tuple(x.edges for x in axes)
    return [Term(features, edges, cover, x, margins) for x in (*by_bag, mean)]
