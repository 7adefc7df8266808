"""Answers for a Dask collection: nothing is computed until they are."""

import copy
from collections.abc import Callable
from typing import Any

import dask

from weald.cluster.lazy_mixture import LazyMixture
from weald.cluster.partition_map import PerPartition
from weald.cluster.partitions import join
from weald.distributions.mixture import Mixture


def ask(
    function: Callable[..., Any], model: Any, X: Any, *args: Any, **kwargs: Any
) -> PerPartition:
    """Call `function(model, partition, ...)`, with the model as it is now."""
    model = copy.copy(model)
    return PerPartition.of(X).map(lambda part: function(model, part, *args, **kwargs))


def answer_lazily(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    answers = ask(function, *args, **kwargs)
    return LazyMixture(answers) if isinstance(answers.empty, Mixture) else answers.collections()


def compute_predictions(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Return y, the predictions and the weights. Each partition's are checked to go together."""
    others = {"y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    together = ask(type(model).predict, model, X).map(lambda *parts: parts, others)
    (parts,) = dask.compute(together.delayed())
    predictions, y, *weights = map(join, map(list, zip(*parts, strict=True)), together.empty)
    return y, predictions, weights[0] if weights else None
