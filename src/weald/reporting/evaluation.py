"""Get held-out predictions to score: from new rows, from Auto's folds, or from a refitted copy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from weald.estimators.conformal.regressor import ConformalRegressor
from weald.estimators.wrapping.fitting import FitData
from weald.explain.outputs import explained_model
from weald.explain.predictions import Intervals, Predictions, exposure_of
from weald.models.model import Model
from weald.reporting.baseline import Baseline
from weald.runtime.arrays import F64, I64, Array
from weald.runtime.streams import stream
from weald.runtime.warning import quietly
from weald.tables.formatting import count
from weald.tables.hashing import checksum

LEVEL = 0.9

_HELD_OUT = 0.2


@dataclass(frozen=True)
class Evaluation:
    """Predictions for rows that the predicting model never saw, and how to score them.

    Attributes:
        method: how the rows were held out, in words.
    """

    predictions: Predictions
    baseline: Baseline
    method: str

    @classmethod
    def on_new_rows(cls, estimator: Any, X: Any, y: Any, weights: F64 | None = None) -> Self:
        """Predict rows that the estimator was not fitted on."""
        predictions = _predict(estimator, X, y, weights)
        baseline = Baseline(predictions.truth, predictions.bounds, predictions.exposure, weights)
        method = (
            f"Measured on {count(len(predictions), 'row')} that are taken as new to the model. "
            f"The baseline is {_in_words(baseline)} for them."
        )
        return cls(predictions, baseline, method)

    @classmethod
    @quietly()
    def of_folds(cls, auto: Any, rows: FitData) -> Self | None:
        """Return Auto's out-of-fold predictions.

        Auto keeps no targets, so `rows` must be those of its fit. Return None if they are not, or
        if Auto held out no rows.
        """
        history, model, intervals, dist = auto._history, auto.model_, None, None
        positions = rows.row_numbers.searchsorted(history.rows).clip(max=len(rows) - 1)
        if len(rows.y) != history.n_rows or not len(positions):
            return None
        baseline = _baseline(model, rows, rows.clipped_truth(auto), positions)
        if checksum(baseline.y) != history.checksum:
            return None
        method = (
            f"Measured by cross-validation on {count(len(history.rows), 'training row')}: each "
            "was predicted by members that never saw it. The blend and its calibration were "
            "then fitted to those same predictions, so the figures are a little optimistic. The "
            f"baseline is {_in_words(baseline)} for these rows."
        )
        if len(history.checks.places):
            intervals = Intervals(LEVEL, *history.checks)
            if model.target.is_censored:
                dist = auto.predict_dist(rows.inputs(positions))
                method += " Survival curves are the final model's, for groups formed in the folds."
        y, bounds, exposure, weights = baseline
        found = Predictions(
            model.target, y, history.predictions, intervals, bounds, exposure, dist, weights
        )
        return cls(found, baseline, method)

    @classmethod
    @quietly()
    def of_copy(cls, estimator: Any, rows: FitData, seed: int) -> Self | None:
        """Fit a copy to most of the rows and predict the rest. Return None if they are too few.

        Like the model itself, the copy learns from any outliers and is not scored on them.
        """
        truth = rows.clipped_truth(estimator)
        is_outlier = (
            ((truth < rows.truth) | (truth > rows.truth)).reshape(len(rows), -1).any(axis=1)
        )
        is_held = rows.holdout.split(_HELD_OUT, stream(seed)) & ~is_outlier
        train, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        if not len(held):
            return None
        try:
            copy = rows.fit(clone(estimator), train)
        except ValueError as error:
            where = f"on four fifths of the rows ({len(train):,} of {len(rows):,})"
            raise ValueError(f"in the trial fit, {where}: {error}") from error
        weights = None if rows.weights is None else rows.weights[held]
        predictions = _predict(copy, rows.inputs(held), rows.targets(held), weights)
        baseline = _baseline(explained_model(copy), rows, truth, train)
        method = (
            f"A copy of the model was fitted to {count(len(train), 'row')}, and measured on the "
            f"other {len(held):,}. The baseline is {_in_words(baseline)} for the former."
        )
        return cls(predictions, baseline, method)


def _baseline(model: Model, rows: FitData, truth: Array, chosen: I64) -> Baseline:
    exposure = model.output.offset and exposure_of(model, model.schema.read(rows.inputs(chosen)))
    bounds, weights = (None if x is None else x[chosen] for x in (rows.bounds, rows.weights))
    return Baseline(truth[chosen], bounds, exposure, weights)


def _in_words(baseline: Baseline) -> str:
    if baseline.bounds is not None:
        return "the best constant prediction, or normal or log-normal distribution,"
    return f"the best constant {'prediction' if baseline.exposure is None else 'rate'}"


def _predict(estimator: Any, X: Any, y: Any, weights: F64 | None) -> Predictions:
    """Predict X, with intervals if the estimator has any."""
    is_conformal = isinstance(estimator, ConformalRegressor)
    has_intervals = is_conformal or explained_model(estimator).noise is not None
    return Predictions.of(estimator, X, y, LEVEL if has_intervals else None, weights)
