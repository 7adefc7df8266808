"""Score a fitted estimator by R², concordance, accuracy or a scorer, reading y as `fit` does."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from statistics import fmean
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from weald.estimators.concordance import concordance
from weald.estimators.wrapping.fitting import probabilities
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.state import require
from weald.tables.examples import intervals_of
from weald.tables.names import quote_list
from weald.tables.targets.censoring import closed_intervals
from weald.tables.targets.target import GAP, Observations, Target


def is_ranker(estimator: Any) -> bool:
    """Tell whether its predictions only order the rows of a query, so that `score` needs groups."""
    return hasattr(estimator, "top_k")


def observe_truth(target: Target, y: Any, n_rows: int) -> Observations:
    """Read y as numbers or class codes. A class that the model never saw gets the code -1."""
    return target.observe(y, n_rows, np.empty(0, np.int64))


def default_score_name(target: Target, bounds: F64x3 | None) -> str:
    """Name `default_score`. A model of censored targets keeps one score, so that folds compare."""
    if target.classifies:
        return "accuracy"
    return "concordance" if target.is_censored or bounds is not None else "R²"


def default_score(
    target: Target,
    truth: Array,
    predictions: Array,
    weights: F64 | None,
    bounds: F64x3 | None = None,
) -> float:
    """Return the outputs' mean R² or concordance, or the fraction of rows with no wrong class."""
    if target.classifies:
        if (truth < 0).all():
            known = quote_list(list(target.outputs[0].codes))
            warnings.warn(f"y has none of the model's classes, which are {known}.", stacklevel=3)
        right = observe_truth(target, predictions, len(truth)).y == truth
        right |= truth == GAP
        return float(np.average(right.reshape(len(truth), -1).all(axis=1), weights=weights))
    if default_score_name(target, bounds) == "concordance":
        return mean_concordance(truth, bounds, predictions, weights)
    if not np.isnan(truth).any():
        return float(sklearn.metrics.r2_score(truth, predictions, sample_weight=weights))
    return _mean_of_defined(
        sklearn.metrics.r2_score(truth[rows, k], predictions[rows, k], **_weighted(weights, rows))
        for k, rows in observed_rows(truth, weights)
        if len(rows) > 1
    )


def mean_concordance(
    truth: F64x2, bounds: F64x3 | None, predictions: Array, weights: F64 | None
) -> float:
    """Return the mean concordance of the outputs that have a comparable pair of rows."""
    (low, high), predictions = intervals_of(truth, bounds), predictions.reshape(truth.shape)
    by_output = zip(low.T, high.T, predictions.T, strict=True)
    return _mean_of_defined(concordance(*columns, weights) for columns in by_output)


def observed_rows(truth: F64x2, weights: F64 | None) -> Iterator[tuple[int, I64]]:
    """Yield each output's position with its rows that have a value and a weight, if any do."""
    for k, column in enumerate(truth.T):
        if len(rows := np.flatnonzero(~np.isnan(column) & (weights is None or weights > 0))):
            yield k, rows


def _mean_of_defined(scores: Iterable[float]) -> float:
    if defined := [score for score in scores if not np.isnan(score)]:
        return fmean(defined)
    warnings.warn("y has too few values that can be compared, so the score is NaN.", stacklevel=5)
    return np.nan


def _weighted(weights: F64 | None, rows: Any = slice(None)) -> dict[str, F64]:
    return {} if weights is None else {"sample_weight": weights[rows]}


def scorer_of(
    scoring: Any, fitted: Any, target: Target, y: Any, n_rows: int, weights: F64 | None
) -> Callable[[Any], float]:
    """Return a function that scores the estimator on an X, by a scorer or a scorer's name."""
    truth, bounds = observe_truth(target, y, n_rows)
    check_scoring(scoring, target, bounds)
    if scoring == "concordance":
        return lambda X: mean_concordance(truth, bounds, fitted.predict(X), weights)
    require(
        not (target.classifies and _needs_exact_values(scoring) and (truth == GAP).any()),
        f"y lacks some labels, and the scorer {scoring!r} cannot allow for that. Leave scoring "
        "unset to score by accuracy, or pass a function (model, X, y) of your own.",
    )
    scorer = sklearn.metrics.check_scoring(fitted, scoring)
    if bounds is not None:
        y = closed_intervals(*intervals_of(truth, bounds)) if target.n_outputs > 1 else y
    elif _needs_exact_values(scorer) and np.isnan(truth).any():
        return lambda X: _mean_of_defined(
            scorer(_OneOutput(fitted, k, rows), X, truth[rows, k], **_weighted(weights, rows))
            for k, rows in observed_rows(truth, weights)
        )
    else:
        y = as_predicted(target, truth) if is_from_sklearn(scorer) or target.n_outputs > 1 else y
        if needs_codes(scorer, y):
            fitted, y = _CodedClassifier(fitted, target), truth
    return lambda X: float(scorer(fitted, X, y, **_weighted(weights)))


def check_scoring(scoring: Any, target: Target, bounds: F64x3 | None) -> None:
    """Refuse a regressor's score for a classifier, or one that cannot allow for censored values."""
    is_for_regressors = scoring in ("crps", "concordance")
    require(not (is_for_regressors and target.classifies), f"{scoring!r} is for regressors.")
    require(
        bounds is None or scoring == "concordance" or not _needs_exact_values(scoring),
        f"y is censored, and the scorer {scoring!r} cannot allow for that. Leave scoring unset "
        "to score by concordance, or pass a function (model, X, y) of your own.",
    )


def _needs_exact_values(scoring: Any) -> bool:
    """Tell whether this is a metric's name, or a scorer of one of scikit-learn's metrics."""
    return isinstance(scoring, str) or is_from_sklearn(getattr(scoring, "_score_func", None))


def needs_codes(metric: Any, y: Array) -> bool:
    """Tell whether the metric needs class codes: scikit-learn's take only strings and integers."""
    if not is_from_sklearn(metric) or y.dtype.kind in "biufU":
        return False
    return not all(isinstance(label, str) for label in y.flat)


def is_from_sklearn(metric: Any) -> bool:
    return str(getattr(metric, "__module__", "")).startswith("sklearn.")


def as_predicted(target: Target, truth: Array) -> Array:
    """Return y as `predict` would, with None for a gap or a class that is new to the model."""
    if not target.classifies:
        return truth[:, 0] if target.n_outputs == 1 else truth
    labels = target.decode(target.as_columns(truth))
    return np.where(truth < 0, np.array(None), labels) if (truth < 0).any() else labels


class _OneOutput(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Wraps a fitted regressor so that it predicts only output k, for some rows of X."""

    def __init__(self, fitted: Any, k: int, rows: I64) -> None:
        self.fitted, self.k, self.rows = fitted, k, rows

    def predict(self, X: Any) -> Array:
        return np.asarray(self.fitted.predict(X)[self.rows, self.k])


class _CodedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Wraps a fitted classifier so that its labels are their positions in `classes_`."""

    def __init__(self, fitted: Any, target: Target) -> None:
        self.fitted, self.target = fitted, target
        codes = [np.arange(len(output.codes)) for output in target.outputs]
        self.classes_ = codes if target.subtargets else codes[0]

    def predict(self, X: Any) -> Array:
        labels = self.fitted.predict(X)
        return self.target.read(labels, len(labels))

    def predict_proba(self, X: Any) -> Any:
        if self.target.subtargets:
            return self.fitted.predict_proba(X)
        return probabilities(self.target, self.fitted, X)
