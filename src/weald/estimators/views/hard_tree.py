"""Present one fitted tree as `tree_`, with the arrays and methods of scikit-learn's `Tree`."""

from typing import Any

import numpy as np
from scipy import sparse

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, Array, F64x3
from weald.tables.features.feature_map import Features
from weald.tables.targets.target import Target
from weald.training.cart.forest.history import History

_NO_CHILD, _UNDEFINED = -1, -2


class TreeView:
    """A tree as read-only arrays with one entry per node.

    Parents come first, and a right child follows its sibling.

    Attributes:
        children_left, children_right: -1 in a leaf.
        feature, threshold: -2 in a leaf. A split on a category, a text or a part of a time has the
            threshold NaN. So has an oblique one, whose feature is its leading column.
        split_kind: -1 in a leaf, 1 for a split on a category, and otherwise 0.
        value: (n_nodes, n_outputs, n_classes or 1). A split has the weighted mean of its leaves,
            and an affine leaf its value at the mean of its rows.
    """

    def __init__(self, model: Model[HardTrees], history: History, n_jobs: int | None) -> None:
        self._model, self._n_jobs = model, n_jobs
        trees, target = model.member.trees, model.target
        split, column = trees.feature >= 0, model.feature_map.column_of_feature[trees.feature]
        is_derived = trees.feature >= model.schema.n_columns
        no_threshold = model.schema.is_categorical[column] | (trees.n_terms > 0) | is_derived
        n_classes = [len(output.codes) for output in target.outputs]
        impurity = trees.sum_upward(history.impurity + trees.gain) * (trees.cover[0] / trees.cover)
        unit = history.impurity_unit
        self.children_left = np.where(split, trees.left, _NO_CHILD).astype(np.intp)
        self.children_right = np.where(split, trees.left + 1, _NO_CHILD).astype(np.intp)
        self.feature = np.where(split, column, _UNDEFINED)
        self.threshold = np.select([~split, no_threshold], [_UNDEFINED, np.nan], trees.threshold)
        self.split_kind = np.where(split, model.schema.is_categorical[column], -1).astype(np.int8)
        self.missing_go_to_left = trees.missing_left.copy()
        self.impurity = np.multiply(impurity, unit, out=impurity, where=impurity > 0)
        self.n_node_samples = trees.sum_upward(history.n_rows.astype(np.intp))
        self.weighted_n_node_samples = trees.cover.copy()
        self.value = _by_output(trees.node_values(), target)
        self.n_classes = np.array(n_classes if target.classifies else [1] * target.n_outputs)
        self.max_n_classes = int(self.n_classes.max())
        self.n_features = model.schema.n_columns
        self.n_outputs = target.n_outputs
        self.node_count = self.capacity = len(split)
        self.n_leaves = len(split) // 2 + 1
        self.max_depth = len(trees.levels) - 1

    def __setattr__(self, name: str, value: Any) -> None:
        """Set each attribute once, and lock its array, since no edit could reach the model."""
        if name in vars(self):
            raise AttributeError(f"tree_.{name} is read-only; fit again to change the tree.")
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        super().__setattr__(name, value)

    def apply(self, X: Any) -> I64:
        """Return the leaf in which each row ends."""
        return find_leaves(self._model, self._read(X), self._n_jobs)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix (n_rows, n_nodes) of the nodes that each row passes."""
        return find_paths(self._model, self._read(X), self._n_jobs)

    def predict(self, X: Any) -> Array:
        """Return each row's leaf value, shaped as `value`. A single output has no axis."""
        model = self._model
        values = _by_output(model.predict_raw(self._read(X), self._n_jobs), model.target)
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_node_depths(self) -> I64:
        """Return each node's depth, counting the root as 1."""
        depths = np.ones(self.node_count, np.intp)
        for node in np.flatnonzero(self.feature >= 0):
            depths[[self.children_left[node], self.children_right[node]]] = depths[node] + 1
        return depths

    def compute_feature_importances(self, normalize: bool = True) -> F64:
        """Return each column's decrease in mean impurity, or with `normalize` its fraction."""
        totals, split = self.impurity * self.weighted_n_node_samples, self.feature >= 0
        decreases = totals - totals[self.children_left] - totals[self.children_right]
        gains = np.bincount(self.feature[split], decreases[split], self.n_features)
        return gains / float((gains.sum() or 1) if normalize else self.weighted_n_node_samples[0])

    def _read(self, X: Any) -> Features:
        """Read X without warnings: scikit-learn's callers pass `tree_` arrays that lack names."""
        return self._model.feature_map.encode(self._model.schema.read(X))

    def __repr__(self) -> str:
        return f"<a tree of {self.n_leaves:,} leaves and depth {self.max_depth}>"


def find_leaves(model: Model[HardTrees], features: Features, n_jobs: int | None) -> Array:
    """Return each row's leaf in each tree, (n_rows, n_trees)."""
    return model.member.apply(features, n_jobs).astype(np.intp)


def find_paths(model: Model[HardTrees], features: Features, n_jobs: int | None) -> Any:
    """Return a sparse matrix (n_rows, n_nodes) of the nodes that each row passes, in all trees."""
    trees, leaves = model.member.trees, find_leaves(model, features, n_jobs)
    steps = list(trees.climb((leaves + trees.roots[:-1]).ravel())) or [(leaves[:, 0],) * 2]
    paths, nodes = map(np.concatenate, zip(*steps, strict=True))
    shape = len(leaves), len(trees.feature)
    return sparse.csr_matrix((np.ones(len(nodes), np.intp), (paths // len(trees), nodes)), shape)


def _by_output(values: Array, target: Target) -> F64x3:
    """Give each output an axis of its classes, padded with 0 to the most that any has."""
    if not target.classifies:
        return values[:, :, None].copy()
    parts = target.split_columns(values)
    most = max(part.shape[1] for part in parts)
    return np.stack([np.pad(part, [(0, 0), (0, most - part.shape[1])]) for part in parts], axis=1)
