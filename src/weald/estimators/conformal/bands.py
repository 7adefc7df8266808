"""Get from a fitted regressor the band that conformal prediction then widens.

A band is a pair of quantiles, or a point prediction with an optional standard deviation.
"""

import inspect
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator, RegressorMixin, clone

from weald.estimators.base.estimator import Estimator
from weald.estimators.wrapping.fitting import fit_with
from weald.estimators.wrapping.pipelines import last_step, transformed
from weald.runtime.arrays import F64, Array, F64x3

TAILS = np.r_[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, np.arange(2, 11) / 20]
"""The tail probabilities at which "cqr" is scored, so that any level can be asked for later.

The guarantee holds whichever of them is used.
"""


class Band(NamedTuple):
    """Two edges, and the unit in which they are widened. Each is (n_rows, n_outputs, n_tails)."""

    lower: F64x3
    upper: F64x3
    unit: F64x3


def band_of(method: str, fitted: Any, X: Any, tails: F64) -> Band:
    """Return the band that a conformal method starts from. Only "cqr" uses `tails`."""
    if method == "cqr":
        lower, upper = np.split(_quantiles(fitted, X, np.r_[tails, 1 - tails]), 2, axis=2)
        return Band(np.minimum(lower, upper), np.maximum(lower, upper), np.ones_like(lower))
    if method == "split" and _has_spread(fitted):
        mean, std = (x[:, :, None] for x in _mean_and_std(fitted, X))
        return Band(mean, mean, np.maximum(std, 1e-12 * np.abs(mean) + 1e-300))
    mean = by_output(fitted.predict(X))[:, :, None]
    return Band(mean, mean, np.ones_like(mean))


def by_output(values: Any) -> Array:
    """Return predictions as floats with an axis of outputs."""
    values = np.asarray(values, np.float64)
    return np.asarray(values[:, None] if values.ndim == 1 else values)


def for_quantiles(template: Any) -> Any:
    """Wrap a scikit-learn estimator that fits one quantile so that it fits three.

    Any other template is returned as it is.
    """
    prefix, last = last_step(template)
    settings = last.get_params()
    names = [name for name in ("quantile", "alpha") if name in settings]
    if isinstance(last, Estimator) or not names or settings.get("loss", "quantile") != "quantile":
        return template
    if "loss" not in settings and names[0] != "quantile":
        return template
    return QuantileTrio(template, prefix + names[0])


class QuantileTrio(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Three copies of a single-quantile estimator, whose `parameter` sets the level.

    Released pickles name this class and its module, so neither can be renamed.
    """

    quantiles = (0.05, 0.5, 0.95)

    def __init__(self, estimator: Any, parameter: str) -> None:
        self.estimator, self.parameter = estimator, parameter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        copies = (clone(self.estimator).set_params(**{self.parameter: q}) for q in self.quantiles)
        self.estimators_ = [fit_with(copy, X, y, sample_weight, None) for copy in copies]
        self.n_features_in_ = self.estimators_[0].n_features_in_
        return self

    def predict(self, X: Any) -> Any:
        return self.estimators_[1].predict(X)

    def predict_quantiles(self, X: Any) -> Array:
        return np.sort(np.column_stack([copy.predict(X) for copy in self.estimators_]), axis=1)


def _has_spread(fitted: Any) -> bool:
    last = last_step(fitted)[1]
    if isinstance(last, Estimator):
        return last.model_.noise is not None or last.model_.output.levels is not None
    return "return_std" in inspect.signature(last.predict).parameters


def _mean_and_std(fitted: Any, X: Any) -> list[Array]:
    """Return the mean and standard deviation from a pipeline's last step.

    The pipeline itself refuses `return_std` when metadata routing is on.
    """
    values = last_step(fitted)[1].predict(transformed(fitted, X), return_std=True)
    return list(map(by_output, values))


def _quantiles(fitted: Any, X: Any, levels: F64) -> F64x3:
    """Return predicted quantiles, (n_rows, n_outputs, n_levels).

    A quantile booster gives those of its own levels that are nearest in normal scores.
    """
    last = last_step(fitted)[1]
    if hasattr(last, "predict_quantiles"):
        nearest = np.abs(ndtri(levels)[:, None] - ndtri(last.quantiles)).argmin(axis=1)
        values = last.predict_quantiles(transformed(fitted, X))[:, nearest]
    elif hasattr(last, "predict_dist"):
        values = last.predict_dist(transformed(fitted, X)).quantile(levels)
    elif _has_spread(fitted):
        mean, std = (x[:, None] for x in _mean_and_std(fitted, X))
        values = mean + std * ndtri(levels)[:, None]
    else:
        raise ValueError(
            f"method='cqr' needs quantiles, and a {type(last).__name__} gives none. Use one of "
            "weald's regressors, an unfitted one with a quantile loss, or method='split'."
        )
    return np.asarray(np.atleast_3d(values).swapaxes(1, 2))
