"""Look inside scikit-learn's pipelines and frozen estimators."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def unfrozen(estimator: Any) -> Any:
    return unfrozen(estimator.estimator) if isinstance(estimator, FrozenEstimator) else estimator


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the estimator that ends any pipeline, after the prefix of its parameters."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = last_step(step)
    return f"{name}__{prefix}", last


def transformed(fitted: Any, X: Any) -> Any:
    """Return X as the last step of any pipeline sees it."""
    if not last_step(fitted)[0]:
        return X
    return transformed(fitted[-1], fitted[:-1].transform(X) if len(fitted) > 1 else X)
