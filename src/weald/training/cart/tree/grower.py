"""`Grower`, which drives the kernel for one tree: allocate its memory, grow it, and prune it."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from weald.runtime.arrays import F64, I64, U32
from weald.runtime.threads import StopSignal
from weald.training.cart import state
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.linear.allocation import allocate_linear
from weald.training.cart.linear.terms import nodes_as_leaves
from weald.training.cart.settings import resolve
from weald.training.cart.tree.assembly import GrownTrees, assemble
from weald.training.cart.tree.kernel import grow, grow_linear
from weald.training.cart.tree.pruning import prune, prune_pessimistically
from weald.training.cart.tree.rotation import Rotation

_NO_LIMIT = 2**31 - 1


class Cancelled(Exception):
    """Raised in a thread that stops growing because another failed or was interrupted."""


def resolve_max_features(max_features: float | str | None, n_columns: int) -> int:
    """Return the number of columns that `max_features` draws for each split."""
    if isinstance(max_features, str):
        return max(int(math.sqrt(n_columns) if max_features == "sqrt" else math.log2(n_columns)), 1)
    return min(resolve(max_features, n_columns), n_columns)


class Grower:
    """Grows one tree at a time, on one thread, and reuses its memory for the next."""

    def __init__(self, data: Dataset, cancelled: StopSignal) -> None:
        self.data, self.cancelled = data, cancelled
        n_rows = len(data.order)
        self.work = _allocate_workspace(data, cancelled)
        self.nodes = np.empty(2 * n_rows, state.NODE)
        self.values = np.empty((2 * n_rows, data.width))
        self.heap = np.empty(n_rows), np.empty(n_rows, np.int64)

    def grow(
        self, weights: F64, columns: I64, min_leaf_fraction: float, alpha: float, seed: int
    ) -> GrownTrees:
        """Grow a tree on these columns, and prune it by `alpha`, in the units of the gains.

        `weights` has an entry for each example, which is 0 if the tree is not to see it. Each leaf
        gets at least `min_leaf_fraction` of their sum.
        """
        data, weights = self.data, weights[self.data.order]
        candidates = data.candidates(columns)
        tree = self._start_tree(weights, candidates.astype(np.uint32))
        params = _params(data, weights, len(candidates), min_leaf_fraction)
        self.work.samples.weight[:] = 1.0
        linear = allocate_linear(data, columns, weights)
        rotation = Rotation.draw(data, columns, weights, seed) if data.settings.is_rotated else None
        inputs = data.inputs if rotation is None else rotation.inputs(data)
        step = partial(grow if linear is None else grow_linear, inputs, params)
        while not (self.cancelled.is_set() or step(tree, self.work, seed, linear)):
            if 2 * tree.counters["n_sides"][0] > len(tree.sides):
                tree = tree._replace(sides=np.tile(tree.sides, 2))
        if self.cancelled.is_set():
            raise Cancelled
        n_nodes = tree.counters["n_nodes"][0]
        tree = tree._replace(nodes=self.nodes[:n_nodes], values=self.values[:n_nodes])
        tree, kept = prune(tree, alpha) if alpha else (tree, np.arange(n_nodes))
        if data.settings.pruning == "pessimistic":
            tree, kept = prune_pessimistically(tree, data.task.target)
        grown = assemble(tree, kept, linear, data)
        if rotation is not None:
            grown = replace(grown, trees=rotation.undone(grown.trees))
        if data.settings.ccp_alpha != "cv" or alpha:
            return grown
        if linear and data.settings.is_affine:
            return replace(grown, by_node=nodes_as_leaves(grown.trees, tree, linear, data.units))
        return replace(grown, node_values=tree.values * data.units) if data.has_gaps else grown

    def _start_tree(self, weights: F64, columns: U32) -> state.Tree:
        """Return a tree of one node, which has all the rows of positive weight."""
        order = np.flatnonzero(weights).astype(np.uint32)
        self.nodes[0], self.values[0] = 0, self.data.root_values
        root, counters = self.nodes[0], np.array([(1, 0, 0, 0)], state.COUNTERS)
        root["stop"], root["lower_bound"], root["upper_bound"] = len(order), -np.inf, np.inf
        sides = np.empty(1024 * self.data.inputs.max_sides, np.uint8)
        return state.Tree(
            self.nodes, self.values, sides, order, weights, columns, *self.heap, counters
        )


def _params(data: Dataset, weights: F64, n_columns: int, min_leaf_fraction: float) -> state.Params:
    """Convert the tree's settings to counts of rows, and to the kernel's units."""

    def count_rows(amount: float) -> int:
        rows = amount if isinstance(amount, int) else math.ceil(amount * len(data.order))
        return min(rows, _NO_LIMIT)

    settings, weight = data.settings, float(weights.sum())
    min_samples_leaf = count_rows(settings.min_samples_leaf)
    return state.Params(
        criterion=data.criterion,
        weighted=bool(((weights != 0) & (weights != 1)).any()),
        random_cuts=settings.splitter == "random",
        max_bins=min(settings.max_bins or 0, _NO_LIMIT),
        max_features=resolve_max_features(settings.max_features, n_columns),
        max_depth=min(settings.max_depth or _NO_LIMIT, _NO_LIMIT),
        max_leaves=min(settings.max_leaf_nodes or _NO_LIMIT, _NO_LIMIT),
        best_first=settings.max_leaf_nodes is not None,
        min_samples_split=max(count_rows(settings.min_samples_split), 2 * min_samples_leaf),
        min_samples_leaf=min_samples_leaf,
        min_weight_leaf=min_leaf_fraction * weight * (1 - 1e-13),
        min_gain=data.as_gain(settings.min_impurity_decrease * weight),
        by_ratio=settings.criterion == "gain_ratio",
        by_test=settings.split_selection == "test",
    )


def _allocate_workspace(data: Dataset, cancelled: StopSignal) -> state.Workspace:
    """Allocate for the worst case. Most of it is never touched, and so never takes up memory."""
    targets, n_sides, n_rows = data.inputs.targets, data.inputs.max_sides, len(data.order)
    n_outputs, n_runs = max(len(targets.values), 1), len(targets.class_stop)
    n_bins, n_medians = max(n_rows + 4, n_sides, 2048), len(targets.ranks)
    n_masked, n_features = len(data.output_factors), len(data.inputs.features.n_levels)
    alpha = data.settings.significance

    def samples() -> state.Samples:
        rank, sums = np.empty(n_rows, np.uint32), np.empty((n_outputs, n_rows))
        weight = np.empty(n_rows) if len(targets.values) else sums[0]
        observed, run_start = np.empty((n_masked, n_rows)), np.empty(n_runs + 1, np.int64)
        return state.Samples(rank, weight, np.ones(n_rows), sums, observed, run_start)

    stats = state.NodeStats(
        run_class=np.empty(n_runs, np.int64),
        run_weight=np.empty(n_runs),
        run_sum=np.empty((n_outputs, n_runs)),
        output_factor=data.output_factors,
        observed_weight=np.empty(n_masked),
        centre=np.zeros(n_outputs),
        y_rank=np.empty((n_medians, n_rows), np.uint32),
        y_sorted=np.empty((n_medians, n_bins)),
    )
    return state.Workspace(
        samples=samples(),
        compressed=samples(),
        stats=stats,
        hist=state.Histogram(np.empty(n_rows, np.uint32), *np.zeros((6, n_bins))),
        levels=state.LevelStats(*np.empty((2, n_sides), np.int64), *np.empty((2, n_sides))),
        scratch=np.empty((3, n_bins), np.int64),
        median_sums=np.empty((2, n_bins)),
        row_buffer=np.empty(n_rows, np.uint32),
        ratings=np.zeros((n_features, 4)),
        critical_z=-ndtri(alpha / np.arange(n_features + 1).clip(1, None if alpha < 1 else 1)),
        stop=cancelled.flag,
    )
