"""Find the estimator that predicts inside a conformal, frozen or pipeline wrapper."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from weald.estimators.conformal.base import Conformal
from weald.estimators.wrapping.pipelines import last_step, transformed, unfrozen


def unwrap_predictor(estimator: Any) -> Any:
    """Return the estimator inside any conformal or frozen wrappers."""
    inner = unfrozen(estimator)
    return unwrap_predictor(inner.estimator_) if isinstance(inner, Conformal) else inner


def unwrap_pipelines(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Like `unwrap_predictor`, but also enter pipelines. Return X too, as they transform it."""
    inner = unwrap_predictor(estimator)
    prefix, last = last_step(inner)
    return unwrap_pipelines(last, transformed(inner, X)) if prefix else (inner, X)


def is_frozen(estimator: Any) -> bool:
    """Tell whether the estimator is frozen, so that a refit leaves its predictions unchanged."""
    inner = estimator.estimator if isinstance(estimator, Conformal) else estimator
    return isinstance(inner, FrozenEstimator)
