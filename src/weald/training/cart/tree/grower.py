"""One tree from start to finish: grow it, prune it, and hand it over."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from weald.runtime.arrays import F64, I64
from weald.runtime.threads import StopSignal
from weald.training.cart import state
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.collector import Grove
from weald.training.cart.linear.allocation import prepare
from weald.training.cart.linear.state import Linear
from weald.training.cart.linear.terms import nodes_as_leaves
from weald.training.cart.settings import TreeSettings, resolve
from weald.training.cart.tree.assembly import assemble
from weald.training.cart.tree.kernel import grow, grow_linear
from weald.training.cart.tree.pruning import prune

_NO_LIMIT = 2**31 - 1


class Cancelled(Exception):
    """Another thread failed or was interrupted."""


def resolve_max_features(max_features: float | str | None, n_columns: int) -> int:
    if isinstance(max_features, str):
        root: Callable[[int], float] = math.sqrt if max_features == "sqrt" else math.log2
        return max(int(root(n_columns)), 1)
    return min(resolve(max_features, n_columns), n_columns)


class Grower:
    """Grows one tree at a time, on one thread, in memory that it keeps."""

    def __init__(self, data: Dataset, cancelled: StopSignal) -> None:
        self.data, self.cancelled = data, cancelled
        n_rows = len(data.order)
        self.work = _allocate(data, cancelled)
        self.nodes = np.empty(2 * n_rows, state.NODE)
        self.values = np.empty((2 * n_rows, data.width))
        self.heap = np.empty(n_rows), np.empty(n_rows, np.int64)

    def grow(
        self, settings: TreeSettings, alpha: float, weights: F64, columns: I64, seed: int
    ) -> Grove:
        """`weights` has an entry for each example, which is 0 if the tree is not to see it.

        `alpha` prunes it, and is in the units of the gains.
        """
        weights = weights[self.data.order]
        order = np.flatnonzero(weights).astype(np.uint32)
        self.nodes[0] = 0
        root, progress = self.nodes[0], np.array([(1, 0, 0, 0)], state.PROGRESS)
        root["stop"], root["low"], root["high"] = len(order), -np.inf, np.inf
        sides = np.empty(1024 * self.data.ground.most_sides, np.uint8)
        tree = state.Tree(
            self.nodes,
            self.values,
            sides,
            order,
            weights,
            columns.astype(np.uint32),
            *self.heap,
            progress,
        )
        rules = self._rules(settings, weights, len(columns))
        self.work.sample.weight[:] = 1.0
        linear = self._linear(settings, weights, columns)
        step = partial(grow if linear is None else grow_linear, self.data.ground, rules)
        while not (self.cancelled.is_set() or step(tree, self.work, seed, linear)):
            if 2 * progress["n_sides"][0] > len(tree.sides):
                tree = tree._replace(sides=np.tile(tree.sides, 2))
        if self.cancelled.is_set():
            raise Cancelled
        n_nodes = progress["n_nodes"][0]
        tree = tree._replace(nodes=self.nodes[:n_nodes], values=self.values[:n_nodes])
        tree, kept = prune(tree, alpha) if alpha else (tree, np.arange(n_nodes))
        grove = assemble(tree, kept, linear, self.data)
        if linear is not None and settings.is_affine and settings.ccp_alpha == "cv" and not alpha:
            return replace(
                grove, planes=nodes_as_leaves(grove.trees, tree, linear, self.data.units)
            )
        return grove

    def _linear(self, settings: TreeSettings, weights: F64, columns: I64) -> Linear | None:
        if self.data.numbers is None:
            return None
        directions, y = self.data.monotonic_cst, self.data.ground.targets.values
        usable = np.isin(np.arange(len(directions)), columns)
        return prepare(settings, self.data.numbers, usable, directions == 0, y, weights)

    def _rules(self, settings: TreeSettings, weights: F64, n_columns: int) -> state.Rules:
        def count_rows(amount: float) -> int:
            rows = amount if isinstance(amount, int) else math.ceil(amount * len(self.data.order))
            return min(rows, _NO_LIMIT)

        min_rows, decrease = count_rows(settings.min_samples_leaf), settings.min_impurity_decrease
        weight = float(weights.sum())
        return state.Rules(
            weighted=bool(((weights != 0) & (weights != 1)).any()),
            criterion=self.data.criterion,
            random_cuts=settings.splitter == "random",
            max_bins=min(settings.max_bins or 0, _NO_LIMIT),
            max_features=resolve_max_features(settings.max_features, n_columns),
            max_depth=min(settings.max_depth or _NO_LIMIT, _NO_LIMIT),
            max_leaves=min(settings.max_leaf_nodes or _NO_LIMIT, _NO_LIMIT),
            best_first=settings.max_leaf_nodes is not None,
            min_rows_to_split=max(count_rows(settings.min_samples_split), 2 * min_rows),
            min_rows=min_rows,
            min_weight=settings.min_weight_fraction_leaf * weight * (1 - 1e-13),
            min_gain=decrease * weight / max(self.data.impurity_unit, 1e-300),
        )


def _allocate(data: Dataset, cancelled: StopSignal) -> state.Workspace:
    """Most of this is never touched, and so never takes up memory."""
    ground, n_rows = data.ground, len(data.order)
    n_columns, n_runs = max(len(ground.targets.values), 1), len(ground.targets.class_stop)
    n_cells, n_medians = max(n_rows + 4, ground.most_sides, 2048), len(ground.targets.ranks)

    def sample() -> state.Sample:
        rank, amounts = np.empty(n_rows, np.uint32), np.empty((n_columns, n_rows))
        weight = np.empty(n_rows) if len(ground.targets.values) else amounts[0]
        return state.Sample(rank, weight, np.ones(n_rows), amounts, np.empty(n_runs + 1, np.int64))

    summary = state.Summary(
        run_class=np.empty(n_runs, np.int64),
        run_weight=np.empty(n_runs),
        run_amounts=np.empty((n_columns, n_runs)),
        centre=np.zeros(n_columns),
        places=np.empty((n_medians, n_rows), np.uint32),
        place_value=np.empty((n_medians, n_cells)),
    )
    return state.Workspace(
        sample=sample(),
        condensed=sample(),
        summary=summary,
        scan=state.Scan(np.empty(n_rows, np.uint32), *np.zeros((6, n_cells))),
        levels=state.Levels(
            *np.empty((2, ground.most_sides), np.int64), *np.empty((2, ground.most_sides))
        ),
        keys=np.empty((3, n_cells), np.int64),
        sums=np.empty((2, n_cells)),
        spare=np.empty(n_rows, np.uint32),
        stop=cancelled.flag,
    )
