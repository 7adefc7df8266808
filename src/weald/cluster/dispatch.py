"""The calls by which estimators pass Dask collections on to this package.

Dask is optional, so the modules that need it are imported only once a collection turns up.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from weald.cluster.strategy import Strategy
from weald.tables.reading.sources import is_dask, refuse_dask

F = TypeVar("F", bound=Callable[..., Any])
E = TypeVar("E")


def fit_on_cluster(
    estimator: E, strategy: Strategy, X: Any, y: Any, sample_weight: Any, groups: Any, **extra: Any
) -> E:
    """Fit the estimator to Dask collections on the current cluster, and return it."""
    from weald.cluster.client import fit

    arguments = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups} | extra
    fit(estimator, strategy, {name: x for name, x in arguments.items() if x is not None})
    return estimator


def gather_predictions(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return y, the model's predictions and the weights, in memory and in the same order."""
    if not is_dask(X):
        refuse_dask(y, "y")
        refuse_dask(sample_weight, "sample_weight")
        return y, model.predict(X), sample_weight
    from weald.cluster.prediction import compute_predictions

    return compute_predictions(model, X, y, sample_weight)


def lazy(function: F) -> F:
    """Let a function of a model and X, whose rows are independent, take a Dask collection."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not is_dask(args[1] if len(args) > 1 else kwargs.get("X")):
            return function(*args, **kwargs)
        from weald.cluster.prediction import call_lazily

        return call_lazily(wrapper, *args, **kwargs)

    return cast(F, wrapper)
