"""Compute a model's held-out scores, each beside that of a constant baseline."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import mean_poisson_deviance, roc_auc_score

from weald.distributions.coverage import LEVELS, log_scores
from weald.distributions.mixture import Mixture
from weald.estimators.concordance import concordance
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.outputs import class_labels
from weald.explain.predictions import Predictions, has_censored, ranked_coverage
from weald.reporting.baseline import Baseline
from weald.reporting.evaluation import Evaluation
from weald.runtime.arrays import F64, Array, F64x2
from weald.tables.targets.target import GAP

_MAX_CLASSES = 12
_LEAST_COUNT = 1e-6  # A smaller prediction is taken as this, since 0 has an infinite deviance.


class Score(NamedTuple):
    """One metric of one output, for the model and for the constant baseline."""

    name: str
    output: int
    best: str  # Which values are good: "higher", "lower", or "near" or "at least" a value.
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
    """Return each output's scores: accuracy and log loss, errors, or those that allow censoring."""
    if evaluation.predictions.target.classifies:
        return list(_classification_scores(evaluation))
    fitted, scores = unwrap_predictor(estimator), list[Score]()
    is_quantile = hasattr(fitted, "_loss_class") and fitted._loss_class.metric == "quantile"
    for k, own, is_censored in _outputs(evaluation):
        if is_censored:
            scores += _censored_scores(own, evaluation.baseline, k)
        else:
            scores += _errors(own, evaluation.baseline, k, fitted.alpha if is_quantile else None)
    return scores


def further_scores(evaluation: Evaluation) -> Iterator[Score]:
    """Yield the ROC AUC of two classes, or R² and the intervals' coverage and width."""
    predictions, baseline = evaluation.predictions, evaluation.baseline
    if predictions.target.classifies:
        for k in range(predictions.target.n_outputs):
            codes, proba, weights = predictions.of_classes(k)
            if proba.shape[1] == 2 and set(codes.tolist()) == {0, 1}:
                area = roc_auc_score(codes, proba[:, 1], sample_weight=weights)
                yield Score("area under the ROC curve", k, "higher", area, 0.5)
        return
    for k, own, is_censored in _outputs(evaluation):
        y, y_pred = own.truth[:, k], own.predicted[:, k]
        spread = _root_mean_square(y - np.average(y, weights=own.weights), own.weights)
        if not is_censored and spread:
            both = y_pred, baseline.mean(k, own.exposure)
            errors = (_root_mean_square(x - y, own.weights) for x in both)
            yield Score("R²", k, "higher", *(1 - (error / spread) ** 2 for error in errors))
        if own.intervals is not None and len(own.intervals.rows):
            yield from _interval_scores(own, baseline, k, is_censored)


def by_class(evaluation: Evaluation, k: int) -> list[ClassScore]:
    """Return the counts for output k's classes. Of many classes, keep the most often missed."""
    codes, proba, _ = evaluation.predictions.of_classes(k)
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
    baseline, predictions = evaluation.baseline, evaluation.predictions
    y_baseline = baseline.y.reshape(len(baseline.y), -1).astype(np.intp)
    for k in range(predictions.target.n_outputs):
        codes, proba, weights = predictions.of_classes(k)
        counts = np.bincount(y_baseline[:, k] - GAP, baseline.weights, proba.shape[1] - GAP)[1:]
        if not (len(codes) and counts.any()):
            continue
        both = proba, np.broadcast_to(counts[1:] / counts.sum(), proba.shape)
        accuracies = (_mean(p.argmax(axis=1) == codes, weights) for p in both)
        yield Score("accuracy", k, "higher", *accuracies)
        yield Score("log loss", k, "lower", *(_log_loss(p, codes, weights) for p in both))


def _log_loss(proba: F64x2, codes: Array, weights: F64 | None) -> float:
    right = np.where(codes < 0, 0.0, proba[np.arange(len(codes)), codes])
    return 0.0 - _mean(np.log(np.maximum(right, 1e-15)), weights)


def _outputs(evaluation: Evaluation) -> Iterator[tuple[int, Predictions, bool]]:
    """Yield each output that can be scored, the rows that have it, and whether it is censored."""
    baseline = evaluation.baseline
    for k in range(evaluation.predictions.target.n_outputs):
        if len(own := evaluation.predictions.observed(k)) and baseline.has_value(k):
            yield k, own, own.is_censored(k) or has_censored(baseline.bounds, k)


