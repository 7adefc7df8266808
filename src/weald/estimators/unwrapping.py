"""From what a user passes as a model to the estimator that predicts."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from weald.estimators.conformal.base import Conformal
from weald.estimators.wrapping.pipelines import last_step, transformed, unfrozen


def unwrap_predictor(estimator: Any) -> Any:
    """Return the estimator that makes a conformal or a frozen one's predictions."""
    inner = unfrozen(estimator)
    return unwrap_predictor(inner.estimator_) if isinstance(inner, Conformal) else inner


def unwrap_pipelines(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the estimator that predicts at the end of any pipeline, and X as it reaches that."""
    inner = unwrap_predictor(estimator)
    prefix, last = last_step(inner)
    return unwrap_pipelines(last, transformed(inner, X)) if prefix else (inner, X)


def is_frozen(estimator: Any) -> bool:
    """Whether fitting it again would leave its predictions as they are."""
    inner = estimator.estimator if isinstance(estimator, Conformal) else estimator
    return isinstance(inner, FrozenEstimator)
