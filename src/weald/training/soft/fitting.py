"""A whole fit: hold rows out, settle the settings, train, calibrate."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.links import Link
from weald.models.model import Model
from weald.models.noise.soft import SoftNoise
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import SoftPredictor
from weald.runtime.arrays import I64, Array, F64x3
from weald.runtime.progress import Report
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import FeatureMap
from weald.tables.schema import Schema
from weald.tables.targets import Target
from weald.training.calibrating import is_skewed
from weald.training.soft import sensitivity
from weald.training.soft.calibration import FEWEST_TUNING_ROWS, Team, calibrate
from weald.training.soft.centring import centre_on
from weald.training.soft.dataset import Dataset, Rows, training_weights
from weald.training.soft.defaults import resolve
from weald.training.soft.history import History
from weald.training.soft.settings import HOLD_OUT_STREAM, Plan
from weald.training.soft.training import Seat, Training

_TEAM = 4  # The fewest trees whose mixture can stand for a forest's.
_ENOUGH_HELD, _MOST_TEAMS = 60, 10  # For a small table.


def fit(
    schema: Schema,
    target: Target,
    train: Examples,
    validation: Examples | None,
    dydx: F64x3 | None,
    given: dict[str, Any],
    plan: Plan,
    report: Report,
) -> tuple[Model, History]:
    """`given` has the settings that are not "auto"."""
    data, everyone = Dataset(schema.n_levels, target, train, plan.seed), np.arange(len(train))
    own = None if validation is None else as_rows(data.feature_map, validation)
    if own is not None:
        teams = [Team(slice(0, plan.n_trees), own)]
        seats = [Seat(everyone, len(train) + np.arange(len(own.y)))] * plan.n_trees
    elif plan.calibrate and (folds := _hold_out(train, plan)):
        ends = _team_ends(plan.n_trees, len(folds))
        teams = [
            Team(slice(*ends[k : k + 2]), data.train.take(fold)) for k, fold in enumerate(folds)
        ]
        by_team = [Seat(np.delete(everyone, fold), fold) for fold in folds]
        seats = [by_team[k] for k in np.arange(len(folds)).repeat(np.diff(ends))]
    else:
        teams, seats = [], [Seat(everyone, everyone[:0])] * plan.n_trees

    settings = resolve(given, target, len(seats[0].train), len(data.embedding), plan.most_steps)
    training = Training(data, settings, seats, plan, own, dydx)
    training.run(lambda done: report("training", done, settings.n_epochs, ""))
    trained = training.ensemble()
    model = _model(schema, data, trained.take(slice(plan.n_trees)), plan).with_summary(train)
    if plan.calibrate and teams:
        model = calibrate(model, trained, teams, plan.is_forest, plan.n_threads)
    model = _centred(model, data.train, train.y)
    deviation = data.standard.deviation
    losses = training.losses() + np.log(np.where(deviation > 0, deviation, 1.0)).sum()
    return model, History(settings, *losses.T.copy())


def recalibrate(model: Model, examples: Examples, is_forest: bool, n_threads: int) -> Model:
    """Calibrate on rows that no tree saw."""
    rows = as_rows(model.feature_map, examples)
    team = Team(slice(0, len(model.soft)), rows)
    calibrated = calibrate(model, model.soft, [team], is_forest, n_threads)
    return _centred(calibrated, rows, model.sum(rows.features, n_threads))


def as_rows(feature_map: FeatureMap, examples: Examples) -> Rows:
    return Rows(feature_map.encode(examples.table), examples.y, training_weights(examples))


def _hold_out(train: Examples, plan: Plan) -> list[I64]:
    """Return other rows for each team of trees to hold out, as far as rows can be spared.

    In a small table the model's own teams hold out too few, so further teams train on the side.
    """
    rng, left = stream(plan.seed, HOLD_OUT_STREAM), np.arange(len(train))
    wanted, n_teams = plan.validation_fraction * len(train), max(plan.n_trees // _TEAM, 1)
    if wanted < FEWEST_TUNING_ROWS:
        n_teams = max(n_teams, min(math.ceil(_ENOUGH_HELD / wanted), _MOST_TEAMS))
    folds: list[I64] = []
    while not folds or (len(folds) < n_teams and len(left) > 1.5 * wanted):
        held = train.holdout.take(left).split(min(wanted / len(left), 1.0), rng)
        if not held.any():
            break
        folds.append(left[held])
        left = left[~held]
    return folds


def _team_ends(n_trees: int, n_teams: int) -> list[int]:
    """Return where each team's trees start and end. Those beyond `n_trees` are on the side."""
    n_own = min(n_teams, max(n_trees // _TEAM, 1))
    return [k * n_trees // n_own for k in range(n_teams + 1)]


def _centred(model: Model, rows: Rows, wanted: Array) -> Model:
    """If the rows' targets are skewed, make the answers for them average as `wanted` does."""
    soft = model.soft
    if soft.classifies or not is_skewed(rows.y, rows.weights):
        return model
    y = (wanted - soft.centre) / soft.scale
    return replace(model, members=(centre_on(soft, rows.features, y, rows.weights[:, None]),))


def _model(schema: Schema, data: Dataset, soft: SoftEnsemble, plan: Plan) -> Model:
    predictor = SoftPredictor(soft)
    block = sensitivity.sample_block(predictor, data.train.features)
    variances = sensitivity.variances(
        predictor, block, data.feature_map.column_of_feature, plan.n_threads
    )
    soft, link, noise = replace(soft, sensitivity=variances.sum(axis=1)), Link.SHARES, None
    if not soft.classifies:
        growth = sensitivity.growth(predictor, block, variances)
        link, noise = (
            Link.IDENTITY,
            SoftNoise(soft.scale, None, growth, 0 if plan.calibrate else None),
        )
    return Model(schema, data.target, data.feature_map, (soft,), (1.0,), link, noise)
