"""What held-out rows say about how far to trust a booster."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from weald.models.links import Link
from weald.models.model import Model
from weald.models.noise.extrapolation import growth_of_trees
from weald.models.noise.quantiles import QuantileNoise
from weald.runtime.arrays import F64, F64x2
from weald.tables.examples import Examples
from weald.training import residuals
from weald.training.calibrating import as_counts, redundancy
from weald.training.pooling import fit_sharpness


def calibrate(
    model: Model,
    trials: Sequence[tuple[Model, Examples]],
    n_trained: int,
    aims_at_mean: bool,
    seed: int,
    n_threads: int,
) -> Model:
    """Each trial is the model itself or one like it, with rows that it never saw."""
    trials = [(trial, residuals.enough(rows, 1 / len(trials))) for trial, rows in trials]
    if not model.target.classifies and model.levels is None:
        features = residuals.telling_features(model)
        errors = residuals.Errors.joined([residuals.Errors.of(*x, features) for x in trials])
        return residuals.with_noise(model, features, errors, aims_at_mean, seed, n_threads)
    raw = np.concatenate(
        [x.predictor.predict(x.feature_map.encode(rows.table), n_threads) for x, rows in trials]
    )
    y = np.concatenate([rows.y for _, rows in trials])
    weights = np.concatenate([residuals.weights_of(rows) for _, rows in trials])
    groups = np.concatenate([residuals.groups_of(rows) for _, rows in trials])
    if model.levels is not None:
        errors = np.tile(y, len(model.levels)) - raw
        model = _shifted(model, errors, as_counts(weights) / redundancy(errors, groups))
        return with_growth(model, trials[0][1], n_threads)
    logits = np.hstack([0 * raw, raw]) if model.link is Link.LOGISTIC else raw
    return replace(model, weights=(fit_sharpness(logits, y, weights, groups, n_trained),))


def with_growth(model: Model, rows: Examples, n_threads: int) -> Model:
    """Let a quantile booster's distribution widen off the data. It may have seen these rows."""
    if not isinstance(noise := model.noise, QuantileNoise):
        return model
    answers = model.answer(residuals.enough(rows, 0.05).table, n_threads)
    return replace(model, noise=replace(noise, growth=growth_of_trees(model, answers, noise.scale)))


def _shifted(model: Model, errors: F64x2, weights: F64) -> Model:
    """Move each quantile by a constant, until its share of the rows lies below it."""
    assert model.levels is not None
    levels = model.levels.repeat(model.target.n_outputs)
    ranks = np.clip(0.5 + (levels - 0.5) * (1 + 1 / weights.sum()), 0, 1)
    shifts = [
        np.quantile(column, rank, weights=weights, method="inverted_cdf")
        for column, rank in zip(errors.T, ranks, strict=True)
    ]
    return replace(model, members=(replace(model.trees, baseline=model.trees.baseline + shifts),))
