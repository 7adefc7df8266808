"""Score a fitted estimator by R², accuracy or a scikit-learn scorer, reading y as `fit` does."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin

from weald.estimators.wrapping.fitting import probabilities
from weald.runtime.arrays import F64, Array
from weald.tables.names import quote_list
from weald.tables.targets.target import Target


def read_truth(target: Target, y: Any, n_rows: int) -> Array:
    """Read y as numbers or class codes. A class that the model never saw gets the code -1."""
    return target.read(y, n_rows, np.empty(0, np.int64))


def default_score(target: Target, truth: Array, predictions: Array, weights: F64 | None) -> float:
    """Return R², or the fraction of rows in which every output's class is predicted right."""
    if not target.classifies:
        return float(sklearn.metrics.r2_score(truth, predictions, sample_weight=weights))
    if (truth < 0).all():
        known = quote_list(list(target.outputs[0].codes))
        warnings.warn(f"y has none of the model's classes, which are {known}.", stacklevel=3)
    right = read_truth(target, predictions, len(truth)) == truth
    return float(np.average(right.reshape(len(truth), -1).all(axis=1), weights=weights))


def scorer_of(
    scoring: Any, fitted: Any, target: Target, y: Any, n_rows: int, weights: F64 | None
) -> Callable[[Any], float]:
    """Return a function that scores the estimator on an X, by a scorer or a scorer's name."""
    scorer, truth = sklearn.metrics.check_scoring(fitted, scoring), read_truth(target, y, n_rows)
    options = {} if weights is None else {"sample_weight": weights}
    if _is_from_sklearn(scorer) or target.n_outputs > 1:
        y = as_predicted(target, truth)
    if needs_codes(scorer, y):
        fitted, y = _CodedClassifier(fitted, target), truth
    return lambda X: float(scorer(fitted, X, y, **options))


def needs_codes(metric: Any, y: Array) -> bool:
    """Tell whether the metric needs class codes: scikit-learn's take only strings and integers."""
    if not _is_from_sklearn(metric) or y.dtype.kind in "biufU":
        return False
    return not all(isinstance(label, str) for label in y.flat)


def _is_from_sklearn(metric: Any) -> bool:
    return str(getattr(metric, "__module__", "")).startswith("sklearn.")


def as_predicted(target: Target, truth: Array) -> Array:
    """Return y as `predict` would, with None for a class that is new to the model."""
    if not target.classifies:
        return truth[:, 0] if target.n_outputs == 1 else truth
    labels = target.decode(target.as_columns(truth))
    return np.where(truth < 0, np.array(None), labels) if (truth < 0).any() else labels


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
