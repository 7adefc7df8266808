"""`Communicator`: the collective operations, such as allreduce, among the workers of a fit.

Workers run the same code on different rows. Every worker must make the same calls in the same
order, from one thread. On one machine the only worker is `LOCAL`, so the code for a cluster and for
one machine is the same code.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from weald.runtime.arrays import Array

T = TypeVar("T")


class WorkerStopped(Exception):
    """Raised to end a worker's fit once its work is no longer needed."""


class Communicator:
    """One worker's link to all `size` workers. A transport overrides `allreduce` and `gather`."""

    rank, size = 0, 1

    def allreduce(self, item: T, combine: Callable[[list[T]], T]) -> T:
        """Return `combine` of all the workers' items, on every worker.

        `combine` gets the items in order of rank, perhaps a few at a time, and then its own
        results. Nobody may change an item or the result afterwards.
        """
        return combine([item])

    def gather(self, item: T) -> list[T]:
        """Return all the workers' items on rank 0. On the others, raise `WorkerStopped`."""
        return [item]

    def allgather(self, item: T) -> list[T]:
        """Return all the workers' items, in order of rank, on every worker."""
        return self.allreduce([item], join_lists)

    def concatenate(self, values: Array) -> Array:
        return self.allreduce(values, _concatenate)

    def sum(self, values: Any) -> Any:
        return self.allreduce(values, _SUM)

    def max(self, values: Any) -> Any:
        return self.allreduce(values, _MAX)


def join_lists(parts: list[list[T]]) -> list[T]:
    return [item for part in parts for item in part]


def _concatenate(parts: list[Array]) -> Array:
    """Concatenate arrays, ignoring the dtype of empty ones."""
    filled = [part for part in parts if len(part)] or parts[:1]
    return np.concatenate(filled) if len(filled) > 1 else filled[0]


_SUM, _MAX = partial(reduce, np.add), partial(reduce, np.maximum)

LOCAL = Communicator()
