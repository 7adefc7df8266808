"""Compute a model's held-out scores, each beside that of a constant baseline."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.outputs import class_labels
from weald.reporting.evaluation import Evaluation
from weald.runtime.arrays import Array, F64x2

_MAX_CLASSES = 12


class Score(NamedTuple):
    """One metric of one output, for the model and for the constant baseline."""

    name: str
    output: int
    best: str  # Which values are good: "higher", "lower" or "near" some value.
    model: float
    baseline: float

    @property
    def beats_baseline(self) -> bool:
        return self.model < self.baseline if self.best == "lower" else self.model > self.baseline


class ClassScore(NamedTuple):
    """The counts from which one class's recall and precision are computed."""

    name: str
    n_rows: int
    n_predicted: int
    n_right: int


def main_scores(evaluation: Evaluation, estimator: Any) -> list[Score]:
    """Return accuracy and log loss, or RMSE, MAE and any quantile's pinball loss, by output."""
    if evaluation.predictions.target.classifies:
        return list(_classification_scores(evaluation))
    fitted = unwrap_predictor(estimator)
    is_quantile = hasattr(fitted, "_loss_class") and fitted._loss_class.metric == "quantile"
    return list(_regression_scores(evaluation, fitted.alpha if is_quantile else None))


def further_scores(evaluation: Evaluation) -> Iterator[Score]:
    """Yield the ROC AUC of two classes, or R² and the intervals' coverage and width."""
    predictions = evaluation.predictions
    if predictions.target.classifies:
        for k, (codes, proba) in enumerate(predictions.by_output()):
            if proba.shape[1] == 2 and set(codes.tolist()) == {0, 1}:
                area = roc_auc_score(codes, proba[:, 1])
                yield Score("area under the ROC curve", k, "higher", area, 0.5)
        return
    for k, y_baseline in enumerate(evaluation.y_baseline.T):
        y, y_pred = predictions.truth[:, k], predictions.predicted[:, k]
        if spread := _root_mean_square(y - y.mean()):
            errors = (_root_mean_square(x - y) for x in (y_pred, y_baseline.mean()))
            yield Score("R²", k, "higher", *(1 - (error / spread) ** 2 for error in errors))
        if (intervals := predictions.intervals) is not None:
            level, y = intervals.level, y[intervals.rows]
            name = f"the {level:.0%} interval"
            constant = np.quantile(y_baseline, [0.5 - level / 2, 0.5 + level / 2])
            bounds = (intervals.lower[:, k], intervals.upper[:, k]), constant
            inside = (float(np.mean((low <= y) & (y <= high))) for low, high in bounds)
            yield Score(f"share inside {name}", k, f"near {level:g}", *inside)
            widths = (np.mean(high - low) for low, high in bounds)
            yield Score(f"mean width of {name}", k, "lower", *widths)


def by_class(evaluation: Evaluation, k: int) -> list[ClassScore]:
    """Return the counts for output k's classes. Of many classes, keep the most often missed."""
    codes, proba = evaluation.predictions.by_output()[k]
    classes = class_labels(evaluation.predictions.target, k)
    predicted, n = proba.argmax(axis=1), proba.shape[1]
    correct = predicted[predicted == codes]
    counts = [np.bincount(x, minlength=n) for x in (codes[codes >= 0], predicted, correct)]
    kept = np.sort(np.argsort(counts[2] - counts[0], kind="stable")[:_MAX_CLASSES])
    return [ClassScore(classes[c], *(int(x[c]) for x in counts)) for c in kept]


def digits(score: float) -> str:
    """Return a score as text with four digits, so that a column of scores lines up."""
    return f"{score:,.0f}" if 1e3 <= abs(score) < 1e9 else f"{score:#.4g}"


def _classification_scores(evaluation: Evaluation) -> Iterator[Score]:
    y_baseline = evaluation.y_baseline.reshape(len(evaluation.y_baseline), -1)
    for k, (codes, proba) in enumerate(evaluation.predictions.by_output()):
        counts = np.bincount(y_baseline[:, k].astype(np.intp) + 1, minlength=proba.shape[1] + 1)[1:]
        both = proba, np.broadcast_to(counts / len(y_baseline), proba.shape)
        yield Score("accuracy", k, "higher", *(np.mean(p.argmax(axis=1) == codes) for p in both))
        yield Score("log loss", k, "lower", *(_log_loss(p, codes) for p in both))


def _log_loss(proba: F64x2, codes: Array) -> float:
    right = np.where(codes < 0, 0.0, proba[np.arange(len(codes)), codes])
    return float(0.0 - np.log(np.maximum(right, 1e-15)).mean())


def _regression_scores(evaluation: Evaluation, level: float | None) -> Iterator[Score]:
    """Yield a regressor's scores. Each baseline is the best constant for its own metric."""
    for k, y_baseline in enumerate(evaluation.y_baseline.T):
        y, y_pred = evaluation.predictions.truth[:, k], evaluation.predictions.predicted[:, k]
        losses = (_root_mean_square(x - y) for x in (y_pred, y_baseline.mean()))
        yield Score("RMSE", k, "lower", *losses)
        losses = (np.abs(x - y).mean() for x in (y_pred, np.median(y_baseline)))
        yield Score("mean absolute error", k, "lower", *losses)
        if level is not None:
            errors = y_pred - y, np.quantile(y_baseline, level) - y
            losses = (np.maximum((1 - level) * e, -level * e).mean() for e in errors)
            yield Score("pinball loss", k, "lower", *losses)


def _root_mean_square(errors: Array) -> float:
    return float(np.hypot.reduce(errors, initial=0.0) / np.sqrt(len(errors)))
