"""Calibrate soft trees: each tree's steepness and variance, and then a forest's whole mixture."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.model import Model
from weald.models.noise.soft import raw_components
from weald.models.noise.spread_calibration import SpreadCalibration
from weald.models.output import Tempering
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.member import SoftTrees
from weald.models.soft.predictor import Routing, SoftPredictor
from weald.runtime.arrays import F64, F64x2
from weald.training.calibration.probabilities import fit_tempering
from weald.training.calibration.settings import Calibration
from weald.training.calibration.spread import Marginals, Prior, fit_spread
from weald.training.held_out import HeldOut, effective_counts, joined, shuffled_sample
from weald.training.soft.dataset import EncodedRows, pack, standardised
from weald.training.soft.kernel.adam import Problem, Schedule
from weald.training.soft.kernel.arrays import Objective, TreeShape, raw_factors
from weald.training.soft.settings import FEWEST_TUNING_ROWS
from weald.training.soft.tree_trainer import TreeTrainer, run_epochs
from weald.training.soft.whitening import Whitening

_MOST_ROWS = 4096
_MOST_VALUES = 2**20
_STEPS, _BATCH, _RATE = 100, 512, 0.1
_STEEPNESS_PRIOR, _VARIANCE_PRIOR = 10.0, 0.5  # Precisions of logs: a few rows must not decide.
# Soft leaves have widths and correlations of their own, which are worth keeping.
_PRIOR = Prior(usual=(0.9, 0.15, 0.05), least=(0.05, 0.02, 0.002), shared=True)


def calibrate_soft_trees(
    model: Model[SoftTrees], held_out: list[HeldOut], settings: Calibration
) -> Model[SoftTrees]:
    """The held-out sets' models have this model's trees in turn, and then any auxiliary ones."""
    held_out = [_sample(part, _MOST_ROWS // len(held_out)) for part in held_out]
    n_rows, soft = [len(part.y) for part in held_out], model.member.soft
    ensembles = [part.model.member.soft for part in held_out]
    if can_tune := np.mean(n_rows) >= FEWEST_TUNING_ROWS:
        factors = [_tune(part, settings.n_threads) for part in held_out]
        ensembles = list(map(_rescaled, ensembles, factors))
        soft = _rescaled(soft, np.concatenate(factors)[: len(soft)])
    noise, calibration = model.noise, None
    model = replace(model, member=SoftTrees(soft)).with_output(tempering=None)
    if settings.is_forest or not can_tune:
        calibration = _fit_mixture(model, ensembles, held_out, settings)
    if noise is None:
        return model.with_output(tempering=calibration)
    fitted: dict[str, Any] = {"calibration": calibration, "n_held_out": sum(n_rows)}
    return replace(model, noise=replace(noise, **fitted))


def _sample(part: HeldOut, most: int) -> HeldOut:
    return part.take(shuffled_sample(np.arange(len(part.y)), max(most, 64)))


def _rescaled(soft: SoftEnsemble, factors: F64x2) -> SoftEnsemble:
    steepness, variances = soft.steepness * factors[:, :-1], soft.variance_scale * factors[:, -1]
    return replace(soft, steepness=steepness, variance_scale=variances)


def _tune(part: HeldOut, n_threads: int) -> F64x2:
    """Return each tree's factors on the steepness of each depth, and on the variance.

    The training kernel finds them, with all else frozen.
    """
    soft, rows = (
        part.model.member.soft,
        EncodedRows(part.features, part.y, effective_counts(part.weights)),
    )
    (_, n_leaves, d, _), n_rows = soft.leaves.shape, len(rows.y)
    shape = TreeShape(
        soft.steepness.shape[1], soft.gates.shape[2], d, soft.is_affine, soft.classifies
    )
    n_batches = -(-n_rows // _BATCH)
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
        raise FloatingPointError(
            "The calibration diverged. Check the held-out targets for outliers."
        )
    return np.exp(logs)


def _fit_mixture(
    model: Model[SoftTrees],
    ensembles: list[SoftEnsemble],
    held_out: list[HeldOut],
    settings: Calibration,
) -> Tempering | SpreadCalibration:
    """Calibrate the mixture of all trees, from that of equally many for each held-out set."""
    soft, size = model.member.soft, min(map(len, ensembles))
    row_size = size * soft.leaves.shape[1] * soft.leaves.shape[2] * max(len(soft.centre), 1)
    samples = [_sample(part, _MOST_VALUES // (row_size * len(held_out))) for part in held_out]
    parts = [ensemble.take(slice(size)) for ensemble in ensembles]
    routings = [
        SoftPredictor(part).route(rows.features.block(slice(None)))
        for part, rows in zip(parts, samples, strict=True)
    ]
    y, weights, _ = joined(samples)
    weights = effective_counts(weights)
    routing = Routing(*map(np.concatenate, zip(*routings, strict=True)))
    if soft.classifies:
        return fit_tempering(model.target, routing.mean(), y, weights, settings.n_trained)
    variances = [
        raw_components(part, own).covariances.diagonal(0, 1, 2).swapaxes(1, 2)
        for part, own in zip(parts, routings, strict=True)
    ]
    means, y = _extrapolate_to_forest(
        routing, standardised(y, soft.centre, soft.scale), weights, len(soft)
    )
    raw = Marginals(routing.weights, means, np.concatenate(variances))
    return fit_spread(raw, np.ones_like(soft.scale), y, weights, _PRIOR, settings.n_threads)


def _extrapolate_to_forest(
    routing: Routing, y: F64x2, weights: F64, n_trees: int
) -> tuple[F64x2, F64x2]:
    """Return some trees' leaf means and targets, moved to where the whole forest's would lie.

    The mean of m trees errs by their variance over m, and they stray less from it than T do.
    """
    by_tree, mean = routing.by_tree(), routing.mean()
    m, offsets = by_tree.shape[2], by_tree - mean[:, :, None]
    if m == n_trees:
        return routing.outputs, y
    gain = np.sqrt((1 - 1 / n_trees) / (1 - 1 / m))
    means = routing.outputs + (gain - 1) * offsets.repeat(routing.right.shape[2] + 1, axis=2)
    variances, squares = (offsets**2).sum(axis=2) / (m - 1), (y - mean) ** 2
    # Down-weighting large variances keeps a few rows from deciding.
    trust = weights[:, None] / (variances + squares.mean(axis=0) + 1e-200)
    ratio = (trust * variances).sum(axis=0) / np.maximum((trust * squares).sum(axis=0), 1e-200)
    return means, mean + (y - mean) * np.sqrt(1 - np.minimum(ratio, m) * (1 / m - 1 / n_trees))
