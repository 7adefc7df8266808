"""`tree_`: one tree as the arrays that programs written for scikit-learn read."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, Array, F64x3, Mask
from weald.tables.features.feature_map import Features
from weald.tables.targets import Target
from weald.training.cart.forest.history import History

_NO_CHILD, _UNDEFINED = -1, -2


@dataclass(frozen=True, eq=False, repr=False)
class TreeView:
    """Read-only arrays by node. Parents come first, and a right child follows its sibling.

    Attributes:
        children_left, children_right: -1 in a leaf.
        feature, threshold: -2 in a leaf. A split on a category has the threshold NaN, and so
            has an oblique one, whose feature is its leading column.
        value: (n_nodes, n_outputs, n_classes or 1). A split has the weighted mean of its leaves,
            and an affine leaf its value at the mean of its rows.
    """

    children_left: I64
    children_right: I64
    feature: I64
    threshold: F64
    missing_go_to_left: Mask
    impurity: F64
    n_node_samples: I64
    weighted_n_node_samples: F64
    value: F64x3
    n_classes: I64
    n_features: int
    n_outputs: int
    node_count: int
    n_leaves: int
    max_depth: int
    _model: Model[HardTrees]
    _n_jobs: int | None

    @classmethod
    def of(cls, model: Model[HardTrees], history: History, n_jobs: int | None) -> Self:
        trees, target = model.member.trees, model.target
        split, column = trees.feature >= 0, model.feature_map.column_of_feature[trees.feature]
        n_classes = [len(head.codes) for head in target.outputs]
        impurity = trees.sum_upward(history.impurity + trees.gain) * (trees.cover[0] / trees.cover)
        threshold = np.where(
            model.schema.is_categorical[column] | (trees.n_terms > 0), np.nan, trees.threshold
        )
        return cls(
            children_left=np.where(split, trees.left, _NO_CHILD).astype(np.intp),
            children_right=np.where(split, trees.left + 1, _NO_CHILD).astype(np.intp),
            feature=np.where(split, column, _UNDEFINED),
            threshold=np.where(split, threshold, _UNDEFINED),
            missing_go_to_left=trees.missing_left.copy(),
            impurity=np.multiply(impurity, history.impurity_unit, out=impurity, where=impurity > 0),
            n_node_samples=trees.sum_upward(history.n_rows.astype(np.intp)),
            weighted_n_node_samples=trees.cover.copy(),
            value=_by_output(trees.node_values(), target),
            n_classes=np.array(n_classes if target.classifies else [1] * target.n_outputs),
            n_features=model.schema.n_columns,
            n_outputs=target.n_outputs,
            node_count=len(split),
            n_leaves=len(split) // 2 + 1,
            max_depth=len(trees.levels) - 1,
            _model=model,
            _n_jobs=n_jobs,
        )

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def max_n_classes(self) -> int:
        return int(self.n_classes.max())

    @property
    def capacity(self) -> int:
        return self.node_count

    def apply(self, X: Any) -> I64:
        """Return the leaf in which each row ends."""
        return find_leaves(self._model, self._read(X), self._n_jobs)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix (n_rows, n_nodes) of the nodes that each row passes."""
        return find_paths(self._model, self._read(X), self._n_jobs)

    def predict(self, X: Any) -> Array:
        """Return what each row's leaf gives it, shaped as `value`, but one output has no axis."""
        values = _by_output(
            self._model.predict_raw(self._read(X), self._n_jobs), self._model.target
        )
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_node_depths(self) -> I64:
        """Return each node's depth, counting the root as 1."""
        depths = np.ones(self.node_count, np.intp)
        for node in np.flatnonzero(self.feature >= 0):
            depths[[self.children_left[node], self.children_right[node]]] = depths[node] + 1
        return depths

    def compute_feature_importances(self, normalize: bool = True) -> F64:
        """Return the fall in mean impurity that is due to each column, or its share."""
        totals, split = self.impurity * self.weighted_n_node_samples, self.feature >= 0
        falls = (totals - totals[self.children_left] - totals[self.children_right])[split]
        gains = np.bincount(self.feature[split], falls, self.n_features)
        return gains / float((gains.sum() or 1) if normalize else self.weighted_n_node_samples[0])

    def _read(self, X: Any) -> Features:
        """Programs pass these methods bare arrays, so that gives no warning here."""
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
    places, nodes = map(np.concatenate, zip(*steps, strict=True))
    shape = len(leaves), len(trees.feature)
    return sparse.csr_matrix((np.ones(len(nodes), np.intp), (places // len(trees), nodes)), shape)


def _by_output(values: Array, target: Target) -> F64x3:
    """Give each output an axis of its classes, padded with 0 to the most that any has."""
    if not target.classifies:
        return values[:, :, None].copy()
    parts = target.split_columns(values)
    most = max(part.shape[1] for part in parts)
    return np.stack([np.pad(part, [(0, 0), (0, most - part.shape[1])]) for part in parts], axis=1)