def _errors(own: Predictions, baseline: Baseline, k: int, level: float | None) -> Iterator[Score]:
    """Yield the scores of exact values. Each baseline is the best constant for its own metric."""
    y, y_pred, mean = own.truth[:, k], own.predicted[:, k], baseline.mean(k, own.exposure)
    weights, median = own.weights, baseline.quantile(k, 0.5, own.exposure)
    yield Score("RMSE", k, "lower", *(_root_mean_square(x - y, weights) for x in (y_pred, mean)))
    losses = (_mean(np.abs(x - y), weights) for x in (y_pred, median))
    yield Score("mean absolute error", k, "lower", *losses)
    if level is not None:
        errors = y_pred - y, baseline.quantile(k, level, own.exposure) - y
        losses = (_mean(np.maximum((1 - level) * e, -level * e), weights) for e in errors)
        yield Score("pinball loss", k, "lower", *losses)
    support = own.target.real_support
    is_meant = own.exposure is not None or support.is_declared[k] or y.min() == 0  # Not prices.
    if support.as_parameter(k) == "count" and is_meant and y.min() >= 0:
        means = (np.maximum(x + 0 * y, _LEAST_COUNT) for x in (y_pred, mean))
        losses = (mean_poisson_deviance(y, x, sample_weight=weights) for x in means)
        yield Score("Poisson deviance", k, "lower", *losses)


def _censored_scores(own: Predictions, baseline: Baseline, k: int) -> Iterator[Score]:
    """Yield the concordance, and the mean negative log-likelihood of the values and bounds."""
    if not np.isnan(found := concordance(*own.ends(k), own.predicted[:, k], own.weights)):
        yield Score("concordance", k, "higher", found, 0.5)
    if own.intervals and own.intervals.log_score is not None and len(own.intervals.rows):
        weights = None if own.weights is None else own.weights[own.intervals.rows]
        constant = log_scores(*_constant_distribution(own, baseline, k), weights)[0]
        yield Score("censored log score", k, "lower", own.intervals.log_score[k], constant)


def _interval_scores(
    own: Predictions, baseline: Baseline, k: int, is_censored: bool
) -> Iterator[Score]:
    """Yield the intervals' coverage and, unless censoring hides where they should end, width."""
    assert own.intervals is not None
    level, rows, lower, upper, *_ = own.intervals
    name, inside = f"the {level:.0%} interval", own.fraction_inside(k)
    if is_censored:
        covered = ranked_coverage(*_constant_distribution(own, baseline, k))[:, 0]
        both = inside, float(np.interp(level, LEVELS, covered))
        yield Score(f"share inside {name}", k, f"near {level:g}", *both)
        return
    y, support = own.truth[rows, k], own.target.real_support
    by_row = baseline._replace(weights=None)
    low, high = (by_row.quantile(k, x) for x in (0.5 - level / 2, 0.5 + level / 2))
    has_atoms = support.is_integer[k] or np.isin(y, [support.low[k], support.high[k]]).any()
    best = f"{'at least' if has_atoms else 'near'} {level:g}"
    yield Score(f"share inside {name}", k, best, inside, np.mean((low <= y) & (y <= high)))
    widths = np.mean(upper[:, k] - lower[:, k]), float(high - low)
    yield Score(f"mean width of {name}", k, "lower", *widths)


def _constant_distribution(
    own: Predictions, baseline: Baseline, k: int
) -> tuple[Mixture, F64x2, F64x2]:
    """Return the baseline's distribution for the rows that have intervals, and their ends."""
    assert own.intervals is not None
    low, high = (x[own.intervals.rows, None] for x in own.ends(k))
    return baseline.distribution(k, own.target.real_support, len(low)), low, high


def _mean(values: Array, weights: F64 | None) -> float:
    return float(np.average(values, weights=weights))


def _root_mean_square(errors: Array, weights: F64 | None) -> float:
    errors = errors if weights is None else errors * np.sqrt(weights / weights.mean())
    return float(np.hypot.reduce(errors, initial=0.0) / np.sqrt(len(errors)))
