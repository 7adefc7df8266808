"""Calibrate soft trees: each tree's steepness and variance, and then a forest's whole mixture."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from weald.distributions.components import Components, observe
from weald.distributions.truncated import log_normal_mass
from weald.models.model import Model
from weald.models.noise.soft import raw_components
from weald.models.noise.spread_calibration import SpreadCalibration
from weald.models.output import Tempering
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.member import SoftTrees
from weald.models.soft.predictor import Routing, SoftPredictor
from weald.runtime.arrays import F64, F64x2, F64x3
from weald.runtime.streams import stream
from weald.tables.examples import intervals_of
from weald.tables.targets.censoring import censored_rows
from weald.training.calibration.probabilities import fit_tempering
from weald.training.calibration.settings import Calibration
from weald.training.calibration.spread import Marginals, Prior, fit_spread
from weald.training.held_out import HeldOut, effective_counts, joined, shuffled_sample
from weald.training.soft.dataset import EncodedRows, pack, standard_intervals, standardised
from weald.training.soft.kernel.adam import Problem, Schedule
from weald.training.soft.kernel.arrays import Objective, TreeShape, raw_factors
from weald.training.soft.settings import FEWEST_TUNING_ROWS
from weald.training.soft.targets import on_link_scale
from weald.training.soft.tree_trainer import TreeTrainer, run_epochs
from weald.training.soft.whitening import Whitening

_MOST_ROWS = 4096
_MOST_VALUES = 2**20
_STEPS, _BATCH, _RATE = 100, 512, 0.1
_EM_ROUNDS = 3
_STEEPNESS_PRIOR, _VARIANCE_PRIOR = 10.0, 0.5  # Precisions of logs: a few rows must not decide.
# Soft leaves have widths and correlations of their own, which are worth keeping.
_PRIOR = Prior(usual=(0.9, 0.15, 0.05), least=(0.05, 0.02, 0.002), shared=True)


def calibrate_soft_trees(
    model: Model[SoftTrees], held_out: list[HeldOut], settings: Calibration
) -> Model[SoftTrees]:
    """The held-out sets' models have this model's trees in turn, and then any auxiliary ones."""
    held_out = [_on_link_scale(_sample(part, _MOST_ROWS // len(held_out))) for part in held_out]
    n_rows, soft = [len(part.y) for part in held_out], model.member.soft
    ensembles = [part.model.member.soft for part in held_out]
    if can_tune := np.mean(n_rows) >= FEWEST_TUNING_ROWS:
        factors = [_tune(part, settings.n_threads) for part in held_out]
        ensembles = list(map(_rescaled, ensembles, factors))
        soft = _rescaled(soft, np.concatenate(factors)[: len(soft)])
    noise, calibration = model.noise, None
    model = replace(model, member=SoftTrees(soft)).with_output(tempering=None)
    # An output with fewer rows is overfitted more, so one variance scale cannot serve them all.
    has_gaps = any(x.bounds is not None and np.isinf(x.bounds).all(axis=2).any() for x in held_out)
    if settings.is_forest or not can_tune or (has_gaps and len(soft.scale) > 1):
        calibration = _fit_mixture(model, ensembles, held_out, settings)
    if noise is None:
        return model.with_output(tempering=calibration)
    fitted: dict[str, Any] = {"calibration": calibration, "n_held_out": sum(n_rows)}
    return replace(model, noise=replace(noise, **fitted))


def _sample(part: HeldOut, most: int) -> HeldOut:
    return part.take(shuffled_sample(np.arange(len(part.y)), max(most, 64)))


def _on_link_scale(part: HeldOut) -> HeldOut:
    y, bounds = on_link_scale(part.model.target, part.y, part.bounds)
    return part._replace(y=y, bounds=bounds)


def _rescaled(soft: SoftEnsemble, factors: F64x2) -> SoftEnsemble:
    steepness, variances = soft.steepness * factors[:, :-1], soft.variance_scale * factors[:, -1]
    return replace(soft, steepness=steepness, variance_scale=variances)


def _tune(part: HeldOut, n_threads: int) -> F64x2:
    """Return each tree's factors on the steepness of each depth, and on the variance.

    The training kernel finds them, with all else frozen.
    """
    soft, rows = (
        part.model.member.soft,
        EncodedRows(part.features, part.y, effective_counts(part.weights), part.bounds),
    )
    (_, n_leaves, d, _), n_rows = soft.leaves.shape, len(rows.y)
    shape = TreeShape(
        soft.steepness.shape[1], soft.gates.shape[2], d, soft.is_affine, soft.classifies
    )
    n_batches = -(-n_rows // _BATCH)
    targets = standardised(rows.y, soft.centre, soft.scale)
    if has_intervals := rows.bounds is not None:
        targets = standard_intervals(rows, soft.centre, soft.scale)
    packed = pack(soft.embedding, Whitening.identity(len(soft.embedding)), rows, targets)
    schedule = Schedule(n_batches, np.ones(-(-_STEPS // n_batches)), _RATE, True, 1.0)
    problem = Problem(shape, Objective(0.0, has_intervals=has_intervals), packed, schedule)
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
    covariances = [raw_components(*x).covariances for x in zip(parts, routings, strict=True)]
    variances = np.concatenate([x.diagonal(0, 1, 2).swapaxes(1, 2) for x in covariances])
    y, ones = standardised(y, soft.centre, soft.scale), np.ones_like(soft.scale)

    def fit(means: F64x3, y: F64x2) -> SpreadCalibration:
        raw = Marginals(routing.weights, means, variances)
        return fit_spread(raw, ones, y, weights, _PRIOR, settings.n_threads)

    bounds = np.concatenate([np.stack(intervals_of(x.y, x.bounds), axis=2) for x in samples])
    if censored_rows(bounds).any():  # Stochastic EM: draw the censored values, and refit, in turn.
        raw = Components(routing.weights, routing.outputs, np.concatenate(covariances))
        ends, rng = (bounds - soft.centre[:, None]) / soft.scale[:, None], stream(0)
        y = _draw_within(raw, ends, rng)
        for _ in range(_EM_ROUNDS):
            y = _draw_within(fit(raw.means, y).apply(raw, ones), ends, rng)
    return fit(*_extrapolate_to_forest(routing, y, weights, len(soft)))


def _draw_within(mixtures: Components, bounds: F64x3, rng: np.random.Generator) -> F64x2:
    """Return targets, with each censored one drawn from its mixture given its row. Gaps are NaN."""
    y = np.where(bounds[:, :, 0] == bounds[:, :, 1], bounds[:, :, 0], np.nan)
    for k in range(y.shape[1]):
        rows = np.flatnonzero(censored_rows(bounds[:, [k]]))
        given, _ = observe(Components(*(x[rows] for x in mixtures)), np.ones(y.shape[1]), y[rows])
        means, deviations = given.means[:, k], np.sqrt(given.covariances[:, k, k])
        low, high = ((end[:, None] - means) / deviations for end in bounds[rows, k].T)
        scores = np.log(given.weights + 1e-300) + log_normal_mass(low, high)
        picked = np.arange(len(rows)), (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        z = scipy.stats.truncnorm.ppf(rng.random(len(rows)), low[picked], high[picked])
        y[rows, k] = means[picked] + deviations[picked] * np.where(np.isnan(z), low[picked], z)
    return y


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
    variances, known = (offsets**2).sum(axis=2) / (m - 1), ~np.isnan(y)
    squares = np.where(known, (y - mean) ** 2, 0.0)
    typical = squares.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    # Down-weighting large variances keeps a few rows from deciding.
    trust = known * weights[:, None] / (variances + typical + 1e-200)
    ratio = (trust * variances).sum(axis=0) / np.maximum((trust * squares).sum(axis=0), 1e-200)
    return means, mean + (y - mean) * np.sqrt(1 - np.minimum(ratio, m) * (1 / m - 1 / n_trees))
