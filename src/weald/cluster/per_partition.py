"""Delayed work on each partition of a table, and its results as Dask arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import joblib
import numpy as np

from weald.cluster.partitions import cut, measure, no_rows


@dataclass(frozen=True)
class PerPartition:
    """A delayed object for each partition of X, and the same object for a table of no rows.

    Whatever is asked of them is first asked of that one, so mistakes show at once.
    """

    X: Any
    parts: list[Any]
    empty: Any

    @classmethod
    def of(cls, X: Any) -> "PerPartition":
        return cls(X, cut(X, X, "X"), no_rows(X))

    def beside(self, data: Any, name: str) -> "PerPartition":
        """Return the partitions of a collection that has a value for each row of X."""
        pairs = zip(cut(self.X, self.X, "X"), cut(data, self.X, name), strict=True)
        empties = {"X": no_rows(self.X), name: no_rows(data)}
        parts = [_checked(i, {"X": X, name: x}, empties, name) for i, (X, x) in enumerate(pairs)]
        return PerPartition(self.X, parts, empties[name])

    def map(self, function: Callable[..., Any], *others: "PerPartition") -> "PerPartition":
        """The function, with all that it holds, travels to each worker only once."""
        empty = function(self.empty, *(other.empty for other in others))
        shipped = dask.delayed(_Shipped(function), traverse=False)
        each = zip(self.parts, *(other.parts for other in others), strict=True)
        return PerPartition(self.X, [_call(shipped, *arguments) for arguments in each], empty)

    def arrays(self) -> Any:
        """Turn NumPy arrays into one Dask array, and likewise each in a list or a tuple."""
        if isinstance(self.empty, np.ndarray):
            known = isinstance(self.X, da.Array)
            sizes = self.X.chunks[0] if known else [np.nan] * len(self.parts)
            return da.concatenate([
                da.from_delayed(part, (size, *self.empty.shape[1:]), meta=self.empty)
                for part, size in zip(self.parts, sizes, strict=True)
            ])  # fmt: skip
        items = [
            PerPartition(self.X, [part[k] for part in self.parts], empty).arrays()
            for k, empty in enumerate(self.empty)
        ]
        return getattr(self.empty, "_make", type(self.empty))(items)


@dataclass(frozen=True, eq=False)
class _Shipped:
    function: Callable[..., Any]


@dask.delayed  # type: ignore[untyped-decorator]
def _call(shipped: _Shipped, *arguments: Any) -> Any:
    with joblib.parallel_config(n_jobs=1):  # Dask gives each thread a partition of its own.
        return shipped.function(*arguments)


@dask.delayed  # type: ignore[untyped-decorator]
def _checked(number: int, parts: dict[str, Any], empties: dict[str, Any], name: str) -> Any:
    measure(number, parts, empties)
    return parts[name]
