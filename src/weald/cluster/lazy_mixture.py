"""`LazyMixture`: what `predict_dist` returns for a Dask collection.

It defines none of `Mixture`'s methods, and forwards each call to every partition's mixture. A
method that is added to `Mixture` or to a subclass therefore works on Dask as it stands.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from weald.cluster.partition_map import PartitionMap
from weald.distributions.arguments import RowCountError
from weald.distributions.mixture import Mixture
from weald.runtime.streams import root_seed, stream
from weald.tables.reading.sources import is_dask


def to_lazy(results: PartitionMap) -> Any:
    """Return mixtures as a `LazyMixture`, and arrays as Dask collections."""
    return LazyMixture(results) if isinstance(results.meta, Mixture) else results.collections()


class LazyMixture:
    """The mixtures of a Dask collection's rows, with the methods and attributes of `Mixture`.

    Methods return Dask collections. An argument with a value for each row must be a Dask collection
    with the partitions of X. Each partition draws from a random stream of its own.
    """

    def __init__(self, mixtures: PartitionMap) -> None:
        self._mixtures = mixtures

    def __repr__(self) -> str:
        return f"LazyMixture(outputs={list(self.output_names or ()) or self.n_outputs})"

    def __dir__(self) -> list[str]:
        return [name for name in dir(self._mixtures.meta) if not name.startswith("_")]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._mixtures.meta, name)  # Of a mixture with no rows.
        if callable(value):
            return functools.wraps(value)(functools.partial(self._call, value))
        if isinstance(value, np.ndarray) and value.shape[:1] == (0,):  # A value for each row.
            return to_lazy(self._mixtures.map(lambda mixture: getattr(mixture, name)))
        return value

    def _call(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Defer a call of each partition's method, with its own part of each Dask argument."""
        given = inspect.signature(method).bind(*args, **kwargs)
        given.apply_defaults()
        collections: dict[str, Any] = {}
        fills = {key: _template(x, key, collections) for key, x in given.arguments.items()}
        seed = root_seed(given.arguments["random_state"]) if "random_state" in fills else None
        name, keys, signature = method.__name__, list(collections), given.signature

        def call(number: int, mixture: Mixture, *parts: Any) -> Any:
            own = dict(zip(keys, parts, strict=True))
            bound = signature.bind_partial()
            bound.arguments.update({key: fill(own) for key, fill in fills.items()})
            if seed is not None:
                bound.arguments["random_state"] = stream(seed, number)
            return getattr(mixture, name)(*bound.args, **bound.kwargs)

        try:
            return to_lazy(self._mixtures.map_with(call, collections))
        except RowCountError as error:  # An argument in memory did not suit a mixture of no rows.
            raise ValueError(
                f"With a Dask collection, {error.argument} must be a Dask collection with the "
                "partitions of X, so that its rows stay aligned, or one value for all the rows."
            ) from None


def _template(value: Any, key: str, collections: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    """Return a function that rebuilds an argument from one partition of each of `collections`.

    The argument's Dask collections, also those in a mapping, are added to `collections`.
    """
    if isinstance(value, Mapping):
        fills = {k: _template(x, f"{key}[{k!r}]", collections) for k, x in value.items()}
        return lambda parts: {k: fill(parts) for k, fill in fills.items()}
    if is_dask(value):
        collections[key] = value
        return lambda parts: parts[key]
    return lambda parts: value
