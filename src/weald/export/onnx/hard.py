"""The ONNX graph of hard trees: their sums, and the values of a forest's leaves.

ONNX's leaves hold one number. So trees with vectors or equations in theirs give each leaf's place
in a table, and the rest is looked up there.
"""

from functools import reduce

import numpy as np

from weald.export.onnx.graph import Tensor
from weald.export.onnx.splits import add_leaves
from weald.export.onnx.tracing import trace
from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.spread import Spread
from weald.runtime.arrays import I64, Array, Mask


def sums(model: Model[HardTrees], features: Tensor) -> Tensor:
    outputs = np.arange(model.output.n_sums)[model.output.predicted_sums]
    return tree_sums(model.member.trees, features, outputs)


def spread(model: Model[HardTrees], features: Tensor) -> Spread | None:
    if not (trees := model.member.trees).averaged:
        return None
    leaves = leaf_values(trees, np.ones(len(trees), bool), features).op("Transpose", perm=[0, 2, 1])
    return Spread.of_leaves(trace(leaves, model.target.n_outputs, len(trees)))


def tree_sums(trees: TreeEnsemble, features: Tensor, outputs: I64) -> Tensor:
    """Return the sums of these outputs, (N, len(outputs)). Other outputs' trees are left out."""
    n_sums, width = len(trees.baseline), trees.value.shape[1]
    group = trees.tree_output // width
    needed, needs_lookup = np.isin(group, outputs // width), _needs_lookup(trees)
    parts = []
    if (plain := needed & ~needs_lookup).any():
        parts.append(add_leaves(trees, plain, features, trees.value[:, 0], group, n_sums))
    if (looked_up := needed & needs_lookup).any():
        values = leaf_values(trees, looked_up, features)
        belongs = np.eye(n_sums // width)[:, group[looked_up]]
        parts.append(values.graph.op("MatMul", belongs, values).reshape(n_sums))
    if not parts:  # A 0 for each row.
        parts.append(features.columns([0]).op("IsNaN").cast(float) * 0.0)
    total = reduce(Tensor.__add__, parts).shifted(trees.baseline)
    if len(outputs) < n_sums:
        total = total.columns(outputs)
    return total / float(len(trees)) if trees.averaged else total


def leaf_values(trees: TreeEnsemble, chosen: Mask, features: Tensor) -> Tensor:
    """Return what each chosen tree gives, (N, n_chosen, leaf width)."""
    n_trees = int(chosen.sum())
    leaves = np.flatnonzero(chosen.repeat(trees.tree_size) & (trees.feature < 0))
    if trees.is_affine:
        table, rows = trees.value[leaves], np.arange(len(leaves))
    else:
        table, rows = _distinct(trees.value[leaves])
    places = np.zeros(len(trees.feature))
    places[leaves] = rows
    reached = add_leaves(trees, chosen, features, places, chosen.cumsum() - 1, n_trees)
    reached = reached.cast(np.int64)
    values = reached.look_up(table)
    if trees.n_terms[leaves].any():
        values += _affine_parts(trees, leaves, reached, n_trees, features)
    return values


def values_per_row(member: HardTrees) -> int:
    """Return the size for one row of the largest tensor that `tree_sums` looks up."""
    trees = member.trees
    most_terms = int(_count_terms(trees).max(initial=1))
    return int(_needs_lookup(trees).sum()) * int(trees.value.shape[1]) * most_terms


def _needs_lookup(trees: TreeEnsemble) -> Mask:
    """Mark the trees whose leaves hold more than one number."""
    has_terms = np.diff(trees.term_start[trees.roots]) > 0
    return np.asarray(has_terms | (trees.value.shape[1] > 1))


def _distinct(rows: Array) -> tuple[Array, Array]:
    """Return the distinct rows, and each row's place. A classifier's leaves are mostly alike."""
    whole = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}")[:, 0]
    _, first, places = np.unique(whole, return_index=True, return_inverse=True)
    return rows[first], places


def _equation_of_term(trees: TreeEnsemble) -> I64:
    """Return each term's equation. A node has one for each of its values."""
    return np.asarray(trees.node_of_term * trees.value.shape[1] + trees.term_output)


def _count_terms(trees: TreeEnsemble) -> I64:
    return np.bincount(_equation_of_term(trees))


def _affine_parts(
    trees: TreeEnsemble, leaves: I64, reached: Tensor, n_trees: int, features: Tensor
) -> Tensor:
    """Return the sums of the reached leaves' terms, (N, n_trees, leaf width).

    Every equation is filled up to the longest with terms of zeros. That makes the file larger,
    but looking up a leaf's terms together is about twice as fast as one by one.
    """
    width, equations = trees.value.shape[1], _equation_of_term(trees)
    terms = np.flatnonzero(np.isin(trees.node_of_term, leaves))
    terms = terms[equations[terms].argsort(kind="stable")]
    rank = np.arange(len(terms)) - equations[terms].searchsorted(equations[terms])
    places = leaves.searchsorted(trees.node_of_term[terms]), trees.term_output[terms], rank
    longest = int(rank.max()) + 1

    def look_up(per_term: Array) -> Tensor:
        table = np.zeros((len(leaves), width, longest), per_term.dtype)
        table[places] = per_term[terms]
        return reached.look_up(table).op("Flatten")

    columns, is_missing = look_up(trees.term_feature), features.op("IsNaN")
    x, is_known = (
        part.op("GatherElements", columns, axis=1)
        for part in (is_missing.where(0.0, features), is_missing.op("Not").cast(float))
    )
    offsets = x.clip(look_up(trees.term_low), look_up(trees.term_high)) - look_up(trees.term_centre)
    return (offsets * is_known * look_up(trees.term_slope)).reshape(n_trees, width, longest).sum(3)
