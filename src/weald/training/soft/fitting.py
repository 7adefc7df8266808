"""Fitting a soft tree or forest from start to end: hold rows out, train, and calibrate."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.model import Model
from weald.models.noise.soft import SoftNoise
from weald.models.output import Output
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.member import SoftTrees
from weald.models.soft.predictor import SoftPredictor
from weald.runtime.arrays import I64, Array, F64x3
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import FeatureMap
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.training.held_out import (
    HeldOut,
    is_skewed,
)
from weald.training.soft import sensitivity
from weald.training.soft.dataset import Dataset, EncodedRows, training_weights
from weald.training.soft.defaults import resolve
from weald.training.soft.forest_trainer import ForestTrainer, RowSplit
from weald.training.soft.history import History
from weald.training.soft.mean_correction import correct_mean
from weald.training.soft.settings import FEWEST_TUNING_ROWS, HOLD_OUT_STREAM, Calibrator, Plan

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
    data, all_rows = Dataset(schema.n_levels, target, train, plan.seed), np.arange(len(train))
    encoded = None if validation is None else _encode(data.feature_map, validation)
    if encoded is not None:
        folds = [(slice(0, plan.n_trees), encoded)]
        splits = [RowSplit(all_rows, len(train) + np.arange(len(encoded.y)))] * plan.n_trees
    elif plan.calibrate and (held_out := _choose_held_out_rows(train, plan)):
        folds, splits = [], []
        for trees, rows in zip(_trees_of_folds(plan.n_trees, len(held_out)), held_out, strict=True):
            folds.append((trees, data.train.take(rows)))
            splits += [RowSplit(np.delete(all_rows, rows), rows)] * (trees.stop - trees.start)
    else:
        folds, splits = [], [RowSplit(all_rows, all_rows[:0])] * plan.n_trees

    settings = resolve(given, target, len(splits[0].train), len(data.embedding), plan.max_steps)
    trainer = ForestTrainer(data, settings, plan, splits, encoded, dydx)
    trainer.run(lambda done: report("training", done, settings.n_epochs, ""))
    trained = trainer.ensemble()
    model = _model(schema, data, trained.take(slice(plan.n_trees)), plan).with_summary(train)
    if plan.calibrate and folds:
        model = plan.calibrate(
            model, [_held_out(model, trained.take(x), rows) for x, rows in folds]
        )
    model = _unbiased(model, data.train, train.y)
    deviation = data.scaler.deviation
    losses = trainer.losses() + np.log(np.where(deviation > 0, deviation, 1.0)).sum()
    return model, History(settings, *losses.T.copy())


def recalibrate(
    model: Model[SoftTrees], examples: Examples, calibrate: Calibrator, n_threads: int
) -> Model[SoftTrees]:
    """Return the model, calibrated anew on rows that no tree saw."""
    rows = _encode(model.feature_map, examples)
    calibrated = calibrate(model, [_held_out(model, model.member.soft, rows)])
    return _unbiased(calibrated, rows, model.predict_raw(rows.features, n_threads))


def _held_out(model: Model[SoftTrees], soft: SoftEnsemble, rows: EncodedRows) -> HeldOut:
    return HeldOut(replace(model, member=SoftTrees(soft)), *rows[:3], np.arange(len(rows.y)))


def _encode(feature_map: FeatureMap, examples: Examples) -> EncodedRows:
    return EncodedRows(feature_map.encode(examples.table), examples.y, training_weights(examples))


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
    """If the rows' targets are skewed, shift the predictions to have the mean of `wanted`."""
    soft = model.member.soft
    if soft.classifies or not is_skewed(rows.y, rows.weights):
        return model
    y = (wanted - soft.centre) / soft.scale
    return replace(
        model, member=SoftTrees(correct_mean(soft, rows.features, y, rows.weights[:, None]))
    )


def _model(schema: Schema, data: Dataset, soft: SoftEnsemble, plan: Plan) -> Model[SoftTrees]:
    """Return the trees as an uncalibrated `Model`, with their importances and noise model."""
    predictor = SoftPredictor(soft)
    block = sensitivity.sample_block(predictor, data.train.features)
    variances = sensitivity.variances(predictor, block, data.feature_map, plan.n_threads)
    member, noise = SoftTrees(replace(soft, sensitivity=variances.sum(axis=1))), None
    if not soft.classifies:
        rates, n_held_out = (
            sensitivity.extrapolation(predictor, block, variances),
            0 if plan.calibrate else None,
        )
        noise = SoftNoise(scale=soft.scale, extrapolation=rates, n_held_out=n_held_out)
    return Model(schema, data.feature_map, member, Output.averaging(data.target), noise)
