"""`TreeEnsemble`: any number of hard trees, as flat arrays."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from weald.runtime.arrays import F64, I32, I64, F64x2, Mask
from weald.runtime.state import State, array, require


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """`baseline` plus the values of the leaves that a row reaches. docs/model-format.md has more.

    Nodes are stored tree by tree, parents first. A row goes left if its value is at most the
    threshold or, for a category, if its level is in the node's set.
    """

    n_levels: I64  # Per feature; 0 for numbers.
    baseline: F64  # Per output.

    tree_size: I32
    tree_output: I32  # The first of the outputs that its leaves add to.

    feature: I32  # Per node; -1 in a leaf.
    threshold: F64
    left: I32  # Counted from the tree's root. The right child is the next node.
    missing_left: Mask
    cover: F64  # The training weight that reached the node.
    gain: F64
    value: F64x2  # (n_nodes, leaf width)
    n_terms: I32

    level_left: Mask  # For each split on a category in turn: its levels, then an unseen level.

    term_feature: I32  # For each affine leaf in turn: slope * (clip(x, low, high) - centre).
    term_slope: F64
    term_centre: F64
    term_low: F64
    term_high: F64

    def __len__(self) -> int:
        return len(self.tree_size)

    @cached_property
    def roots(self) -> I64:
        """Where each tree's nodes start, and at the end their total."""
        return _starts(self.tree_size)

    @cached_property
    def root_of_node(self) -> I64:
        return np.repeat(self.roots[:-1], self.tree_size)

    @cached_property
    def set_start(self) -> I64:
        """Where each node's stretch of `level_left` starts. It is empty unless on a category."""
        n_levels = np.append(self.n_levels, 0)[self.feature]
        return _starts(n_levels + (n_levels > 0))

    @cached_property
    def term_start(self) -> I64:
        return _starts(self.n_terms)

    @cached_property
    def used_features(self) -> I64:
        used = np.union1d(self.feature[self.feature >= 0], self.term_feature)
        return used.astype(np.int64)

    def on_used_features(self) -> Self:
        """Return the same trees, for a table of only `used_features`."""
        number = np.append(np.searchsorted(self.used_features, range(len(self.n_levels))), -1)
        return replace(
            self,
            n_levels=self.n_levels[self.used_features],
            feature=number[self.feature].astype(np.int32),
            term_feature=number[self.term_feature].astype(np.int32),
        )

    def followed_by(self, other: Self) -> Self:
        """Return the sum of two ensembles on the same features."""
        joined = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in _STORED
            if name != "baseline"
        }
        return replace(self, baseline=self.baseline + other.baseline, **joined)

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def from_state(cls, state: State, n_levels: I64, n_outputs: int) -> Self:
        """Check every shape and index, since the predictors do not."""
        size = array(state, "tree_size", np.int32, (None,))
        require((size > 0).all(), "a tree has no nodes")
        per_node = (int(size.sum(dtype=np.int64)),)
        n_terms = array(state, "n_terms", np.int32, per_node)
        require((n_terms >= 0).all(), "a leaf has a negative number of terms")
        per_term = (int(n_terms.sum(dtype=np.int64)),)
        trees = cls(
            n_levels=n_levels,
            baseline=array(state, "baseline", np.float64, (n_outputs,)),
            tree_size=size,
            tree_output=array(state, "tree_output", np.int32, size.shape),
            feature=array(state, "feature", np.int32, per_node),
            threshold=array(state, "threshold", np.float64, per_node),
            left=array(state, "left", np.int32, per_node),
            missing_left=array(state, "missing_left", np.bool_, per_node),
            cover=array(state, "cover", np.float64, per_node),
            gain=array(state, "gain", np.float64, per_node),
            value=array(state, "value", np.float64, (*per_node, None)),
            n_terms=n_terms,
            level_left=array(state, "level_left", np.bool_, (None,)),
            term_feature=array(state, "term_feature", np.int32, per_term),
            **{name: array(state, name, np.float64, per_term) for name in _TERM_NUMBERS},
        )
        trees._check()
        return trees

    def _check(self) -> None:
        n_features, width = len(self.n_levels), self.value.shape[1]
        last_output = len(self.baseline) - width
        require(width > 0 and _within(self.tree_output, 0, last_output), "a tree has no output")
        require(_within(self.feature, -1, n_features - 1), "a node splits on no feature")
        require(_within(self.term_feature, 0, n_features - 1), "a term has no feature")
        require(width == 1 or not len(self.term_feature), "a vector leaf has terms")
        require(len(self.level_left) == self.set_start[-1], "the category sets have the wrong size")
        flags = np.concatenate([self.missing_left, self.level_left]).view(np.uint8)
        require(_within(flags, 0, 1), "a side is neither left nor right")

        splits = np.flatnonzero(self.feature >= 0)
        left = self.left[splits] + self.root_of_node[splits]
        end = np.repeat(self.roots[1:], self.tree_size)[splits]
        require(((splits < left) & (left + 1 < end)).all(), "a child is outside its tree")
        reached = np.sort(np.concatenate([self.roots[:-1], left, left + 1]))
        require(np.array_equal(reached, np.arange(len(self.feature))), "the nodes are not trees")
        require(not np.isnan(self.threshold).any(), "a threshold is NaN")
        for name in ("baseline", "cover", "gain", "value", *_TERM_NUMBERS):
            require(np.isfinite(getattr(self, name)).all(), f"{name!r} is not finite")
        require((self.cover >= 0).all() and (self.gain >= 0).all(), "a cover or gain is negative")


_STORED = [field.name for field in fields(TreeEnsemble) if field.name != "n_levels"]
_TERM_NUMBERS = ("term_slope", "term_centre", "term_low", "term_high")


def _starts(sizes: I32 | I64) -> I64:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])


def _within(values: I32, low: int, high: int) -> bool:
    return bool(((low <= values) & (values <= high)).all())
