"""Calibrating soft trees on rows that they never saw: each by itself, then a forest as a whole."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.models.model import Model
from weald.models.noise.soft import SoftNoise, raw_components
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import Routing, SoftPredictor
from weald.runtime.arrays import F64, F64x2
from weald.runtime.streams import stream
from weald.training.calibrating import Marginals, Prior, as_counts, fit_stretch, fit_tempering
from weald.training.soft.dataset import EncodedRows, pack, standardised
from weald.training.soft.kernel.adam import Problem, Schedule
from weald.training.soft.kernel.arrays import Objective, TreeShape, raw_factors
from weald.training.soft.settings import SAMPLE_STREAM
from weald.training.soft.tree_trainer import TreeTrainer, run_epochs
from weald.training.soft.whitening import Whitening

FEWEST_TUNING_ROWS = 20
"""With fewer held-out rows, a tree's steepness and variance stay as they were trained."""

_MOST_ROWS = 4096
_MOST_VALUES = 2**20
_STEPS, _BATCH, _RATE = 100, 512, 0.1
_STEEPNESS_PRIOR, _VARIANCE_PRIOR = 10.0, 0.5  # Precisions of logs: a few rows must not decide.
# Soft leaves have widths and correlations of their own, which are worth keeping.
_PRIOR = Prior(usual=(0.9, 0.15, 0.05), least=(0.05, 0.02, 0.002), share=True)


class Fold(NamedTuple):
    """Some of the trees, and rows that none of them saw."""

    trees: slice
    rows: EncodedRows


def calibrate(
    model: Model, trained: SoftEnsemble, folds: Sequence[Fold], is_forest: bool, n_threads: int
) -> Model:
    """Return the model, calibrated. `trained` has its trees, and then any that grew on the side."""
    folds = [Fold(trees, _sample(rows, _MOST_ROWS // len(folds))) for trees, rows in folds]
    n_rows = [len(fold.rows.y) for fold in folds]
    if can_tune := np.mean(n_rows) >= FEWEST_TUNING_ROWS:
        factors = np.concatenate([_tune(trained.take(x), rows, n_threads) for x, rows in folds])
        trained = replace(
            trained,
            steepness=trained.steepness * factors[:, :-1],
            variance_scale=trained.variance_scale * factors[:, -1],
        )
    noise = model.noise
    if isinstance(noise, SoftNoise):
        noise = replace(noise, stretch=None, evidence=sum(n_rows))
    own = replace(trained.take(slice(len(model.soft))), sensitivity=model.soft.sensitivity)
    model = replace(model, members=(own,), noise=noise, tempering=None)
    if is_forest or not can_tune:
        return _calibrate_mixture(model, trained, folds, n_threads)
    return model


def _sample(rows: EncodedRows, most: int) -> EncodedRows:
    return rows.take(np.sort(stream(0, SAMPLE_STREAM).permutation(len(rows.y))[: max(most, 64)]))


def _tune(soft: SoftEnsemble, rows: EncodedRows, n_threads: int) -> F64x2:
    """Return each tree's factors on the steepness of each depth, and on the variance.

    The training kernel finds them, with all else frozen.
    """
    (_, n_leaves, d, _), n_rows = soft.leaves.shape, len(rows.y)
    shape = TreeShape(
        soft.steepness.shape[1], soft.gates.shape[2], d, soft.is_affine, soft.classifies
    )
    rows, n_batches = rows._replace(weights=as_counts(rows.weights)), -(-n_rows // _BATCH)
    targets = standardised(rows.y, soft.centre, soft.scale)
    packed = pack(soft.embedding, Whitening.identity(len(soft.embedding)), rows, targets)
    schedule = Schedule(n_batches, np.ones(-(-_STEPS // n_batches)), _RATE, True, 1.0)
    problem = Problem(shape, Objective(0.0), packed, schedule)
    trainers = [TreeTrainer(problem, np.arange(n_rows), np.arange(0), 0) for _ in range(len(soft))]
    for t, trainer in enumerate(trainers):
        tree = trainer.tree
        tree.gates[1:], tree.leaves[:] = soft.logits[t], soft.leaves[t].reshape(n_leaves * d, -1)
        tree.factors[:] = raw_factors(soft.factors[t] * np.sqrt(soft.variance_scale[t]))
        trainer.trainable.log_scales[:] = 1
        trainer.penalty.log_scales[:] = (
            np.r_[[_STEEPNESS_PRIOR] * shape.depth, _VARIANCE_PRIOR] / n_rows
        )
    run_epochs(trainers, range(len(schedule.gammas)), n_threads, lambda done: None)
    logs = np.array([trainer.tree.log_scales for trainer in trainers], np.float64)
    if not np.isfinite(logs).all():
        raise FloatingPointError("The calibration diverged: look for wild held-out targets.")
    return np.exp(logs)


def _calibrate_mixture(
    model: Model, trained: SoftEnsemble, folds: Sequence[Fold], n_threads: int
) -> Model:
    soft = model.soft
    size = min(fold.trees.stop - fold.trees.start for fold in folds)
    row_size = size * soft.leaves.shape[1] * soft.leaves.shape[2] * max(len(soft.centre), 1)
    samples = [_sample(fold.rows, _MOST_VALUES // (row_size * len(folds))) for fold in folds]
    parts = [trained.take(slice(fold.trees.start, fold.trees.start + size)) for fold in folds]
    routings = [
        SoftPredictor(part).route(rows.features.block(slice(None)))
        for part, rows in zip(parts, samples, strict=True)
    ]
    y = np.concatenate([rows.y for rows in samples])
    weights = as_counts(np.concatenate([rows.weights for rows in samples]))
    routing = Routing(*map(np.concatenate, zip(*routings, strict=True)))
    if soft.classifies:
        tempering = fit_tempering(model.target, routing.mean(), y, weights, model.n_training_rows)
        return replace(model, tempering=tempering)
    variances = [
        raw_components(part, own).covariances.diagonal(0, 1, 2).swapaxes(1, 2)
        for part, own in zip(parts, routings, strict=True)
    ]
    means, y = _as_if_whole(routing, standardised(y, soft.centre, soft.scale), weights, len(soft))
    raw = Marginals(routing.weights, means, np.concatenate(variances))
    stretch = fit_stretch(raw, np.ones_like(soft.scale), y, weights, _PRIOR, n_threads)
    assert isinstance(model.noise, SoftNoise)
    return replace(model, noise=replace(model.noise, stretch=stretch))


def _as_if_whole(routing: Routing, y: F64x2, weights: F64, n_trees: int) -> tuple[F64x2, F64x2]:
    """Return a team's leaf means and targets, moved to where the whole forest's would lie.

    The mean of m trees errs by their variance over m, and they stray less from it than T do.
    """
    by_tree, mean = routing.by_tree(), routing.mean()
    m, offsets = by_tree.shape[2], by_tree - mean[:, :, None]
    if m == n_trees:
        return routing.outputs, y
    gain = np.sqrt((1 - 1 / n_trees) / (1 - 1 / m))
    means = routing.outputs + (gain - 1) * offsets.repeat(routing.right.shape[2] + 1, axis=2)
    variances, squares = (offsets**2).sum(axis=2) / (m - 1), (y - mean) ** 2
    trust = weights[:, None] / (
        variances + squares.mean(axis=0) + 1e-200
    )  # Lest a few rows decide.
    share = (trust * variances).sum(axis=0) / np.maximum((trust * squares).sum(axis=0), 1e-200)
    return means, mean + (y - mean) * np.sqrt(1 - np.minimum(share, m) * (1 / m - 1 / n_trees))
