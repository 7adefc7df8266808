"""Answers for a Dask collection: nothing is computed until they are."""

import copy
from collections.abc import Callable
from typing import Any

from weald.cluster.mixture import LazyMixture
from weald.cluster.per_partition import PerPartition
from weald.distributions.mixture import Mixture


def ask(
    function: Callable[..., Any], model: Any, X: Any, *args: Any, **kwargs: Any
) -> PerPartition:
    """Call `function(model, partition, ...)`, with the model as it is now."""
    model = copy.copy(model)
    return PerPartition.of(X).map(lambda part: function(model, part, *args, **kwargs))


def answer_lazily(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    answers = ask(function, *args, **kwargs)
    return LazyMixture(answers) if isinstance(answers.empty, Mixture) else answers.arrays()
