"""Turn a regression forest into a quantile regression forest that has one number in each leaf."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64, I32
from weald.tables.examples import Examples
from weald.training.held_out import weights_of


def with_quantile_leaves(model: Model[Any], rows: Examples, n_threads: int) -> Model:
    """Give the leaves of tree t of T the quantile (t + 1/2) / T of their rows' targets.

    The values that a row reaches are then a stratified sample of Meinshausen's distribution.
    """
    trees, weights = model.member.trees, weights_of(rows)
    leaves = model.member.reach(model.feature_map.encode(rows.table), n_threads)
    values = trees.value.copy()
    for k, y in enumerate(rows.y.T):
        order = y.argsort(kind="stable")[: np.count_nonzero(~np.isnan(y))]
        for t, reached in enumerate(leaves.T):
            nodes, chosen = _quantile_rows(reached[order], weights[order], (t + 0.5) / len(trees))
            values[nodes, k] = y[order[chosen]] - trees.baseline[k]
    return replace(model, member=HardTrees(replace(trees, value=values)))


def _quantile_rows(leaves: I32, weights: F64, level: float) -> tuple[I32, I32]:
    """Return the distinct leaves, and the row at that level of each. The rows' targets ascend."""
    order = leaves.argsort(kind="stable")
    nodes, starts, sizes = np.unique(leaves[order], return_index=True, return_counts=True)
    total = np.r_[0, weights[order].cumsum()]
    places = total.searchsorted(total[starts] + level * (total[starts + sizes] - total[starts]))
    return nodes, order[(places - 1).clip(starts, starts + sizes - 1)]
