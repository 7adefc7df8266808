"""Splitting Dask collections into aligned partitions, checking those, and joining them again."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import concat
from dask.sizeof import sizeof

from weald.runtime.state import require

_ALIGN = "Take them from one Dask DataFrame, after any `persist`, or give them the same chunks."


def to_delayed(data: Any, like: Any, name: str) -> list[Any]:
    """Return a delayed object for each partition of `data`, whose rows go with those of `like`.

    The graph is not optimised, as that would merge small files differently for X and for y.
    """
    require(
        isinstance(data, da.Array | dd.DataFrame | dd.Series),
        f"With a Dask collection, {name} must be a Dask DataFrame, Series or array too, so that "
        f"its rows stay aligned with X. It is a {type(data).__name__}.",
    )
    if isinstance(data, da.Array):
        require(data.ndim, f"{name} is a single value; give one for each row.")
        require(isinstance(data._meta, np.ndarray), f"The chunks of {name} must be dense arrays.")
        chunks: dict[int, Any] = dict.fromkeys(range(1, data.ndim), -1)
        if isinstance(like, da.Array) and like.shape[0] == data.shape[0]:
            chunks[0] = like.chunks[0]
        data = data.rechunk(chunks)
    parts = data.to_delayed(optimize_graph=False)
    parts = list(parts.flat if isinstance(parts, np.ndarray) else parts)
    wanted = like.numblocks[0] if isinstance(like, da.Array) else like.npartitions
    require(len(parts) == wanted, f"X has {wanted} partitions and {name} {len(parts)}. {_ALIGN}")
    return parts


def meta_of(data: Any) -> Any:
    """Return a collection's meta: an empty array, Series or DataFrame like its partitions."""
    if isinstance(data, da.Array):
        return np.empty((0, *data.shape[1:]), data.dtype)
    return data._meta


def check_partition(
    number: int, parts: Sequence[Any], names: Sequence[str], metas: Sequence[Any]
) -> tuple[int, int]:
    """Check that one partition of X, y and the rest has the same rows. Return its rows and bytes.

    X comes first. Each DataFrame must also have the columns of its meta.
    """
    X, first = parts[0], names[0]
    for part, name, meta in zip(parts, names, metas, strict=True):
        where = f"Partition {number} of {name}"
        require(
            len(part) == len(X), f"{where} has {len(part)} rows, and of {first} {len(X)}. {_ALIGN}"
        )
        if isinstance(part, pd.DataFrame):
            problem = "has other columns than its meta, or another order. Correct the meta."
            require(part.columns.equals(meta.columns), f"{where} {problem}")
        if hasattr(part, "index") and hasattr(X, "index"):
            require(part.index.equals(X.index), f"{where} has another index than {first}. {_ALIGN}")
    return len(X), sum(map(sizeof, parts))


def concatenate(parts: list[Any], meta: Any) -> Any:
    """Return the partitions' rows as one table, or `meta` if there are none."""
    parts = [part for part in parts if len(part)] or [meta]
    if len(parts) == 1:
        return parts[0]
    if isinstance(meta, np.ndarray):
        return np.concatenate(parts)
    dtypes = [list(pd.DataFrame(part).dtypes) for part in parts]
    return concat(parts, ignore_order=any(each != dtypes[0] for each in dtypes))
