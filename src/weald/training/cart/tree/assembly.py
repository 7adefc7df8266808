"""From the grower's nodes, in standard units, to a `Grove` in the user's own."""

import math
from typing import NamedTuple

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.predictor import Predictor
from weald.models.noise.leaves import MAX_JOINT_OUTPUTS
from weald.runtime.arrays import F64, I32, I64, U8, U32, F64x2, Mask
from weald.runtime.compiling import inlined, kernel
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.collector import Grove
from weald.training.cart.linear.state import Linear
from weald.training.cart.linear.terms import with_terms
from weald.training.cart.state import HEAVIER, LEFT, Nodes, Tree
from weald.training.cart.tree.pruning import gain_of


class _Columns(NamedTuple):
    """The arrays of a `Grove` of one tree."""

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


def assemble(tree: Tree, grown_as: I64, linear: Linear | None, data: Dataset) -> Grove:
    """`grown_as` has each node's number before pruning."""
    nodes, values, n_nodes = tree.nodes, tree.values, len(tree.nodes)
    if data.monotonic_cst.any():
        values[:, -1] = np.clip(values[:, -1], nodes["low"], nodes["high"])
        values[:, :-1] = 1 - values[:, -1:]  # The other of two classes.
    flags = np.empty(n_nodes, bool), np.empty(tree.progress["n_sides"][0], bool)
    numbers = *np.empty((3, n_nodes), np.int32), *np.empty((4, n_nodes)), np.empty_like(values)
    out = _Columns._make([*numbers, *flags])
    n_levels, units = data.feature_map.feature_levels, np.resize(data.units, data.width)
    n_sides = _copy_out(out, tree, n_levels, units, data.weight_unit)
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
    y = data.ground.targets.values
    if linear is not None:
        trees = with_terms(trees, tree, grown_as, linear, y, units)
    if data.task.target.classifies or data.width > MAX_JOINT_OUTPUTS:
        return Grove(trees, n_rows, impurity, np.zeros(n_nodes, np.uint8), np.empty((0, 0)))
    ranks, spread = (np.minimum(n_rows, data.width) * (impurity > 0)).astype(np.uint8), impurity > 0
    factors = np.zeros((ranks.sum(), data.width))
    centres = values[spread]
    if data.features is not None:  # Affine leaves scatter about their planes.
        y, centres = y - (Predictor(trees).predict(data.features, 1) / units).T, 0 * centres
    _factorise(
        factors, nodes[spread], ranks[spread], centres, tree.order, tree.weights,
        np.ascontiguousarray(y), np.empty(data.width),
    )  # fmt: skip
    return Grove(trees, n_rows, impurity, ranks, factors * (units / data.scale))


@kernel
def _copy_out(out: _Columns, tree: Tree, n_levels: I64, units: F64, weight_unit: float) -> int:
    """Return how much of `level_left` is filled. What belongs to leaves is 0 in a split."""
    nodes, n_sides = tree.nodes, 0
    for i in range(len(nodes)):
        node, is_leaf = nodes[i], nodes[i].left == 0
        left_is_heavier = nodes[node.left].weight >= nodes[node.left + 1 - is_leaf].weight * (
            1 - 1e-12
        )
        size = 0 if is_leaf else n_levels[node.feature]
        out.feature[i], out.left[i] = -1 if is_leaf else node.feature, node.left
        out.threshold[i] = 0.0 if is_leaf or size else node.threshold
        out.missing_left[i] = _goes_left(node.missing, left_is_heavier) & (not is_leaf)
        out.cover[i], out.gain[i] = node.weight * weight_unit, gain_of(nodes, i)
        out.n_rows[i] = (node.stop - node.start) * is_leaf
        out.impurity[i] = node.impurity / nodes[0].weight * is_leaf
        for k in range(tree.values.shape[1]):
            out.value[i, k] = tree.values[i, k] * units[k] * is_leaf + 0.0
        for rank in range(1, size + 2 if size else 0):
            out.level_left[n_sides] = _goes_left(
                tree.sides[node.first_side + rank], left_is_heavier
            )
            n_sides += 1
    return n_sides


@inlined
def _goes_left(side: int, left_is_heavier: bool) -> bool:
    return left_is_heavier if side == HEAVIER else side == LEFT


@kernel
def _factorise(
    factors: F64x2,
    leaves: Nodes,
    ranks: U8,
    centres: F64x2,
    order: U32,
    weights: F64,
    y: F64x2,
    spare: F64,
) -> None:
    """Fill each leaf's zeroed rows of `factors` with a triangle F, whose FᵀF is its covariance.

    Givens rotations fold the leaf's deviations into F, one row at a time. `y` is (d, n_rows).
    """
    first = 0
    for k in range(len(leaves)):
        for seen in range(leaves[k].stop - leaves[k].start):
            row = order[leaves[k].start + seen]
            root_share = math.sqrt(weights[row] / leaves[k].weight)
            for j in range(len(y)):
                spare[j] = root_share * (y[j, row] - centres[k, j])
            for i in range(min(seen, ranks[k])):
                _rotate(factors[first + i], spare, i)
            for j in range(seen, len(y)):
                factors[first + seen, j] = spare[j]
        first += ranks[k]


@inlined
def _rotate(kept: F64, added: F64, i: int) -> None:
    """Rotate two rows, which are 0 before column i, so that the added one is 0 there too."""
    length = math.hypot(kept[i], added[i])
    if length > 0:
        cosine, sine = kept[i] / length, added[i] / length
        for j in range(i, len(kept)):
            kept[j], added[j] = (
                cosine * kept[j] + sine * added[j],
                cosine * added[j] - sine * kept[j],
            )
