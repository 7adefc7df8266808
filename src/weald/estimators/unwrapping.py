"""From what a user passes as a model to the estimator that predicts."""

from typing import Any

from sklearn.frozen import FrozenEstimator

from weald.estimators.conformal.base import Conformal
from weald.estimators.wrapping import thawed


def predicting(estimator: Any) -> Any:
    """Return the estimator that makes a conformal or a frozen one's predictions."""
    inner = thawed(estimator)
    return predicting(inner.estimator_) if isinstance(inner, Conformal) else inner


def is_frozen(estimator: Any) -> bool:
    """Whether fitting it again would leave its predictions as they are."""
    inner = estimator.estimator if isinstance(estimator, Conformal) else estimator
    return isinstance(inner, FrozenEstimator)
