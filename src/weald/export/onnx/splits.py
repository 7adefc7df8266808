"""Hard trees as one `TreeEnsemble` node, whose leaves each add one number to one target.

The operator allows many ways to write a tree. This one is read rightly by both ONNX Runtime and
ONNX's reference evaluator:

- Each test is put so that a missing value fails it, and needs no flag for its side.
- Splits are listed depth first, with the side that passes before the other. The evaluator deals
  out the sets of levels in that order.
- Levels count from 1, since the evaluator ends a set at 0.
- A tree of one leaf is a split that leads to it either way. Both take that split's number for the
  leaf's, so such trees come first in both lists.
"""

import numpy as np

from weald.export.onnx.graph import Integers, Tensor
from weald.models.hard.ensemble import TreeEnsemble
from weald.runtime.arrays import F64, I64, Array, Mask
from weald.runtime.state import require

_AT_MOST, _ABOVE, _MEMBER = 0, 3, 6  # BRANCH_LEQ, BRANCH_GT and BRANCH_MEMBER.


def add_leaves(
    trees: TreeEnsemble,
    chosen: Mask,
    features: Tensor,
    amounts: F64,
    targets: Array,
    n_targets: int,
) -> Tensor:
    """Sum the `amounts` (per node) of the leaves reached, into their `targets` (per tree)."""
    require(
        not trees.is_oblique,
        "This model has oblique splits, which ONNX's trees lack. Refit it with split_type='axis', "
        "or use a soft tree.",
    )
    is_leaf, is_lone = trees.feature < 0, (trees.tree_size == 1).repeat(trees.tree_size)
    nodes = _depth_first(trees)[chosen.repeat(trees.tree_size)]
    lone, others = nodes[is_lone[nodes]], nodes[~is_lone[nodes]]
    splits, leaves = np.r_[lone, others[~is_leaf[others]]], np.r_[lone, others[is_leaf[others]]]
    number = np.zeros(len(is_leaf), np.int64)
    number[splits], number[leaves] = np.arange(len(splits)), np.arange(len(leaves))

    passed, failed = _children(trees, splits)
    passed[: len(lone)] = failed[: len(lone)] = lone
    on_levels, sets = np.diff(trees.set_start)[splits] > 0, {}
    modes = np.select([on_levels, trees.missing_left[splits]], [_MEMBER, _ABOVE], _AT_MOST)
    if on_levels.any():
        features += np.where(trees.n_levels > 0, 1.0, 0.0)
        sets["membership_values"] = _members(trees, splits[on_levels]) + 1
    return features.op(
        "TreeEnsemble",
        n_targets=n_targets,
        tree_roots=Integers(number[trees.roots[:-1][chosen]]),
        nodes_featureids=Integers(trees.feature[splits].clip(0)),
        nodes_modes=modes.astype(np.uint8),
        nodes_splits=trees.threshold[splits],
        nodes_truenodeids=Integers(number[passed]),
        nodes_trueleafs=Integers(is_leaf[passed]),
        nodes_falsenodeids=Integers(number[failed]),
        nodes_falseleafs=Integers(is_leaf[failed]),
        leaf_targetids=Integers(targets.repeat(trees.tree_size)[leaves]),
        leaf_weights=amounts[leaves],
        **sets,
    )


def _children(trees: TreeEnsemble, splits: I64) -> tuple[I64, I64]:
    """Return where a row goes if it passes each split's test, and if it fails."""
    left, missing_left = trees.left[splits] + trees.root_of_node[splits], trees.missing_left[splits]
    return left + missing_left, left + ~missing_left


def _depth_first(trees: TreeEnsemble) -> I64:
    """Return the nodes in that order. Each tree keeps its stretch."""
    sizes, place = trees.sum_upward(np.ones_like(trees.root_of_node)), trees.root_of_node.copy()
    for level in trees.levels:
        splits = level[trees.feature[level] >= 0]
        passed, failed = _children(trees, splits)
        place[passed] = place[splits] + 1
        place[failed] = place[passed] + sizes[passed]
    return place.argsort()


def _members(trees: TreeEnsemble, nodes: I64) -> F64:
    """Return the codes that go the other way from a missing value, and NaN after each node's."""
    sizes = np.diff(trees.set_start)[nodes]
    owner = np.arange(len(nodes)).repeat(sizes)
    codes = np.arange(len(owner)) - (sizes.cumsum() - sizes)[owner]
    goes_left = trees.level_left[trees.set_start[nodes][owner] + codes]
    is_member = goes_left != trees.missing_left[nodes][owner]
    counts = np.bincount(owner[is_member], minlength=len(nodes))
    # A set may not be empty, so it then gets a code that no row has.
    members = np.insert(codes[is_member], counts.cumsum()[counts == 0], sizes[counts == 0])
    return np.insert(members.astype(np.float64), counts.clip(1).cumsum(), np.nan)
