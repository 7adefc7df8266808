"""Calibrate a quantile booster: shift each quantile, and widen its distribution off the data."""

from dataclasses import replace

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.tables.examples import Examples
from weald.tables.weighted_quantile import weighted_quantile
from weald.training.calibration.settings import Calibration
from weald.training.calibration.spread import extrapolation_of_trees
from weald.training.held_out import HeldOut, design_effect, effective_counts, gather_sample, joined


def calibrate_quantiles(
    model: Model[HardTrees], held_out: list[HeldOut], settings: Calibration
) -> Model[HardTrees]:
    """Move each quantile by a constant, until its fraction of the rows lies below it."""
    assert model.output.levels is not None
    (y, weights, groups), levels, trees = joined(held_out), model.output.levels, model.member.trees
    raw = np.concatenate([x.model.predict_raw(x.features, settings.n_threads) for x in held_out])
    errors = np.tile(y, len(levels)) - raw
    is_known = ~np.isnan(errors)
    counts = effective_counts(weights) / design_effect(np.where(is_known, errors, 0.0), groups)
    shifts = np.zeros(errors.shape[1])
    for k in np.flatnonzero(is_known.any(axis=0)):
        own, level = counts[is_known[:, k]], levels[k // model.target.n_outputs]
        rank = 0.5 + (level - 0.5) * (1 + 1 / own.sum())
        shifts[k] = weighted_quantile(errors[is_known[:, k], k], own, rank)
    baseline = trees.baseline + shifts
    model = replace(model, member=HardTrees(replace(trees, baseline=baseline)))
    rows = Examples(held_out[0].features.table, held_out[0].y)
    return with_extrapolation(model, rows, settings.n_threads)


def with_extrapolation(model: Model[HardTrees], rows: Examples, n_threads: int) -> Model[HardTrees]:
    """Let any distribution that the model has widen off the data. It may have seen these rows."""
    if (noise := model.noise) is None:
        return model
    predictions = model.predict(gather_sample(rows, 0.05).table, n_threads)
    rates = extrapolation_of_trees(model, predictions, noise.scale)
    return replace(model, noise=replace(noise, extrapolation=rates))
