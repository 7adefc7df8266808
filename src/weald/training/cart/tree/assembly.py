"""Converting a grown tree to a `TreeEnsemble` in the user's units, with its leaves' covariances."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.predictor import Predictor
from weald.models.noise.base import MAX_JOINT_OUTPUTS
from weald.runtime.arrays import F64, I32, I64, U8, U32, F64x2, Mask
from weald.runtime.compiling import inlined, kernel
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.linear.state import Linear
from weald.training.cart.linear.terms import with_terms
from weald.training.cart.state import HEAVIER, LEFT, Nodes, Tree
from weald.training.cart.tree.covariance import factors_with_gaps
from weald.training.cart.tree.pruning import gain_of


@dataclass(frozen=True)
class GrownTrees:
    """One or more trees, with the statistics of their nodes that only training knows."""

    trees: TreeEnsemble
    n_rows: I32  # Per node, counting a row once however often it was drawn; 0 unless a leaf.
    impurity: F64  # Per node, in the units of the gains, and so times its weight; 0 unless a leaf.
    ranks: U8  # With `factors`, the covariances of a regressor's leaves, as in `LeafNoise`.
    factors: F64x2
    by_node: TreeEnsemble | None = None  # For pruning a tree of linear leaves: each node as a leaf.
    node_values: F64x2 | None = None  # For pruning with gaps, where leaves do not average to these.


class _NodeArrays(NamedTuple):
    """The arrays that `_copy_nodes` fills in for one tree."""

    feature: I32
    left: I32
    n_rows: I32
    threshold: F64
    cover: F64
    gain: F64
    impurity: F64
    value: F64x2
    missing_left: Mask
    level_left: Mask


def assemble(tree: Tree, unpruned: I64, linear: Linear | None, data: Dataset) -> GrownTrees:
    """Convert the kernel's tree. `unpruned` has each node's number before pruning."""
    nodes, values, n_nodes = tree.nodes, tree.values, len(tree.nodes)
    if data.monotonic_cst.any():
        values[:, -1] = np.clip(values[:, -1], nodes["lower_bound"], nodes["upper_bound"])
        values[:, :-1] = 1 - values[:, -1:]  # The other of two classes.
    flags = np.empty(n_nodes, bool), np.empty(tree.counters["n_sides"][0], bool)
    numbers = *np.empty((3, n_nodes), np.int32), *np.empty((4, n_nodes)), np.empty_like(values)
    out = _NodeArrays._make([*numbers, *flags])
    n_levels, units = data.feature_map.feature_levels, np.resize(data.units, data.width)
    n_sides = _copy_nodes(out, tree, n_levels, units, data.weight_unit)
    arrays = out._replace(level_left=out.level_left[:n_sides])._asdict()
    n_rows, impurity = arrays.pop("n_rows"), arrays.pop("impurity")
    trees = TreeEnsemble(
        n_levels=n_levels,
        baseline=np.zeros(data.width),
        averaged=True,
        tree_size=np.array([n_nodes], np.int32),
        tree_output=np.zeros(1, np.int32),
        n_terms=np.broadcast_to(np.int32(0), n_nodes),
        **arrays,
    )
    y = data.inputs.targets.values
    if linear is not None:
        trees = with_terms(trees, tree, unpruned, linear, y, units)
    if data.task.target.classifies or data.width > MAX_JOINT_OUTPUTS:
        return GrownTrees(trees, n_rows, impurity, np.zeros(n_nodes, np.uint8), np.empty((0, 0)))
    impure, means = impurity > 0, values
    if data.features is not None:  # A linear leaf's covariance is that of its residuals.
        residuals = y - (Predictor(trees).predict(data.features, 1) / units).T
        y, means = np.ascontiguousarray(residuals), 0 * means
    if data.has_gaps:
        ranks, factors = factors_with_gaps(trees, tree, impure, means, y)
    else:
        ranks = (np.minimum(n_rows, data.width) * impure).astype(np.uint8)
        factors, scratch = np.zeros((ranks.sum(), data.width)), np.empty(data.width)
        leaves = nodes[impure], ranks[impure], means[impure]
        _factorise(factors, *leaves, tree.order, tree.weights, y, scratch)
    return GrownTrees(trees, n_rows, impurity, ranks, factors * (units / data.scale))


@kernel
def _copy_nodes(out: _NodeArrays, tree: Tree, n_levels: I64, units: F64, weight_unit: float) -> int:
    """Copy the node records to `out`, and return how much of `level_left` is filled.

    What belongs to leaves is 0 in a split.
    """
    nodes, n_sides = tree.nodes, 0
    for i in range(len(nodes)):
        node, is_leaf = nodes[i], nodes[i].left == 0
        left, right = nodes[node.left], nodes[node.left + 1 - is_leaf]
        left_heavier = left.weight >= right.weight * (1 - 1e-12)
        size = 0 if is_leaf else n_levels[node.feature]
        out.feature[i], out.left[i] = -1 if is_leaf else node.feature, node.left
        out.threshold[i] = 0.0 if is_leaf or size else node.threshold
        out.missing_left[i] = _goes_left(node.missing, left_heavier) & (not is_leaf)
        out.cover[i], out.gain[i] = node.weight * weight_unit, gain_of(nodes, i)
        out.n_rows[i] = (node.stop - node.start) * is_leaf
        out.impurity[i] = node.impurity / nodes[0].weight * is_leaf
        for k in range(tree.values.shape[1]):
            out.value[i, k] = tree.values[i, k] * units[k] * is_leaf + 0.0
        for rank in range(1, size + 2 if size else 0):
            out.level_left[n_sides] = _goes_left(tree.sides[node.first_side + rank], left_heavier)
            n_sides += 1
    return n_sides


@inlined
def _goes_left(side: int, left_heavier: bool) -> bool:
    return left_heavier if side == HEAVIER else side == LEFT


@kernel
def _factorise(
    out: F64x2, leaves: Nodes, ranks: U8, means: F64x2, order: U32, w: F64, y: F64x2, scratch: F64
) -> None:
    """Fill each leaf's zeroed rows of `out` with a triangle F, whose FᵀF is the leaf's covariance.

    Leaf k has `ranks[k]` rows of `out`. Givens rotations fold its deviations from `means[k]` into
    F, one row at a time. The targets `y` are (n_outputs, n_rows), and their weights `w` (n_rows,).
    """
    first = 0
    for k in range(len(leaves)):
        for seen in range(leaves[k].stop - leaves[k].start):
            row = order[leaves[k].start + seen]
            root_weight = math.sqrt(w[row] / leaves[k].weight)
            for j in range(len(y)):
                scratch[j] = root_weight * (y[j, row] - means[k, j])
            for i in range(min(seen, ranks[k])):
                _rotate(out[first + i], scratch, i)
            for j in range(seen, len(y)):
                out[first + seen, j] = scratch[j]
        first += ranks[k]


@inlined
def _rotate(kept: F64, added: F64, i: int) -> None:
    """Rotate two rows, which are 0 before column i, so that the added one is 0 there too."""
    length = math.hypot(kept[i], added[i])
    if length > 0:
        cosine, sine = kept[i] / length, added[i] / length
        for j in range(i, len(kept)):
            a, b = kept[j], added[j]
            kept[j], added[j] = cosine * a + sine * b, cosine * b - sine * a
