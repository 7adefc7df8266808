"""A deferred function of each partition of a Dask table, and its results as Dask collections."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import joblib
import numpy as np
import pandas as pd

from weald.cluster.partitions import check_partition, meta_of, to_delayed


@dataclass(frozen=True, eq=False)
class PartitionTask:
    """A `function(number, *parts)` of one partition of each of the named collections."""

    function: Callable[..., Any]
    names: tuple[str, ...]
    metas: tuple[Any, ...]

    def run(self, number: int, *parts: Any) -> Any:
        """Check that the parts line up, and call the function on one thread."""
        if len(parts) > 1:
            check_partition(number, parts, self.names, self.metas)
        with joblib.parallel_config(n_jobs=1):  # Dask gives each thread a partition of its own.
            return self.function(number, *parts)


@dataclass(frozen=True)
class PartitionMap:
    """A task to run on each partition of X and its per-row arguments, like `map_partitions`.

    `meta` is the task's result for no rows. It is computed at once, so that mistakes show at once.
    """

    tables: tuple[Any, ...]
    task: PartitionTask
    meta: Any

    @classmethod
    def of(cls, X: Any) -> "PartitionMap":
        """Return the identity map of X's partitions."""
        to_delayed(X, X, "X")  # Refuses what is not a table.
        meta = meta_of(X)
        return cls((X,), PartitionTask(lambda number, part: part, ("X",), (meta,)), meta)

    def map(self, function: Callable[[Any], Any]) -> "PartitionMap":
        """Return the map that also applies `function` to each result."""
        return self.map_with(lambda number, result: function(result), {})

    def map_with(self, function: Callable[..., Any], others: dict[str, Any]) -> "PartitionMap":
        """Chain `function(number, result, *parts)`, where `parts` are partitions of `others`."""
        before, n = self.task, len(self.tables)
        for name, other in others.items():
            to_delayed(other, self.tables[0], name)
        metas = tuple(map(meta_of, others.values()))

        def chained(number: int, *parts: Any) -> Any:
            return function(number, before.function(number, *parts[:n]), *parts[n:])

        task = PartitionTask(chained, (*before.names, *others), before.metas + metas)
        meta = function(0, self.meta, *metas)
        return PartitionMap((*self.tables, *others.values()), task, meta)

    def delayed(self) -> list[Any]:
        """Return each partition's delayed result. The task and its model reach a worker once."""
        named = zip(self.tables, self.task.names, strict=True)
        each = zip(*(to_delayed(table, self.tables[0], name) for table, name in named), strict=True)
        task, run = dask.delayed(self.task, traverse=False), dask.delayed(PartitionTask.run)
        return [run(task, number, *parts) for number, parts in enumerate(each)]

    def collections(self) -> Any:
        """Return the results as Dask collections, nested in lists and tuples as the arrays are.

        For a DataFrame, vectors become Series, which stay with their rows through a shuffle.
        """
        flat = self.map(lambda result: list(_flatten(result)))
        are_frames = not any(isinstance(table, da.Array) for table in self.tables)
        vectors = [k for k, meta in enumerate(flat.meta) if are_frames and meta.ndim == 1]
        frame = flat._as_frame(vectors) if vectors else {}
        parts = flat.delayed() if len(vectors) < len(flat.meta) else []
        lazy = (
            frame[k].rename(None) if k in vectors else self._as_array([x[k] for x in parts], meta)
            for k, meta in enumerate(flat.meta)
        )
        return _unflatten(self.meta, lazy)

    def _as_frame(self, vectors: list[int]) -> Any:
        """Return the result's arrays at the positions `vectors` as a Dask DataFrame."""
        X, *others = self.tables
        return X.map_partitions(
            _run_to_frame, dask.delayed(self.task, traverse=False), vectors, *others,
            meta=_to_frame(self.meta, vectors, meta_of(X).index), enforce_metadata=False,
        )  # fmt: skip

    def _as_array(self, parts: list[Any], meta: Any) -> Any:
        X = self.tables[0]
        sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
        return da.concatenate([
            da.from_delayed(part, (size, *meta.shape[1:]), meta=meta)
            for part, size in zip(parts, sizes, strict=True)
        ])  # fmt: skip


def _run_to_frame(
    X: Any, task: PartitionTask, vectors: list[int], *others: Any, partition_info: Any = None
) -> pd.DataFrame:
    return _to_frame(task.run(partition_info["number"], X, *others), vectors, X.index)


def _to_frame(arrays: list[Any], vectors: list[int], index: Any) -> pd.DataFrame:
    """Return some vectors as a DataFrame. Labels get one dtype, also in an empty partition."""
    dtypes = {k: object if arrays[k].dtype.kind in "OSU" else None for k in vectors}
    return pd.DataFrame({k: pd.Series(arrays[k], index, dtypes[k]) for k in vectors}, index)


def _flatten(result: Any) -> Iterator[Any]:
    """Yield the arrays in nested lists and tuples."""
    if isinstance(result, np.ndarray):
        yield result
    else:
        for item in result:
            yield from _flatten(item)


def _unflatten(result: Any, arrays: Iterator[Any]) -> Any:
    """Nest the arrays in lists and tuples as those of `result` are."""
    if isinstance(result, np.ndarray):
        return next(arrays)
    return getattr(result, "_make", type(result))([_unflatten(x, arrays) for x in result])
