"""A tree's cost-complexity pruning path, and choosing `ccp_alpha` on it by cross-validation."""

import numpy as np

from weald.models.hard.predictor import Predictor
from weald.runtime.arrays import F64, Mask
from weald.runtime.progress import ProgressFn
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags
from weald.training.cart.forest.held_out import make_folds
from weald.training.cart.forest.parallel import TreeBatch, grow_trees
from weald.training.cart.settings import Sampling
from weald.training.cart.state import ABSOLUTE
from weald.training.cart.tree.assembly import GrownTrees
from weald.training.cart.tree.pruning import find_alphas


def pruning_path(data: Dataset, report: ProgressFn) -> tuple[F64, F64]:
    """Grow one tree on all rows, and return its pruning path in the user's units."""
    alphas, impurities = _path(_grow_unpruned(data, [], report)[0])
    return alphas * data.impurity_unit, impurities * data.impurity_unit


def choose_alpha(data: Dataset, report: ProgressFn) -> float:
    """Return the alpha of least cross-validated error, in the units of the gains.

    The candidates are the geometric middles of the steps of the whole tree's path. A tie goes to
    the smaller tree.
    """
    folds = make_folds(data.examples, data.task.seed)
    full, *without_folds = _grow_unpruned(data, folds, report)
    steps, _ = _path(full)
    candidates = np.append(np.sqrt(steps[:-1] * steps[1:]), 2 * steps[-1])
    scores = np.zeros(len(candidates))
    for grown, held in zip(without_folds, folds, strict=True):
        alphas, _ = find_alphas(grown.trees.left, grown.trees.gain)
        n_survived = np.searchsorted(candidates, alphas)  # How many candidates keep each split.
        gains = np.bincount(n_survived, _held_out_gains(data, grown, held), len(candidates) + 1)
        scores += gains[:0:-1].cumsum()[::-1]
    best = np.flatnonzero(scores >= scores.max() - 1e-12 * abs(scores.max()))[-1] if folds else 0
    return float(candidates[best])


def _grow_unpruned(data: Dataset, folds: list[Mask], report: ProgressFn) -> list[GrownTrees]:
    """Return an unpruned tree of all rows, and one without each fold."""
    batches, all_rows = [TreeBatch(range(1), held) for held in (None, *folds)], Sampling()
    bags = Bags.of(data.examples, all_rows, data.task.seed)
    return grow_trees(data, 0.0, all_rows, bags, batches, report, "Pruning")


def _path(grown: GrownTrees) -> tuple[F64, F64]:
    """Return the alphas at which one tree shrinks, from 0 up, and its leaves' impurity at each."""
    alphas, rises = find_alphas(grown.trees.left, grown.trees.gain)
    steps = np.flatnonzero(rises)
    steps = steps[np.argsort(alphas[steps])]
    return np.append(0.0, alphas[steps]), np.cumsum([grown.impurity.sum(), *rises[steps]])


def _held_out_gains(data: Dataset, grown: GrownTrees, held: Mask) -> F64:
    """Return by how much each split lowers the held-out rows' error. For classes it is Brier's."""
    trees, rows = grown.trees, np.flatnonzero(held)
    y, weights = data.as_columns(rows), data.weights[rows]
    values = trees.node_values() if grown.node_values is None else grown.node_values
    power, errors = 1 if data.criterion == ABSOLUTE else 2, np.zeros(len(values))
    features, linear = data.fresh_features.take(rows), grown.by_node and Predictor(grown.by_node)
    leaves = Predictor(trees).reach(features, data.task.n_threads)
    factors = data.output_factors if data.has_gaps else 1.0
    for row, node in trees.climb(leaves[:, 0]):
        y_hat = linear.evaluate(features.take(row), node[:, None])[:, 0] if linear else values[node]
        losses = np.nansum(factors * np.abs((y[row] - y_hat) / data.units) ** power, axis=1)
        np.add.at(errors, node, weights[row] * losses)
    left = trees.left
    return np.where(left > 0, errors - errors[left] - errors[left + (left > 0)], 0.0)
