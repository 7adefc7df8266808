"""One tree from start to finish: grow it, prune it, and put it in the user's units."""

import math
import threading
from collections.abc import Callable

import numpy as np

from weald.models.noise import MAX_JOINT_OUTPUTS
from weald.models.trees import TreeEnsemble
from weald.runtime.arrays import F64, I64, U32, Array, F64x2, F64x3, Mask
from weald.runtime.compiling import kernel
from weald.training.cart import state
from weald.training.cart.dataset import Dataset
from weald.training.cart.grove import Grove
from weald.training.cart.growing import grow
from weald.training.cart.pruning import find_alphas
from weald.training.cart.settings import Settings, resolve

_NO_LIMIT = 2**31 - 1


class Cancelled(Exception):
    """Another thread failed or was interrupted."""


def count_features(max_features: float | str | None, n_columns: int) -> int:
    if isinstance(max_features, str):
        root: Callable[[int], float] = math.sqrt if max_features == "sqrt" else math.log2
        return max(int(root(n_columns)), 1)
    return min(resolve(max_features, n_columns), n_columns)


class Grower:
    """Grows one tree at a time, on one thread, in memory that it keeps."""

    def __init__(self, data: Dataset, cancelled: threading.Event) -> None:
        self.data, self.cancelled = data, cancelled
        n_rows = len(data.order)
        self.work = _allocate(data)
        self.nodes = np.empty(2 * n_rows, state.NODE)
        self.values = np.empty((2 * n_rows, data.width))
        self.heap = np.empty(n_rows), np.empty(n_rows, np.int64)

    def grow(self, settings: Settings, weights: F64, columns: I64, seed: int) -> Grove:
        """`weights` has an entry for each example, which is 0 if the tree is not to see it."""
        weights = weights[self.data.order]
        order = np.flatnonzero(weights).astype(np.uint32)
        self.nodes[0] = 0
        root, progress = self.nodes[0], np.array([(1, 0, 0, 0)], state.PROGRESS)
        root["stop"], root["low"], root["high"] = len(order), -np.inf, np.inf
        sides = np.empty(1024 * self.data.ground.most_sides, np.uint8)
        tree = state.Tree(
            self.nodes, self.values, sides, order, weights, columns.copy(), *self.heap, progress
        )
        rules = self._rules(settings, float(weights.sum()), len(columns))
        while not grow(self.data.ground, rules, tree, self.work, seed):
            if self.cancelled.is_set():
                raise Cancelled
            if 2 * progress["n_sides"][0] > len(tree.sides):
                tree = tree._replace(sides=np.tile(tree.sides, 2))
        n_nodes = progress["n_nodes"][0]
        tree = tree._replace(nodes=self.nodes[:n_nodes], values=self.values[:n_nodes])
        return self._assemble(self._prune(tree, float(settings.ccp_alpha)))

    def _rules(self, settings: Settings, weight: float, n_columns: int) -> state.Rules:
        def count_rows(amount: float) -> int:
            rows = amount if isinstance(amount, int) else math.ceil(amount * len(self.data.order))
            return min(rows, _NO_LIMIT)

        min_rows, decrease = count_rows(settings.min_samples_leaf), settings.min_impurity_decrease
        return state.Rules(
            criterion=self.data.criterion,
            random_cuts=settings.splitter == "random",
            max_bins=min(settings.max_bins or 0, _NO_LIMIT),
            max_features=count_features(settings.max_features, n_columns),
            max_depth=min(settings.max_depth or _NO_LIMIT, _NO_LIMIT),
            max_leaves=min(settings.max_leaf_nodes or _NO_LIMIT, _NO_LIMIT),
            best_first=settings.max_leaf_nodes is not None,
            min_rows_to_split=max(count_rows(settings.min_samples_split), 2 * min_rows),
            min_rows=min_rows,
            min_weight=settings.min_weight_fraction_leaf * weight * (1 - 1e-13),
            min_gain=decrease * weight / max(self.data.impurity_unit, 1e-300),
        )

    def _prune(self, tree: state.Tree, ccp_alpha: float) -> state.Tree:
        if not ccp_alpha:
            return tree
        nodes = tree.nodes
        alphas, _ = find_alphas(nodes["left"].astype(np.int64), self._gains(nodes))
        nodes["left"] *= alphas * self.data.impurity_unit > ccp_alpha * (1 + 1e-12)
        kept, children = np.arange(len(nodes)) == 0, nodes["left"][nodes["left"] > 0]
        kept[children] = kept[children + 1] = True
        nodes["left"] = (kept.cumsum() - 1)[nodes["left"]]
        return tree._replace(nodes=nodes[kept], values=tree.values[kept])

    @staticmethod
    def _gains(nodes: Array) -> F64:
        """Return each split's fall in impurity, per unit of the whole tree's weight."""
        left, impurity = nodes["left"], nodes["impurity"] / nodes["weight"][0]
        fall = impurity - impurity[left] - impurity[left + (left > 0)]
        return np.where((left > 0) & (fall > 1e-13 * impurity), fall, 0.0)

    def _assemble(self, tree: state.Tree) -> Grove:
        data, nodes, values = self.data, tree.nodes, tree.values
        left, weight = nodes["left"].copy(), nodes["weight"].copy()
        is_leaf = left == 0
        if data.task.directions.any():
            values[:, -1] = np.clip(values[:, -1], nodes["low"], nodes["high"])
            values[:, :-1] = 1 - values[:, -1:]  # The other of two classes.
        feature = np.where(is_leaf, np.int32(-1), nodes["feature"])
        n_levels = np.append(data.encoder.feature_levels, 0)[feature]
        left_is_heavier = weight[left] >= weight[left + ~is_leaf] * (1 - 1e-12)

        sets = np.flatnonzero(n_levels)
        sizes = n_levels[sets] + 1
        shifts = nodes["first_side"][sets] + 1 - (sizes.cumsum() - sizes)
        level_sides = tree.sides[np.arange(sizes.sum()) + shifts.repeat(sizes)]
        impurity = np.where(is_leaf, nodes["impurity"] / weight[0], 0.0)
        is_spread, covariances = self._covariances(tree, is_leaf)
        trees = TreeEnsemble(
            n_levels=data.encoder.feature_levels,
            baseline=np.zeros(data.width),
            averaged=True,
            tree_size=np.array([len(nodes)], np.int32),
            tree_output=np.zeros(1, np.int32),
            feature=feature,
            threshold=np.where(is_leaf | (n_levels > 0), 0.0, nodes["threshold"]),
            left=left,
            missing_left=_goes_left(nodes["missing"], left_is_heavier) & ~is_leaf,
            cover=weight * data.weight_unit,
            gain=self._gains(nodes),
            value=values * (is_leaf * data.unit)[:, None] + 0.0,
            n_terms=np.zeros(len(nodes), np.int32),
            level_left=_goes_left(level_sides, left_is_heavier[sets].repeat(sizes)),
        )
        n_rows = ((nodes["stop"] - nodes["start"]) * is_leaf).astype(np.int32)
        return Grove(trees, n_rows, impurity, is_spread, covariances)

    def _covariances(self, tree: state.Tree, is_leaf: Mask) -> tuple[Mask, F64x3]:
        data = self.data
        if data.task.target.classifies or data.width > MAX_JOINT_OUTPUTS:
            return np.zeros(len(is_leaf), bool), np.empty((0, 0, 0))
        is_spread = is_leaf & (tree.nodes["impurity"] > 0)
        covariances = np.zeros((is_spread.sum(), data.width, data.width))
        leaves, centres = tree.nodes[is_spread], tree.values[is_spread]
        _add_products(
            covariances, leaves, centres, tree.order, tree.weights, data.ground.targets.values
        )
        ratios = data.unit / data.scale
        return is_spread, covariances * ratios * ratios[:, None]


