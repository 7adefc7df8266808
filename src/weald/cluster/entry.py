"""Where estimators meet Dask. This alone is imported before a Dask collection turns up."""

import enum
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
E = TypeVar("E")

MAX_COPIED = "weald.max-copied-bytes"
"""The key in Dask's configuration for the largest table that is copied to one worker."""


class Spread(enum.Enum):
    """How a kind of estimator can use a cluster."""

    ROWS = enum.auto()  # Every worker learns from its own partitions, in step with the others.
    TREES = enum.auto()  # Every worker grows some trees: on all rows if they fit, else on its own.
    NOTHING = enum.auto()  # One worker gets all the rows.


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


def fit_on_cluster(
    estimator: E, spread: Spread, X: Any, y: Any, sample_weight: Any, groups: Any, **others: Any
) -> E:
    """Do what the estimator's `fit` does for tables in memory."""
    from weald.cluster.fitting import fit

    arguments = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups} | others
    fit(estimator, spread, {name: x for name, x in arguments.items() if x is not None})
    return estimator


def computed(*items: Any) -> tuple[Any, ...]:
    """Return the items, with any Dask collections among them in memory."""
    if not any(map(is_dask, items)):
        return items
    from weald.cluster.partitions import compute_together

    return compute_together(items)


def lazy(function: F) -> F:
    """Let a function of a model and X, which answers row by row, take a Dask collection."""

    @functools.wraps(function)
    def answer(*args: Any, **kwargs: Any) -> Any:
        if not is_dask(args[1] if len(args) > 1 else kwargs.get("X")):
            return function(*args, **kwargs)
        from weald.cluster.answering import answer_lazily

        return answer_lazily(answer, *args, **kwargs)

    return cast(F, answer)
