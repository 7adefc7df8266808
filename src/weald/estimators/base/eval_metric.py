"""Turn a booster's `eval_metric` into a function of its raw sums for some rows."""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from weald.estimators.base.prediction import squeeze_outputs
from weald.estimators.scoring import as_predicted, is_from_sklearn, needs_codes
from weald.models.output import Output
from weald.runtime.arrays import Array, F64x2
from weald.runtime.state import require
from weald.tables.examples import Examples
from weald.tables.frames import as_frame
from weald.tables.schema import Schema
from weald.training.boosting.settings import Metric

_SURENESS = 1 - 1e-6  # Of the probabilities that stand for perfect ones.


def bind_metric(metric: Any, schema: Schema, output: Output, rows: Examples) -> Metric:
    """Return the metric on these rows. Perfect predictions show which way is better."""
    target = output.target
    require(
        rows.bounds is None and target.known(rows.y).all(),
        "eval_metric needs exact targets, and y has gaps or censored values. Leave it unset.",
    )
    perfect = target.as_columns(rows.y)
    constant = np.broadcast_to(perfect.mean(axis=0), perfect.shape)
    if target.classifies:
        perfect = _SURENESS * perfect + (1 - _SURENESS) / target.n_columns
    score = _scorer(metric, schema, output, rows, perfect)
    with warnings.catch_warnings(action="ignore"):
        best, usual = score(perfect), score(constant)
    require(not math.isnan(best), f"eval_metric is NaN on {len(rows):,} rows. Pass more as X_val.")
    is_higher = not _is_plain_function(metric) or best > usual
    offsets = output.offsets(rows.table)
    return Metric(
        lambda sums: score(output.transform(output.shifted(sums, offsets))),
        best if math.isfinite(best) else 0.0,
        -1.0 if is_higher else 1.0,
    )


def _scorer(
    metric: Any, schema: Schema, output: Output, rows: Examples, example: F64x2
) -> Callable[[F64x2], float]:
    """Return the metric as a function of the means or the probabilities."""
    target, y = output.target, as_predicted(output.target, rows.y)
    weights = {} if rows.weights is None else {"sample_weight": rows.weights}
    classes, is_named = target.classes, isinstance(metric, str)
    if is_named and metric == "roc_auc" and target.n_columns > 2:
        metric = "roc_auc_ovr"
    metric = sklearn.metrics.get_scorer(metric) if is_named else metric
    is_standard = is_named or (_is_plain_function(metric) and is_from_sklearn(metric))
    if classes is not None and (
        is_standard or needs_codes(metric, y)
    ):  # Their positive class is 1.
        y, classes = rows.y, np.arange(len(classes))
    if not {"sample_weight", "kwargs"} & set(inspect.signature(metric).parameters):
        weights = {}
    if not _is_plain_function(metric):
        X, kind = (
            as_frame(schema, rows.table.block(), schema.is_integer),
            _Classifier if target.classifies else _Regressor,
        )
        return lambda values: float(metric(kind(X, values, classes), X, y, **weights))

    def call(values: F64x2, takes_labels: bool) -> float:
        if classes is not None and (takes_labels or len(classes) == 2):
            values = classes[values.argmax(axis=1)][:, None] if takes_labels else values[:, 1:]
        found = metric(y, squeeze_outputs(values), **weights)
        return float(found[1] if isinstance(found, tuple) else found)  # As LightGBM's return it.

    try:
        call(example, takes_labels := False)
    except (ValueError, TypeError):  # As accuracy's is, for probabilities.
        call(example, takes_labels := True)
    return lambda values: call(values, takes_labels)


def _is_plain_function(metric: Any) -> bool:
    """Tell whether it takes (y, predictions), where a scorer takes (estimator, X, y)."""
    if isinstance(metric, str):
        return False
    parameters = inspect.signature(metric).parameters
    required = [
        x for x in parameters.values() if x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD
    ]
    return 0 < len(required) < 3 and required[0].name not in ("estimator", "model")


class _Answers(BaseEstimator):  # type: ignore[misc]
    """Stands for the model so far, whose predictions of one table are at hand."""

    def __init__(self, X: Any, values: F64x2, classes: Any) -> None:
        self.X, self.values, self.classes_ = X, values, classes

    def _of(self, X: Any) -> F64x2:
        require(
            X is self.X, "In eval_metric, the estimator predicts only the X that comes with it."
        )
        return self.values


class _Regressor(RegressorMixin, _Answers):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        return squeeze_outputs(self._of(X))


class _Classifier(ClassifierMixin, _Answers):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self._of(X).argmax(axis=1)])

    def predict_proba(self, X: Any) -> F64x2:
        return self._of(X)