def _goes_left(sides: Array, left_is_heavier: Mask) -> Mask:
    return np.where(sides == state.HEAVIER, left_is_heavier, sides == state.LEFT)


@kernel
def _add_products(
    covariances: F64x3, leaves: state.Nodes, centres: F64x2, order: U32, weights: F64, y: F64x2
) -> None:
    for k in range(len(leaves)):
        for place in range(leaves[k].start, leaves[k].stop):
            row = order[place]
            share = weights[row] / leaves[k].weight
            for i in range(len(y)):
                for j in range(len(y)):
                    product = (y[i, row] - centres[k, i]) * (y[j, row] - centres[k, j])
                    covariances[k, i, j] += share * product


def _allocate(data: Dataset) -> state.Workspace:
    """Most of this is never touched, and so never takes up memory."""
    ground, n_rows = data.ground, len(data.order)
    n_columns, n_runs = max(len(ground.targets.values), 1), int(ground.targets.labels[-1]) + 1
    n_cells, n_medians = max(n_rows + 4, ground.most_sides, 2048), len(ground.targets.ranks)

    def sample() -> state.Sample:
        rank, amounts = np.empty(n_rows, np.uint32), np.empty((n_columns, n_rows))
        return state.Sample(
            rank, np.empty(n_rows), np.ones(n_rows), amounts, np.empty(n_runs + 1, np.int64)
        )

    summary = state.Summary(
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
        levels=np.empty((2, ground.most_sides), np.int64),
        level_sums=np.empty((2, ground.most_sides)),
        keys=np.empty((3, n_cells), np.int64),
        sums=np.empty((2, n_cells)),
        spare=np.empty(n_rows, np.uint32),
    )
