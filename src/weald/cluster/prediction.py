"""Running a fitted model's methods on each partition of a Dask collection."""

import copy
from collections.abc import Callable
from typing import Any

import dask

from weald.cluster.lazy_mixture import to_lazy
from weald.cluster.partition_map import PartitionMap
from weald.cluster.partitions import concatenate


def map_model(
    function: Callable[..., Any], model: Any, X: Any, *args: Any, **kwargs: Any
) -> PartitionMap:
    """Defer `function(model, partition, ...)` for each partition, with the model as it is now."""
    model = copy.copy(model)
    return PartitionMap.of(X).map(lambda part: function(model, part, *args, **kwargs))


def call_lazily(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Return `function(model, X, ...)` for a Dask X, with nothing computed yet."""
    return to_lazy(map_model(function, *args, **kwargs))


def compute_predictions(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return y, the predictions and the weights in memory, checking that their rows line up."""
    others = {"y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    aligned = map_model(type(model).predict, model, X).map_with(lambda _, *parts: parts, others)
    (parts,) = dask.compute(aligned.delayed())
    predictions, y, *weights = map(concatenate, map(list, zip(*parts, strict=True)), aligned.meta)
    return y, predictions, weights[0] if weights else None
