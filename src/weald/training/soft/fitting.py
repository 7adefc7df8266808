"""Fitting a soft tree or forest from start to end: hold rows out, train, and calibrate."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from weald.distributions.warp import Warp
from weald.models.model import Model
from weald.models.noise.soft import SoftNoise
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.member import SoftTrees, output_of
from weald.models.soft.predictor import SoftPredictor
from weald.runtime.arrays import F64, I64, Array, F64x3
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.tables.examples import Examples, intervals_of
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.training.features.feature_map import time_transforms
from weald.training.held_out import HeldOut, groups_of, is_skewed
from weald.training.soft import sensitivity
from weald.training.soft.dataset import Dataset, EncodedRows, loss_offsets, training_weights
from weald.training.soft.defaults import resolve
from weald.training.soft.forest_trainer import ForestTrainer, RowSplit
from weald.training.soft.history import History
from weald.training.soft.mean_correction import correct_mean
from weald.training.soft.settings import FEWEST_TUNING_ROWS, HOLD_OUT_STREAM, Calibrator, Plan
from weald.training.soft.targets import log_warp, on_link_scale, slopes_of_logs, training_rows

_MIN_FOLD_TREES = 4  # The fewest trees whose mixture can stand for a forest's.
_ENOUGH_HELD_OUT, _MAX_FOLDS = 60, 10  # For a small table.


def fit(
    schema: Schema,
    target: Target,
    train: Examples,
    validation: Examples | None,
    dydx: F64x3 | None,
    given: dict[str, Any],
    plan: Plan,
    report: ProgressFn,
) -> tuple[Model[SoftTrees], History]:
    """Fit soft trees, and return the model with its history.

    `given` holds the settings that are not "auto". The trees are calibrated on `validation` if
    there is one. Otherwise they form folds, each of which holds out other rows of `train`.
    """
    data = Dataset(
        schema.n_levels,
        target,
        training_rows(target, train),
        plan.seed,
        time_transforms(schema, is_smooth=True),
    )
    all_rows, encoded = np.arange(len(train)), None
    if validation is not None:
        encoded = _encode(data.feature_map, target, validation)
        folds = [(slice(0, plan.n_trees), validation, encoded.features, encoded.weights)]
        splits = [RowSplit(all_rows, len(train) + np.arange(len(encoded.y)))] * plan.n_trees
    elif plan.calibrate and (held_out := _choose_held_out_rows(train, plan)):
        folds, splits = [], []
        for trees, rows in zip(_trees_of_folds(plan.n_trees, len(held_out)), held_out, strict=True):
            features, weights = data.train.features.take(rows), data.train.weights[rows]
            folds.append((trees, train.take(rows), features, weights))
            splits += [RowSplit(np.delete(all_rows, rows), rows)] * (trees.stop - trees.start)
    else:
        folds, splits = [], [RowSplit(all_rows, all_rows[:0])] * plan.n_trees

    settings = resolve(given, data, len(splits[0].train), plan.max_steps)
    dydx = slopes_of_logs(dydx, train) if dydx is not None and target.on_log_scale else dydx
    trainer = ForestTrainer(data, settings, plan, splits, encoded, dydx)
    trainer.run(lambda done: report("training", done, settings.n_epochs, ""))
    trained = trainer.ensemble()
    warp = log_warp(train) if target.on_log_scale else None
    model = _model(schema, data, trained.take(slice(plan.n_trees)), warp, plan).with_summary(train)
    if plan.calibrate and folds:
        parts = [_held_out(model, trained.take(x[0]), *x[1:]) for x in folds]
        if target.has_atoms:  # Its noise is fitted around the predictions, so they must be final.
            parts = [x._replace(model=_unbiased(x.model, data.train, data.train.y)) for x in parts]
        model = plan.calibrate(model, parts)
    model = _unbiased(model, data.train, data.train.y)
    deviation = data.scaler.deviation
    offsets = [loss_offsets(x, deviation, target.on_log_scale) for x in (data.train, encoded) if x]
    losses = trainer.losses(np.concatenate(offsets))
    losses += np.log(np.where(deviation > 0, deviation, 1.0)).sum()
    return model, History(settings, *losses.T.copy())


def recalibrate(
    model: Model[SoftTrees], examples: Examples, calibrate: Calibrator, n_threads: int
) -> Model[SoftTrees]:
    """Return the model, calibrated anew on rows that no tree saw."""
    rows = _encode(model.feature_map, model.target, examples)
    held_out = _held_out(model, model.member.soft, examples, rows.features, rows.weights)
    calibrated = calibrate(model, [held_out])
    return _unbiased(calibrated, rows, model.predict_raw(rows.features, n_threads))


def _held_out(
    model: Model[SoftTrees], soft: SoftEnsemble, rows: Examples, features: Features, weights: F64
) -> HeldOut:
    own = replace(model, member=SoftTrees(soft))
    return HeldOut(own, features, rows.y, weights, groups_of(rows), bounds=rows.bounds)


def _encode(feature_map: FeatureMap, target: Target, rows: Examples) -> EncodedRows:
    y, bounds = on_link_scale(target, rows.y, rows.bounds)
    return EncodedRows(feature_map.encode(rows.table), y, training_weights(rows), bounds)


def _choose_held_out_rows(train: Examples, plan: Plan) -> list[I64]:
    """Return disjoint rows for each fold of trees to hold out, as far as rows can be spared.

    In a small table the model's own folds hold out too few rows. Extra folds are then trained,
    which serve only the calibration.
    """
    rng, left = stream(plan.seed, HOLD_OUT_STREAM), np.arange(len(train))
    wanted, n_folds = plan.validation_fraction * len(train), max(plan.n_trees // _MIN_FOLD_TREES, 1)
    if wanted < FEWEST_TUNING_ROWS:
        n_folds = max(n_folds, min(math.ceil(_ENOUGH_HELD_OUT / wanted), _MAX_FOLDS))
    held_out: list[I64] = []
    while not held_out or (len(held_out) < n_folds and len(left) > 1.5 * wanted):
        held = train.holdout.take(left).split(min(wanted / len(left), 1.0), rng)
        if not held.any():
            break
        held_out.append(left[held])
        left = left[~held]
    return held_out


def _trees_of_folds(n_trees: int, n_folds: int) -> list[slice]:
    """Return each fold's trees. Trees beyond `n_trees` serve only the calibration."""
    n_own = min(n_folds, max(n_trees // _MIN_FOLD_TREES, 1))
    return [slice(k * n_trees // n_own, (k + 1) * n_trees // n_own) for k in range(n_folds)]


def _unbiased(model: Model[SoftTrees], rows: EncodedRows, wanted: Array) -> Model[SoftTrees]:
    """If the rows' targets are skewed, shift the predictions to have the mean of `wanted`.

    Gaps do not count. A censored output's mean is not known, so it stays as it is.
    """
    soft = model.member.soft
    if soft.classifies or model.target.on_log_scale:
        return model
    low, high = intervals_of(rows.y, rows.bounds)
    counts = (low == high) & ((low == high) | (np.isinf(low) & np.isinf(high))).all(axis=0)
    outputs = zip(rows.y.T, counts.T, strict=True)
    if not any(is_skewed(y[own, None], rows.weights[own]) for y, own in outputs if own.any()):
        return model
    y, weights = (wanted - soft.centre) / soft.scale, rows.weights[:, None] * counts
    return replace(model, member=SoftTrees(correct_mean(soft, rows.features, y, weights)))


def _model(
    schema: Schema, data: Dataset, soft: SoftEnsemble, warp: Warp | None, plan: Plan
) -> Model[SoftTrees]:
    """Return the trees as an uncalibrated `Model`, with their importances and noise model."""
    predictor = SoftPredictor(soft)
    block = sensitivity.sample_block(predictor, data.train.features)
    variances = sensitivity.variances(
        lambda x: predictor.route(x).mean(), block, data.feature_map, plan.n_threads
    )
    member, noise = SoftTrees(replace(soft, sensitivity=variances.sum(axis=1))), None
    if not soft.classifies:
        rates, n_held_out = (
            sensitivity.extrapolation(predictor, block, variances),
            0 if plan.calibrate else None,
        )
        noise = SoftNoise(scale=soft.scale, extrapolation=rates, warp=warp, n_held_out=n_held_out)
    return Model(schema, data.feature_map, member, output_of(data.target), noise)
