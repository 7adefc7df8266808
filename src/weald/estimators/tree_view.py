"""`tree_`: one tree as the arrays that programs written for scikit-learn read."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import F64, I64, F64x3, Mask
from weald.training.cart.history import History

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

    @classmethod
    def of(cls, model: Model, history: History) -> Self:
        trees, target = model.trees, model.target
        split, column = trees.feature >= 0, model.encoder.column_of_feature[trees.feature]
        values = trees.node_values()
        parts = (
            target.split_columns(values)
            if target.classifies
            else np.hsplit(values, target.n_outputs)
        )
        n_classes = np.array([part.shape[1] for part in parts])
        padded = [np.pad(part, [(0, 0), (0, n_classes.max() - part.shape[1])]) for part in parts]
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
            value=np.stack(padded, axis=1),
            n_classes=n_classes,
            n_features=model.schema.n_columns,
            n_outputs=target.n_outputs,
            node_count=len(split),
            n_leaves=len(split) // 2 + 1,
            max_depth=len(trees.levels) - 1,
        )

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @property
    def max_n_classes(self) -> int:
        return int(self.n_classes.max())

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

    def __repr__(self) -> str:
        return f"<a tree of {self.n_leaves:,} leaves and depth {self.max_depth}>"
