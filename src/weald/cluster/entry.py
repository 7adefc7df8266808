"""Where estimators meet Dask. This alone is imported before a Dask collection turns up."""

import enum
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from weald.tables.reading.sources import is_dask, refuse_dask

F = TypeVar("F", bound=Callable[..., Any])
E = TypeVar("E")

MAX_COPIED = "weald.max-copied-bytes"
"""The key in Dask's configuration for the largest table that is copied to one worker."""


class Spread(enum.Enum):
    """How a kind of estimator can use a cluster."""

    ROWS = enum.auto()  # Every worker learns from its own partitions, in step with the others.
    MANY_ROWS = enum.auto()  # The same, unless the table is small: the steps are very many.
    TREES = enum.auto()  # Every worker grows some trees: on all rows if they fit, else on its own.
    NOTHING = enum.auto()  # One worker gets all the rows.


def fit_on_cluster(
    estimator: E, spread: Spread, X: Any, y: Any, sample_weight: Any, groups: Any, **others: Any
) -> E:
    """Do what the estimator's `fit` does for tables in memory."""
    from weald.cluster.fitting import fit

    arguments = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups} | others
    fit(estimator, spread, {name: x for name, x in arguments.items() if x is not None})
    return estimator


def beside_predictions(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return y, the model's predictions and the weights, in memory and row by row."""
    if not is_dask(X):
        refuse_dask(y, "y")
        refuse_dask(sample_weight, "sample_weight")
        return y, model.predict(X), sample_weight
    from weald.cluster.answering import compute_predictions

    return compute_predictions(model, X, y, sample_weight)


def lazy(function: F) -> F:
    """Let a function of a model and X, which answers row by row, take a Dask collection."""

    @functools.wraps(function)
    def answer(*args: Any, **kwargs: Any) -> Any:
        if not is_dask(args[1] if len(args) > 1 else kwargs.get("X")):
            return function(*args, **kwargs)
        from weald.cluster.answering import answer_lazily

        return answer_lazily(answer, *args, **kwargs)

    return cast(F, answer)
