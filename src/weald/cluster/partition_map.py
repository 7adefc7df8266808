"""Work to be done on each partition of a table, and its results as Dask collections."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import joblib
import numpy as np
import pandas as pd

from weald.cluster.partitions import cut, measure, no_rows


@dataclass(frozen=True, eq=False)
class Recipe:
    """`function(number, *parts)` makes something of a partition of each of the collections."""

    function: Callable[..., Any]
    names: tuple[str, ...]
    empties: tuple[Any, ...]

    def follow(self, number: int, *parts: Any) -> Any:
        if len(parts) > 1:
            measure(number, *(dict(zip(self.names, x, strict=True)) for x in (parts, self.empties)))
        with joblib.parallel_config(n_jobs=1):  # Dask gives each thread a partition of its own.
            return self.function(number, *parts)


@dataclass(frozen=True)
class PerPartition:
    """A recipe for the partitions of X and of what goes with it, and its result for no rows.

    That result is made at once, so mistakes show at once.
    """

    tables: tuple[Any, ...]
    recipe: Recipe
    empty: Any

    @classmethod
    def of(cls, X: Any) -> "PerPartition":
        cut(X, X, "X")
        return cls((X,), Recipe(lambda number, part: part, ("X",), (no_rows(X),)), no_rows(X))

    def map(
        self,
        function: Callable[..., Any],
        others: dict[str, Any] | None = None,
        numbered: bool = False,
    ) -> "PerPartition":
        """Call it on each result, the partitions of the `others` and, if asked, their number."""
        others, before, n = others or {}, self.recipe, len(self.tables)
        for name, other in others.items():
            cut(other, self.tables[0], name)
        empties = tuple(map(no_rows, others.values()))

        def chained(number: int, *parts: Any) -> Any:
            return function(before.function(number, *parts[:n]), *parts[n:], *[number] * numbered)

        recipe = Recipe(chained, (*before.names, *others), before.empties + empties)
        empty = function(self.empty, *empties, *[0] * numbered)
        return PerPartition((*self.tables, *others.values()), recipe, empty)

    def delayed(self) -> list[Any]:
        """The recipe, with the model that it holds, travels to each worker only once."""
        named = zip(self.tables, self.recipe.names, strict=True)
        each = zip(*(cut(table, self.tables[0], name) for table, name in named), strict=True)
        recipe, follow = dask.delayed(self.recipe, traverse=False), dask.delayed(Recipe.follow)
        return [follow(recipe, number, *parts) for number, parts in enumerate(each)]

    def collections(self) -> Any:
        """Return the result, which is arrays in any lists and tuples, with each of them lazy.

        A DataFrame's vectors become Series, which stay with their rows through a shuffle.
        """
        flat = self.map(lambda result: list(_leaves(result)))
        are_frames = not any(isinstance(table, da.Array) for table in self.tables)
        vectors = [k for k, empty in enumerate(flat.empty) if are_frames and empty.ndim == 1]
        frame = flat._as_frame(vectors) if vectors else {}
        parts = flat.delayed() if len(vectors) < len(flat.empty) else []
        lazy = (
            frame[k].rename(None) if k in vectors else self._as_array([x[k] for x in parts], empty)
            for k, empty in enumerate(flat.empty)
        )
        return _shaped_like(self.empty, lazy)

    def _as_frame(self, vectors: list[int]) -> Any:
        X, *others = self.tables
        return X.map_partitions(
            _follow_to_frame, dask.delayed(self.recipe, traverse=False), vectors, *others,
            meta=_to_frame(self.empty, vectors, no_rows(X).index), enforce_metadata=False,
        )  # fmt: skip

    def _as_array(self, parts: list[Any], empty: Any) -> Any:
        X = self.tables[0]
        sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(parts)
        return da.concatenate([
            da.from_delayed(part, (size, *empty.shape[1:]), meta=empty)
            for part, size in zip(parts, sizes, strict=True)
        ])  # fmt: skip


def _follow_to_frame(
    X: Any, recipe: Recipe, vectors: list[int], *others: Any, partition_info: Any = None
) -> pd.DataFrame:
    return _to_frame(recipe.follow(partition_info["number"], X, *others), vectors, X.index)


def _to_frame(arrays: list[Any], vectors: list[int], index: Any) -> pd.DataFrame:
    """Left to itself, pandas would give labels another dtype in a partition without rows."""
    return pd.DataFrame({k: pd.Series(arrays[k], index, _dtype(arrays[k])) for k in vectors}, index)


def _dtype(array: Any) -> Any:
    return object if array.dtype.kind in "OSU" else None


def _leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, np.ndarray):
        yield result
    else:
        for item in result:
            yield from _leaves(item)


def _shaped_like(result: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(result, np.ndarray):
        return next(leaves)
    return getattr(result, "_make", type(result))([_shaped_like(x, leaves) for x in result])
