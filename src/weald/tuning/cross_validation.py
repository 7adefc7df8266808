"""Score one choice of parameters by cross-validation, one fold at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from weald.estimators.scoring import (
    as_predicted,
    is_ranker,
    mean_concordance,
    observed_rows,
    scorer_of,
)
from weald.estimators.wrapping.fitting import FitData, probabilities
from weald.estimators.wrapping.pipelines import last_step, transformed
from weald.runtime.arrays import I64
from weald.runtime.state import require
from weald.runtime.warning import quietly
from weald.tables.holdout.user_folds import Fold
from weald.tables.weights import weigh_classes
from weald.training.auto.blending import score


@dataclass(frozen=True)
class CrossValidation:
    """Rows, folds and a scoring. As in scikit-learn, higher is better: losses are negated."""

    rows: FitData
    folds: list[Fold]
    scoring: Any

    def scores(self, estimator: Any) -> Iterator[float]:
        """Fit a clone to each fold in turn and yield its score, so a trial can stop early."""
        for train, held in self.folds:
            with quietly():
                result = self._score(self.rows.fit(estimator, train), held)
            yield result

    def _score(self, fitted: Any, held: I64) -> float:
        """Score held-out rows by `scoring`, or else by the loss that the estimator minimises."""
        rows, last = self.rows, last_step(fitted)[1]
        X, truth = rows.inputs(held), rows.truth[held]
        weights = None if rows.weights is None else rows.weights[held]
        if self.scoring not in (None, "crps"):
            y = rows.targets(held)
            given, bounds = rows.target.observe(y, len(held))
            if bounds is None and not np.array_equal(given, truth, equal_nan=True):
                y = as_predicted(rows.target, truth)  # An outlier was clipped.
            return scorer_of(self.scoring, fitted, rows.target, y, len(held), weights)(X)
        if is_ranker(last):
            assert rows.groups is not None
            X = transformed(fitted, X)
            return float(last.score(X, truth, weights, groups=rows.groups[held]))
        if rows.bounds is not None:
            return mean_concordance(truth, rows.bounds[held], fitted.predict(X), weights)
        weights = np.ones(len(held)) if weights is None else weights
        if is_classifier(fitted):
            require(hasattr(fitted, "predict_proba"), "Without predict_proba, set scoring.")
            class_weight = getattr(last, "class_weight", None)
            class_weight = "balanced" if isinstance(class_weight, str) else class_weight
            counts: Any = weigh_classes(class_weight, rows.target, truth, weights)
            return -score(probabilities(rows.target, fitted, X).clip(1e-6), truth, counts)
        observed = observed_rows(truth, weights)
        if self.scoring == "crps":
            losses = last.predict_dist(transformed(fitted, X)).crps(truth).reshape(truth.shape)
        elif (levels := _quantile_levels(last)) is not None:
            result = getattr(last, "predict_quantiles", last.predict)(transformed(fitted, X))
            errors = truth[:, None] - result.reshape(len(held), len(levels), -1)
            losses = np.maximum(levels[:, None] * errors, (levels[:, None] - 1) * errors).mean(1)
        else:
            means = fitted.predict(X).reshape(truth.shape)
            return -fmean(
                score(means[i, k, None], truth[i, k, None], weights[i]) for k, i in observed
            )
        return -fmean(np.average(losses[i, k], weights=weights[i]) for k, i in observed)


def _quantile_levels(estimator: Any) -> Any:
    """Return the levels of the quantiles that a regressor predicts, or None for the mean."""
    if hasattr(estimator, "predict_quantiles"):
        return np.array(estimator.quantiles)
    metric = getattr(estimator, "loss", getattr(estimator, "criterion", None))
    if hasattr(estimator, "_loss_class"):  # A booster of weald's own.
        metric = estimator._loss_class.metric
    if metric == "quantile":
        return np.array([getattr(estimator, "quantile", None) or estimator.alpha])
    return np.array([0.5]) if metric == "absolute_error" else None
