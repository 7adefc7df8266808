"""The pruning path of a tree, and the alpha on it that cross-validation prefers."""

import numpy as np

from weald.models.hard.predictor import Predictor
from weald.runtime.arrays import F64, Mask
from weald.runtime.progress import ProgressFn
from weald.training.cart import state
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags
from weald.training.cart.forest.collector import Grove
from weald.training.cart.forest.held_out import make_folds
from weald.training.cart.forest.parallel import Bed, plant
from weald.training.cart.settings import Sampling, TreeSettings
from weald.training.cart.tree.pruning import find_alphas


def pruning_path(data: Dataset, settings: TreeSettings, report: ProgressFn) -> tuple[F64, F64]:
    """Grow one tree on all rows, and return its pruning path."""
    return _path(_grow(data, settings, [], report)[0], data.impurity_unit)


def _grow(
    data: Dataset, settings: TreeSettings, folds: list[Mask], report: ProgressFn
) -> list[Grove]:
    """Return an unpruned tree of all rows, and one without each fold."""
    beds, whole = [Bed(range(1), held) for held in (None, *folds)], Sampling()
    bags = Bags.of(data.examples, whole, data.task.seed)
    return plant(data, settings, 0.0, whole, bags, beds, report, "Pruning")


def _path(grove: Grove, impurity_unit: float) -> tuple[F64, F64]:
    """Return the alphas at which one tree shrinks, from 0 up, and its leaves' impurity at each."""
    alphas, losses = _alphas(grove)
    steps = np.flatnonzero(losses)
    steps = steps[np.argsort(alphas[steps])]
    impurities = np.cumsum([grove.impurity.sum(), *losses[steps]])
    return np.append(0.0, alphas[steps] * impurity_unit), impurities * impurity_unit


def choose_alpha(data: Dataset, settings: TreeSettings, report: ProgressFn) -> float:
    """Try the middle of each step of the whole tree's path, on trees that each lack a fold.

    The alpha returned is in the units of the gains.
    """
    folds = make_folds(data.examples, data.task.seed)
    full, *trials = _grow(data, settings, folds, report)
    steps, _ = _path(full, 1.0)
    candidates = np.append(np.sqrt(steps[:-1] * steps[1:]), 2 * steps[-1])
    benefits = np.zeros(len(candidates))
    for grove, held in zip(trials, folds, strict=True):
        alphas, falls = _alphas(grove)[0], _held_out_falls(data, grove, held)
        n_surviving = np.searchsorted(candidates, alphas)  # Of the candidates, from the least.
        benefits += np.bincount(n_surviving, falls, len(candidates) + 1)[:0:-1].cumsum()[::-1]
    best = (
        np.flatnonzero(benefits >= benefits.max() - 1e-12 * abs(benefits.max()))[-1] if folds else 0
    )
    return float(candidates[best])


def _alphas(grove: Grove) -> tuple[F64, F64]:
    return find_alphas(grove.trees.left.astype(np.int64), grove.trees.gain)


def _held_out_falls(data: Dataset, grove: Grove, held: Mask) -> F64:
    """Return by how much each split lowers the held-out rows' error. For classes it is Brier's."""
    trees, rows = grove.trees, np.flatnonzero(held)
    y, weights, values = data.as_columns(rows), data.weights[rows], trees.node_values()
    power, errors = 1 if data.criterion == state.ABSOLUTE else 2, np.zeros(len(values))
    features, planes = data.fresh_features.take(rows), grove.planes and Predictor(grove.planes)
    leaves = Predictor(trees).reach(features, data.task.n_threads)
    for row, node in trees.climb(leaves[:, 0]):
        said = planes.evaluate(features.take(row), node[:, None])[:, 0] if planes else values[node]
        losses = (np.abs((y[row] - said) / data.units) ** power).sum(axis=1)
        np.add.at(errors, node, weights[row] * losses)
    left = trees.left
    return np.where(left > 0, errors - errors[left] - errors[left + (left > 0)], 0.0)
