"""Line search for the robust losses: setting each leaf from a quantile of its residuals."""

import math

import numpy as np

from weald.runtime.arrays import F32, F64, F64x2
from weald.runtime.compiling import helper, kernel
from weald.runtime.streams import derive_seed
from weald.training.boosting.records import RowState, Tree


def pinball_minimum(values: F64, weights: F32, level: float) -> float:
    """Return the value of least pinball loss or, where a range of values ties, its middle."""
    return _quantile_in_place(values.astype(np.float64), weights.astype(np.float64), level)


@kernel
def _quantile_in_place(values: F64, weights: F64, level: float) -> float:
    return _select(values, weights, level)


@kernel
def search_leaves(
    tree: Tree, n_nodes: int, state: RowState, k: int, level: float, delta: float, scratch: F64x2
) -> None:
    """Set each leaf to a quantile of output k's residuals, plus their mean deviation from it.

    Deviations are clipped at `delta`. The second term is Friedman's step toward the least Huber
    loss; for a quantile, `delta` is 0. Rows weigh their Hessian, which includes any weight from
    sampling. `scratch` is (2, n_rows).
    """
    targets, scores, gradients = state.targets[k], state.scores[k], state.gradients[k]
    residuals, weights = scratch[0], scratch[1]
    for i in range(n_nodes):
        node = tree.nodes[i]
        if not node.left:
            rows = tree.order[node.start : node.stop]
            for j in range(len(rows)):
                residuals[j] = targets[rows[j]] - scores[rows[j]]
                weights[j] = gradients[rows[j]].h
            centre = _select(residuals[: len(rows)], weights[: len(rows)], level)
            clipped, weight = 0.0, 0.0
            for j in range(len(rows)):
                clipped += weights[j] * min(max(residuals[j] - centre, -delta), delta)
                weight += weights[j]
            node.value = centre + clipped / weight


@helper
def _select(values: F64, weights: F64, level: float) -> float:
    """Return a weighted quantile by quickselect, which reorders both arrays alike."""
    wanted = 0.0
    for i in range(len(weights)):
        wanted += weights[i]
    wanted, slack = wanted * level, wanted * 1e-12
    start, stop, next_above = 0, len(values), math.inf
    while True:
        pivot = values[start + (derive_seed(start, stop) & 0x7FFFFFFF) % (stop - start)]
        end_below, below = _partition(values, weights, start, stop, pivot, False)
        if end_below > start and wanted <= below + slack:
            stop, next_above = end_below, pivot
            continue
        start, equal = _partition(values, weights, end_below, stop, pivot, True)
        wanted -= below + equal
        if start == stop or wanted <= slack:
            for i in range(start, stop if wanted >= -slack else start):
                next_above = min(next_above, values[i])
            tied = wanted >= -slack and next_above < math.inf
            return float((pivot + next_above) / 2 if tied else pivot)


@helper
def _partition(
    values: F64, weights: F64, start: int, stop: int, pivot: float, or_equal: bool
) -> tuple[int, float]:
    """Move values below the pivot to the front, without branches. Return their end and weight."""
    end, moved = np.uint64(start), 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        value, weight = values[i], weights[i]
        values[i], weights[i] = values[end], weights[end]
        values[end], weights[end] = value, weight
        chosen = (value < pivot) | (or_equal & (value == pivot))
        end += np.uint64(chosen)
        moved += weight * chosen
    return np.int64(end), moved  # type: ignore[return-value]
