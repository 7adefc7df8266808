"""Look inside scikit-learn's pipelines and frozen estimators."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def unfrozen(estimator: Any) -> Any:
    """Return the estimator inside any `FrozenEstimator`."""
    return unfrozen(estimator.estimator) if isinstance(estimator, FrozenEstimator) else estimator


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the parameter prefix of a pipeline's last step, such as "model__", and that step.

    An estimator that is no pipeline is its own last step, with an empty prefix.
    """
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = last_step(step)
    return f"{name}__{prefix}", last


def params_named(estimator: Any, name: str) -> dict[str, Any]:
    """Return the parameters of this name, in the estimator and in every estimator inside it."""
    return {key: x for key, x in estimator.get_params().items() if key.split("__")[-1] == name}


def transformed(fitted: Any, X: Any) -> Any:
    """Return X as the last step of any pipeline sees it."""
    if not last_step(fitted)[0]:
        return X
    return transformed(fitted[-1], fitted[:-1].transform(X) if len(fitted) > 1 else X)
