"""`TreeEnsemble`: any number of hard trees, as flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from weald.runtime.arrays import F64, I32, I64, Array, F64x2, Mask
from weald.runtime.state import State, array, require


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """`baseline` plus the values of the leaves that a row reaches. docs/model-format.md has more.

    Nodes are stored tree by tree, parents first. A row goes left if its value is at most the
    threshold or, for a category, if its level is in the node's set. A split with terms is oblique:
    its value is their sum, and its feature only the leading one.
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

    # For each node in turn: slope * (clip(x, low, high) - centre), or 0 if x is missing.
    term_feature: I32 = field(default_factory=partial(np.empty, 0, np.int32))
    term_output: I32 = field(default_factory=partial(np.empty, 0, np.int32))  # Within its leaf.
    term_slope: F64 = field(default_factory=partial(np.empty, 0))
    term_centre: F64 = field(default_factory=partial(np.empty, 0))
    term_low: F64 = field(default_factory=partial(np.empty, 0))
    term_high: F64 = field(default_factory=partial(np.empty, 0))
    term_gain: F64 = field(default_factory=partial(np.empty, 0))  # In place of a split's own.

    averaged: bool = False  # Whether the whole sum is divided by the number of trees.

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
        if not len(self.term_feature):  # Unwritten zeros take neither time nor memory.
            return np.zeros(len(self.n_terms) + 1, np.int64)
        return _starts(self.n_terms)

    @cached_property
    def node_of_term(self) -> I64:
        nodes = np.flatnonzero(self.n_terms)
        return nodes.repeat(self.n_terms[nodes])

    @cached_property
    def is_oblique(self) -> bool:
        return bool(len(self.term_feature) and self.n_terms[self.feature >= 0].any())

    @cached_property
    def is_affine(self) -> bool:
        return bool(len(self.term_feature) and self.n_terms[self.feature < 0].any())

    def terms(self, node: int) -> range:
        return range(self.term_start[node], self.term_start[node + 1])

    @cached_property
    def used_features(self) -> I64:
        used = np.union1d(self.feature[self.feature >= 0], self.term_feature)
        return used.astype(np.int64)

    @cached_property
    def parent(self) -> I64:
        """Each node's parent, or -1."""
        parent, splits = np.full(len(self.feature), -1), np.flatnonzero(self.feature >= 0)
        left = self.left[splits] + self.root_of_node[splits]
        parent[left] = parent[left + 1] = splits
        return parent

    @cached_property
    def levels(self) -> list[I64]:
        """The nodes at each depth. Below the roots, each left child is followed by its sibling."""
        levels = [self.roots[:-1]]
        while len(splits := levels[-1][self.feature[levels[-1]] >= 0]):
            left = self.left[splits] + self.root_of_node[splits]
            levels.append((left[:, None] + np.arange(2)).ravel())
        return levels

    def climb(self, nodes: Array) -> Iterator[tuple[I64, I64]]:
        """Yield the places in `nodes` of those not yet above their roots, and where they are."""
        places = np.arange(len(nodes))
        while len(places):
            yield places, nodes
            nodes = self.parent[nodes]
            places, nodes = places[nodes >= 0], nodes[nodes >= 0]

    def sum_upward(self, amounts: Array) -> Array:
        """Return for each node the sum of `amounts` over itself and all nodes below it."""
        sums = amounts.copy()
        for level in self.levels[:0:-1]:
            sums[self.parent[level[::2]]] += sums[level[::2]] + sums[level[1::2]]
        return sums

    def node_values(self) -> F64x2:
        """Return `value`, where each split has the mean of the leaves below it, by their cover."""
        share = (self.cover / self.cover[self.root_of_node])[:, None]
        return np.where(
            self.feature[:, None] < 0, self.value, self.sum_upward(self.value * share) / share
        )

    def gains(self) -> F64:
        """Return the gains of each feature's splits and terms. Averaged trees count equally."""
        axis, n_features = (self.feature >= 0) & (self.n_terms == 0), len(self.n_levels)
        gain, term_gain = self.gain * axis, self.term_gain
        if self.averaged:
            tree_of_term = self.roots.searchsorted(self.node_of_term, "right") - 1
            totals = np.add.reduceat(gain, self.roots[:-1])
            totals += np.bincount(tree_of_term, term_gain, len(self))
            totals[totals == 0] = 1.0
            gain, term_gain = gain / totals.repeat(self.tree_size), term_gain / totals[tree_of_term]
        by_terms = np.bincount(self.term_feature, term_gain, n_features)
        return np.asarray(np.bincount(self.feature[axis], gain[axis], n_features) + by_terms, float)

    def nodes_of(self, t: int) -> slice:
        return slice(self.roots[t], self.roots[t + 1])

    def tree(self, t: int) -> Self:
        """Return one tree, with no baseline. It shares this ensemble's memory."""
        return replace(self._run(t, t + 1), baseline=0 * self.baseline)

    def first(self, n_trees: int) -> Self:
        """Return the baseline and the first trees."""
        return self._run(0, n_trees)

    def _run(self, start: int, stop: int) -> Self:
        nodes = slice(self.roots[start], self.roots[stop])
        sets = slice(self.set_start[nodes.start], self.set_start[nodes.stop])
        terms = slice(self.term_start[nodes.start], self.term_start[nodes.stop])
        cuts = {"tree": slice(start, stop), "level": sets, "term": terms}
        parts = {x: getattr(self, x)[cuts.get(x.split("_")[0], nodes)] for x in PER_PART}
        return replace(self, **parts)

    def on_features(self, features: I64) -> Self:
        """Return the same trees for a table of these features: ascending, and all they use."""
        number = np.append(np.searchsorted(features, range(len(self.n_levels))), -1)
        return replace(
            self,
            n_levels=self.n_levels[features],
            feature=number[self.feature].astype(np.int32),
            term_feature=number[self.term_feature].astype(np.int32),
        )

    def tidied(self) -> Self:
        """Take rounding errors out of the thresholds, so that a midpoint is 40.85, exactly."""
        exact, short = self.threshold, np.array([float(f"{x:.15g}") for x in self.threshold])
        is_harmless = np.isclose(short, exact, 4e-16, 0) & (np.abs(exact) < 1e9)
        return replace(self, threshold=np.where(is_harmless, short, exact))

    @classmethod
    def of_leaf(cls, n_levels: I64, baseline: F64, cover: float) -> Self:
        """Return a constant: the baseline, and one tree that is a leaf of zeros."""
        one, zero = np.ones(1, np.int32), np.zeros(1)
        return cls(
            n_levels, baseline, tree_size=one, tree_output=one - 1, feature=-one, threshold=zero,
            left=one - 1, missing_left=zero > 0, cover=zero + cover, gain=zero,
            value=np.zeros((1, len(baseline))), n_terms=one - 1, level_left=np.empty(0, bool),
        )  # fmt: skip

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the trees of several ensembles on the same features, and their baselines' sum."""
        arrays: dict[str, Any] = {
            x: np.concatenate([getattr(p, x) for p in parts]) for x in PER_PART
        }
        return replace(parts[0], baseline=np.sum([part.baseline for part in parts], 0), **arrays)

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in _STORED}

    @classmethod
    def from_state(cls, state: State, n_levels: I64, n_outputs: int) -> Self:
        """Check every shape and index, since the predictors do not."""
        size = array(state, "tree_size", np.int32, (None,))
        require((size > 0).all(), "a tree has no nodes")
        per_node = (int(size.sum(dtype=np.int64)),)
        n_terms = array(state, "n_terms", np.int32, per_node)
        require((n_terms >= 0).all(), "a node has a negative number of terms")
        per_term = (int(n_terms.sum(dtype=np.int64)),)
        require(
            state["averaged"] is False or (state["averaged"] is True and len(size)),
            "'averaged' is invalid",
        )
        trees = cls(
            n_levels=n_levels,
            averaged=state["averaged"],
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
            term_output=array(state, "term_output", np.int32, per_term),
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
        require(_within(self.term_output, 0, width - 1), "a term has no output")
        on_levels = np.diff(self.set_start) > 0
        require(not self.n_terms[on_levels].any(), "a split on a category has terms")
        require(not self.n_levels[self.term_feature].any(), "a category has a slope")
        require(not (self.tree_output % width).any(), "two trees' outputs partly overlap")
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
        amounts = self.cover, self.gain, self.term_gain
        require(all((x >= 0).all() for x in amounts), "a cover or gain is negative")


_STORED = [part.name for part in fields(TreeEnsemble) if part.name != "n_levels"]
PER_PART = [name for name in _STORED if name not in ("baseline", "averaged")]
_TERM_NUMBERS = ("term_slope", "term_centre", "term_low", "term_high", "term_gain")


def terms_of(n_nodes: int, node: I64, **parts: Array) -> dict[str, Any]:
    """Return an ensemble's fields for terms that are given in any order. A part left out is 0."""
    order, found = node.argsort(kind="stable"), {}
    for name in ("term_feature", "term_output", *_TERM_NUMBERS):
        part = parts.get(name.removeprefix("term_"), np.zeros(len(node)))
        found[name] = part[order].astype(np.float64 if name in _TERM_NUMBERS else np.int32)
    return {"n_terms": np.bincount(node, minlength=n_nodes).astype(np.int32), **found}


def _starts(sizes: I32 | I64) -> I64:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])


def _within(values: I32, low: int, high: int) -> bool:
    return bool(((low <= values) & (values <= high)).all())
